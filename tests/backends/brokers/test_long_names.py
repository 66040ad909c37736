"""A name that a broker takes can be counted, also if it leaves no room for the names that Oxherd derives."""

import pytest
from aiokafka.admin import NewTopic

from hack.waiting import eventually
from oxherd import JobOptions, NewJob, Unrecoverable
from oxherd_backends.contract.errors import InvalidJob, QueueConflict, Unsupported
from oxherd_backends.contract.policies import QueuePolicy
from oxherd_backends.registry import DRIVERS
from tests.support.queues import counts_are, listed_jobs, opened, recorder
from tests.support.servers.kafka import administering
from tests.support.workers import working

LONGEST = {"sqs": 80, "kafka": 249, "pubsub": 255, "rabbitmq": 255, "nats": 255}
LONGEST_PROVISIONED = {"sqs": 76, "kafka": 245, "pubsub": 251, "rabbitmq": 225, "nats": 251}

pytestmark = pytest.mark.on(*LONGEST)


async def create(server, kind, name):
    """Make a queue as its owner would."""
    if kind == "sqs":
        server.client.create_queue(QueueName=name)
    elif kind == "kafka":
        async with administering(server) as admin:
            await admin.create_topics([NewTopic(name, 1, 1)])
    elif kind == "pubsub":
        topic = server.publisher.create_topic(name=server.path("topics", name)).name
        server.subscriber.create_subscription(name=server.path("subscriptions", name), topic=topic)
    elif kind == "rabbitmq":
        server.api("PUT", f"queues/%2F/{name}", {"durable": True})
    else:
        await server.add_stream(name, name)
        await server.add_consumer(name, name)


async def test_the_longest_name_that_is_provisioned_has_dead_letters(server_kind, set_up, queue):
    line = await set_up(queue.ljust(LONGEST_PROVISIONED[server_kind], "x"))

    async def refuse(job):
        raise Unrecoverable("no")

    await line.add("a")
    await line.work(refuse)
    assert [each.data for each in await line.dead_letters(1)] == ["a"]


async def test_a_longer_name_is_refused_only_where_a_derived_name_is_needed(server, server_kind, queue):
    most = LONGEST_PROVISIONED[server_kind]
    name, refusal = queue.ljust(most + 1, "x"), f"at most {most} characters, or set provision: false"
    async with opened(server.settings()) as backend:
        with pytest.raises(QueueConflict, match=refusal):
            await backend.provision(name, QueuePolicy())
        with pytest.raises(QueueConflict, match=refusal):
            backend.consumers.consumer(name, "test")
        with pytest.raises(Unsupported, match="no room"):
            await listed_jobs(backend, name, "failed", 0, 1)
    capabilities = DRIVERS[server_kind].capabilities
    assert [capabilities.takes_queue("x" * (LONGEST[server_kind] + more)) for more in (0, 1)] == [True, False]


@pytest.mark.parametrize("provision", [True, False])
async def test_someone_elses_queue_with_the_longest_name_is_counted(server, server_kind, queue, provision):
    name = queue.ljust(LONGEST[server_kind], "x")
    await create(server, server_kind, name)
    async with opened(server.settings(queues={name: {"provision": provision}})) as backend:
        await backend.publish(name, [NewJob(data="a")])
        if server_kind != "pubsub":  # its counts come from Cloud Monitoring
            await counts_are(backend, name, waiting=1)
        assert (await backend.observe([name]))[name].dead_lettered is None
    seen, handle = recorder()
    async with working(server.settings(queues={name: {"provision": False}}), name, handle):
        await eventually(lambda: seen, timeout=30)


@pytest.mark.on("sqs")
async def test_a_fifo_queues_suffix_counts_towards_its_length(set_up, queue):
    line = await set_up(queue.ljust(71, "x") + ".fifo")
    await counts_are(line.backend, line.queue, waiting=0, dead_lettered=0)
    capabilities = DRIVERS["sqs"].capabilities
    assert [capabilities.takes_queue("x" * length + ".fifo") for length in (75, 76)] == [True, False]


@pytest.mark.on("rabbitmq")
@pytest.mark.parametrize("length", [120, 225])
async def test_a_long_name_can_have_delays(set_up, queue, length):
    line, (seen, handle) = await set_up(queue.ljust(length, "x")), recorder()
    await line.add("a", delay="375ms")
    await line.work(handle)
    await eventually(lambda: seen)


@pytest.mark.on("rabbitmq")
async def test_a_delay_is_refused_where_its_queue_cannot_be_named(server, queue):
    await create(server, "rabbitmq", name := queue.ljust(255, "x"))
    async with opened(server.settings(options={"provision": False})) as backend:
        with pytest.raises(InvalidJob, match="no room"):
            await backend.publish(name, [NewJob(options=JobOptions(delay="1s"))])
