from dataclasses import replace
from itertools import pairwise

import pytest

from hack.waiting import eventually
from oxherd import JobOptions, NewJob
from oxherd_backends.contract.jobs import Schedule, ScheduleState
from oxherd_backends.contract.policies import QueuePolicy
from oxherd_backends.cron import InvalidSchedule
from oxherd_backends.helpers.clock import now_ms
from tests.support.queues import counts_are, recorder

NEW = ScheduleState()
HOUR = 3_600_000
YEARLY = Schedule("s", NewJob("tick"), pattern="0 0 1 1 *", time_zone="Asia/Tokyo")
HOURLY = Schedule("s", NewJob("tick"), every_ms=HOUR)
both_kinds = pytest.mark.parametrize("schedule", [YEARLY, HOURLY], ids=["pattern", "every"])


def pending(node, queue):
    return node.run("return queue(q).getJobs(['delayed', 'waiting', 'prioritized'])", q=queue)


def later(schedule):
    return replace(schedule, start_at=now_ms() + HOUR)


@pytest.mark.parametrize("timing", [{"pattern": "* * * * * *"}, {"every_ms": 300}], ids=["pattern", "every"])
async def test_either_worker_carries_our_schedule_to_its_limit(sides, timing):
    schedule = Schedule("s", NewJob("tick", {"result": 7}, JobOptions(priority=2)), limit=3, **timing)
    await sides.work()
    state = NEW

    async def finished():
        nonlocal state
        state = await sides.backend.scheduler.keep_schedule(sides.queue, schedule, state)
        return state.next_run_at is None

    await eventually(finished)
    await counts_are(sides.backend, sides.queue, completed=3, waiting=0, delayed=0, active=0)
    jobs = sides.node.run("return queue(q).getCompleted()", q=sides.queue)
    assert {(job["name"], job["returnvalue"], job["opts"]["priority"]) for job in jobs} == {("tick", 7, 2)}
    ticks = sorted(int(job["id"].rpartition(":")[2]) for job in jobs)
    assert all((b - a) % timing.get("every_ms", 1000) == 0 for a, b in pairwise(ticks))
    assert (state.runs, state.last_run_at) == (3, ticks[-1])


@pytest.mark.parametrize(
    "repeat", [{"pattern": "* * * * * *", "tz": "Europe/Berlin"}, {"every": 200}], ids=str
)
async def test_our_worker_carries_a_schedule_of_node_to_its_limit(node, backend, queue, work, repeat):
    code = "await queue(q).upsertJobScheduler('theirs', {...repeat, limit: 3}, {name: 'tick', data: {a: 1}})"
    node.run(code, q=queue, repeat=repeat)
    seen, handle = recorder()
    await work(handle)
    await counts_are(backend, queue, completed=3, waiting=0, delayed=0, active=0)
    assert [(job.name, job.data) for job in seen] == [("tick", {"a": 1})] * 3


async def test_node_reads_our_schedule_and_would_choose_the_same_time(node, backend, queue):
    state = await backend.scheduler.keep_schedule(queue, YEARLY, NEW)
    node.run("await queue(q).upsertJobScheduler('theirs', {pattern: '0 0 1 1 *', tz: 'Asia/Tokyo'})", q=queue)
    ours, theirs = (
        node.run("return queue(q).getJobScheduler(id)", q=queue, id=name) for name in ("s", "theirs")
    )
    assert (ours["name"], ours["pattern"], ours["tz"]) == ("tick", "0 0 1 1 *", "Asia/Tokyo")
    assert ours["next"] == theirs["next"] == state.next_run_at


@both_kinds
async def test_keeping_an_unchanged_schedule_writes_nothing(node, backend, queue, schedule):
    options = JobOptions(
        attempts=2, backoff="1s", remove_on_fail={"age": "1h"}, remove_on_complete={}, keep_logs=1
    )
    schedule = replace(later(schedule), job=NewJob("tick", {"b": [1.5, True], "a": "🐂"}, options), limit=5)
    state = await backend.scheduler.keep_schedule(queue, schedule, NEW)
    before = pending(node, queue)
    await eventually(lambda: now_ms() > before[0]["timestamp"])
    assert await backend.scheduler.keep_schedule(queue, schedule, state) == state
    assert await backend.scheduler.keep_schedule(queue, schedule, NEW) == state
    assert pending(node, queue) == before


@both_kinds
async def test_an_edit_of_the_job_replaces_the_next_one_and_keeps_its_time(node, backend, queue, schedule):
    schedule = later(schedule)
    state = await backend.scheduler.keep_schedule(queue, schedule, NEW)
    assert (
        await backend.scheduler.keep_schedule(queue, replace(schedule, job=NewJob("new", [1])), state)
        == state
    )
    assert [(job["name"], job["data"]) for job in pending(node, queue)] == [("new", [1])]


async def test_an_edit_between_every_and_pattern_leaves_one_next_job(node, backend, queue):
    for schedule in (later(HOURLY), YEARLY, later(HOURLY)):
        state = await backend.scheduler.keep_schedule(queue, schedule, NEW)
        assert [job["id"] for job in pending(node, queue)] == [f"repeat:s:{state.next_run_at}"]
        stored = node.run("return queue(q).getJobScheduler('s')", q=queue)
        assert (stored.get("every"), stored.get("pattern")) == (schedule.every_ms, schedule.pattern)


