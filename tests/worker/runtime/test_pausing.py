"""A worker takes no new jobs while the file that OXHERD_PAUSE_FILE names is not empty."""

import itertools
import shutil

import pytest

from hack.waiting import eventually
from oxherd import NewJob
from oxherd.runtime.pausing import PauseFile, pausing_by_files
from tests.support.queues import counts_are, recorder
from tests.support.workers import WorkerProcess

BLOCKS_THE_LOOP = """
    import os, time

    async def handle(job):
        open("began", "w").close()
        while not os.path.exists("release"):
            time.sleep(0.02)
        return bool(job.stopping)
"""


@pytest.fixture
def write_pause_file(tmp_path, monkeypatch):
    """Writes the file as the kubelet does: in a new folder, to which a symlink is then switched."""
    volume, versions = tmp_path / "volume", itertools.count()
    volume.mkdir()
    (volume / "cordoned").symlink_to("..data/cordoned")
    monkeypatch.setenv("OXHERD_PAUSE_FILE", str(volume / "cordoned"))

    def write(text):
        (folder := volume / f"..{(version := next(versions))}").mkdir()
        (folder / "cordoned").write_text(text)
        (volume / "..new").symlink_to(folder.name)
        (volume / "..new").replace(volume / "..data")
        shutil.rmtree(volume / f"..{version - 1}", ignore_errors=True)

    return write


def changes(worker):
    return [line["message"].partition(":")[0] for line in worker.logs() if line["logger"].endswith("pausing")]


async def test_a_paused_worker_finishes_its_job_takes_no_other_and_resumes(
    server, backend, node, queue, tmp_path, write_pause_file
):
    first, *_ = await backend.publish(queue, [NewJob()] * 3)
    with WorkerProcess(tmp_path, server.settings(), queue, BLOCKS_THE_LOOP) as worker:
        await eventually((tmp_path / "began").exists)
        write_pause_file("true")
        await eventually(lambda: changes(worker))
        (tmp_path / "release").touch()
        await counts_are(backend, queue, completed=1, active=0, waiting=2)
        assert node.job(queue, first)["returnvalue"] is False
        assert (worker.probe("/livez"), worker.probe("/readyz")) == (200, 200)
        write_pause_file("")
        await counts_are(backend, queue, completed=3)
        await eventually(lambda: changes(worker) == ["paused", "resumed"])


@pytest.mark.on("redis")
async def test_a_worker_that_starts_paused_is_ready_takes_nothing_and_stops(
    server, backend, queue, tmp_path, write_pause_file
):
    write_pause_file("true")
    await backend.publish(queue, [NewJob()])
    with WorkerProcess(tmp_path, server.settings(), queue, BLOCKS_THE_LOOP) as worker:
        await eventually(lambda: worker.probe("/readyz") == 200)
        await counts_are(backend, queue, waiting=1, active=0)
        worker.process.terminate()
        assert worker.process.wait(20) == 0
    await counts_are(backend, queue, waiting=1, active=0)


@pytest.mark.usefixtures("no_safety_check")
@pytest.mark.parametrize("queues", [1, 2])
async def test_a_paused_worker_passes_its_wake_up_on(backend, queue, work, queues):
    (by_paused, handle_paused), (by_other, handle_other) = recorder(), recorder()
    paused = await work(handle_paused, on=dict.fromkeys([queue, f"{queue}-2"][:queues], 1))
    await backend.publish(queue, [NewJob()])
    await counts_are(backend, queue, completed=1)
    other = await work(handle_other)
    await eventually(other.is_ready)
    paused.set_paused(True)
    for count in (2, 3, 4):
        await backend.publish(queue, [NewJob()])
        await counts_are(backend, queue, completed=count)
    assert (len(by_paused), len(by_other)) == (1, 3)


def test_a_pause_file_that_cannot_be_read_is_reported_and_pauses_nothing(tmp_path, caplog):
    calls = []
    with pausing_by_files([PauseFile(str(tmp_path))], calls.append):
        assert caplog.messages == [f"cannot read {tmp_path}: Is a directory"]
    assert not calls
