"""What is particular to Kafka."""

import asyncio
from collections import Counter, defaultdict
from datetime import timedelta

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import NewTopic

from hack.waiting import eventually
from oxherd import JobOptions, NewJob
from oxherd_backends.contract.errors import AuthenticationFailed, QueueConflict, QueueMissing, Unavailable
from oxherd_backends.contract.policies import QueuePolicy
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.helpers.clock import now_ms
from tests.support.queues import opened, recorder
from tests.support.servers.kafka import PASSWORD, USERNAME, administering
from tests.support.servers.process import free_port
from tests.support.workers import working

pytestmark = pytest.mark.on("kafka")


async def waits(backend, queue, count):
    async def is_so():
        return (await backend.observe([queue]))[queue].waiting == count

    await eventually(is_so, interval=0.1)


async def test_jobs_of_one_key_keep_their_order_through_retries(set_up):
    line, done = await set_up(retryDelay="50ms"), defaultdict(list)

    async def handle(job):
        await asyncio.sleep(0.002 * (job.data % 3))
        if job.data == 4 and job.attempt == 1:
            raise ValueError("once")
        done[job.group].append(job.data)

    for key in "abc":
        await line.add(*range(10), group={"id": key})
    await line.work(handle, concurrency=10)
    await waits(line.backend, line.queue, 0)
    assert done == {key: list(range(10)) for key in "abc"}


async def test_unordered_jobs_overtake_a_slow_one_but_the_commit_does_not(server, queue):
    settings, release, done = (
        server.settings(options={"ordered": False, "partitions": 1}),
        asyncio.Event(),
        [],
    )

    async def handle(job):
        if job.data == 2:
            await release.wait()
        done.append(job.data)

    async with opened(settings) as backend:
        await backend.provision(queue, QueuePolicy())
        await backend.publish(queue, [NewJob(data=number) for number in range(10)])
        async with working(settings, queue, handle, concurrency=3):
            await eventually(lambda: len(done) == 9)
            await waits(backend, queue, 8)
            release.set()
            await waits(backend, queue, 0)


async def test_a_rebalance_under_load_repeats_and_loses_nothing(set_up):
    line, runs, second_has_run = await set_up(), [], asyncio.Event()

    async def slowly(job):
        runs.append(job.data)
        await asyncio.sleep(0 if second_has_run.is_set() else 0.2)

    async def quickly(job):
        runs.append(job.data)
        second_has_run.set()

    await line.add(*range(600))
    await line.work(slowly, concurrency=3)
    await eventually(lambda: runs)
    await line.work(quickly, concurrency=3)
    await waits(line.backend, line.queue, 0)
    assert second_has_run.is_set()
    assert Counter(runs) == Counter(range(600))


def holding():
    """The starts, a handler whose first six jobs wait, and the event that ends each of those."""
    starts, ends = [], [asyncio.Event() for _ in range(6)]

    async def hold(job):
        starts.append(job.data)
        if job.data < 6:
            await ends[job.data].wait()

    return starts, hold, ends


def partitions_on_loan(worker):
    [consumer] = worker.consumers.values()
    return consumer._intake._receiver._member._assignor.on_loan


async def test_a_busy_partition_stays_until_its_job_ends_and_the_others_move_meanwhile(set_up):
    line, (starts, hold, ends), (moved, handle) = await set_up(visibilityTimeout="1s"), holding(), recorder()
    await line.add(*range(6))
    first = await line.work(hold, concurrency=6)
    await eventually(lambda: len(starts) == 6)
    await line.work(handle)
    await eventually(lambda: len(partitions_on_loan(first)) == 3)
    await line.add(*range(6, 12))
    for end in ends[1:]:
        end.set()
    await eventually(lambda: len(starts) + len(moved) == 11 and len(moved) >= 2)
    ends[0].set()
    await waits(line.backend, line.queue, 0)
    assert sorted(starts + [job.data for job in moved]) == list(range(12))
    await eventually(lambda: not partitions_on_loan(first))


async def test_a_new_worker_takes_no_partition_from_a_job_that_has_outlasted_the_drain_timeout(set_up):
    line, (starts, hold, ends), (moved, handle) = await set_up(), holding(), recorder()
    ids = await line.add(*range(6))
    first = await line.work(hold, concurrency=6, drain_timeout=timedelta(0))
    await eventually(lambda: len(starts) == 6)
    await line.work(handle)
    await eventually(lambda: len(partitions_on_loan(first)) == 3)
    # Only the end of a job on a loaned partition leads to a rebalance.
    ends[ids.index(f"{partitions_on_loan(first)[0]}-0")].set()
    await eventually(lambda: len(partitions_on_loan(first)) == 2)  # after a second rebalance
    assert (len(first.attempts), moved) == (5, [])


async def test_a_paused_worker_keeps_only_the_partition_of_its_running_job(set_up):
    line, (starts, hold, ends), (moved, handle) = await set_up(), holding(), recorder()
    await line.add(0)
    paused = await line.work(hold, concurrency=6)
    await eventually(lambda: starts)
    await line.work(handle)
    paused.set_paused(True)
    await line.add(*range(1, 7))
    await eventually(lambda: len(moved) == 5)
    ends[0].set()
    await eventually(lambda: len(moved) == 6)
    assert (starts, sorted(job.data for job in moved)) == ([0], [*range(1, 7)])


