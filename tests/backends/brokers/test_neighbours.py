"""What every broker's driver promises to the queues beside one, and to a message's producer."""

import asyncio

import pytest

from hack.waiting import eventually
from oxherd import NewJob
from oxherd_backends.contract.errors import QueueDenied, QueueMissing
from oxherd_backends.contract.policies import QueuePolicy
from oxherd_backends.registry import DRIVERS
from tests.support.queues import opened, recorder
from tests.support.servers.accounts import OPEN_QUEUE, account_for_one_queue
from tests.support.servers.catalog import BROKERS

pytestmark = pytest.mark.on(*BROKERS)


@pytest.mark.on(*(name for name in BROKERS if DRIVERS[name].capabilities.creates_queues))
async def test_a_missing_queue_disturbs_no_call_about_another(server, queue):
    async with opened(server.settings()) as backend:
        await backend.provision(queue, QueuePolicy())
        calls = [backend.observe([name]) for name in (f"{queue}-absent", queue) * 2]
        *looks, ids = await asyncio.gather(*calls, backend.publish(queue, [NewJob()]), return_exceptions=True)
    assert [type(each) for each in (*looks, ids)] == [QueueMissing, dict, QueueMissing, dict, list]


async def test_a_denial_is_no_outage_and_disturbs_no_call_about_another_queue(
    server, server_kind, set_up, queue
):
    await set_up()
    await set_up(OPEN_QUEUE)
    async with account_for_one_queue(server_kind, server) as settings, opened(settings) as backend:

        def add_to(name):
            return backend.publish(name, [NewJob()])

        def denied_call():
            # RabbitMQ grants publishing for a whole exchange.
            return backend.provision(queue, QueuePolicy()) if server_kind == "rabbitmq" else add_to(queue)

        await add_to(OPEN_QUEUE)  # Service Bus answers a wrong key and another queue's key alike
        calls = (denied_call(), add_to(OPEN_QUEUE), denied_call(), add_to(OPEN_QUEUE))
        answers = await asyncio.gather(*calls, return_exceptions=True)
    assert [type(each) for each in answers] == [QueueDenied, list] * 2, answers


async def test_deleting_a_queue_leaves_one_whose_name_begins_alike(set_up, queue):
    doomed, neighbour = await set_up(), await set_up(f"{queue}-2")
    await neighbour.add("kept")
    async for _ in doomed.backend.provisioner.delete_queue(queue):
        pass
    seen, handle = recorder()
    await neighbour.work(handle)
    assert (await eventually(lambda: seen))[0].data == "kept"


@pytest.mark.on(*(name for name in BROKERS if not DRIVERS[name].capabilities.has_envelope))
async def test_a_producers_headers_outlive_a_retry_the_dead_letters_and_a_replay(server, set_up):
    line, tenants = await set_up(retryLimit=1), []

    async def handle(job):
        tenants.append(job.headers.get("tenant"))
        if len(tenants) < 3:
            raise ValueError("not yet")

    await server.send_natively(line.queue, b"{}", {"tenant": "north"})
    await line.work(handle)
    await line.dead_letters(1)
    assert sum([count async for count in line.backend.dead_letters.retry_failed(line.queue)]) == 1
    await eventually(lambda: len(tenants) == 3)
    assert tenants == ["north"] * 3
