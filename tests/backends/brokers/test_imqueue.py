"""imqueue's queues, shared with the real @imqueue/core."""

import asyncio
import contextlib
import gzip
import uuid

import pytest

from hack.waiting import eventually
from oxherd import JobOptions, NewJob
from oxherd_backends.brokers.engine.broker import Queue
from oxherd_backends.brokers.imqueue.driver import Imqueue
from oxherd_backends.brokers.imqueue.settings import ImqueueSettings
from oxherd_backends.contract.errors import (
    AuthenticationFailed,
    InvalidJob,
    InvalidSettings,
    JobLost,
    Unreachable,
)
from oxherd_backends.helpers.clock import now_ms
from tests.support.queues import counts_are, opened, recorder
from tests.support.servers.imqueue import ImqueuePeer, ImqueueServer
from tests.support.workers import working

pytestmark = pytest.mark.on("imqueue")
EVENTS = "notify-keyspace-events"


def delayed(data, delay):
    return NewJob(data=data, options=JobOptions(delay=delay))


def calls(server, command):
    return server.call("INFO", "commandstats").get(f"cmdstat_{command}", {"calls": 0})["calls"]


@contextlib.asynccontextmanager
async def silent_worker(server, queue, visibility_ms, **options):
    """A receiver whose leases nobody extends, as after a kill."""
    broker = Imqueue(server.settings(), ImqueueSettings(**options))
    receiver = broker.receiver(Queue(queue, 4, 0, visibility_ms, True), 1)
    try:
        yield receiver
    finally:
        await receiver.close()
        await broker.close()


async def run_out(server, queue, received, **options):
    """End a lease now. One that was short from the start could end before the test has looked at it."""
    async with silent_worker(server, queue, 1, **options) as receiver:
        assert await receiver.extend([received]) == {}


@pytest.mark.parametrize("safe", [False, True], ids=["quick", "safe"])
@pytest.mark.parametrize("zipped", [False, True], ids=["plain", "gzipped"])
async def test_messages_pass_both_ways_with_node(server, queue, safe, zipped):
    prefix, data = f"app-{queue}", {"text": "é 🐂", "list": [1, 2.5, None]}
    settings = server.settings(options={"prefix": prefix, "safeDelivery": safe, "gzip": zipped})
    seen, handle = recorder()
    with ImqueuePeer("node", server, prefix=prefix, safeDelivery=safe, useGzip=zipped) as node:
        async with opened(settings) as backend, working(settings, queue, handle):
            # Nothing of ours looks at that queue, so it is Node that promotes the delayed one.
            ids = await backend.publish("node", [NewJob("named", data), delayed("later", "200ms")])
            sent = [node.send(queue, data), node.send(queue, "later", 200)]
            await eventually(lambda: len(seen) == len(node.seen()) == 2)
        assert node.seen() == [
            {"id": ids[0], "message": data, "from": "oxherd"},
            {"id": ids[1], "message": "later", "from": "oxherd"},
        ]
    assert [(job.id, job.data) for job in seen] == [(sent[0], data), (sent[1], "later")]
    assert seen[0].headers["imqueue-from"] == "node"


async def test_looking_promotes_what_fell_due_with_no_node_process(server, set_up):
    line = await set_up()
    await line.add("same", "same", delay="300ms", job_id="twin")
    await line.add("tomorrow", delay="24h")
    counts = await counts_are(line.backend, line.queue, waiting=2, delayed=1, due=0)
    assert counts.next_due_at == pytest.approx(now_ms() + 86_400_000, abs=60_000)
    with ImqueuePeer(line.queue, server) as node:
        await eventually(lambda: [each["message"] for each in node.seen()] == ["same", "same"])


async def test_node_steals_no_live_lease_and_a_killed_workers_message_comes_back(server, queue):
    options = {"prefix": f"app-{queue}"}
    async with opened(server.settings(options=options)) as backend:
        await backend.publish(queue, [NewJob(data="held")])
        async with silent_worker(server, queue, 120_000, **options) as receiver:
            (first,) = await receiver.receive(1)
            scans = calls(server, "scan")
            with ImqueuePeer("node", server, safeDelivery=True, safeDeliveryTtl=20, **options):
                await eventually(lambda: calls(server, "scan") > scans + 3)
            assert server.call("LLEN", f"app-{queue}:{queue}") == 0
            await run_out(server, queue, first, **options)
            await counts_are(backend, queue, waiting=1, active=0)
            with pytest.raises(JobLost):
                await receiver.ack(first)
            (second,) = await receiver.receive(1)
    assert (second.message.id, second.deliveries) == (first.message.id, 2)


async def test_the_quick_mode_counts_a_running_job_and_loses_it_with_its_worker(server, set_up):
    line = await set_up()
    await line.add("lost")
    async with silent_worker(server, line.queue, 120_000, safe_delivery=False) as receiver:
        (held,) = await receiver.receive(1)
        await counts_are(line.backend, line.queue, waiting=0, active=1)
        await run_out(server, line.queue, held, safe_delivery=False)
    await counts_are(line.backend, line.queue, waiting=0, active=0)


