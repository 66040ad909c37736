"""Counting the jobs that finish, and `onFailure`, whoever runs the jobs."""

import asyncio

import pytest

from oxherd import JobOptions, NewJob
from oxherd_backends.contract.jobs import JobRef
from oxherd_backends.helpers.clock import now_ms
from tests.support.peer import Peer
from tests.support.queues import counts_are, listed_jobs, opened
from tests.support.servers.catalog import STORES

FAILS_IF_ODD = "if (job.data.n % 2) throw new Error(`odd ${job.data.n}`)"


async def fail(job):
    raise ValueError(f"no {job.data}")


async def relay(backend, queue, since=0, target=None):
    while await backend.failure_log.relay_failures(queue, target or f"{queue}-failures", since):
        pass


async def notices(backend, queue):
    return [job.data for job in await listed_jobs(backend, f"{queue}-failures", "waiting", 0, 1000)]


async def trim_events(server, queue):
    if server.backend == "redis":
        server.call("XTRIM", f"bull:{queue}:events", "MAXLEN", 1)
    else:
        newest = "SELECT max(id) FROM event WHERE queue = $1"
        await asyncio.to_thread(server.call, f"DELETE FROM event WHERE queue = $1 AND id < ({newest})", queue)


async def tallied(backend, queue, cursor):
    completed, failed, has_more = 0, 0, True
    while has_more:
        step = await backend.failure_log.tally(queue, cursor)
        completed, failed, cursor, has_more = (
            completed + step.completed,
            failed + step.failed,
            step.cursor,
            step.has_more,
        )
    return completed, failed, cursor


async def test_jobs_that_node_removes_at_once_are_counted_and_their_retries_are_not(backend, node, queue):
    cursor = (await backend.failure_log.tally(queue, None)).cursor
    node.add_many(queue, 501, attempts=2, removeOnComplete=True, removeOnFail=True)
    node.work(queue, FAILS_IF_ODD, concurrency=20)
    await counts_are(backend, queue, waiting=0, active=0)
    *counts, cursor = await tallied(backend, queue, cursor)
    assert counts == [251, 250]
    assert await tallied(backend, queue, cursor) == (0, 0, cursor)


@pytest.mark.on("redis")
@pytest.mark.parametrize("version", ["v5", "v4"])
async def test_an_older_workers_failures_are_counted_and_relayed(server, backend, queue, version):
    with Peer(server.peer_config(), version) as node:
        node.add_many(queue, 4, attempts=2)
        node.work(queue, FAILS_IF_ODD)
        await counts_are(backend, queue, completed=2, failed=2)
    await relay(backend, queue)
    assert (await tallied(backend, queue, "0"))[:2] == (2, 2)
    assert sorted(each["reason"] for each in await notices(backend, queue)) == ["odd 1", "odd 3"]


@pytest.mark.on(*STORES, "postgres-upgraded-by-node")
async def test_each_failure_gets_one_notice_although_two_relays_race(server, backend, node, queue):
    ids = node.add_many(queue, 240, attempts=2)
    removed = node.add(queue, {"n": -1}, removeOnFail=True)
    node.work(queue, FAILS_IF_ODD, concurrency=10)
    async with opened(server.settings()) as rival:
        while (await backend.observe([queue]))[queue].unfinished():
            await asyncio.gather(relay(backend, queue), relay(rival, queue))
    await relay(backend, queue)
    expected = [
        {"queue": queue, "id": ids[n], "name": "job", "data": {"n": n}, "reason": f"odd {n}"}
        for n in range(1, 240, 2)
    ] + [{"queue": queue, "id": removed, "name": None, "data": None, "reason": "odd -1"}]
    assert sorted(await notices(backend, queue), key=lambda each: int(each["id"])) == expected


