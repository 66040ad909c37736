"""Rqueue's own ways, and both directions against a real application."""

import json

import nats
import pytest

from hack.waiting import eventually
from oxherd import JobOptions, NewJob, RetryLater, Unrecoverable
from oxherd_backends.contract.errors import InvalidJob, QueueConflict, Unsupported
from oxherd_backends.helpers.clock import now_ms
from tests.support.java.shop import Shop
from tests.support.queues import counts_are, listed_jobs, opened, recorder
from tests.support.servers.rqueue import RqueueServer
from tests.support.workers import working

pytestmark = pytest.mark.on("rqueue")
ORDER = "shop.Shop$Order"
LISTENERS = [
    {"queue": "orders", "className": ORDER, "priorities": ["high", "low"]},
    {"queue": "parcels", "className": f"shop.Shop$Parcel#{ORDER}"},
    {"queue": "baskets", "className": f"java.util.ArrayList#{ORDER}"},
    {"queue": "refunds", "className": ORDER, "deadLetterQueue": "refused-refunds"},
    {"queue": "handover", "className": ORDER},
    {"queue": "shipments", "priorities": ["high"]},
]
AWKWARD = 'é 漢 🐂 "\\/\n\x1f\x7f\u2028'
EMPTY = {"waiting": 0, "active": 0, "delayed": 0}


@pytest.fixture
def shop(shared, server):
    return shared("rqueue-shop", lambda: Shop(server))


@pytest.fixture
def shop_settings(server):
    return server.settings(options={"version": 3, "listeners": LISTENERS})


@pytest.fixture
async def backend(shop_settings):
    async with opened(shop_settings) as backend:
        yield backend


async def test_java_runs_and_acknowledges_what_we_publish(shop, backend):
    named = NewJob("order 🐂", {"item": AWKWARD}, JobOptions(job_id="née"), {"traceparent": "00-1"})
    delayed = NewJob(data={"item": "later"}, options=JobOptions(delay="500ms"))
    await backend.publish("orders", [named, named, delayed])
    await backend.publish("orders_high", [NewJob(data={"item": "urgent"})])
    await backend.publish("parcels", [NewJob(data={"content": {"item": AWKWARD}})])
    await backend.publish("baskets", [NewJob(data=[{"item": "listed"}])])
    expected = {"orders": [AWKWARD, AWKWARD, "later", "urgent"], "parcels": [AWKWARD], "baskets": ["listed"]}
    for queue, items in expected.items():
        # A message that Java failed to acknowledge would stay in flight for 15 minutes, and then come again.
        await counts_are(backend, queue, **EMPTY, dead_lettered=0)
        assert sorted(shop.heard(queue)) == sorted(items)


async def test_java_dead_letters_what_we_publish_and_runs_our_replay(shop, backend):
    await backend.publish("refunds", [NewJob("refund", {"item": AWKWARD})])
    await counts_are(backend, "refunds", **EMPTY, dead_lettered=1)
    (letter,) = await listed_jobs(backend, "refunds", "failed", 0, 10)
    assert (letter.name, letter.data) == ("refund", {"item": AWKWARD})
    assert sum([count async for count in backend.dead_letters.retry_failed("refunds")]) == 1
    await counts_are(backend, "refunds", **EMPTY, dead_lettered=1)
    assert shop.heard("refunds") == [AWKWARD] * 2


async def test_we_run_what_java_publishes_by_its_priority_and_retry_count(
    server, shop, shop_settings, backend
):
    runs = []

    async def handle(job):
        runs.append((job.data, job.attempt, job.headers["rqueue-class"]))
        if job.data == {"item": "fragile"}:
            raise ValueError("broken")

    await counts_are(backend, "shipments_high", waiting=1)
    async with working(shop_settings, "shipments", handle):
        await counts_are(backend, "shipments", **EMPTY, dead_lettered=1)
    assert runs[0] == ({"item": "urgent"}, 1, ORDER)
    others = [
        ({"item": "hé 🐂"}, 1, ORDER),
        ([{"item": "listed"}], 1, f"java.util.ArrayList#{ORDER}"),
        ({"item": "fragile"}, 1, ORDER),
        ({"item": "fragile"}, 2, ORDER),
        ({"item": "later"}, 1, ORDER),
    ]
    assert sorted(runs[1:], key=repr) == sorted(others, key=repr)
    letter = json.loads(server.call("LINDEX", "shipments_dlq", 0))
    assert sum([count async for count in backend.dead_letters.retry_failed("shipments")]) == 1
    replayed = json.loads(server.call("LPOP", "__rq::queue::{shipments}"))
    assert (list(replayed), replayed["retryCount"]) == (list(letter), 2)  # Java's fields, in its order


