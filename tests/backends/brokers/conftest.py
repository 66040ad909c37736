"""Each broker is started once, by the one test process that runs all its tests."""

import asyncio
import contextlib
import functools
import pkgutil

import pytest

from hack.waiting import eventually
from oxherd import JobOptions, NewJob
from oxherd_backends.contract.policies import QueuePolicy
from tests.support.queues import listed_jobs, opened
from tests.support.servers.catalog import BROKERS, PUBSUB_EMULATOR
from tests.support.workers import working


def server_class(test, kind):
    """Its import path."""
    return PUBSUB_EMULATOR if test.get_closest_marker("pubsub_emulator") else BROKERS[kind]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if (kind := getattr(item, "callspec", None) and item.callspec.params.get("server_kind")) in BROKERS:
            item.add_marker(pytest.mark.xdist_group(server_class(item, kind).rpartition(":")[2]))


@pytest.fixture
def server(request, shared, server_kind):
    path = server_class(request.node, server_kind)
    return shared(path, pkgutil.resolve_name(path))


@pytest.fixture
async def set_up(server, server_kind, queue, monkeypatch):
    """`await set_up(retryLimit=1)` provisions `queue` under these rules, and returns its `Line`."""
    if server_kind == "sqs":  # a worker that stops waits for its poll to end
        monkeypatch.setattr("oxherd_backends.brokers.sqs.receiver.POLL_SECONDS", 1)
    async with contextlib.AsyncExitStack() as stack:

        async def provision(name=queue, options=None, **rules):
            settings = server.settings(queues={name: rules}, **({"options": options} if options else {}))
            backend = await stack.enter_async_context(opened(settings))
            await backend.provision(name, QueuePolicy())
            return Line(stack, settings, backend, name)

        yield provision


@pytest.fixture
def set_up_for_crashes(server, server_kind, set_up):
    """A dead worker's jobs come back as soon as they can, and Kafka runs as many at once as the others."""
    return functools.partial(
        set_up,
        options={"ordered": False} if server_kind == "kafka" else None,
        visibilityTimeout=f"{getattr(server, 'shortest_visibility', 2)}s",
    )


@pytest.fixture
def updates_labels(request):
    if request.node.get_closest_marker("pubsub_emulator"):
        pytest.skip("gcloud's emulator cannot update labels")


class Line:
    """A queue on a broker."""

    def __init__(self, stack, settings, backend, queue):
        self._stack, self.settings, self.backend, self.queue = stack, settings, backend, queue

    async def add(self, *data, **options):
        return await self.backend.publish(
            self.queue, [NewJob(data=each, options=JobOptions(**options)) for each in data]
        )

    async def work(self, handler, **options):
        return await self._stack.enter_async_context(working(self.settings, self.queue, handler, **options))

    @contextlib.asynccontextmanager
    async def consuming(self, **options):
        """A consumer with no worker around it."""
        consumer = self.backend.consumers.consumer(self.queue, "test", **options)
        upkeep = asyncio.create_task(consumer.maintain())
        try:
            yield consumer
        finally:
            consumer.stop()
            await consumer.close()
            upkeep.cancel()
            await asyncio.wait([upkeep])

    async def counts(self):
        return (await self.backend.observe([self.queue]))[self.queue]

    async def dead_letters(self, count):
        async def listed():
            return (
                len(found := await listed_jobs(self.backend, self.queue, "failed", 0, count)) == count
                and found
            )

        return await eventually(listed, timeout=60, interval=0.2)