async def test_the_message_of_a_killed_node_process_comes_back(server, set_up):
    line = await set_up(visibilityTimeout="1s")
    with ImqueuePeer(line.queue, server, safeDelivery=True, safeDeliveryTtl=500) as node:
        await line.add("die")
        await eventually(lambda: node.process.poll() is not None)
    await counts_are(line.backend, line.queue, waiting=0, active=1)
    await counts_are(line.backend, line.queue, waiting=1, active=0)


async def test_a_queue_whose_name_looks_like_a_lease_is_not_ours(server, set_up, queue):
    line = await set_up(visibilityTimeout="1s")
    server.call("LPUSH", f"imq:{queue}:worker:1", '{"id":"theirs","message":1}')
    server.call("LPUSH", f"imq:{queue}:worker:{uuid.uuid4()}:1", '{"id":"ours","message":1}')
    await counts_are(line.backend, queue, waiting=1, active=0)
    assert server.call("LLEN", f"imq:{queue}:worker:1") == 1


async def test_several_servers_share_the_load_and_a_worker_outlives_one(server, queue):
    seen, handle = recorder()
    with ImqueueServer() as other:
        settings = server.settings(url=f"{server.url},127.0.0.1:{other.port}")
        async with opened(settings) as backend:
            await backend.publish(queue, [NewJob(data=n) for n in range(4)])
            with ImqueuePeer("cluster", server, other) as node:
                for n in range(4, 8):
                    node.send(queue, n)
                await counts_are(backend, queue, waiting=8)
                assert [each.call("LLEN", f"imq:{queue}") for each in (server, other)] == [4, 4]
                await backend.publish("cluster", [NewJob(data=n) for n in range(2)])
                await eventually(lambda: len(node.seen()) == 2)
            async with working(settings, queue, handle):
                await counts_are(backend, queue, waiting=0, active=0)
                other.kill()
                with pytest.raises(Unreachable):
                    await backend.observe([queue])
                server.call("LPUSH", f"imq:{queue}", '{"id":"last","message":8}')
                await eventually(lambda: sorted(job.data for job in seen) == list(range(9)))


async def test_keyspace_events_are_only_added_to(server, queue):
    server.call("CONFIG", "SET", EVENTS, "Kl")
    url = server.new_user(queue, "Publish", change=["+config|get", "+config|set"])
    async with opened(server.settings(url=url)) as backend:
        await backend.publish(queue, [delayed({}, "1h")])
    with server.client() as client:
        assert set(client.config_get(EVENTS)[EVENTS]) == set("KlEx")


async def test_delays_work_without_config_and_an_idle_worker_blocks(queue):
    seen, handle = recorder()
    with ImqueueServer('rename-command CONFIG ""') as server:
        async with opened(server.settings()) as backend:
            await backend.publish(queue, [delayed("later", "200ms")])
            async with working(server.settings(), queue, handle):
                await eventually(lambda: seen and server.call("INFO", "clients")["blocked_clients"])
                since, blocks = now_ms(), calls(server, "blmove")
                await eventually(lambda: calls(server, "blmove") >= blocks + 2, interval=0.1)
                assert now_ms() - since > 1500


async def test_an_unreadable_message_fails_alone_and_is_kept_as_it_was(server, set_up):
    def as_node_stores(raw):
        return raw.decode("latin-1").encode()

    line = await set_up()
    bomb = await asyncio.to_thread(gzip.compress, b" " * 40 * 2**20, 1)
    packets = {
        b"\xff{": "neither JSON",
        b"[" * 200_000: "neither JSON",
        b"[1]": "not in imqueue's envelope",
        as_node_stores(b"\x1f\x8bjunk, not gzip"): "neither JSON",
        as_node_stores(gzip.compress(b'{"id":"a"}')[:-4]): "cut short",
        as_node_stores(bomb): "takes more than",
    }
    server.call("LPUSH", f"imq:{line.queue}", *packets, '{"id":"a","message":"fine","oxherd":{"headers":1}}')
    seen, handle = recorder()
    worker = await line.work(handle, concurrency=3)
    for letter, reason in zip(await line.dead_letters(len(packets)), packets.values(), strict=True):
        assert reason in letter.failed_reason
    assert [job.data for job in await eventually(lambda: seen)] == ["fine"]
    worker.stop()
    await worker.finished
    assert sum([count async for count in line.backend.dead_letters.retry_failed(line.queue)]) == len(packets)
    assert [server.call("LPOS", f"imq:{line.queue}", each) for each in packets] == [5, 4, 3, 2, 1, 0]


async def test_what_cannot_work_is_refused_by_name(server, set_up, queue):
    line = await set_up()
    with pytest.raises(InvalidJob, match="imqueue cannot take data that is not JSON"):
        await line.add("fine", b"\x00")
    assert (await line.counts()).waiting == 0
    for database in ("/1", "?db=1"):
        async with opened(server.settings(url=server.url + database)) as backend:
            with pytest.raises(InvalidSettings, match="only database 0"):
                await backend.describe()
    async with opened(server.settings(url=server.url.replace("secret", "hunter2"))) as backend:
        with pytest.raises(AuthenticationFailed) as refusal:
            await backend.observe([queue])
    assert "hunter2" not in str(refusal.value)