async def test_a_group_with_another_client_waits_for_running_jobs_beyond_the_session(server, set_up):
    line, (starts, hold, ends) = await set_up(visibilityTimeout="1s"), holding()
    await line.add(*range(6))
    worker = await line.work(hold, concurrency=6)
    await eventually(lambda: len(starts) == 6)
    other = AIOKafkaConsumer(line.queue, bootstrap_servers=server.address, group_id=line.queue)
    joining, session_ends_at = asyncio.create_task(other.start()), now_ms() + 8000
    try:
        await eventually(lambda: now_ms() > session_ends_at, interval=0.5)
        assert (len(worker.attempts), joining.done()) == (6, False)
        for end in ends:
            end.set()
        await joining
        await waits(line.backend, line.queue, 0)
    finally:
        await other.stop()
    assert (len(starts), worker.metrics.queues[line.queue].lost) == (6, 0)


async def test_a_backlog_larger_than_the_buffer_is_worked_off_in_order(set_up):
    line, done = await set_up(), []
    options = JobOptions(group={"id": "one"})
    await line.backend.publish(
        line.queue, [NewJob(data=[n, "x" * 20_000], options=options) for n in range(300)]
    )

    async def handle(job):
        await asyncio.sleep(0.001)
        done.append(job.data[0])

    await line.work(handle)
    await waits(line.backend, line.queue, 0)
    assert done == list(range(300))


async def test_a_new_group_counts_from_the_earliest_offset(server, set_up):
    line = await set_up()
    await line.add(*range(5))
    await line.work(recorder()[1])
    await waits(line.backend, line.queue, 0)
    async with opened(server.settings(options={"group": "audit-{queue}"})) as backend:
        counts = (await backend.observe([line.queue]))[line.queue]
    assert (counts.waiting, counts.active, counts.hints.most_workers) == (5, None, 6)


async def test_transactions_leave_no_lag_and_aborted_messages_do_not_run(server, set_up):
    line, (seen, handle) = await set_up(), recorder()
    async with AIOKafkaProducer(bootstrap_servers=server.address, transactional_id=line.queue) as producer:
        for body, end in ((b"1", producer.commit_transaction), (b"2", producer.abort_transaction)):
            await producer.begin_transaction()
            await producer.send_and_wait(line.queue, body, partition=0)
            await end()
    await line.work(handle)
    await eventually(lambda: seen)
    await waits(line.backend, line.queue, 0)
    assert [job.data for job in seen] == [1]


async def test_a_compacted_topic_is_a_conflict(server, set_up, queue):
    async with administering(server) as admin:
        await admin.create_topics([NewTopic(queue, 1, 1, topic_configs={"cleanup.policy": "compact"})])
    with pytest.raises(QueueConflict, match=r"cleanup\.policy compact"):
        await set_up()


async def test_a_deleted_topic_is_not_created_by_those_who_used_it(server, set_up, caplog):
    line, (seen, handle) = await set_up(), recorder()
    await line.add(1)
    await line.work(handle)
    await eventually(lambda: seen)
    async for _ in line.backend.provisioner.delete_queue(line.queue):
        pass
    await eventually(lambda: "does not exist" in caplog.text)
    with pytest.raises(QueueMissing):
        await line.add(2)
    async with administering(server) as admin:
        assert line.queue not in await admin.list_topics()


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
async def test_a_corrected_password_is_used_without_a_restart(server, queue, tmp_path, mechanism):
    (password := tmp_path / "password").write_text("mistaken")
    settings = server.settings(
        url=f"kafkas://{USERNAME}@127.0.0.1:{free_port()},127.0.0.1:{server.sasl_port}",
        secrets={"password": {"path": password}, "ca": {"path": server.folder / "ca"}},
        tls_server_name="kafka.test",
        options={"saslMechanism": mechanism},
    )
    seen, handle = recorder()
    async with opened(settings) as backend:
        with pytest.raises(AuthenticationFailed) as refusal:
            await backend.describe()
        assert "mistaken" not in str(refusal.value)
        password.write_text(PASSWORD)
        await backend.provision(queue, QueuePolicy())
        await backend.publish(queue, [NewJob(data="in")])
    async with working(settings, queue, handle):
        assert (await eventually(lambda: seen))[0].data == "in"


async def test_a_certificate_for_another_name_is_refused(server):
    url = f"kafkas://{USERNAME}:{PASSWORD}@127.0.0.1:{server.sasl_port}"
    async with opened(server.settings(url=url, secrets={"ca": {"path": server.folder / "ca"}})) as backend:
        with pytest.raises(Unavailable, match="mismatch"):
            await backend.describe()


async def test_nothing_waits_for_a_broker_that_is_absent_or_frozen(server, set_up):
    async with opened(ServerSettings(backend="kafka", url=f"kafka://127.0.0.1:{free_port()}")) as backend:
        with pytest.raises(Unavailable, match="cannot connect to Kafka"):
            await backend.describe()
    line = await set_up()
    await line.add(1)
    worker = await line.work(recorder()[1])
    await waits(line.backend, line.queue, 0)
    server.freeze()
    try:
        worker.stop()
        with pytest.raises(Unavailable):
            await line.add(2)
        await worker.finished
    finally:
        server.thaw()
    assert await line.add(3)