async def test_failures_whose_events_were_trimmed_are_found_and_the_others_not_repeated(
    server, backend, queue, work
):
    await work(fail)
    await backend.publish(queue, [NewJob(data=1)])
    await counts_are(backend, queue, failed=1)
    await relay(backend, queue)
    await backend.publish(queue, [NewJob(data=2), NewJob(data=3, options=JobOptions(remove_on_fail=True))])
    await counts_are(backend, queue, failed=3)  # our worker keeps the last for the relay
    await backend.publish(queue, [NewJob(options=JobOptions(delay="1h"))])
    await trim_events(server, queue)
    await backend.publish(queue, [NewJob(data=4, options=JobOptions(remove_on_fail=True))])
    await counts_are(backend, queue, failed=4)
    for _ in range(2):
        await relay(backend, queue)
        assert sorted(each["data"] for each in await notices(backend, queue)) == [1, 2, 3, 4]
    await counts_are(backend, queue, failed=2)

    await backend.failure_log.end_relay(queue)
    await backend.publish(queue, [NewJob(data=5, options=JobOptions(remove_on_fail=True))])
    await counts_are(backend, queue, waiting=0, active=0, failed=2)


async def test_old_failures_are_left_alone_but_one_that_fails_again_is_told(backend, queue, work):
    await work(fail)
    [job_id] = await backend.publish(queue, [NewJob(data=1)])
    await counts_are(backend, queue, failed=1)
    await asyncio.sleep(0.005)  # times are whole milliseconds
    since = now_ms()
    for told in range(3):
        await relay(backend, queue, since)
        assert len(await notices(backend, queue)) == told
        await backend.job_admin.retry(JobRef(queue, job_id))
        await counts_are(backend, queue, failed=1)


async def test_an_id_is_free_again_at_once_and_the_notice_is_not_about_its_next_job(backend, queue, work):
    await relay(backend, queue)
    worker = await work(fail)
    await backend.publish(queue, [NewJob(data=1, options=JobOptions(job_id="x", remove_on_fail=True))])
    await backend.event_log.ending(JobRef(queue, "x"))
    worker.stop()
    await worker.finished
    await backend.publish(queue, [NewJob(data=2, options=JobOptions(job_id="x"))])
    await relay(backend, queue)
    assert [(each["reason"], each["data"]) for each in await notices(backend, queue)] == [
        ("ValueError: no 1", None)
    ]
    await counts_are(backend, queue, waiting=1, failed=0)


async def test_the_regular_sweep_finds_what_no_gap_shows(server, backend, queue, work, monkeypatch):
    await relay(backend, queue)  # no event yet, so no cursor to miss
    await work(fail)
    await backend.publish(queue, [NewJob(data=1)])
    await counts_are(backend, queue, failed=1)
    await backend.publish(queue, [NewJob(options=JobOptions(delay="1h"))])
    await trim_events(server, queue)
    monkeypatch.setattr("oxherd_backends.bullmq.engine.relay._SWEEP_MS", -1)
    for _ in range(2):
        await relay(backend, queue)
        assert [each["data"] for each in await notices(backend, queue)] == [1]


async def test_two_queues_that_tell_each_other_do_not_loop(backend, queue, work):
    other = f"{queue}-failures"
    await work(fail, on={queue: 1, other: 1})
    await backend.publish(queue, [NewJob(data=1)])
    await counts_are(backend, queue, failed=1)
    await relay(backend, queue)
    await counts_are(backend, other, failed=1)
    await relay(backend, other, target=queue)
    await counts_are(backend, queue, waiting=0, active=0, failed=1)


async def test_data_that_leaves_no_room_for_the_notice_is_left_out(backend, queue, work):
    async def refuse(job):
        raise ValueError("too large")

    await work(refuse)
    await backend.publish(queue, [NewJob("huge", "x" * (16 * 2**20 - 2))])
    await counts_are(backend, queue, failed=1)
    await relay(backend, queue)
    assert [(each["name"], each["data"]) for each in await notices(backend, queue)] == [("huge", None)]
