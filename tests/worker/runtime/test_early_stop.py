"""Processes that are stopped at an awkward moment."""

import asyncio
import subprocess
import sys

import pytest

from oxherd_operator import process
from oxherd_operator.manifests import worker_pods
from tests.support.job_pods import SERVER, job
from tests.support.manifests import worker
from tests.support.objects import IMAGES, parsed

pytestmark = pytest.mark.unit

APP = {"name": "app", "image": "app:1"}
OWN_HOOK = {"preStop": {"sleep": {"seconds": 5}}}
STARTING = """import os, signal, time
input()
signal.signal(signal.SIGTERM, lambda *_: os._exit(7))
while True: time.sleep(0.01)
"""
# The process sets its handler only once it has read this line, so a hook that does not wait ends too soon.
SAYS_WHEN_IT_WAITS = """import time
def first_pause(seconds, sleep=time.sleep):
    time.sleep = sleep
    print(flush=True)
time.sleep = first_pause
"""


def lifecycle(workload):
    containers = workload["spec"]["template"]["spec"]["containers"]
    return next(each for each in containers if each["name"] == "worker").get("lifecycle")


def deployment(**pod):
    return worker_pods.deployment(parsed(worker(template={"spec": pod})), SERVER, IMAGES, 1, "code")


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        ({}, None),
        ({"containers": [APP], "shareProcessNamespace": True}, None),
        ({"hostPID": True}, None),
        ({"containers": [APP, {"name": "worker", "command": ["tini", "--", "oxherd"]}]}, None),
        ({"containers": [APP, {"name": "worker", "lifecycle": OWN_HOOK}]}, OWN_HOOK),
    ],
)
def test_a_worker_that_is_not_the_first_process_or_has_a_hook_gets_none(pod, expected):
    assert lifecycle(deployment(**pod)) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="the hook reads /proc")
def test_sigterm_is_held_back_until_a_first_process_handles_it():
    hook = lifecycle(deployment(containers=[APP]))
    assert hook == lifecycle(deployment(shareProcessNamespace=False))
    assert hook == lifecycle(job(template={"spec": {"containers": [APP]}}))
    _, *flags, script, status = hook["preStop"]["exec"]["command"]
    with subprocess.Popen([sys.executable, "-S", "-c", STARTING], stdin=subprocess.PIPE, bufsize=0) as first:
        command = [sys.executable, *flags, SAYS_WHEN_IT_WAITS + script, status.replace("1", str(first.pid))]
        subprocess.run(command, stdout=first.stdin, check=True)
        first.terminate()
        assert first.wait() == 7


async def stopped_during(step):
    task = asyncio.create_task(process.uninterrupted(step))
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.sleep(0)
    return task


async def test_a_step_that_has_begun_is_finished_before_the_process_stops():
    recorded, steps = asyncio.Event(), []

    async def send_and_record():
        await recorded.wait()
        steps.append("recorded")

    task = await stopped_during(send_and_record())
    recorded.set()
    await asyncio.wait([task])
    assert (steps, task.cancelled()) == (["recorded"], True)


async def test_a_step_that_hangs_does_not_keep_the_process_from_stopping(monkeypatch):
    monkeypatch.setattr(process, "SECONDS_TO_FINISH", 0)
    task = await stopped_during(asyncio.Event().wait())
    await asyncio.wait([task])
    assert task.cancelled()
