"""The limits of hosted Kafka services, and a cluster that has lost a node."""

import asyncio

import pytest
from aiokafka.admin import NewTopic
from aiokafka.conn import AIOKafkaConnection
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.produce import ProduceRequest

from hack.waiting import eventually
from oxherd import JobOptions, NewJob, Unrecoverable
from oxherd_backends.brokers.kafka.limits import EVENT_HUBS, Limits, limits_of
from oxherd_backends.connections.urls import resolve_url
from oxherd_backends.contract.errors import BackendError, InvalidJob, PublishingBlocked, QueueMissing
from oxherd_backends.contract.policies import QueuePolicy
from oxherd_backends.contract.settings import ServerSettings
from tests.support.queues import counts_are, opened, recorder
from tests.support.servers.kafka import administering
from tests.support.servers.kafka_cluster import KafkaCluster
from tests.support.workers import working

pytestmark = pytest.mark.on("kafka")


async def test_the_largest_job_is_dead_lettered_where_topics_take_at_most_8_mib(set_up, queue):
    line = await set_up(f"capped-{queue}")

    async def refuse(job):
        raise Unrecoverable("no")

    await line.add(b"x" * 1_000_000)
    await line.work(refuse)
    await counts_are(line.backend, line.queue, waiting=0, dead_lettered=1)


async def test_a_refused_topic_is_reported_in_the_brokers_words(set_up, queue):
    with pytest.raises(BackendError, match="POLICY_VIOLATION: ask the platform team"):
        await set_up(f"forbidden-{queue}")
    with pytest.raises(BackendError, match="INVALID_REPLICATION_FACTOR"):
        await set_up(options={"replicationFactor": 2})


async def test_a_topic_with_a_small_limit_refuses_only_the_jobs_above_it(server, set_up, queue):
    async with administering(server) as admin:
        await admin.create_topics([NewTopic(queue, 1, 1, topic_configs={"max.message.bytes": "2000"})])
    line = await set_up()
    assert await line.add(*["x" * 900] * 5) == [f"0-{offset}" for offset in range(5)]
    large, small = await asyncio.gather(line.add("x" * 3000), line.add("x"), return_exceptions=True)
    assert (type(large), small) == (InvalidJob, ["0-5"])


def test_event_hubs_is_known_by_its_host_name(server_kind):
    def limits(host, is_event_hubs=None):
        url = resolve_url(ServerSettings(backend="kafka", url=f"kafkas://{host}"), ("kafkas",), 9093)
        return limits_of(url, is_event_hubs)

    assert limits("jobs.servicebus.windows.net") == limits("proxy.test", True) == EVENT_HUBS
    assert limits("jobs.servicebus.windows.net", False) == limits("kafka.test") == Limits()


async def test_requests_keep_to_the_size_and_the_timeout_of_event_hubs(set_up, monkeypatch):
    line, (seen, handle), writes = await set_up(options={"eventHubs": True}), recorder(), []
    send = AIOKafkaConnection.send

    def measure(connection, request, **options):
        if isinstance(request, ProduceRequest):
            writes.append(request.prepare(connection._versions))
        return send(connection, request, **options)

    monkeypatch.setattr(AIOKafkaConnection, "send", measure)
    await line.add(b"x" * 1_000_000, *[b"x" * 200_000] * 12)
    with pytest.raises(InvalidJob):
        await line.backend.publish(line.queue, [NewJob(data=b"x" * 1_000_000, headers={"a": "x" * 46_000})])
    assert max(len(each.encode()) for each in writes) < 1_046_528
    assert min(each.timeout for each in writes) > 20_000
    await line.work(handle)
    await eventually(lambda: len(seen) == 13)


async def test_an_add_whose_answer_is_lost_stores_each_job_once(set_up, monkeypatch):
    line, send, losses = await set_up(), AIOKafkaConnection.send, []

    async def lose_the_answer(connection, request, **options):
        answer = await send(connection, request, **options)
        if isinstance(request, ProduceRequest) and losses:
            raise losses.pop()
        return answer

    await line.add(0)  # a broker that has just started has no producer id at hand
    await line.add(1)
    monkeypatch.setattr(AIOKafkaConnection, "send", lose_the_answer)
    losses += [KafkaConnectionError(), KafkaConnectionError()]
    ids = await line.add(*range(10)) + await line.add(*range(10))
    assert (len(set(ids)), losses, (await line.counts()).waiting) == (20, [], 22)


async def until_done(call, *arguments):
    """Through an election, which must never look like a missing queue."""

    async def attempt():
        try:
            await call(*arguments)
        except QueueMissing:
            raise
        except BackendError as error:
            raise AssertionError(error) from None
        return True

    await eventually(attempt, timeout=90)


async def test_a_cluster_that_loses_a_node_keeps_its_queues_and_its_replicas(server_kind):
    seen, handle = recorder()
    with KafkaCluster() as cluster:
        async with administering(cluster.nodes[0]) as admin:
            await admin.create_topics([NewTopic("strict", 1, 3, topic_configs={"min.insync.replicas": "3"})])
        async with opened(cluster.settings()) as backend:
            job = NewJob(options=JobOptions(group={"id": "a"}))
            for name in ("strict", "usual"):
                await until_done(backend.provision, name, QueuePolicy())
                await until_done(backend.publish, name, [job])
                await until_done(backend.observe, [name])
            leader = cluster.leader("strict")
            node = next(each for each in cluster.nodes if each is not leader)  # it leads a third of "usual"
            stopping = asyncio.create_task(asyncio.to_thread(node.stop))
            while not stopping.done():
                await until_done(backend.observe, ["usual"])
                await asyncio.wait([stopping], timeout=0.02)

            await until_done(backend.provision, "new", QueuePolicy())
            assert {len(replicas) for _, replicas, _ in cluster.partitions("new", "new.dlq")} == {3}
            with pytest.raises(PublishingBlocked, match=r"min\.insync\.replicas"):
                await backend.publish("strict", [job])
            await until_done(backend.publish, "usual", [job])
            async with working(cluster.settings(), "strict", handle):
                await eventually(lambda: seen, timeout=120)
