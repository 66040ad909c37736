"""Each broker is started once, by the one test process that runs all its tests."""

import contextlib
import pkgutil

import pytest

from oxherd import JobOptions, NewJob
from oxherd_backends.seam import QueuePolicy
from tests.support.queues import opened
from tests.support.servers.catalog import BROKERS
from tests.support.waiting import eventually
from tests.support.workers import working


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if (kind := getattr(item, "callspec", None) and item.callspec.params.get("server_kind")) in BROKERS:
            item.add_marker(pytest.mark.xdist_group(kind))


@pytest.fixture
def server(shared, server_kind):
    return shared(server_kind, pkgutil.resolve_name(BROKERS[server_kind]))


@pytest.fixture
async def set_up(server, queue):
    """`await set_up(retryLimit=1)` provisions `queue` under these rules, and returns its `Line`."""
    async with contextlib.AsyncExitStack() as stack:

        async def provision(name=queue, **rules):
            settings = server.settings(queues={name: rules})
            backend = await stack.enter_async_context(opened(settings))
            await backend.provision(name, QueuePolicy())
            return Line(stack, settings, backend, name)

        yield provision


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

    async def counts(self):
        return (await self.backend.observe([self.queue]))[self.queue]

    async def dead_letters(self, count):
        async def listed():
            return len(found := await self.backend.jobs(self.queue, "failed", 0, count)) == count and found

        return await eventually(listed, timeout=60, interval=0.2)
