"""On a Redis that shards its keys, following each error's advice ends in settings that work."""

import asyncio

import pytest

from hack.waiting import eventually
from oxherd import NewJob
from oxherd_backends.contract.errors import InvalidSettings
from tests.support.constants import set_bullmq_constant
from tests.support.queues import counts_are, opened, recorder
from tests.support.servers.redis_topologies import HiddenShards
from tests.support.workers import working

ADVICE = {
    "needs a hash tag, such as {bull}": {"prefix": "{bull}"},
    ": set redis.mode to standalone": {"mode": "standalone"},
    ": set redis.mode to cluster": {"mode": "cluster"},
}


@pytest.fixture
def sharded(shared):
    return shared("hidden-shards", HiddenShards)


async def follow_advice(server, queue, options):
    """Return the options with which a job was added. Advice that changes nothing, or comes twice, fails."""
    tried = []
    while options not in tried:
        tried.append(options)
        async with opened(server.settings(options=options)) as backend:
            try:
                await backend.publish(queue, [NewJob()])
                return options
            except InvalidSettings as error:
                for words, change in ADVICE.items():
                    options = options | change if words in str(error) else options
    pytest.fail(f"the advice goes in a circle: {tried}")


@pytest.mark.parametrize("start", [{}, {"mode": "cluster"}, {"mode": "cluster", "prefix": "app"}], ids=str)
async def test_the_advice_behind_a_proxy_leads_to_jobs_that_complete(sharded, queue, start):
    options = await follow_advice(sharded, queue, start)
    assert {"mode": "standalone"} | options == {"mode": "standalone", "prefix": "{bull}"}
    settings = sharded.settings(options=options)
    async with opened(settings) as backend, working(settings, queue, recorder()[1]):
        await backend.publish(queue, [NewJob()] * 5)
        await counts_are(backend, queue, completed=6)


@pytest.mark.on("redis-cluster")
async def test_the_advice_on_a_node_of_a_cluster_leads_to_cluster_mode(server, queue):
    class OtherNode:
        def settings(self, **fields):
            return server.settings(url=server.other.url, **fields)

    assert await follow_advice(OtherNode(), queue, {}) == {"prefix": "{bull}", "mode": "cluster"}


async def test_queues_with_tags_of_their_own_are_watched_behind_a_proxy(sharded, monkeypatch):
    set_bullmq_constant(monkeypatch, "BLOCK_SECONDS", 3600)  # so that no queue is reported unprompted
    queues, changed = ["{first}", "{second}"], []
    async with opened(sharded.settings()) as backend:
        watching = asyncio.create_task(backend.watch(queues, changed.extend))
        await eventually(lambda: sharded.call("INFO", "clients")["blocked_clients"] or watching.done())
        for queue in queues:
            changed.clear()
            await backend.publish(queue, [NewJob()])
            await eventually(lambda queue=queue: queue in changed)
        assert not watching.done()
        watching.cancel()
        await asyncio.wait([watching])


@pytest.mark.parametrize("name", ["imqueue", "rqueue"])
async def test_a_backend_that_cannot_be_sharded_is_not_sent_to_a_field_that_it_lacks(sharded, name):
    async with opened(sharded.settings(backend=name)) as backend:
        with pytest.raises(InvalidSettings, match=f"backend {name} cannot use: give it a Redis without"):
            await backend.observe(["orders"])
