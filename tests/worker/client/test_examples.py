"""The examples of applications, as their comments say to run them."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from datetime import datetime

import pytest

from hack.bootstrap import DJANGO_VENV
from hack.commands import run
from hack.tools import tool
from hack.waiting import wait_until
from tests.support.manifests import EXAMPLES
from tests.support.peer import NODE_FOLDER
from tests.support.servers.process import free_port
from tests.support.web import call
from tests.support.workers import OXHERD


@contextlib.contextmanager
def running(folder, environment, *command):
    with subprocess.Popen(command, cwd=folder, env=os.environ | environment) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.on("postgres")
def test_fastapi_stores_an_order_with_its_job_and_answers_with_the_result(server, sync_client):
    place, port = (EXAMPLES / "fastapi", {"OXHERD_URL": server.url}), free_port()
    with (
        running(*place, OXHERD, "worker", "invoices", "--function", "shop:invoice"),
        running(*place, sys.executable, "-m", "uvicorn", "shop:app", f"--port={port}"),
    ):
        wait_until(lambda: call(f"http://127.0.0.1:{port}/openapi.json")[0] == 200)
        orders = [("a", 100), ("b", 200), ("a", 300), ("c", 0)]
        answers = [call(f"http://127.0.0.1:{port}/orders", {"reference": r, "cents": c}) for r, c in orders]
    assert answers[:2] == [(200, {"reference": r, "cents_with_tax": c}) for r, c in (("a", 120), ("b", 240))]
    assert (answers[2][0], answers[3]) == (409, (422, '{"detail":"there is nothing to pay"}'))
    counts = sync_client.counts("invoices")
    assert (counts.completed, counts.failed, counts.unfinished()) == (2, 1, 0)


@pytest.mark.on("redis")
def test_nestjs_names_its_worker_and_drains(server, sync_client, queue, tmp_path):
    folder = shutil.copytree(EXAMPLES / "nestjs", tmp_path / "app")
    (folder / "node_modules").symlink_to(NODE_FOLDER / "node_modules")
    wanted, tested = (json.loads((each / "package.json").read_text()) for each in (folder, NODE_FOLDER))
    assert (wanted["dependencies"] | wanted["devDependencies"]).items() <= tested["dependencies"].items()
    run(tool("node"), "node_modules/typescript/bin/tsc", cwd=folder)
    job_id = sync_client.add(queue, {"seconds": 2})
    pod = {"OXHERD_URL": server.url, "OXHERD_QUEUE": queue, "OXHERD_POD_NAME": "pod", "OXHERD_PREFIX": "bull"}
    with running(folder, pod, tool("node"), "dist/main.js") as process:
        wait_until(lambda: sync_client.job(queue, job_id).worker == "pod", interval=0.05)
        process.terminate()
        assert process.wait(60) == 0
    assert sync_client.result(queue, job_id, 10) == {"by": "pod"}


TASKS = """
import time
from django.tasks import task

@task(takes_context=True)
def flaky(context):
    if context.attempt == 1:
        raise KeyError("first")
    return context.task_result.id

@task
async def when(*args, **kwargs):
    return [time.time(), args, kwargs]

@task
def unstorable():
    return {"at": object()}

@task
def broken():
    raise ValueError("no good")
"""
SETTINGS = """
import os
TASKS = {"default": {"BACKEND": "oxherd.django.OxherdBackend", "QUEUES": [],
                     "OPTIONS": {"DEFAULTS": {"attempts": 2}}}}
"""
ENQUEUE = """
import asyncio, datetime, json, os, django
django.setup()
from django.utils import timezone
import chores
on = {"queue_name": os.environ["QUEUE"]}
due = timezone.now() + datetime.timedelta(seconds=3)
results = {f"p{n}": chores.when.using(priority=n, **on).enqueue(n, b=(1,)) for n in (0, -100, 100)}
results |= {"later": asyncio.run(chores.when.using(run_after=due, priority=100, **on).aenqueue())}
results |= {"flaky": chores.flaky.using(**on).enqueue(), "broken": chores.broken.using(**on).enqueue()}
results |= {"unstorable": chores.unstorable.using(**on).enqueue()}
assert {each.status for each in results.values()} == {"READY"}
print(json.dumps([due.isoformat(), {name: each.id for name, each in results.items()}]))
"""
READ = """
import json, sys, django
django.setup()
from django.tasks import default_task_backend as backend
from django.tasks.exceptions import TaskResultDoesNotExist
def read(result_id):
    try:
        result = backend.get_result(result_id)
    except TaskResultDoesNotExist:
        return None
    errors = [each.exception_class.__name__ for each in result.errors]
    value = result.return_value if result.status == "SUCCESSFUL" else None
    return [result.status, value, errors, result.attempts, result.task.priority]
print(json.dumps({name: read(each) for name, each in json.loads(sys.argv[1]).items()}))
"""


def test_djangos_tasks_have_priorities_run_after_retries_and_results(in_a_pod, sync_client, queue, tmp_path):
    (tmp_path / "chores.py").write_text(TASKS)
    (tmp_path / "project.py").write_text(SETTINGS)
    project = {"DJANGO_SETTINGS_MODULE": "project", "QUEUE": queue}

    def python(*arguments):
        return json.loads(
            run(DJANGO_VENV / "bin/python", "-c", *arguments, cwd=tmp_path, env=os.environ | project)
        )

    due, ids = python(ENQUEUE)
    intruder = sync_client.add(queue, {"args": [str(tmp_path / "made")]}, name="os.mkdir")
    with running(
        tmp_path, project, DJANGO_VENV / "bin/oxherd", "worker", queue, "--function=oxherd.django.worker:run"
    ):
        wait_until(lambda: (counts := sync_client.counts(queue)).completed + counts.failed == len(ids))
    # A newer pod might know it as a task.
    assert sync_client.job(queue, intruder).state in ("delayed", "waiting")
    assert not (tmp_path / "made").exists()
    strangers = {"junk": "junk", "absent": f"{queue}:999", "intruder": f"{queue}:{intruder}"}
    found = python(READ, json.dumps(ids | strangers))
    assert [found[name] for name in strangers] == [None] * 3
    assert sorted(("p0", "p-100", "p100"), key=lambda name: found[name][1][0]) == ["p100", "p0", "p-100"]
    assert (found["p-100"][1][1:], found["p-100"][-1]) == ([[-100], {"b": [1]}], -100)
    assert found["later"][1][0] >= datetime.fromisoformat(due).timestamp()
    assert found["flaky"] == ["SUCCESSFUL", ids["flaky"], ["KeyError"], 2, 0]
    assert found["unstorable"] == ["FAILED", None, ["InvalidData"], 1, 0]
    assert found["broken"] == ["FAILED", None, ["ValueError", "ValueError"], 2, 0]