@pytest.mark.parametrize("paused", [False, True])
async def test_an_edit_keeps_a_run_that_waits_for_a_worker(node, backend, queue, paused):
    await backend.provision(queue, QueuePolicy(paused=paused))
    state = await backend.scheduler.keep_schedule(queue, HOURLY, NEW)
    assert await backend.scheduler.keep_schedule(queue, replace(YEARLY, job=NewJob("new")), state) == state
    assert [job["name"] for job in pending(node, queue)] == ["new"]


async def test_immediately_runs_once_whatever_follows(node, backend, queue, work):
    schedule = replace(YEARLY, immediately=True)
    await backend.scheduler.keep_schedule(queue, schedule, NEW)
    await work(recorder()[1])
    await counts_are(backend, queue, completed=1, delayed=1)
    state = await backend.scheduler.keep_schedule(queue, replace(schedule, job=NewJob("edited")), NEW)
    await backend.scheduler.remove_schedule(queue, "s")
    assert await backend.scheduler.keep_schedule(queue, schedule, state) == state
    assert (state.runs, state.next_run_at > now_ms()) == (1, True)
    await counts_are(backend, queue, completed=1, delayed=1, waiting=0)


async def test_a_limit_counts_the_runs_from_before_the_server_lost_the_schedule(backend, queue, work):
    schedule, known = replace(HOURLY, every_ms=50, limit=5), ScheduleState(runs=3, last_run_at=1)
    await backend.scheduler.keep_schedule(queue, schedule, known)
    await work(recorder()[1])
    await counts_are(backend, queue, completed=2, waiting=0, delayed=0, active=0)
    assert (await backend.scheduler.keep_schedule(queue, schedule, known)).runs == 5


async def test_no_run_is_planned_after_the_end_date(sides):
    schedule = replace(HOURLY, end_at=now_ms() + HOUR // 2)
    state = await sides.backend.scheduler.keep_schedule(sides.queue, schedule, NEW)
    await sides.work()
    await counts_are(sides.backend, sides.queue, completed=1)
    for _ in range(2):
        state = await sides.backend.scheduler.keep_schedule(sides.queue, schedule, state)
        assert (state.runs, state.next_run_at) == (1, None)
    await counts_are(sides.backend, sides.queue, delayed=0, waiting=0)


@both_kinds
async def test_a_start_date_holds_back_the_first_run(backend, queue, schedule):
    start = now_ms() + 800 * 24 * HOUR
    state = await backend.scheduler.keep_schedule(queue, replace(schedule, start_at=start), NEW)
    assert start <= state.next_run_at < start + 366 * 24 * HOUR


async def test_a_chain_that_broke_after_its_job_started_is_mended(node, backend, queue):
    state = await backend.scheduler.keep_schedule(queue, HOURLY, NEW)
    # A worker that died right then.
    scripts = "scripts.moveToActive(await w.client, " if node.client == "v5" else "backend.moveToActive("
    node.run(f"const w = worker(q, null); await w.{scripts}'token')", q=queue)
    mended = await backend.scheduler.keep_schedule(queue, HOURLY, state)
    assert (mended.runs, mended.next_run_at) == (1, state.next_run_at + HOUR)
    await counts_are(backend, queue, active=1, delayed=1)


@both_kinds
async def test_a_schedule_comes_back_after_its_queue_was_wiped(node, backend, queue, schedule):
    schedule = later(schedule)
    state = await backend.scheduler.keep_schedule(queue, schedule, NEW)
    node.run("await queue(q).obliterate({force: true})", q=queue)
    assert await backend.scheduler.keep_schedule(queue, schedule, state) == state
    assert len(pending(node, queue)) == 1


async def test_removing_a_schedule_takes_its_next_job_and_leaves_other_schedules(node, backend, queue):
    node.run("await queue(q).upsertJobScheduler('theirs', {pattern: '0 0 1 1 *'})", q=queue)
    await backend.scheduler.keep_schedule(queue, YEARLY, NEW)
    for _ in range(2):
        await backend.scheduler.remove_schedule(queue, "s")
    assert [each["key"] for each in node.run("return queue(q).getJobSchedulers()", q=queue)] == ["theirs"]
    assert [job["repeatJobKey"] for job in pending(node, queue)] == ["theirs"]


async def test_a_schedule_that_node_made_under_the_same_id_is_taken_over(node, backend, queue):
    node.run("await queue(q).upsertJobScheduler('s', {pattern: '0 0 1 7 *'}, {name: 'old'})", q=queue)
    await backend.scheduler.keep_schedule(queue, YEARLY, NEW)
    assert [job["name"] for job in pending(node, queue)] == ["tick"]


async def test_a_bad_pattern_is_refused_and_the_stored_schedule_stays(node, backend, queue):
    await backend.scheduler.keep_schedule(queue, YEARLY, NEW)
    with pytest.raises(InvalidSchedule):
        await backend.scheduler.keep_schedule(queue, replace(YEARLY, pattern="61 * * * *"), NEW)
    assert len(pending(node, queue)) == 1
