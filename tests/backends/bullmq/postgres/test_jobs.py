"""What batches, row locks, notifications and jsonb must not do to jobs."""

import asyncio
import json
import random
import time
from dataclasses import replace

import asyncpg
import pytest

from hack.waiting import eventually, wait_until
from oxherd import Flow, JobOptions, NewJob
from oxherd_backends.bullmq.engine import consumer as consumer_module
from oxherd_backends.contract.consuming import Completed, Failed, HandedBack
from oxherd_backends.contract.errors import InvalidJob, JobLost, Unavailable
from oxherd_backends.contract.jobs import Schedule, ScheduleState
from oxherd_backends.contract.policies import QueuePolicy
from oxherd_backends.helpers.backoff import ExponentialBackoff
from oxherd_backends.helpers.clock import now_ms
from tests.support.queues import counts_are, job_in, opened, recorder

pytestmark = pytest.mark.on("postgres")
DONE = Completed(b"1")


@pytest.fixture
async def consumer(backend, queue):
    consumer = backend.consumers.consumer(queue, "test")
    yield consumer
    await consumer.close()


async def taken(backend, consumer, queue, jobs):
    await backend.publish(queue, jobs)
    return [await consumer.poll() for _ in jobs]


def settle_together(consumer, jobs, outcomes, take_next=False):
    calls = [
        consumer.settle(job, outcome, take_next=take_next)
        for job, outcome in zip(jobs, outcomes, strict=True)
    ]
    return asyncio.gather(*calls, return_exceptions=True)


def deadlocks(server):
    return (server.folder / "log").read_text().count("deadlock detected")


async def test_jobs_that_finish_together_share_a_commit_and_are_all_counted(
    server, node, backend, consumer, queue
):
    jobs = await taken(backend, consumer, queue, [NewJob()] * 10)
    await backend.publish(queue, [NewJob()] * 4)
    following = await settle_together(consumer, jobs, [DONE] * 7 + [Failed("no")] * 3, take_next=True)
    assert sorted(job.id for job in following if job) == ["11", "12", "13", "14"]
    # One for the completed jobs and one for the failed, each with the jobs that it took.
    assert server.call("SELECT count(DISTINCT xmin::text) FROM job WHERE queue = $1", queue) == [(2,)]
    await consumer.close()
    code = "return (await queue(q).getMetrics(state_)).meta.count"
    assert [node.run(code, q=queue, state_=state) for state in ("completed", "failed")] == [7, 3]


async def test_one_jobs_error_does_not_fail_the_others_of_its_batch(server, node, backend, consumer, queue):
    jobs = await taken(backend, consumer, queue, [NewJob()] * 5)
    server.call("DELETE FROM job WHERE queue = $1 AND id = '2'", queue)
    too_large = Completed(b"1e1000000")
    results = await settle_together(consumer, jobs, [DONE, DONE, too_large, Completed(b'"\\u0000"'), DONE])
    assert [type(result) for result in results] == [type(None), JobLost, *[type(None)] * 3]
    await counts_are(backend, queue, completed=2, failed=2, active=0)
    assert "PostgreSQL cannot store a value" in node.job(queue, "3")["failedReason"]
    assert "result has the character \\u0000" in node.job(queue, "4")["failedReason"]


async def test_a_locked_row_holds_up_its_own_job_alone_for_as_long_as_the_server_works_on_it(
    node, backend, consumer, queue, caplog
):
    jobs = await taken(backend, consumer, queue, [NewJob()] * 3)
    node.run(
        """state.client = await queue(q).backend.connection.pool.connect();
        await state.client.query('BEGIN');
        await state.client.query("SELECT FROM job WHERE queue = $1 AND id = '2' FOR UPDATE", [q]);""",
        q=queue,
    )
    settling, past_patience = settle_together(consumer, jobs, [DONE] * 3), time.monotonic() + 6
    await counts_are(backend, queue, completed=2)
    await eventually(lambda: time.monotonic() > past_patience)
    node.run("state.client.release(true)")
    assert await settling == [None] * 3
    assert (consumer.connected, caplog.text.count("waiting for the backend")) == (True, 1)
    assert "another session holds a lock" in caplog.text


async def test_a_batch_keeps_as_many_finished_jobs_as_their_options_say(backend, consumer, queue):
    jobs = await taken(
        backend, consumer, queue, [NewJob(options=JobOptions(remove_on_complete=3, remove_on_fail=2))] * 12
    )
    await settle_together(consumer, jobs, [DONE, Failed("no")] * 6)
    await counts_are(backend, queue, completed=3, failed=2)


