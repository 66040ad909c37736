"""What people do to jobs and queues."""

import pytest

from hack.waiting import eventually
from oxherd import Flow, JobOptions, NewJob, RetryLater
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.contract.jobs import JobRef, Schedule, ScheduleState
from oxherd_backends.contract.policies import GroupPolicy, QueuePolicy
from oxherd_backends.helpers.clock import now_ms
from tests.support.queues import counts_are, hang, listed_jobs, recorder

pytestmark = pytest.mark.on("redis", "redis-cluster", "postgres", "postgres-made-by-node")


async def total(steps):
    return sum([count async for count in steps])


async def fail_odd(job):
    await job.log("looked at it")
    if job.data % 2:
        raise ValueError("odd")


async def test_pages_of_waiting_jobs_are_in_running_order_and_follow_changes(backend, queue):
    options = [{}, {"priority": 5}, {}, {"priority": 1}, {"delay": "1h"}]
    ids = await backend.publish(
        queue, [NewJob(data=n, options=JobOptions(**each)) for n, each in enumerate(options)]
    )

    async def pages():
        return [
            [job.data for job in await listed_jobs(backend, queue, "waiting", start, 3)]
            for start in (0, 3, 6)
        ]

    assert await pages() == [[0, 2, 3], [1], []]
    await backend.job_admin.set_priority(JobRef(queue, ids[0]), 9)
    await backend.job_admin.set_delay(JobRef(queue, ids[4]), 60_000)
    assert (await counts_are(backend, queue, delayed=1)).next_due_at <= now_ms() + 60_000
    await backend.job_admin.promote(JobRef(queue, ids[4]))
    await backend.job_admin.remove(JobRef(queue, ids[2]))
    assert await pages() == [[4, 3, 1], [0], []]
    with pytest.raises(InvalidJob, match="is waiting, not delayed"):
        await backend.job_admin.promote(JobRef(queue, ids[0]))
    with pytest.raises(InvalidJob, match="has no job 'meta'"):
        await backend.job_admin.remove(JobRef(queue, "meta"))
    assert queue in await backend.discovery.queues()


async def test_failed_jobs_are_shown_retried_with_all_their_attempts_and_cleaned(backend, queue, work):
    await backend.publish(queue, [NewJob(data=n, options=JobOptions(attempts=2)) for n in range(6)])
    worker = await work(fail_odd)
    await counts_are(backend, queue, completed=3, failed=3)
    await eventually(lambda: lists_the_worker(backend, queue))
    worker.stop()
    await worker.finished
    job = (await listed_jobs(backend, queue, "failed", 0, 1))[0]
    assert (job.failed_reason, job.attempts_made, job.worker, len(job.stack_traces)) == (
        "ValueError: odd",
        2,
        "test",
        2,
    )
    assert await backend.job_admin.job_logs(JobRef(queue, job.id)) == ["looked at it"] * 2

    await backend.job_admin.retry(JobRef(queue, job.id))
    assert await total(backend.dead_letters.retry_failed(queue)) == 2
    assert [job.attempts_made for job in await listed_jobs(backend, queue, "waiting", 0, 9)] == [0] * 3
    assert [await backend.cleanup.count_finished(queue, "completed", at) for at in (1, now_ms())] == [0, 3]
    assert [await total(backend.cleanup.clean(queue, "completed", at)) for at in (1, now_ms())] == [0, 3]


async def lists_the_worker(backend, queue):
    return await backend.discovery.workers([queue]) == {queue: {"test"}}


async def test_a_drain_leaves_running_jobs_and_the_schedule_which_can_also_run_now(backend, queue, work):
    await backend.publish(
        queue, [NewJob()] * 1200 + [NewJob(options=JobOptions(priority=1, delay=d)) for d in (0, "1h")]
    )
    await work(hang)
    await counts_are(backend, queue, active=1)
    await backend.scheduler.keep_schedule(
        queue, Schedule("yearly", NewJob("tick", 7), pattern="0 0 1 1 *"), ScheduleState()
    )
    assert await total(backend.cleanup.drain(queue, delayed=True)) == 1201
    await counts_are(backend, queue, waiting=0, delayed=1, active=1)
    (schedule,) = await backend.native_schedules.schedules(queue)
    assert (schedule.id, schedule.timing["pattern"]) == ("yearly", "0 0 1 1 *")
    job = await backend.job_admin.job(
        JobRef(queue, await backend.native_schedules.run_schedule(queue, "yearly"))
    )
    assert (job.name, job.data, job.state) == ("tick", 7, "waiting")
    assert await backend.native_schedules.schedules(queue) == [schedule]


async def test_a_flow_is_walked_both_ways_and_removed_whole(backend, queue):
    root = JobRef(queue, await backend.publish_flow(Flow(queue, NewJob(), [Flow(f"{queue}-b", NewJob())])))
    (child,) = await backend.job_admin.job_children(root)
    assert (child.queue, (await backend.job_admin.job(child)).parent) == (f"{queue}-b", root)
    await backend.job_admin.remove(root)
    assert await backend.job_admin.job(child) is None


async def test_a_pause_says_when_a_manifest_will_undo_it(backend, queue, work):
    await backend.prepare(groups=True)
    await backend.provision(queue, QueuePolicy(paused=False, groups=GroupPolicy(paused=("a",))))
    await backend.publish(queue, [NewJob(options=JobOptions(group="a"))])
    await work(recorder()[1])
    changes = [(True, None), (False, None), (True, "b"), (False, "a")]
    assert [await backend.controls.set_paused(queue, *each) for each in changes] == [True, False, False, True]
    await counts_are(backend, queue, completed=1)


async def test_a_drain_spares_jobs_that_arrive_while_it_runs(backend, queue):
    await backend.publish(queue, [NewJob("old")] * 1002)
    steps = backend.cleanup.drain(queue, delayed=False)
    await anext(steps)
    await backend.publish(queue, [NewJob("new")] * 2)
    await total(steps)
    assert [job.name for job in await listed_jobs(backend, queue, "waiting", 0, 9)] == ["new", "new"]


@pytest.mark.parametrize("error", [ValueError("again"), RetryLater("1h")], ids=["retry", "later"])
async def test_a_cancellation_holds_when_the_attempt_ends_before_it_is_noticed(backend, queue, work, error):
    async def handle(job):
        assert await backend.job_admin.cancel(JobRef(queue, job.id))
        raise error

    await backend.publish(queue, [NewJob(options=JobOptions(attempts=2, backoff="1h"))])
    await work(handle)
    await counts_are(backend, queue, failed=1)
    assert (await listed_jobs(backend, queue, "failed", 0, 1))[0].failed_reason == "cancelled"


async def test_a_past_run_of_a_schedule_can_be_removed(backend, queue, work):
    await backend.scheduler.keep_schedule(
        queue, Schedule("hourly", NewJob(data=1), every_ms=3_600_000), ScheduleState()
    )
    await work(fail_odd)
    await counts_are(backend, queue, failed=1, delayed=1)
    (past,), (coming,) = [await listed_jobs(backend, queue, state, 0, 9) for state in ("failed", "delayed")]
    await backend.job_admin.remove(JobRef(queue, past.id))
    with pytest.raises(InvalidJob, match="schedule"):
        await backend.job_admin.remove(JobRef(queue, coming.id))
    await counts_are(backend, queue, failed=0, delayed=1)
