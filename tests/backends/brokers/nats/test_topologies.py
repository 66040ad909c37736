"""NATS on three nodes, and behind a leaf node."""

import asyncio
import contextlib

import pytest

from hack.waiting import eventually
from oxherd import NewJob
from oxherd_backends.brokers.nats.connection import Link
from oxherd_backends.brokers.nats.pulls import Pulls
from oxherd_backends.contract.errors import BackendError, QueueMissing, Unavailable
from oxherd_backends.contract.policies import QueuePolicy
from tests.support.queues import counts_are, opened, recorder
from tests.support.servers.nats import ADMIN, NatsServer, jobs_user, user
from tests.support.servers.nats_cluster import NatsCluster
from tests.support.servers.process import free_port
from tests.support.workers import working

pytestmark = pytest.mark.on("nats")


@pytest.fixture
def three_nodes(server_kind):
    with NatsCluster() as cluster:
        yield cluster


async def test_replicas_are_edited_and_the_loss_of_a_leader_is_no_missing_queue(three_nodes, queue):
    for replicas, expected in ((1, 1), (3, 3), (1, 3)):
        options = {"replicas": replicas, "visibilityTimeout": "3s"}
        async with opened(three_nodes.settings(options=options)) as backend:
            await backend.provision(queue, QueuePolicy())
            await backend.publish(queue, [NewJob()])
        for stream in (queue, f"{queue}_dlq"):
            info = await three_nodes.nodes[0].api(f"STREAM.INFO.{stream}")
            assert info["config"]["num_replicas"] == expected
        if expected == 3:
            await asyncio.to_thread(three_nodes.wait_until_whole, queue)
    (await asyncio.to_thread(three_nodes.leader, queue)).kill()
    (seen, handle), problems = recorder(), []

    async def succeeds(call):
        try:
            return await call
        except BackendError as error:
            problems.append(error)

    settings = three_nodes.settings(options=options)
    async with opened(settings) as backend, working(settings, queue, handle):
        await asyncio.gather(
            eventually(lambda: succeeds(backend.publish(queue, [NewJob()])), timeout=90),
            eventually(lambda: succeeds(backend.observe([queue])), timeout=90),
        )
        await eventually(lambda: len({job.id for job in seen}) >= 4, timeout=90)
    assert not [each for each in problems if isinstance(each, QueueMissing)]


async def test_a_pull_that_nobody_ends_is_given_up_while_others_are_answered(server, set_up, queue):
    line, link, heard = await set_up(), Link(server.settings(), None), asyncio.Queue()

    async def only_the_new_are_awaited():
        await line.add({})
        await pulls.ask(1)
        await heard.get()
        return pulls.awaited == 0

    try:
        await (await link.client()).subscribe(f"{queue}.dead-leader")
        pulls = Pulls(link, f"{queue}.dead-leader", heard.put_nowait)
        await pulls.ask(15)
        pulls.subject = f"$JS.API.CONSUMER.MSG.NEXT.{queue}.{queue}"
        await eventually(only_the_new_are_awaited, interval=0.1)
    finally:
        await link.close()


async def test_a_domain_reaches_the_streams_of_a_hub_from_a_leaf_node(server_kind, queue):
    address, publish = f"127.0.0.1:{free_port()}", jobs_user()["permissions"]["publish"]
    remote = user("jobs", [each.replace("$JS.API", "$JS.hub.API") for each in publish])
    with contextlib.ExitStack() as stack:
        hub, leaf = (
            stack.enter_context(
                NatsServer(jetstream={"domain": name}, leafnodes=link, authorization={"users": [jobs, ADMIN]})
            )
            for name, jobs, link in (
                ("hub", jobs_user(), {"listen": address}),
                ("leaf", remote, {"remotes": [{"url": f"nats://admin:secret@{address}"}]}),
            )
        )
        settings, (seen, handle) = leaf.settings(options={"domain": "hub"}), recorder()

        async def is_provisioned():
            with contextlib.suppress(Unavailable):  # until the two have met
                await backend.provision(queue, QueuePolicy())
                return True

        async with opened(settings) as backend, opened(hub.settings(options={"domain": "hub"})) as at_hub:
            await eventually(is_provisioned)
            await backend.publish(queue, [NewJob()])
            await counts_are(at_hub, queue, waiting=1)
            async with working(settings, queue, handle):
                await eventually(lambda: seen)
                await counts_are(backend, queue, waiting=0, active=0)
        async with opened(leaf.settings(url=leaf.url_of("admin"), options={"domain": "other"})) as backend:
            with pytest.raises(Unavailable, match="domain other"):
                await backend.observe([queue])
