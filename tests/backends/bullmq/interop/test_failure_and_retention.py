from itertools import pairwise

import pytest

from hack.waiting import eventually
from oxherd_backends.helpers.clock import now_ms
from tests.support.claims import expire_locks
from tests.support.queues import counts_are, job_in


async def test_a_job_completes_on_a_later_attempt_and_keeps_its_traces(sides):
    job_id = await sides.add(data={"failures": 2}, attempts=3)
    await sides.work()
    job = await sides.ends(job_id, "completed")
    assert (job["attemptsMade"], len(job["stacktrace"])) == (3, 2)


async def test_a_job_fails_with_its_last_reason_and_a_limited_number_of_traces(sides):
    job_id = await sides.add(data={"failures": 9}, attempts=3, stackTraceLimit=2)
    await sides.work()
    job = await sides.ends(job_id, "failed")
    assert (job["failedReason"], job["attemptsMade"]) == ("RuntimeError: failure 3", 3)
    assert ["failure 2" in job["stacktrace"][0], "failure 3" in job["stacktrace"][1]] == [True, True]


async def test_an_unrecoverable_error_is_not_retried(sides):
    job_id = await sides.add(data={"unrecoverable": "no such user"}, attempts=5)
    await sides.work()
    job = await sides.ends(job_id, "failed")
    assert (job["failedReason"], job["attemptsMade"]) == ("no such user", 1)


@pytest.mark.parametrize(
    ("backoff", "waits"),
    [(100, [100] * 3), ({"type": "exponential", "delay": 60}, [60, 120, 240])],
)
async def test_retries_wait_for_their_backoff(sides, backoff, waits):
    job_id = await sides.add(data={"failures": 3}, attempts=4, backoff=backoff)
    await sides.work()
    await sides.ends(job_id, "completed")
    gaps = [after["at"] - before["at"] for before, after in pairwise(sides.runs())]
    assert all(gap >= wait for gap, wait in zip(gaps, waits, strict=True)), gaps


async def test_jitter_spreads_retries_over_its_share_of_the_delay(sides):
    backoff = {"type": "fixed", "delay": 1_000_000, "jitter": 0.25}
    ids = [await sides.add(data={"failures": 1}, attempts=2, backoff=backoff) for _ in range(8)]
    await sides.work()
    delays = {(await sides.ends(job_id, "delayed"))["delay"] for job_id in ids}
    assert len(delays) > 1
    assert all(750_000 <= delay <= 1_000_000 for delay in delays)


@pytest.mark.parametrize(("keep", "kept"), [(True, 0), (2, 2), ({"count": 1, "age": 3600}, 1), (False, 4)])
async def test_finished_jobs_are_kept_as_their_options_say(sides, keep, kept):
    for failures in (0, 1) * 4:
        await sides.add(data={"failures": failures}, removeOnComplete=keep, removeOnFail=keep)
    await sides.work()
    await counts_are(sides.backend, sides.queue, waiting=0, active=0, completed=kept, failed=kept)


async def test_jobs_past_their_age_go_when_another_finishes(sides):
    await sides.work()
    old = await sides.ends(await sides.add(removeOnComplete={"age": 1}), "completed")
    await eventually(lambda: now_ms() > old["finishedOn"] + 1000)
    await sides.ends(await sides.add(removeOnComplete={"age": 1}), "completed")
    assert sides.node.job(sides.queue, old["id"]) is None


async def test_a_backoff_strategy_that_only_node_has_still_gives_the_job_its_attempts(node, queue, work):
    job_id = node.add(queue, attempts=3, backoff={"type": "custom", "delay": 10})
    await work(lambda job: 1 / 0)
    job = await job_in(node, queue, job_id, "failed")
    assert (job["failedReason"], job["attemptsMade"]) == ("ZeroDivisionError: division by zero", 3)


async def test_a_job_that_has_been_started_100_times_fails_without_running(node, backend, queue, work):
    job_id = node.add(queue, attempts=1000)
    node.run(
        """const taker = worker(q, null);
        for (let n = 0; n < 100; n++) await (await taker.getNextJob('t', {block: false})).moveToWait('t');""",
        q=queue,
    )
    await work(lambda job: "ran")
    assert (await job_in(node, queue, job_id, "failed"))[
        "failedReason"
    ] == "job started more than allowable limit"


async def test_each_side_recovers_a_job_that_the_other_abandoned(
    server, node, backend, queue, work, monkeypatch
):
    monkeypatch.setattr("oxherd_backends.bullmq.engine.recovery.GRACE_SECONDS", 0)
    by_node, by_us = queue, f"{queue}-ours"
    first, second = node.add(by_node), node.add(by_us)
    node.run("await worker(q, null, {lockDuration: 100, skipStalledCheck: true}).getNextJob('t')", q=by_node)
    consumer = backend.consumers.consumer(by_us, "dead")
    await consumer.poll()
    await consumer.close()
    expire_locks(server, by_us)
    await work(lambda job: "recovered", on=by_node)
    node.work(by_us, "return 'recovered'", stalledInterval=500)
    for name, job_id in ((by_node, first), (by_us, second)):
        job = await job_in(node, name, job_id, "completed")
        assert (job["returnvalue"], job["stalledCounter"], job["attemptsMade"]) == ("recovered", 1, 1)
