"""What both of BullMQ's drivers promise, on every server and topology."""

import asyncio
from collections import Counter
from datetime import timedelta

import pytest

from hack.waiting import eventually
from oxherd import Backoff, Flow, JobOptions, NewJob
from oxherd_backends.contract.counts import QueueCounts
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.contract.jobs import JobRef, Schedule, ScheduleState
from oxherd_backends.contract.policies import QueuePolicy
from oxherd_backends.helpers.clock import now_ms
from tests.support.queues import counts_are, hang, recorder
from tests.support.servers.catalog import SERVERS

pytestmark = pytest.mark.on(*SERVERS)


async def test_a_server_tells_its_version_and_has_no_hazard(backend):
    info = await backend.describe()
    assert info.version[0].isdigit()
    assert info.hazards == ()


async def test_a_queue_that_was_never_used_is_empty(backend, queue):
    zeros = dict.fromkeys(
        ["waiting", "active", "delayed", "due", "waiting_children", "completed", "failed"], 0
    )
    assert await backend.observe([queue]) == {queue: QueueCounts(**zeros, paused=False)}


async def test_counts_tell_since_when_jobs_wait_and_when_the_next_is_due(backend, queue):
    before = now_ms()
    await backend.publish(
        queue, [NewJob(options=JobOptions(priority=3)), NewJob(options=JobOptions(delay="1h"))]
    )
    after = now_ms()
    counts = await counts_are(backend, queue, waiting=1, delayed=1)
    assert before <= counts.oldest_waiting_since <= after
    assert before <= counts.next_due_at - 3_600_000 <= after


async def test_two_workers_run_each_job_once_and_never_more_than_their_concurrency(backend, queue, work):
    runs, peaks = Counter(), []

    async def handle(job):
        runs[job.data] += 1
        peaks.append(max(len(worker.attempts) for worker in workers))
        await asyncio.sleep(0)

    workers = [await work(handle, concurrency=7), await work(handle, concurrency=7)]
    await backend.publish(queue, [NewJob(data=n) for n in range(500)])
    await counts_are(backend, queue, completed=500, active=0)
    assert runs == Counter(range(500))
    assert max(peaks) <= 7


async def test_quick_jobs_do_not_wait_for_a_slow_one(backend, queue, work):
    async def handle(job):
        if job.name == "slow":
            await hang(job)

    await backend.publish(queue, [NewJob("slow"), *[NewJob("quick")] * 50])
    await work(handle, concurrency=2)
    await counts_are(backend, queue, completed=50, active=1)


async def test_a_failed_job_is_retried_after_its_backoff_until_its_attempts_are_spent(backend, queue, work):
    starts = []

    async def handle(job):
        starts.append((job.attempt, now_ms()))
        raise RuntimeError("no")

    await backend.publish(queue, [NewJob(options=JobOptions(attempts=3, backoff=Backoff(delay="100ms")))])
    await work(handle)
    await counts_are(backend, queue, failed=1)
    assert [attempt for attempt, _ in starts] == [1, 2, 3]
    assert starts[2][1] - starts[0][1] >= 200


@pytest.mark.usefixtures("no_safety_check")
async def test_a_stopping_worker_hands_back_what_outlasts_the_drain_and_no_attempt_is_spent(
    backend, queue, work
):
    await backend.publish(queue, [NewJob(), NewJob(options=JobOptions(priority=1))])
    first = await work(hang, concurrency=2, drain_timeout=timedelta(milliseconds=50))
    await counts_are(backend, queue, active=2)
    seen, handle = recorder()
    await work(handle)
    first.stop()
    await counts_are(backend, queue, completed=2)
    assert [job.attempt for job in seen] == [1, 1]


async def test_a_running_job_can_be_cancelled_and_is_not_retried(backend, queue, work):
    [job_id] = await backend.publish(queue, [NewJob(options=JobOptions(attempts=5))])
    assert not await backend.job_admin.cancel(JobRef(queue, job_id))
    await work(hang)
    await counts_are(backend, queue, active=1)
    assert await backend.job_admin.cancel(JobRef(queue, job_id))
    await counts_are(backend, queue, failed=1, active=0, waiting=0)


async def test_a_flow_spans_queues_and_its_parent_reads_the_results(backend, queue, work):
    totals = []

    async def square(job):
        return job.data**2

    async def total(job):
        totals.append(sum((await job.children()).values.values()))

    await backend.publish_flow(
        Flow(queue, NewJob(), [Flow(f"{queue}-parts", NewJob(data=n)) for n in (3, 4)])
    )
    await counts_are(backend, queue, waiting_children=1)
    await work(total)
    await work(square, on=f"{queue}-parts")
    assert await eventually(lambda: totals) == [25]


@pytest.mark.usefixtures("no_safety_check")
async def test_a_paused_queue_keeps_its_jobs_until_the_pause_is_taken_out_of_its_policy(backend, queue, work):
    await backend.provision(queue, QueuePolicy(paused=True))
    await backend.publish(queue, [NewJob()])
    worker = await work(recorder()[1])
    await eventually(worker.is_ready)
    await counts_are(backend, queue, paused=True, waiting=1)
    await backend.provision(queue, QueuePolicy())
    await counts_are(backend, queue, paused=False, completed=1)


async def test_a_deleted_queue_loses_every_job_and_can_be_used_again(backend, queue):
    await backend.publish(queue, [NewJob()] * 1100 + [NewJob(options=JobOptions(delay="1h"))])
    for _ in range(2):
        assert sum([count async for count in backend.provisioner.delete_queue(queue)]) <= 1101
        await counts_are(backend, queue, waiting=0, delayed=0, paused=False)
    await backend.publish(queue, [NewJob()])
    await counts_are(backend, queue, waiting=1)


async def test_a_schedule_runs_up_to_its_limit(backend, queue, work):
    schedule = Schedule("tick", NewJob("tick", {"a": 1}), every_ms=100, limit=3)
    await backend.scheduler.keep_schedule(queue, schedule, ScheduleState())
    seen, handle = recorder()
    await work(handle)
    await counts_are(backend, queue, completed=3, delayed=0, active=0, waiting=0)
    state = await backend.scheduler.keep_schedule(queue, schedule, ScheduleState())
    assert (state.runs, state.next_run_at) == (3, None)
    assert [(job.name, job.data) for job in seen] == [("tick", {"a": 1})] * 3


@pytest.mark.parametrize("name", ["two words", "100%s 'quoted' \"$(x)\"", "🐂 {herd}"])
async def test_odd_text_stays_text(backend, queue, work, name):
    seen, handle = recorder()
    await backend.publish(queue + name, [NewJob(name, {name: name}, JobOptions(job_id=name))])
    await work(handle, on=queue + name)
    await counts_are(backend, queue + name, completed=1)
    assert (seen[0].id, seen[0].name, seen[0].data) == (name, name, {name: name})


async def test_a_job_past_the_size_limit_is_refused_and_nothing_of_its_batch_is_added(backend, queue):
    with pytest.raises(InvalidJob, match=r"data takes 16,777,218 bytes, and the limit is 16 MiB"):
        await backend.publish(queue, [NewJob(), NewJob(data="x" * 2**24)])
    await counts_are(backend, queue, waiting=0)


async def test_a_job_at_the_size_limit_arrives_whole(backend, queue, work):
    seen, handle = recorder()
    await backend.publish(
        queue, [NewJob(data="x" * (2**24 - 2), options=JobOptions(remove_on_complete=True))]
    )
    await work(handle)
    await eventually(lambda: seen)
    assert len(seen[0].data) == 2**24 - 2