async def test_an_application_without_cluster_mode_is_noticed_and_works_both_ways(server_kind):
    options, (seen, handle) = {"version": 3, "listeners": LISTENERS}, recorder()
    with RqueueServer() as server, Shop(server, cluster_mode=False) as shop:
        async with opened(server.settings(options=options)) as backend:
            with pytest.raises(QueueConflict, match=r"set rqueue\.clusterMode"):
                await backend.observe(["shipments"])
        async with opened(server.settings(options=options | {"clusterMode": True})) as backend:
            await counts_are(backend, "shipments", **EMPTY)
        settings = server.settings(options=options | {"clusterMode": False})
        async with opened(settings) as backend:
            await counts_are(backend, "shipments_high", waiting=1)
            await backend.publish(
                "orders", [NewJob(data={"item": "later"}, options=JobOptions(delay="50ms"))]
            )
            await backend.publish("orders_high", [NewJob(data={"item": "urgent"})])
            async with working(settings, "shipments", handle):
                await eventually(lambda: len(seen) == 5)
            await counts_are(backend, "orders", **EMPTY)
        assert sorted(shop.heard("orders")) == ["later", "urgent"]


async def test_due_and_expired_messages_count_as_work_and_run_without_java(server, set_up, queue):
    line, expired_at = await set_up(), now_ms() - 1000
    await line.add("abandoned")
    taken = server.call("LPOP", f"__rq::queue::{{{queue}}}")
    await line.add("far", delay="1h")
    counts = await counts_are(line.backend, queue, delayed=1, due=0)
    assert counts.next_due_at > now_ms()
    server.call("ZADD", f"__rq::p-queue::{{{queue}}}", expired_at, taken)
    await line.add("soon", delay="50ms")
    await counts_are(line.backend, queue, waiting=0, active=0, delayed=3, due=2, next_due_at=expired_at)
    seen, handle = recorder()
    await line.work(handle)
    await counts_are(line.backend, queue, waiting=0, active=0, delayed=1, due=0)
    assert {job.data: job.attempt for job in seen} == {"abandoned": 2, "soon": 1}


async def test_postponing_spends_no_attempt(set_up):
    line, attempts = await set_up(retryLimit=0), []

    async def handle(job):
        attempts.append(job.attempt)
        if len(attempts) == 1:
            raise RetryLater("50ms")

    await line.add({})
    await line.work(handle)
    await counts_are(line.backend, line.queue, **EMPTY, dead_lettered=0)
    assert attempts == [1, 1]


async def test_we_repeat_what_java_made_periodic_and_skip_what_it_deleted(
    server, shop, shop_settings, backend
):
    runs = []

    async def handle(job):
        runs.append((job.data["item"], job.attempt))
        if len(runs) == 1:
            raise Unrecoverable("a failed run does not end the series")

    async with working(shop_settings, "standing", handle):
        await eventually(lambda: len(runs) >= 2)
    assert set(runs) == {("hay", 1)}
    await counts_are(backend, "standing", active=0, delayed=1, dead_lettered=1)
    assert server.call("LINDEX", "standing_dlq", 0).endswith('"period":0}')


async def test_java_continues_a_series_that_we_have_repeated(server, shop, shop_settings, backend):
    await backend.publish("handover", [NewJob(data={"item": "again"})])
    once = server.call("LPOP", "__rq::queue::{handover}")
    server.call("RPUSH", "__rq::queue::{handover}", once.replace('"period":0', '"period":3600000'))
    seen, handle = recorder()
    async with working(shop_settings, "handover", handle):
        await eventually(lambda: seen)
    (next_run,) = server.call("ZRANGE", "__rq::d-queue::{handover}", 0, -1)
    server.call("RPUSH", "__rq::queue::{series}", next_run.replace("handover", "series"))
    await eventually(lambda: shop.heard("series") == ["again"])
    await counts_are(backend, "series", waiting=0, active=0, delayed=1)


async def test_a_message_that_cannot_be_read_or_repeated_fails_alone_and_keeps_its_bytes(
    server, set_up, queue
):
    line, waiting = await set_up(), f"__rq::queue::{{{queue}}}"
    await line.add("good")
    good = server.call("LINDEX", waiting, 0)
    bad = ["", "{}", good[:-9], good.replace("msg", "other"), good.replace('"period":0', '"period":5000')]
    server.call("LPUSH", waiting, *bad)
    seen, handle = recorder()
    # This user may not see whether Java has ended a series.
    async with working(server.settings(url=server.new_user(queue, "Consume")), queue, handle):
        await counts_are(line.backend, queue, **EMPTY, dead_lettered=len(bad))
        assert "periodic" in (await line.dead_letters(len(bad)))[0].failed_reason
        assert sum([count async for count in line.backend.dead_letters.retry_failed(queue)]) == len(bad)
        await counts_are(line.backend, queue, **EMPTY, dead_lettered=len(bad))
        assert sorted(server.call("LRANGE", f"{queue}_dlq", 0, -1)) == sorted(bad)
        assert [job.data for job in seen] == ["good"]


