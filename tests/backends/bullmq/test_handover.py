"""One process takes a job, and another takes it over with a ticket."""

import asyncio

import pytest

from oxherd import JobOptions, NewJob
from oxherd_backends.contract.consuming import Completed, Failed, HandedBack, Hold
from oxherd_backends.contract.errors import JobLost
from oxherd_backends.contract.jobs import Flow, JobRef, Schedule, ScheduleState
from oxherd_backends.contract.policies import GroupPolicy, QueuePolicy
from tests.support.claims import OTHER_POD, POD, RUN, claim_next, expire_locks
from tests.support.queues import counts_are, opened
from tests.support.stalls import recover_now

DONE = Completed(b"7")


@pytest.fixture
async def take_over(server, queue):
    """`await take_over(ticket)` on connections of its own, as in a pod. Returns the job and its consumer."""
    async with opened(server.settings()) as backend:

        async def take(ticket, pod=POD):
            consumer = backend.consumers.consumer(queue, pod or "video")
            return await backend.handover.take_over(consumer, ticket, RUN, pod), consumer

        yield take


async def finish(taken, outcome=DONE):
    job, consumer = taken
    await consumer.settle(job, outcome, take_next=False)


async def test_the_job_is_the_runs_and_then_its_pods_also_after_the_scheduler_restarts(
    backend, queue, take_over
):
    async def names():
        busy = (await backend.observe([queue]))[queue].hints.busy
        return (await backend.job_admin.job(JobRef(queue, "a b"))).worker, list(busy)

    await backend.publish(queue, [NewJob("cut", {"n": 1}, JobOptions(job_id="a b"))])
    ticket = await claim_next(backend, queue)
    assert await names() == (RUN, [RUN])
    job, _ = taken = await take_over(ticket)
    assert (job.id, job.name, job.data(), job.attempt, job.starts) == ("a b", "cut", {"n": 1}, 1, 1)
    await take_over(ticket, pod=None)
    await take_over(ticket)
    assert await names() == (POD, [POD])
    await finish(taken)
    assert (await backend.job_admin.job(JobRef(queue, "a b"))).result == 7
    with pytest.raises(JobLost):
        await take_over(ticket)


async def test_of_many_pods_at_once_only_one_gets_the_job(backend, queue, take_over):
    await backend.publish(queue, [NewJob()])
    ticket = await claim_next(backend, queue)
    tries = await asyncio.gather(*(take_over(ticket, f"{RUN}-{n}") for n in range(8)), return_exceptions=True)
    assert sorted(type(each).__name__ for each in tries) == ["JobLost"] * 7 + ["tuple"]


async def test_an_expired_lock_is_taken_again_unless_the_job_has_moved(server, backend, queue, take_over):
    await backend.publish(queue, [NewJob()])
    ticket = await claim_next(backend, queue)
    expire_locks(server, queue)
    assert not await backend.job_admin.cancel(JobRef(queue, "1"))  # only a job that is held can be
    await take_over(ticket)
    assert await backend.job_admin.cancel(JobRef(queue, "1"))
    assert await recover_now(server, backend, queue) == ["1"]
    with pytest.raises(JobLost):
        await take_over(ticket)
    following = await claim_next(backend, queue)
    expire_locks(server, queue)
    with pytest.raises(JobLost):
        await take_over(ticket)
    job, _ = await take_over(following, OTHER_POD)
    assert (job.attempt, job.refusal) == (1, None)


async def test_a_ticket_ends_when_its_job_is_handed_back(backend, queue, take_over):
    await backend.publish(queue, [NewJob()])
    ticket = await claim_next(backend, queue)
    await finish(await take_over(ticket), HandedBack())
    await claim_next(backend, queue)
    with pytest.raises(JobLost):
        await take_over(ticket)


async def test_a_cancel_waits_for_the_next_renewal(backend, queue, take_over):
    await backend.publish(queue, [NewJob()])
    ticket = await claim_next(backend, queue)
    assert await backend.job_admin.cancel(JobRef(queue, "1"))
    job, _ = await take_over(ticket)
    assert await backend.handover.hold(queue, [job]) == [Hold.CANCELLED]


async def test_attempts_stack_traces_and_retention_apply(backend, queue, take_over):
    await backend.publish(queue, [NewJob(options=JobOptions(attempts=3, remove_on_complete=True))])
    for trace in ("first", "second"):
        await finish(await take_over(await claim_next(backend, queue)), Failed("no", trace))
    assert (await backend.job_admin.job(JobRef(queue, "1"))).stack_traces == ["first", "second"]
    taken = await take_over(await claim_next(backend, queue))
    assert taken[0].attempt == 3
    await finish(taken)
    assert await backend.job_admin.job(JobRef(queue, "1")) is None


async def test_finishing_frees_the_groups_slot(backend, queue, take_over):
    await backend.prepare(groups=True)
    await backend.provision(queue, QueuePolicy(groups=GroupPolicy(concurrency=1)))
    await backend.publish(queue, [NewJob(data=n, options=JobOptions(group="a")) for n in range(2)])
    taken = await take_over(await claim_next(backend, queue))
    await counts_are(backend, queue, held_back=1)
    await finish(taken)
    await counts_are(backend, queue, timeout=0, held_back=0)
    job, _ = await take_over(await claim_next(backend, queue))
    assert (job.group, job.data()) == ("a", 1)


async def test_a_childs_result_reaches_its_parent(backend, queue, take_over):
    await backend.publish_flow(Flow(queue, NewJob("parent"), [Flow(queue, NewJob("child"))]))
    await finish(await take_over(await claim_next(backend, queue)))
    parent, consumer = await take_over(await claim_next(backend, queue))
    assert (parent.name, list((await consumer.children(parent)).values.values())) == ("parent", [7])


async def test_a_schedule_advances_once(backend, queue, take_over):
    schedule = Schedule("hourly", NewJob(), pattern="0 0 1 1 *", immediately=True)
    await backend.scheduler.keep_schedule(queue, schedule, ScheduleState())
    ticket = await claim_next(backend, queue)
    before = await backend.native_schedules.schedules(queue)
    await finish(await take_over(ticket))
    assert await backend.native_schedules.schedules(queue) == before
    await counts_are(backend, queue, timeout=0, delayed=1, completed=1, waiting=0)


async def test_taking_over_its_own_job_does_not_hide_a_stalled_one(backend, queue, monkeypatch):
    """A consumer looks for stalled jobs only when more are active than it holds."""
    await backend.publish(queue, [NewJob(), NewJob()])
    await claim_next(backend, queue)
    monkeypatch.setattr("oxherd_backends.bullmq.engine.recovery.GRACE_SECONDS", 0)
    consumer, looked = backend.consumers.consumer(queue, "video"), asyncio.Event()
    await backend.handover.take_over(consumer, backend.handover.ticket(await consumer.poll()), RUN)

    async def recover_stalled(checked_at):
        looked.set()
        return []

    monkeypatch.setattr(consumer._store, "recover_stalled", recover_stalled)
    upkeep = asyncio.create_task(consumer.maintain())
    await asyncio.wait([asyncio.create_task(looked.wait())], timeout=30)
    upkeep.cancel()
    await asyncio.wait([upkeep])
    assert looked.is_set()
