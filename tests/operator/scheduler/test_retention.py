"""Which finished jobs the scheduler pod removes, and which it never does."""

import os
from unittest.mock import AsyncMock

import pytest

from hack.waiting import eventually
from oxherd_backends.contract.errors import OutOfMemory
from oxherd_backends.contract.jobs import Flow, JobRef, NewJob
from oxherd_backends.contract.options import JobOptions
from oxherd_backends.helpers.clock import now_ms
from oxherd_operator.sidecar.capacity import MemorySurvey, capacity_hazards
from tests.support.queues import counts_are, listed_jobs
from tests.support.scheduler_pod import scheduler_pods
from tests.support.servers.managed_redis import MIB, ManagedRedis
from tests.support.workers import working


async def by_name(job):
    if job.name == "bad":
        raise ValueError("as asked")
    return None if job.name == "quiet" else job.data


async def finish(settings, backend, queue, jobs):
    ids = await backend.publish(queue, jobs)
    async with working(settings, queue, by_name, concurrency=20 if len(jobs) > 50 else 1):
        await counts_are(backend, queue, waiting=0, active=0)
    return ids


def large(count, name="job"):
    return [NewJob(name, os.urandom(10_000).hex()) for _ in range(count)]


@pytest.fixture
async def start(server):
    async with scheduler_pods(server.settings()) as start:
        yield start


async def test_a_server_that_the_user_brought_keeps_all_until_retention_is_set(server, start, backend, queue):
    pod, unnamed = start("shop"), f"{queue}-unnamed"
    pod.add_worker(queue)
    await finish(server.settings(), backend, unnamed, [NewJob()] * 20)
    await finish(server.settings(), backend, queue, [NewJob()] * 2500 + [NewJob("bad")] * 5)
    newest = await finish(server.settings(), backend, queue, [NewJob()] * 7)
    await pod.trim()
    await counts_are(backend, queue, completed=2507, failed=5)

    pod.edit(retention={"completed": {"count": 10, "age": "1h"}})
    assert await pod.trim() is None
    await counts_are(backend, queue, completed=10, failed=5)
    assert set(newest) < {job.id for job in await listed_jobs(backend, queue, "completed", 0, 20)}

    pod.edit(queues=[{"name": queue, "retention": {"failed": {"age": "1ms"}}}])
    await pod.trim()
    await counts_are(backend, queue, completed=10, failed=0)
    await counts_are(backend, unnamed, completed=20)


async def test_flows_and_deduplication_do_not_notice(server, start, backend, queue):
    parents, seen = f"{queue}-parents", []
    children = [Flow(queue, NewJob(data=1)), Flow(queue, NewJob(data=2))]
    await backend.publish_flow(Flow(parents, NewJob(), children))
    await backend.publish_flow(Flow(parents, NewJob(), [Flow(queue, NewJob("bad"))]))
    once = NewJob(options=JobOptions(deduplication={"id": "once", "ttl": "1h"}))
    await finish(server.settings(), backend, queue, [once, NewJob("bad")])

    pod = start("shop", retention={"completed": {"count": 0}, "failed": {"count": 0}})
    pod.add_worker(queue)
    await pod.trim()
    await backend.publish(queue, [once])
    await counts_are(backend, queue, completed=0, failed=1, waiting=0)

    async def merge(job):
        seen.extend((await job.children()).values.values())

    async with working(server.settings(), parents, merge):
        await counts_are(backend, parents, completed=1, waiting_children=1)
    assert sorted(seen) == [1, 2]


async def test_a_failed_job_stays_until_its_notice_is_added(server, start, backend, queue):
    pod = start("shop", retention={"failed": {"count": 0}})
    pod.add_worker(queue)
    await backend.failure_log.relay_failures(queue, f"{queue}-notices", now_ms())
    await finish(server.settings(), backend, queue, [NewJob("bad")])
    await pod.trim()
    await counts_are(backend, queue, failed=1)
    await backend.failure_log.end_relay(queue)
    await pod.trim()
    await counts_are(backend, queue, failed=0)


@pytest.fixture
def managed():
    with ManagedRedis(volume=64 * MIB, options=("--appendfsync", "no")) as server:
        yield server


async def first_trim(pod):
    """A job that was added in the millisecond of the first trim would not count as older."""
    added_by = now_ms()
    await eventually(lambda: now_ms() > added_by)
    await pod.trim()


async def test_completed_jobs_never_fill_a_managed_redis(managed):
    settings = managed.settings()
    async with scheduler_pods(settings) as start:
        pod = start("shop", managed=True)
        backend = pod.backend
        older = await finish(settings, backend, "busy", large(5))
        older += await backend.publish("busy", large(1))
        await first_trim(pod)
        await finish(settings, backend, "quiet", large(3))
        await finish(settings, backend, "busy", [NewJob("bad")] * 3)
        for _ in range(20):  # with their results and events, four times the limit
            newest = await finish(settings, backend, "busy", large(55))
            await pod.trim()
        await counts_are(backend, "quiet", completed=3)
        await counts_are(backend, "busy", failed=3)
        for job_id in [*older, newest[-1]]:
            assert await backend.job_admin.job(JobRef("busy", job_id))


async def test_a_backlog_from_before_the_rule_does_not_shield_newer_jobs(managed):
    settings = managed.settings()
    async with scheduler_pods(settings) as start:
        pod = start("shop", managed=True)
        backend = pod.backend
        older = [each for _ in range(25) for each in await backend.publish("busy", large(20, "quiet"))]
        await first_trim(pod)
        for _ in range(14):
            await finish(settings, backend, "busy", large(20, "quiet"))
            await pod.trim()
        assert await backend.job_admin.existing_ids("busy", older) == set(older)


async def test_a_crowded_redis_is_measured_again_only_once_it_has_grown(managed, monkeypatch):
    async with scheduler_pods(managed.settings()) as start:
        pod = start("shop", managed=True)
        storage = pod.backend.storage
        monkeypatch.setattr(storage, "footprints", surveys := AsyncMock(wraps=storage.footprints))
        for added, expected in ((400, 1), (1, 1), (60, 2)):
            for job in large(added):
                await pod.backend.publish("busy", [job])
            await pod.trim()
            assert surveys.await_count == expected


async def test_a_full_managed_redis_names_the_queue_and_can_be_drained_and_cleaned(managed):
    settings = managed.settings()
    async with scheduler_pods(settings) as start:
        pod = start("shop", managed=True, retention={"completed": {}})
        backend = pod.backend
        await finish(settings, backend, "many", [NewJob()] * 500)
        [bad] = await backend.publish("last", [NewJob("bad")])
        with pytest.raises(OutOfMemory):  # noqa: PT012
            for _ in range(100):
                await backend.publish("large", large(20))

        info = await backend.describe()
        survey = MemorySurvey(pod.context, lambda: info, lambda: None)
        await survey.look()
        [hazard] = capacity_hazards(pod.context.server(), info, {}, survey.footprints)
        assert "above all the unfinished jobs of the queue large" in hazard.message
        assert "many" not in hazard.message

        await pod.trim()
        await counts_are(backend, "many", completed=500)
        for queue in ("large", "last"):
            async with working(settings, queue, by_name, concurrency=20):
                await counts_are(backend, queue, waiting=0, active=0)
        failed = await backend.job_admin.job(JobRef("last", bad))
        assert ("as asked" in failed.failed_reason, failed.stack_traces or None) == (True, None)
        assert sum([count async for count in backend.cleanup.clean("large", "completed", now_ms())]) > 100
        await backend.publish("large", large(1))
