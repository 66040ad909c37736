"""A web application that is down costs no job an attempt, and a job that brings it down fails alone."""

import asyncio
import json
import socket
import ssl
from datetime import timedelta

import pytest
import trustme
from aiohttp import web

from hack.waiting import eventually
from oxherd import JobOptions, NewJob
from oxherd.handlers import application as application_module
from oxherd.handlers import breaker
from oxherd.handlers.batching import Batching
from oxherd.handlers.http import HttpHandler
from oxherd_backends.helpers.backoff import ExponentialBackoff
from tests.support.queues import counts_are
from tests.support.web import Proxy, application

on_redis = pytest.mark.on("redis")


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(breaker, "PAUSES", ExponentialBackoff(0.01, 0.03, 1.5))
    monkeypatch.setattr(application_module, "LONGEST_POSTPONEMENT", 0.1)


async def accept(request):
    await request.read()
    return web.Response()


async def survives(backend, queue, work, caplog, fault, jobs, handler_of=HttpHandler):
    await backend.publish(queue, [NewJob(options=JobOptions(attempts=1))] * jobs)
    async with application(accept) as url, Proxy(url, fault) as proxy:
        worker = await work(handler_of(f"{proxy.url}?token=s3cret"), concurrency=10)
        await eventually(lambda: proxy.turned_away > 25)
        assert not worker.is_ready()
        proxy.fault = None
        await counts_are(backend, queue, completed=jobs, failed=0)
        assert worker.is_ready()
    assert caplog.text.count("cannot take jobs") == 1
    assert "s3cret" not in caplog.text


async def test_no_job_fails_while_a_proxy_accepts_and_closes(backend, queue, work, caplog):
    await survives(backend, queue, work, caplog, "close", 500)
    assert "it closed the connection" in caplog.text


@on_redis
@pytest.mark.parametrize(
    ("fault", "jobs", "cause"),
    [
        ("reset", 20, "Connection reset by peer"),
        ("garbage", 20, "what it sent is not HTTP"),
        ("truncated", 20, "its answer broke off"),
        (502, 20, "HTTP 502: no upstream"),
        (504, 2, "HTTP 504"),
        (503, 1, "HTTP 503"),
        ("close", 1, "it closed the connection"),
    ],
)
async def test_every_kind_of_outage_is_waited_out_and_named(backend, queue, work, caplog, fault, jobs, cause):
    await survives(backend, queue, work, caplog, fault, jobs)
    assert cause in caplog.text


@on_redis
async def test_batches_wait_out_an_outage(backend, queue, work, caplog):
    await survives(backend, queue, work, caplog, 503, 30, lambda url: Batching(HttpHandler(url), 5, 0.05))


@on_redis
async def test_an_application_that_is_up_and_answers_503_to_every_job_fails_none(backend, queue, work):
    answers = []

    async def respond(request):
        if request.method != "POST":
            return web.Response(status=405)
        answers.append(503 if len(answers) < 25 else 200)
        return web.Response(status=answers[-1])

    await backend.publish(queue, [NewJob()] * 3)
    async with application(respond) as url:
        await work(HttpHandler(url))
        await counts_are(backend, queue, completed=3)


@on_redis
async def test_a_certificate_that_is_not_trusted_is_named_and_fails_no_job(backend, queue, work, caplog):
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    await backend.publish(queue, [NewJob()] * 3)
    async with application(accept, tls=tls) as url:
        await work(HttpHandler(url))
        await eventually(lambda: "certificate verify failed" in caplog.text)
        await counts_are(backend, queue, waiting=3)


@on_redis
async def test_a_timeout_that_passes_before_the_connection_is_made_spends_no_attempt(
    backend, queue, work, caplog
):
    # The worker's check of the port fills the backlog, and Linux ignores the connections that follow.
    with socket.create_server(("127.0.0.1", 0), backlog=0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        await backend.publish(queue, [NewJob()])
        await work(HttpHandler(url), timeout=timedelta(milliseconds=100))
        await eventually(lambda: "took no request" in caplog.text)
        await counts_are(backend, queue, waiting=1)


@on_redis
async def test_a_worker_with_no_job_to_probe_with_becomes_ready_again(backend, queue, work, monkeypatch):
    monkeypatch.setattr(breaker, "PROBING_SECONDS", 0.5)
    await backend.publish(queue, [NewJob()] * 3)
    async with application(accept) as url, Proxy(url, 502) as proxy:
        worker = await work(HttpHandler(url=proxy.url))
        await eventually(lambda: proxy.turned_away > 3 and not worker.is_ready())
        async with application(accept) as other:
            await work(HttpHandler(other))
            await counts_are(backend, queue, completed=3)
        await eventually(worker.is_ready)


def harmed_by_guilty_jobs(harm, sent_alone):
    """An application. A crash drops the connection of every request that it is working on.

    It adds the data of each job that has a request to itself to `sent_alone`.
    """
    running = set()

    async def respond(request):
        running.add(transport := request.transport)
        try:
            body = await request.text()
            if not isinstance(sent := json.loads(body), list):
                sent_alone.append(sent)
            elif len(sent) == 1:
                sent_alone.append(sent[0]["data"])
            await asyncio.sleep(0.005)  # its work, so that requests overlap
            if "guilty" in body and harm != 503:
                for each in running if harm == "crash" else [transport]:
                    each.abort()
            return web.Response(status=503 if "guilty" in body else 200)
        finally:
            running.discard(transport)

    return respond


@on_redis
@pytest.mark.parametrize(
    ("harm", "guilty", "concurrency", "batch_size"),
    [
        (503, {0}, 1, None),
        (503, {0, 1, 2, 3}, 1, None),
        (503, {38, 39}, 1, None),
        (503, {5, 15, 25, 38, 39}, 10, None),
        ("drop", {39}, 1, None),
        ("drop", {0, 20}, 40, None),
        ("crash", {0}, 10, None),
        ("crash", {3, 4, 22}, 10, None),
        ("drop", {7}, 10, 10),
        ("crash", {7, 30}, 20, 10),
    ],
    ids=str,
)
async def test_a_job_that_breaks_the_application_spends_its_attempts_and_no_other_does(
    node, backend, queue, work, harm, guilty, concurrency, batch_size
):
    data, sent_alone = {n: f"guilty {n}" for n in guilty}, []
    jobs = [
        NewJob(data=data[n], options=JobOptions(attempts=2)) if n in guilty else NewJob() for n in range(40)
    ]
    ids = await backend.publish(queue, jobs)
    async with application(harmed_by_guilty_jobs(harm, sent_alone)) as url:
        handler = Batching(HttpHandler(url), batch_size, 0.05) if batch_size else HttpHandler(url)
        worker = await work(handler, concurrency=concurrency)
        # Several jobs that first fail after the last success look like an outage until a job succeeds.
        # That can happen to the last jobs, and to those of broken batches.
        if len(guilty) > 1 and (batch_size or 39 in guilty):
            await eventually(lambda: all(each in sent_alone for each in data.values()))
            ids += await backend.publish(queue, [NewJob()])
        await counts_are(backend, queue, completed=len(ids) - len(guilty), failed=len(guilty))
    assert worker.is_ready()
    for job in (node.job(queue, ids[n]) for n in guilty):
        assert job["attemptsMade"] == 2
        assert job["failedReason"].startswith("HTTP 503" if harm == 503 else "the application did not answer")