async def test_a_blocked_loop_leaves_no_transaction_open_even_with_large_jobs(
    server, backend, consumer, queue, monkeypatch
):
    # A write of the metrics would take the one connection that knows the statement.
    monkeypatch.setattr("oxherd_backends.bullmq.postgres.metrics.FLUSH_SECONDS", 3600)
    monkeypatch.setattr("oxherd_backends.connections.postgres.pool.RECHECK_SECONDS", 0)
    jobs = await taken(backend, consumer, queue, [NewJob()] * 5)
    await settle_together(
        consumer, jobs[:1], [DONE], take_next=True
    )  # the connection now knows the statement
    await backend.publish(queue, [NewJob(data="x" * 4_000_000)] * 4)
    settling = settle_together(consumer, jobs[1:], [DONE] * 4, take_next=True)
    for _ in range(3):
        await asyncio.sleep(0)
    wait_until(
        lambda: server.call("SELECT FROM job WHERE queue = $1 AND state = 'completed' OFFSET 4", queue), 10
    )
    assert [len(json.loads(job.body)) for job in await settling] == [4_000_000] * 4


async def test_workers_of_both_kinds_run_interleaved_flows_without_a_deadlock(
    server, node, backend, queue, work
):
    before, chance = deadlocks(server), random.Random(1)
    for _ in range(15):
        options = [JobOptions(priority=chance.randint(1, 50), remove_on_complete=500) for _ in range(20)]
        await backend.publish_flow(
            Flow(queue, NewJob(), [Flow(queue, NewJob(options=each)) for each in options])
        )
    await backend.provision(queue, QueuePolicy(concurrency=50))
    node.work(queue, concurrency=5, skipStalledCheck=True)  # that check deadlocks with Node alone, too
    for _ in range(2):
        await work(recorder()[1], concurrency=20)
    await counts_are(backend, queue, completed=15 * 21)
    assert deadlocks(server) == before


@pytest.mark.parametrize("beside", [0, 1])
@pytest.mark.parametrize(("job", "field"), [(NewJob(data={"a": "\0"}), "data.a"), (NewJob("\0"), "name")])
async def test_a_job_with_a_nul_is_refused_by_field_and_nothing_of_its_batch_is_added(
    backend, queue, job, field, beside
):
    with pytest.raises(InvalidJob, match=rf"^{field} has the character \\u0000"):
        await backend.publish(queue, [*[NewJob()] * beside, job])
    await counts_are(backend, queue, waiting=0)


async def test_text_that_only_looks_like_a_nul_is_stored(node, backend, queue):
    [job_id] = await backend.publish(queue, [NewJob(data="\\u0000")])
    assert node.job(queue, job_id)["data"] == "\\u0000"


@pytest.mark.parametrize("options", ["[1]", '{"attempts": "many"}'])
async def test_a_job_with_malformed_options_fails_alone(server, backend, queue, work, options):
    await backend.publish(queue, [NewJob()] * 3)
    server.call("UPDATE job SET opts = $2 WHERE queue = $1 AND id = '2'", queue, options)
    await work(recorder()[1], concurrency=3)
    await counts_are(backend, queue, completed=2, failed=1)


async def test_log_lines_that_are_written_at_the_same_moment_are_all_kept(node, queue, work):
    async def handle(job):
        await asyncio.gather(*(job.log(str(n)) for n in range(40)))

    await work(handle)
    await job_in(node, queue, node.add(queue), "completed")
    assert sorted(map(int, node.run("return queue(q).getJobLogs('1')", q=queue)["logs"])) == list(range(40))


@pytest.mark.usefixtures("no_safety_check")
@pytest.mark.parametrize("outcome", [DONE, HandedBack()], ids=["finished", "handed back"])
async def test_a_waiting_worker_takes_the_place_that_another_gives_up(
    backend, consumer, queue, work, outcome, monkeypatch
):
    monkeypatch.setattr(
        "oxherd_backends.bullmq.postgres.worker_store.LOOK_AGAIN", ExponentialBackoff(3600, 3600)
    )
    await backend.provision(queue, QueuePolicy(concurrency=1))
    [job] = await taken(backend, consumer, queue, [NewJob()])
    await backend.publish(queue, [NewJob()])
    await eventually((await work(recorder()[1])).is_ready)
    await consumer.settle(job, outcome, take_next=False)
    await counts_are(backend, queue, completed=2)


