"""A real worker retires, as the status sidecar sees it."""

import asyncio
import contextlib

import pytest

from hack.waiting import eventually
from oxherd_api.kinds import Key
from oxherd_api.worker_pods import WatchedPod
from oxherd_operator.sidecar.pod_poller import PodPoller, PodState
from tests.support.queues import recorder
from tests.support.servers.catalog import BROKERS
from tests.support.servers.process import free_port
from tests.support.workers import WorkerProcess

MAILER = Key("shop", "mailer")
HOLDS = """
    import asyncio, os

    async def handle(job):
        open(job.data, "w").close()
        while not os.path.exists("release"):
            await asyncio.sleep(0.02)
"""


@contextlib.asynccontextmanager
async def polling(**ports):
    poller = PodPoller(lambda _: None)
    poller.follow(
        MAILER, [WatchedPod(name=name, address=f"127.0.0.1:{port}") for name, port in ports.items()]
    )
    running = asyncio.create_task(poller.run())
    try:
        yield lambda name: poller.of(MAILER).get(name, PodState())
    finally:
        running.cancel()
        await asyncio.wait([running])


@pytest.fixture
def mark(tmp_path, monkeypatch):
    monkeypatch.setenv("OXHERD_POD_NAME", "pod")
    monkeypatch.setenv("OXHERD_RETIRING_FILE", str(tmp_path / "retiring"))
    return tmp_path / "retiring"


@pytest.mark.on(*BROKERS, emulator=False)
async def test_a_worker_has_retired_only_once_its_job_has_ended_and_it_takes_no_other(set_up, tmp_path, mark):
    line = await set_up()
    await line.add("first")
    with WorkerProcess(tmp_path, line.settings, line.queue, HOLDS, "--concurrency=2") as worker:
        async with polling(pod=worker.port) as state:
            await eventually(lambda: state("pod").jobs == 1, timeout=60)
            mark.write_text("now")
            await eventually(lambda: any("paused" in each["message"] for each in worker.logs()))
            await line.add("second")
            assert state("pod").retired is None
            (tmp_path / "release").touch()
            await eventually(lambda: state("pod") == PodState(retired="now"))
            by_other, handle = recorder()
            await line.work(handle)
            await eventually(lambda: by_other, timeout=60)
    assert ([job.data for job in by_other], (tmp_path / "second").exists()) == (["second"], False)


@pytest.mark.on("nats")
async def test_a_pod_that_falls_silent_is_busy_and_one_that_never_answered_is_unreachable(
    set_up, tmp_path, mark
):
    line = await set_up()
    mark.write_text("now")
    with WorkerProcess(tmp_path, line.settings, line.queue, HOLDS) as worker:
        async with polling(pod=worker.port, earlier=worker.port, closed=free_port()) as state:
            await eventually(lambda: state("pod").retired)
            worker.process.kill()
            await eventually(lambda: state("pod").busy_since and not state("pod").retired)
            assert state("earlier") == state("closed") == PodState(is_unreachable=True)
