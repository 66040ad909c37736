"""What every broker's driver promises."""

import asyncio
from collections import Counter
from datetime import timedelta
from itertools import pairwise

import pytest

from hack.waiting import eventually
from oxherd import Flow, NewJob, RetryLater, Unrecoverable
from oxherd.handlers.batching import Batching
from oxherd.handlers.loading import Function
from oxherd.handlers.python import PythonHandler
from oxherd_backends.contract.errors import BackendError, InvalidJob, QueueKept, QueueMissing, Unsupported
from oxherd_backends.contract.jobs import Schedule, ScheduleState
from oxherd_backends.contract.policies import QueuePolicy
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.registry import DRIVERS
from tests.support.queues import hang, recorder
from tests.support.servers.catalog import BROKERS

pytestmark = pytest.mark.on(*BROKERS)
# Kafka runs one job of a partition at a time, so these tests give it several.
SPREAD = 12


async def test_a_queue_is_provisioned_again_without_loss_and_after_it_was_wiped(set_up, server_kind):
    line = await set_up()
    assert (await line.backend.describe()).version
    await line.add("before")
    await line.backend.provision(line.queue, QueuePolicy())
    seen, handle = recorder()
    await line.work(handle)
    await eventually(lambda: seen)

    async for _ in line.backend.provisioner.delete_queue(line.queue):
        pass

    async def is_missing():
        try:
            await line.counts()
        except QueueMissing:
            return True

    if DRIVERS[server_kind].capabilities.creates_queues:
        await eventually(is_missing, interval=0.2)
    await line.backend.provision(line.queue, QueuePolicy())
    await line.add("after")
    await eventually(lambda: "after" in [job.data for job in seen], timeout=60)


async def test_looking_spends_no_attempt_and_tells_only_what_it_can(set_up, server_kind):
    line, can = await set_up(), DRIVERS[server_kind].capabilities
    heard = []
    watching = asyncio.create_task(line.backend.watch([line.queue], heard.extend))
    await eventually(lambda: heard)
    heard.clear()
    await line.add(1, 2, 3)
    if can.poll_seconds is None:
        await eventually(lambda: heard)
    watching.cancel()
    await asyncio.wait([watching])

    async def shows(**expected):
        counts = await line.counts()
        assert {name: getattr(counts, name) for name in expected} == expected
        return counts

    counts = await eventually(lambda: shows(waiting=3), interval=0.2)
    assert set(counts.shown(str)) <= {*can.counts, "sampled_at", "oldest_waiting_since", "next_due_at"}
    attempts = []

    async def hold(job):
        attempts.append(job.attempt)
        await hang(job)

    await line.work(hold)
    assert await eventually(lambda: attempts) == [1]
    # A running job is counted one way or the other, and so keeps its pod.
    await eventually(
        lambda: shows(waiting=2, active=1) if "active" in can.counts else shows(waiting=3), interval=0.2
    )


async def test_two_workers_run_every_job_within_their_concurrency(set_up):
    line, runs, peaks = await set_up(), Counter(), []

    async def handle(job):
        runs[job.data] += 1
        peaks.append(max(len(worker.attempts) for worker in workers))
        await asyncio.sleep(0.001)

    workers = []
    workers += [await line.work(handle, concurrency=7), await line.work(handle, concurrency=7)]
    await line.add(*range(150))
    await eventually(lambda: len(runs) == 150, timeout=90)
    assert 1 < max(peaks) <= 7


@pytest.mark.parametrize("retry_limit", [0, 2])
async def test_a_retry_limit_of_n_is_n_plus_one_deliveries_and_then_a_dead_letter_that_can_be_replayed(
    set_up, retry_limit
):
    line, attempts, ids, starts = await set_up(retryLimit=retry_limit), [], set(), []

    async def handle(job):
        if job.data == "first":  # so that the other's place differs from its place among the dead letters
            return
        attempts.append(job.attempt)
        ids.add(job.id)
        starts.append(now_ms())
        if len(attempts) <= retry_limit + 1:
            raise ValueError("no\n🐂")

    await line.backend.publish(line.queue, [NewJob(data="first"), NewJob("mail 🐂", {"to": 1})])
    await line.work(handle)
    for _ in range(2):  # reading them does not use them up
        (letter,) = await line.dead_letters(1)
    assert (letter.name, letter.data, letter.failed_reason[:14]) == ("mail 🐂", {"to": 1}, "ValueError: no")
    assert attempts == list(range(1, retry_limit + 2))
    waits = [later - earlier for earlier, later in pairwise(starts)]
    assert all(wait >= least for wait, least in zip(waits, [950, 1950][:retry_limit], strict=True)), waits
    assert sum([count async for count in line.backend.dead_letters.retry_failed(line.queue)]) == 1
    assert await eventually(lambda: attempts[retry_limit + 1 :]) == [1]
    assert ids == {letter.id}


async def test_an_unrecoverable_job_is_dead_lettered_at_once_and_a_postponed_one_comes_back(set_up):
    line, runs = await set_up(), []

    async def handle(job):
        runs.append(now_ms())
        raise RetryLater("1s") if len(runs) == 1 else Unrecoverable("never")

    await line.add({})
    await line.work(handle)
    assert (await line.dead_letters(1))[0].failed_reason == "never"
    assert len(runs) == 2
    assert runs[1] - runs[0] >= 900


