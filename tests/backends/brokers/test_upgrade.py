"""Queues that each release's own command created and filled come through an upgrade."""

import asyncio
import json
import os
import sys

import pytest

from hack.waiting import eventually
from oxherd_backends.contract.policies import QueuePolicy
from tests.support.cluster.release import FIRST_RELEASE, RELEASES, released_checkout
from tests.support.queues import listed_jobs, opened
from tests.support.workers import working

pytestmark = pytest.mark.on("rabbitmq", "nats", "kafka")
HANDLER = """
import oxherd, pathlib
def handle(job):
    if job.name == "bad":
        raise oxherd.Unrecoverable("no such customer")
    pathlib.Path("done").touch()
"""
WAITING = [{"name": "welcome", "data": {"n": n, "to": "zoë@example.com"}} for n in range(3)]


class ReleasedCommand:
    """A release's `oxherd`, on today's libraries."""

    def __init__(self, release, settings, folder):
        checkout, self._folder = released_checkout(release), folder
        self._environment = os.environ | {
            "PYTHONPATH": f"{checkout / 'backends'}{os.pathsep}{checkout / 'worker-image'}",
            "OXHERD_SETTINGS": settings.model_dump_json(exclude_defaults=True),
        }

    async def start(self, *words):
        command = [sys.executable, "-c", "from oxherd.cli import main; main()", *words]
        return await asyncio.create_subprocess_exec(*command, cwd=self._folder, env=self._environment)

    async def run(self, *words):
        assert await (await self.start(*words)).wait() == 0

    async def add(self, queue, jobs):
        (self._folder / "jobs.jsonl").write_text("\n".join(map(json.dumps, jobs)))
        await self.run("add", queue, "--file", "jobs.jsonl")


@pytest.mark.parametrize("release", RELEASES)
async def test_a_releases_jobs_and_dead_letters_are_all_there(server, server_kind, queue, release, tmp_path):
    released = ReleasedCommand(release, server.settings(), tmp_path)
    (tmp_path / "mail.py").write_text(HANDLER)
    await released.run("prepare", queue)
    await released.add(queue, [{"name": "bad", "data": {"n": "bad"}}, {"name": "done"}])

    async with opened(server.settings()) as backend:
        worker = await released.start("worker", queue, "--function=mail:handle")
        try:
            await eventually((tmp_path / "done").exists, timeout=60)
            (letter,) = await eventually(lambda: listed_jobs(backend, queue, "failed", 0, 9), timeout=60)
        finally:
            worker.terminate()
            await worker.wait()
        assert (letter.name, letter.data) == ("bad", {"n": "bad"})
        assert "no such customer" in letter.failed_reason
        # Of these brokers, only RabbitMQ delays a job, and it does so in queues of Oxherd's.
        delayed = [{"name": "later", "data": {"n": "later"}}] if server_kind == "rabbitmq" else []
        await released.add(queue, [*WAITING, *(job | {"options": {"delay": "3s"}} for job in delayed)])

        # These queues have no mark, and get one from the scheduler pod.
        if release == FIRST_RELEASE or server_kind == "rabbitmq":
            await backend.queue_creator.mark_released_queue(queue)
        await backend.provision(queue, QueuePolicy())
        assert [_ async for _ in backend.dead_letters.retry_failed(queue)]
        expected, ran = [*WAITING, *delayed, {"name": "bad", "data": {"n": "bad"}}], []

        async def handle(job):
            ran.append({"name": job.name, "data": job.data})

        async with working(server.settings(), queue, handle):
            await eventually(lambda: all(job in ran for job in expected), timeout=60)
        assert len(ran) == len(expected)
        assert await listed_jobs(backend, queue, "failed", 0, 9) == []
        await anext(backend.provisioner.delete_queue(queue))  # refused unless the queue is known as Oxherd's
