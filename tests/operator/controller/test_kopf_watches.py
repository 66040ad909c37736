"""kopf's watches against an API server that refuses requests, and how the process ends with them."""

import asyncio
import subprocess
import sys

import aiohttp
import kopf
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer, unused_port

from oxherd_api.worker import Worker
from oxherd_operator.controller import kopf_watches
from oxherd_operator.controller.kopf_watches import run_kopf
from oxherd_operator.kube import client as client_module
from oxherd_operator.kube.cache import Cache
from tests.support.cluster.api import client_in_a_pod
from tests.support.manifests import worker
from tests.support.objects import stored

pytestmark = pytest.mark.unit

GROUP, VERSION = Worker.KIND.api_version.split("/")


def resources(kind, plural):
    found = {"kind": kind, "name": plural, "singularName": "", "namespaced": True, "verbs": ["list", "watch"]}
    return {"resources": [found]}


ANSWERS = {
    "/api": {"versions": ["v1"]},
    "/api/v1": resources("Namespace", "namespaces"),
    "/apis": {
        "groups": [
            {"name": GROUP, "versions": [{"version": VERSION}], "preferredVersion": {"version": VERSION}}
        ]
    },
    Worker.KIND.root: resources("Worker", "workers"),
    Worker.KIND.path(None): {"metadata": {"resourceVersion": "1"}, "items": [stored(worker())]},
}


class Api:
    """It refuses `/api` once, and holds back half of `/apis` until `/api` is asked for again."""

    def __init__(self, cuts_the_answer=False):
        self.cuts_the_answer = cuts_the_answer
        self.half_sent, self.asked_again, self.has_refused = asyncio.Event(), asyncio.Event(), False

    async def answer(self, request):
        if "watch" in request.query:
            await asyncio.Event().wait()
        if request.path == "/api":
            await self.half_sent.wait()
            if not self.has_refused:
                self.has_refused = True
                return web.json_response({"kind": "Status", "code": 401}, status=401)
            self.asked_again.set()
        whole = web.json_response(ANSWERS[request.path])
        if request.path != "/apis":
            return whole
        response = web.StreamResponse(headers=whole.headers)
        await response.prepare(request)
        await response.write(whole.body[:1])
        self.half_sent.set()
        await self.asked_again.wait()
        if self.cuts_the_answer:
            request.transport.close()
        else:
            await response.write(whole.body[1:])
        return response


@pytest.fixture(autouse=True)
def _retry_at_once(monkeypatch):
    monkeypatch.setattr(client_module, "_SECONDS_AFTER_A_401", 0)


async def test_a_401_does_not_cut_off_the_requests_beside_it(monkeypatch):
    api, seen = Api(), asyncio.get_running_loop().create_future()
    cache = Cache()
    cache.listeners.append(lambda _, new: seen.set_result(new["metadata"]["name"]))
    async with RawTestServer(api.answer) as server, client_in_a_pod(server, monkeypatch) as client:
        watching = asyncio.create_task(run_kopf(client, {Worker.KIND: cache}, {}, []))
        await asyncio.wait([watching, seen], return_when=asyncio.FIRST_COMPLETED)
        assert not watching.done()
        watching.cancel()
        await asyncio.wait([watching])
    assert (seen.result(), api.has_refused) == ("mailer", True)


async def test_kopf_builds_its_diffs_only_through_the_method_that_is_replaced(monkeypatch):
    """If this fails after an upgrade of kopf, it copies each event's object again."""
    built, seen, cache = [], asyncio.Event(), Cache()
    monkeypatch.setattr(kopf.DiffBaseStorage, "build", lambda *_, **__: built.append("kopf's") or {})
    replaced = kopf_watches._NoDiffs.build
    monkeypatch.setattr(
        kopf_watches._NoDiffs,
        "build",
        lambda *given, **named: built.append("ours") or replaced(*given, **named),
    )
    cache.listeners.append(lambda *_: seen.set())
    async with RawTestServer(Api().answer) as server, client_in_a_pod(server, monkeypatch) as client:
        watching = asyncio.create_task(run_kopf(client, {Worker.KIND: cache}, {}, []))
        await asyncio.wait([watching, asyncio.create_task(seen.wait())], return_when=asyncio.FIRST_COMPLETED)
        watching.cancel()
        await asyncio.wait([watching])
    assert (seen.is_set(), set(built)) == (True, {"ours"})


async def test_a_failure_of_kopf_is_a_failure_of_the_process(monkeypatch):
    api = Api(cuts_the_answer=True)
    async with RawTestServer(api.answer) as server, client_in_a_pod(server, monkeypatch) as client:
        with pytest.raises(aiohttp.ClientPayloadError):
            await run_kopf(client, {Worker.KIND: Cache()}, {}, [])


KOPF_THAT_CANNOT_STOP = """
import asyncio, contextlib, os, signal, sys
import kopf
from oxherd_operator import process
from oxherd_operator.controller.kopf_watches import run_kopf

async def stuck():
    while True:
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()

async def log_in(*_, **__):
    if sys.argv[2] == "is stopped":
        os.kill(os.getpid(), signal.SIGTERM)
    else:
        [observer] = [task for task in asyncio.all_tasks() if task.get_name() == "resource observer"]
        observer.cancel()
    await stuck()

process.SECONDS_TO_FINISH = 0.1
log_in_with = kopf.on.login
kopf.on.login = lambda **options: lambda _: log_in_with(**options)(log_in)
process.run(lambda ready: run_kopf(None, {}, {}, []), int(sys.argv[1]))
"""


@pytest.mark.parametrize(("what", "status"), [("is stopped", 0), ("loses a task", 1)])
def test_the_process_ends_although_a_task_of_kopf_never_does(what, status):
    command = [sys.executable, "-c", KOPF_THAT_CANNOT_STOP, str(unused_port()), what]
    assert subprocess.run(command, timeout=120, check=False).returncode == status