@pytest.mark.on(*(name for name in BROKERS if not DRIVERS[name].capabilities.has_envelope))
async def test_a_native_producers_messages_arrive_as_they_are(server, set_up, server_kind):
    line = await set_up()
    messages = {
        "json": (b'{"a": 1}', {}, {"a": 1}),
        "text": (b"plain text", {}, "plain text"),
        "typed": (b"42", {"content-type": "text/plain"}, "42"),
    }
    if server_kind != "sqs":  # which carries only text
        messages["bytes"] = (b"\xff\x00", {}, b"\xff\x00")
    for kind, (body, headers, _) in messages.items():
        await server.send_natively(line.queue, body, {"kind": kind, **headers})
    seen, handle = recorder()
    await line.work(handle)
    await eventually(lambda: len(seen) == len(messages))
    assert {job.headers["kind"]: job.data for job in seen} == {
        kind: each[2] for kind, each in messages.items()
    }


async def test_what_a_stopping_worker_holds_goes_to_another(set_up):
    line = await set_up(visibilityTimeout="5m")  # so that no job comes back by itself
    await line.add(*range(4))
    first = await line.work(hang, concurrency=2, drain_timeout=timedelta())
    await eventually(lambda: first.attempts)
    first.stop()
    await first.finished
    seen, handle = recorder()
    await line.work(handle)
    await eventually(lambda: {job.data for job in seen} == set(range(4)))


async def test_each_job_of_a_batch_is_settled_on_its_own(set_up):
    line, sizes = await set_up(), []

    async def handle(jobs):
        sizes.append(len(jobs))
        return [Unrecoverable("three") if job.data == 3 else None for job in jobs]

    await line.add(*range(SPREAD))
    await line.work(Batching(PythonHandler(Function.of(handle)), 4, 0.5), concurrency=4)
    assert (await line.dead_letters(1))[0].data == 3
    await eventually(lambda: sum(sizes) == SPREAD)
    assert max(sizes) > 1


async def test_a_queue_that_is_not_ours_is_consumed_and_never_created_or_deleted(set_up, queue, server_kind):
    owner, guest = await set_up(), await set_up(provision=False)
    with pytest.raises(QueueKept):
        await anext(guest.backend.provisioner.delete_queue(queue))
    await owner.add("theirs")
    seen, handle = recorder()
    await guest.work(handle)
    assert (await eventually(lambda: seen))[0].data == "theirs"
    if DRIVERS[server_kind].capabilities.creates_queues:
        with pytest.raises(QueueMissing):
            await (await set_up(f"{queue}-absent", provision=False)).counts()


async def test_a_delay_is_kept_or_refused_by_name_like_all_that_it_cannot_do(set_up, server_kind):
    line, can = await set_up(), DRIVERS[server_kind].capabilities
    with pytest.raises(InvalidJob, match=f"{server_kind} cannot take the job option priority"):
        await line.add({}, priority=1)
    with pytest.raises(InvalidJob, match=f"{server_kind} cannot (delay more than|take the job option delay)"):
        await line.add({}, delay=can.longest_delay + timedelta(seconds=1))
    with pytest.raises(InvalidJob, match="cannot take more than"):
        await line.add(b"x" * (can.largest_message + 1))
    with pytest.raises(Unsupported, match=f"{server_kind} cannot take flows"):
        await line.backend.publish_flow(Flow(line.queue, NewJob()))
    if can.longest_delay:
        starts, added_at = [], now_ms()
        await line.add({}, delay="1500ms")
        await line.work(lambda job: starts.append(now_ms()))
        assert (await eventually(lambda: starts))[0] - added_at >= 1500


async def test_a_tick_that_is_fired_twice_has_one_id(set_up):
    line, schedule = await set_up(), Schedule("hourly", NewJob("tick"), every_ms=3_600_000, start_at=1)
    stored = await line.backend.scheduler.keep_schedule(line.queue, schedule, ScheduleState())
    known = await line.backend.scheduler.keep_schedule(line.queue, schedule, stored)
    assert (stored.runs, known.runs) == (0, 1)
    assert await line.backend.scheduler.keep_schedule(line.queue, schedule, known) == known
    # As after a crash between the firing and the write of the status.
    assert await line.backend.scheduler.keep_schedule(line.queue, schedule, stored) == known
    await line.add("last")
    seen, handle = recorder()
    await line.work(handle)
    await eventually(lambda: {job.name for job in seen} == {"tick", "default"})
    assert len({job.id for job in seen if job.name == "tick"}) == 1


@pytest.mark.on("rabbitmq", "nats", "kafka", "imqueue", "rqueue")
async def test_a_restart_with_jobs_in_flight_loses_nothing(server, set_up):
    line, release, done = await set_up(visibilityTimeout="5s"), asyncio.Event(), set()

    async def handle(job):
        await release.wait()
        done.add(job.data)

    await line.add(*range(20))
    worker = await line.work(handle, concurrency=3)
    await eventually(lambda: worker.attempts)
    await asyncio.to_thread(server.restart)
    release.set()
    await eventually(lambda: done == set(range(20)), timeout=90)

    async def is_empty():
        try:
            return (await line.counts()).waiting == 0
        except BackendError:
            return False

    await eventually(is_empty, timeout=60, interval=0.2)