@pytest.mark.usefixtures("no_safety_check")
async def test_a_waiting_worker_takes_the_place_that_node_gives_up_in_silence(node, backend, queue, work):
    await backend.provision(queue, QueuePolicy(concurrency=1))
    node.add_many(queue, 2)
    node.run("state.job = await worker(q, null).getNextJob('t')", q=queue)
    await eventually((await work(recorder()[1])).is_ready)
    node.run("await state.job.moveToCompleted(1, 't', false)")
    await counts_are(backend, queue, completed=2)


@pytest.mark.usefixtures("no_safety_check")
async def test_a_job_that_arrives_while_the_listener_is_gone_is_not_left_waiting(
    server, backend, queue, work
):
    listeners = "FROM pg_stat_activity WHERE application_name = $1 || ':w:test'"
    await eventually((await work(recorder()[1])).is_ready)
    for n in (1, 2):
        await eventually(lambda: server.call(f"SELECT pid {listeners}", queue))
        assert server.call(f"SELECT pg_terminate_backend(pid, 5000) {listeners}", queue) == [(True,)]
        server.call(
            "SELECT add_job($1, '', 'job', '{}', '{}', 0, 0, 0, 0, NULL, NULL, NULL, NULL, NULL, false)",
            queue,
        )
        await counts_are(backend, queue, completed=n)


async def test_a_job_that_nobody_announces_is_found_by_the_safety_check(
    server, backend, queue, work, monkeypatch
):
    monkeypatch.setattr(consumer_module, "LONGEST_WAIT", 0.2)
    await backend.publish(queue, [NewJob(options=JobOptions(delay="1h"))])
    await eventually((await work(recorder()[1])).is_ready)
    server.call("UPDATE job SET state = 'waiting' WHERE queue = $1", queue)
    await counts_are(backend, queue, completed=1)


async def test_keepers_and_workers_that_race_on_a_schedule_run_each_number_once(server, backend, queue, work):
    before, schedule = deadlocks(server), Schedule("s", NewJob(), every_ms=20, limit=25)

    async def keep():
        state = ScheduleState(next_run_at=0)
        async with opened(server.settings()) as keeper:
            while state.next_run_at is not None:
                try:
                    state = await keeper.scheduler.keep_schedule(queue, schedule, state)
                except Unavailable as error:  # the loser of a race tries again, as a scheduler does
                    if "kept changing" not in str(error):
                        raise

    for _ in range(2):
        await work(recorder()[1], concurrency=2)
    await asyncio.gather(keep(), keep(), keep())
    await counts_are(backend, queue, waiting=0, delayed=0, active=0)
    numbers = server.call(
        "SELECT (opts #>> '{repeat,count}')::int FROM job WHERE queue = $1 ORDER BY 1", queue
    )
    assert (numbers, deadlocks(server)) == ([(n,) for n in range(1, 26)], before)


async def test_a_schedule_whose_numbers_jsonb_spells_differently_is_not_written_again(server, backend, queue):
    schedule = Schedule("s", NewJob(data=[1e21, -0.0]), every_ms=1000, start_at=now_ms() + 3_600_000)
    writer = "SELECT xmin::text FROM scheduler WHERE queue = $1"
    state = await backend.scheduler.keep_schedule(queue, schedule, ScheduleState())
    first = server.call(writer, queue)
    await backend.scheduler.keep_schedule(queue, schedule, state)
    assert server.call(writer, queue) == first
    await backend.scheduler.keep_schedule(queue, replace(schedule, job=NewJob(data=[1e21, False])), state)
    assert server.call(writer, queue) != first


async def test_an_event_that_commits_after_a_later_one_is_not_passed_over(server, backend, queue):
    slow = await asyncpg.connect(server.url, server_settings={"search_path": "bullmq"})
    try:
        async with slow.transaction():
            await slow.execute(
                "INSERT INTO event (queue, event, created_at_ms) VALUES ($1, 'slow', 0)", queue
            )
            await backend.publish(queue, [NewJob()])
            reading = asyncio.create_task(backend.event_log.events(queue, "0"))
            asked = "SELECT 1 FROM pg_stat_activity WHERE query LIKE '%pg_locks%' AND pid <> pg_backend_pid()"
            await eventually(lambda: reading.done() or server.call(asked))
    finally:
        await slow.close()
    assert [event.event for event in await reading][:2] == ["slow", "added"]