async def test_queues_that_share_a_dead_letter_queue_keep_to_their_own_letters(server, queue):
    names = [f"{queue}-a", f"{queue}-b"]
    listeners = [{"queue": name, "className": ORDER, "deadLetterQueue": queue} for name in names]
    settings = server.settings(options={"version": 3, "prefix": "own::", "listeners": listeners})
    async with opened(settings) as backend:
        for name in names:
            await backend.publish(name, [NewJob(data=name)])
            server.call("LMOVE", f"own::queue::{{{name}}}", queue, "LEFT", "LEFT")
        assert sum([count async for count in backend.dead_letters.retry_failed(names[1])]) == 1
        async for _ in backend.provisioner.delete_queue(names[1]):
            pass
        assert [letter.data for letter in await listed_jobs(backend, names[0], "failed", 0, 10)] == [names[0]]


@pytest.mark.parametrize("is_declared", [False, True])
async def test_a_queue_neither_replays_nor_deletes_the_letters_of_another(server, queue, is_declared):
    letters, other = f"{queue}_dlq", f"{queue}-other"
    listeners = [{"queue": other, "deadLetterQueue": letters}] if is_declared else []
    settings = server.settings(options={"version": 3, "className": ORDER, "listeners": listeners})
    async with opened(settings) as backend:
        await backend.publish(other, [NewJob()])
        theirs = [server.call("LPOP", f"__rq::queue::{{{other}}}")]
        theirs += [theirs[0].replace('"period":0', '"period":5000'), *["nameless"] * is_declared]
        server.call("RPUSH", letters, *theirs)
        assert sum([count async for count in backend.dead_letters.retry_failed(queue)]) == 0
        await backend.publish(queue, [NewJob()] * 150)
        server.call("RPUSH", letters, *server.call("LRANGE", f"__rq::queue::{{{queue}}}", 0, -1))
        async for _ in backend.provisioner.delete_queue(queue):
            pass
    assert server.call("LRANGE", letters, 0, -1) == theirs


async def test_deleting_a_sub_queue_leaves_the_claims_of_its_listener(server, set_up, queue):
    options = {"version": 3, "className": ORDER, "listeners": [{"queue": queue, "priorities": ["high"]}]}
    line = await set_up(options=options)

    async def handle(job):
        async for _ in line.backend.provisioner.delete_queue(f"{queue}_high"):
            pass

    await line.add("kept")
    await line.work(handle)
    await counts_are(line.backend, queue, **EMPTY)


@pytest.mark.parametrize(
    ("options", "data", "error", "text"),
    [
        ({"version": 3, "className": ORDER}, b"\xff", InvalidJob, "cannot take data that is not JSON"),
        ({"version": 3}, {}, InvalidJob, "set className"),
        ({"className": ORDER}, {}, Unsupported, "cannot publish to Rqueue 4"),
    ],
)
async def test_what_java_might_not_take_is_refused_by_name(server, queue, options, data, error, text):
    async with opened(server.settings(options=options)) as backend:
        with pytest.raises(error, match=text):
            await backend.publish(queue, [NewJob(), NewJob(data=data)])
        await counts_are(backend, queue, **EMPTY)


@pytest.mark.on("nats")
async def test_the_nats_driver_follows_rqueues_names(server, queue):
    names = {"stream": "rqueue-js-{queue}", "subject": "rqueue.js.{queue}", "consumer": "{queue}-consumer"}
    settings = server.settings(options={**names, "provision": False})
    stream, subject, consumer = (name.format(queue=queue) for name in names.values())
    async with await nats.connect(server.url) as client, opened(settings) as backend:
        jetstream = client.jetstream()
        await jetstream.add_stream(name=stream, subjects=[subject])
        await jetstream.add_consumer(stream, durable_name=consumer, ack_policy="explicit")
        await jetstream.publish(subject, b'{"id": 1}')
        await counts_are(backend, queue, waiting=1)
        seen, handle = recorder()
        async with working(settings, queue, handle):
            assert (await eventually(lambda: seen))[0].data == {"id": 1}
            await counts_are(backend, queue, waiting=0, active=0)
