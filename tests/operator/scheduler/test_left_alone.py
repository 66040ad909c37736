"""The scheduler pod beside what only `scaleTargetRef` Workers use, which is the application's."""

import secrets

import pytest

from oxherd_api.kinds import Key
from oxherd_api.queue_server import QueueServer
from oxherd_api.worker import Worker
from oxherd_operator.kube.cache import Cache
from oxherd_operator.manifests.connection import server_settings
from oxherd_operator.scheduler.provisioner import Provisioner
from oxherd_operator.server_context import ServerContext
from tests.support.manifests import queue_server, worker
from tests.support.objects import parsed, stored
from tests.support.queues import opened
from tests.support.servers.catalog import BROKERS
from tests.support.servers.rabbitmq import RabbitMqServer
from tests.support.status_api import StatusApi


def scaling_a_target(queue):
    manifest = worker(queue, queue=queue, scaleTargetRef={"name": "app"})
    del manifest["spec"]["handler"]
    return manifest


async def provisioned(backend, *workers):
    """The QueueServer's status after one pass."""
    manifest = queue_server(backend=backend.name, connection={"urlFrom": {"name": "app", "key": "url"}})
    api = StatusApi()
    context = ServerContext(api, Key("shop", "jobs"), server_settings(parsed(manifest)), _backend=backend)
    api.by_kind[QueueServer.KIND] = context.servers
    provisioner = Provisioner(context, Cache())
    context.servers.put(stored(manifest))
    for each in workers:
        provisioner.dependents[Worker.KIND].put(stored(each))
    await provisioner.reconcile(context.key)
    status = context.server().status
    assert status.condition("Provisioned").holds, status
    return status


@pytest.mark.xdist_group("RabbitMqServer")
async def test_a_brokers_queue_is_set_up_only_if_it_is_missing(shared, queue):
    broker, missing = shared(BROKERS["rabbitmq"], RabbitMqServer), f"{queue}-missing"
    broker.api("PUT", f"queues/%2F/{queue}", {"durable": True})
    async with opened(broker.settings()) as backend:
        status = await provisioned(backend, scaling_a_target(queue), scaling_a_target(missing))
    assert status.provisioned_queues == [missing]
    names = {each["name"] for each in broker.api("GET", "queues") if each["name"].startswith(queue)}
    assert names == {queue, missing, f"{missing}.dlq"}


@pytest.mark.on("postgres")
async def test_a_schema_is_created_if_it_is_missing_and_then_left_alone(server, queue):
    schema = f"jobs_{secrets.token_hex(4)}"
    async with opened(server.settings(options={"schema": schema})) as backend:
        await provisioned(backend, scaling_a_target(queue))
        server.call(
            f"INSERT INTO {schema}.event SELECT 'q', n, 'added', '{{}}', 0 FROM generate_series(1, 10500) n"
        )
        for more, events in [((), 10_500), ([worker()], 10_000)]:
            await provisioned(backend, scaling_a_target(queue), *more)
            assert server.call(f"SELECT count(*) FROM {schema}.event") == [(events,)]
