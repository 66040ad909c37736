"""The `celery` backend beside real Celery workers and producers, on Redis and on RabbitMQ."""

import asyncio
import contextlib
import json
import re
import time
from datetime import date
from decimal import Decimal

import pytest
import redis

from hack.tools import ROOT
from hack.waiting import eventually
from oxherd import JobOptions, NewJob
from oxherd_backends.contract.errors import BackendError, InvalidJob
from oxherd_backends.frameworks.celery import roll_call, transport
from oxherd_backends.frameworks.celery.redis import transport as redis_transport
from tests.support.celery.application import Shop
from tests.support.celery.looking import HOUR, IDLE, hears, hints_until, hurry
from tests.support.queues import counts_are, opened
from tests.support.servers.catalog import BROKERS
from tests.support.servers.rabbitmq import RabbitMqServer
from tests.support.servers.redis import RedisServer
from tests.support.workers import oxherd

RABBITMQ = pytest.param("rabbitmq", marks=pytest.mark.xdist_group("RabbitMqServer"))
on_redis = pytest.mark.parametrize("kind", ["redis"])
on_rabbitmq = pytest.mark.parametrize("kind", [RABBITMQ])
on_both = pytest.mark.parametrize("kind", ["redis", RABBITMQ])


@pytest.fixture(autouse=True)
def _hurried(monkeypatch):
    hurry(monkeypatch)


@pytest.fixture
def broker(shared, kind):
    if kind == "rabbitmq":
        yield shared(BROKERS[kind], RabbitMqServer)
    else:
        with RedisServer() as server:
            yield server


@pytest.fixture
def url(broker, kind):
    return broker.url + ("//" if kind == "rabbitmq" else "/2")


@pytest.fixture
def shop(url):
    with Shop(url) as shop:
        yield shop


@pytest.fixture
async def backend(shop):
    async with opened(shop.settings()) as backend:
        yield backend


async def first_counts(settings, *queues):
    """As a sidecar sees them that has only just started."""
    async with opened(settings) as backend:
        observed = await backend.observe(queues)
    return [observed[queue] for queue in queues]


@contextlib.asynccontextmanager
async def watching(backend, *queues):
    """The queues that have been reported since the watch settled."""
    reported = set()
    task = asyncio.create_task(backend.watch(queues, reported.update))
    try:
        await eventually(lambda: reported == set(queues))
        reported.clear()
        yield reported
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


@on_both
async def test_a_queue_is_reported_and_counted_with_every_priority_and_eta(shop, backend, queue):
    other = f"{queue}:other"
    await counts_are(backend, queue, **IDLE, delayed=0, next_due_at=None)
    async with watching(backend, queue, other) as reported:
        shop.send("note", queue, "later", countdown=HOUR)
        await eventually(lambda: reported)
        assert reported == {queue}
    counts = await counts_are(backend, queue, **IDLE, delayed=1)
    assert counts.next_due_at / 1000 == pytest.approx(time.time() + HOUR, abs=60)

    shop.send("note", queue, "soon", countdown=0.5)
    await counts_are(backend, queue, waiting=0, delayed=2, due=1, next_due_at=counts.next_due_at)
    for priority in range(10):
        shop.send("note", queue, "now", priority=priority)
    await counts_are(backend, queue, waiting=10, delayed=2, due=1)
    await counts_are(backend, other, **IDLE, delayed=0)


@on_both
async def test_running_prefetched_and_held_tasks_count_in_their_own_queues(shop, backend, queue):
    other = f"{queue}-other"
    shop.send("note", other, "later", countdown=HOUR)
    shop.send("hold", queue, "early")
    shop.send("hold_unacked", queue, "late")
    worker = shop.worker(queue, other, pool="prefork")
    await eventually(lambda: shop.has_started("early") and shop.has_started("late"))
    for number in range(3):
        shop.send("note", queue, f"prefetched-{number}")

    counts = await counts_are(backend, queue, waiting=3, active=2, delayed=0)
    assert counts.hints.busy == {"pod-a": pytest.approx(time.time() * 1000, abs=120_000)}
    await hints_until(backend, queue, lambda hints: hints.prefetched == 3)
    held = await counts_are(backend, other, **IDLE, delayed=1)
    assert held.hints.busy == counts.hints.busy, "to stop the pod for this queue would stop the other's tasks"
    (restarted,) = await first_counts(shop.settings(), queue)
    assert restarted.active != 0

    shop.release("early", "late")
    assert (await counts_are(backend, queue, **IDLE)).hints.busy == {}
    worker.terminate()
    await asyncio.to_thread(worker.wait)
    await counts_are(backend, other, **IDLE, delayed=1, next_due_at=held.next_due_at)


@on_both
async def test_published_tasks_run_as_given_and_short_ones_are_noticed(shop, backend, queue):
    shop.send("note", queue, "declared")
    text = 'ü "eta": "2999-01-01T00:00:00+00:00"'
    jobs = [
        NewJob("shop.note", {"args": ["later"]}, JobOptions(delay="2s")),
        NewJob("shop.note", {"args": ["first", 1, None], "kwargs": {"to": text}}),
        NewJob("shop.note", {"kwargs": {"name": "named"}}, JobOptions(job_id="order-7", priority=7)),
    ]
    sent_at = time.time()
    ids = await backend.publish(queue, jobs)
    shop.worker(queue)
    later, first, named = [await eventually(lambda n=n: shop.noted(n)) for n in ("later", "first", "named")]
    assert [later["id"], first["id"], named["id"]] == ids == [*ids[:2], "order-7"]
    assert (first["args"], first["kwargs"]) == ([1, None], {"to": text})
    assert later["at"] >= sent_at + 2

    async def passes_unseen():
        shop.send("note", queue, "short")
        await eventually(lambda: shop.noted("short"))
        (shop.notes / "short.json").unlink()
        return (await backend.observe([queue]))[queue].hints.added > before

    before = (await counts_are(backend, queue, **IDLE)).hints.added
    await eventually(passes_unseen, interval=0.2)

    shop.send("fail_once", queue, "retried", HOUR)
    await counts_are(backend, queue, **IDLE, delayed=1)


@on_redis
async def test_a_delay_that_would_make_the_task_run_twice_is_refused_with_its_batch(shop, backend, queue):
    jobs = [NewJob("shop.note", options=JobOptions(delay=each)) for each in ("1h", "61m")]
    with pytest.raises(InvalidJob, match=r"more than 1h.*celery.visibilityTimeout"):
        await backend.publish(queue, jobs)
    async with opened(shop.settings(visibilityTimeout="2h")) as patient:
        await patient.publish(queue, jobs)
    await counts_are(backend, queue, **IDLE, delayed=2)


@on_both
async def test_a_dismissed_worker_finishes_its_task_and_is_heard_no_more(shop, backend, queue):
    other = f"{queue}-other"
    await hears(backend, queue)
    shop.send("hold", queue, "long")
    worker, neighbour = shop.worker(queue, pool="prefork"), shop.worker(other, host="pod-ab")
    await eventually(lambda: shop.has_started("long"))
    await hears(backend, other, "pod-ab")
    async with watching(backend, queue) as reported:
        began = time.time() * 1000

        async def is_heard_anew():
            return began <= (await hears(backend, queue, "pod-a")).heard[0].at <= time.time() * 1000

        await eventually(is_heard_anew)
        await eventually(lambda: reported)
        await backend.worker_control.dismiss("pod-a")
        await hears(backend, queue)
    shop.send("note", queue, "next")
    assert worker.poll() is None
    shop.release("long")
    await eventually(lambda: worker.poll() == 0)
    await counts_are(backend, queue, waiting=1, active=0)
    await hears(backend, other, "pod-ab")
    assert (neighbour.poll(), shop.noted("next")) == (None, None)


@on_redis
async def test_without_remote_control_nobody_is_heard_or_dismissed(shop, queue):
    async with opened(shop.settings(remoteControl=False)) as backend:
        assert (await counts_are(backend, queue, active=None)).hints.heard is None
        with pytest.raises(BackendError, match="remoteControl is false"):
            await backend.worker_control.dismiss("pod-a")


@on_both
async def test_a_solo_worker_that_cannot_answer_is_never_taken_for_idle(
    kind, shop, backend, queue, monkeypatch
):
    other = f"{queue}-other"
    shop.send("note", queue, "later", countdown=HOUR)
    shop.send("note", queue, "up")
    shop.worker(queue, pool="solo", concurrency=1)
    await eventually(lambda: shop.noted("up"))
    await counts_are(backend, queue, **IDLE)
    shop.send("hold", queue, "long")
    await eventually(lambda: shop.has_started("long"))

    async def names_the_pod():
        hints = (await counts_are(backend, queue, waiting=0, active=1)).hints
        return "pod-a" in hints.busy and hints.heard == ()

    await eventually(names_the_pod)
    await counts_are(backend, other, **IDLE)

    monkeypatch.setattr(transport, "WARN_AFTER_SECONDS", 0)
    async with opened(shop.settings()) as restarted:
        counts = await restarted.observe([queue, other])
        assert counts[queue].active or counts[queue].waiting != 0
        # Redis does not tell which queue the silent worker has, so any Worker keeps its pods.
        assert (counts[other].waiting, counts[other].active) == ((None, None) if kind == "redis" else (0, 0))
        assert "WorkersSilent" in [hazard.reason for hazard in (await restarted.describe()).hazards]
        shop.release("long")
        await counts_are(restarted, queue, **IDLE)

        async def is_heard():
            return "WorkersSilent" not in [hazard.reason for hazard in (await restarted.describe()).hazards]

        await eventually(is_heard)


@on_redis
async def test_a_killed_workers_tasks_ask_for_a_pod_once_they_can_be_restored(url, queue, monkeypatch):
    monkeypatch.setattr(redis_transport, "CLOCK_MARGIN_MS", 0)
    config = {"broker_transport_options": {"visibility_timeout": 1}}
    with Shop(url, config) as shop:
        async with (
            opened(shop.settings()) as patient,
            opened(shop.settings(visibilityTimeout="1s")) as backend,
        ):
            shop.send("hold_unacked", queue, "running")
            shop.send("note", queue, "prefetched")
            worker = shop.worker(queue, concurrency=1, broker_transport_options={})
            for each in (patient, backend):
                await counts_are(each, queue, waiting=1, active=1)
            worker.crash()

            counts = await counts_are(patient, queue, **IDLE, delayed=2)
            assert counts.next_due_at / 1000 == pytest.approx(time.time() + HOUR, abs=120)
            await counts_are(backend, queue, waiting=0, active=0, due=2)
            # Whoever has never heard this queue's workers cannot tell that nobody runs them.
            assert (await first_counts(shop.settings(), queue))[0].waiting == 2

            shop.release("running")
            shop.worker(queue)
            await eventually(lambda: shop.noted("prefetched"))
            await counts_are(backend, queue, **IDLE, delayed=0)


@on_redis
async def test_a_task_stays_active_while_its_worker_may_be_reconnecting(shop, backend, queue, monkeypatch):
    monkeypatch.setattr(roll_call, "RECONNECT_MS", HOUR * 1000)
    shop.send("hold", queue, "long")
    worker = shop.worker(queue)
    await counts_are(backend, queue, waiting=0, active=1)
    worker.crash()
    await eventually(lambda: is_idle_when_first_seen(shop, queue))
    monkeypatch.setattr(roll_call, "INTERVAL_SECONDS", 0)
    assert (await backend.observe([queue]))[queue].active == 1
    monkeypatch.setattr(roll_call, "RECONNECT_MS", 0)
    await counts_are(backend, queue, **IDLE)


async def is_idle_when_first_seen(shop, queue):
    return (await first_counts(shop.settings(), queue))[0].active == 0


@on_redis
@pytest.mark.parametrize("serializer", ["pickle", "msgpack"])
async def test_an_applications_own_transport_options_routes_and_serializer(url, queue, serializer):
    transport_options = {"global_keyprefix": "shop/", "sep": ":", "priority_steps": list(range(10))}
    config = {
        "broker_transport_options": transport_options,
        "task_serializer": serializer,
        "accept_content": [serializer],
        "control_exchange": "shop",
        "task_queues": {
            queue: {"exchange": "jobs", "exchange_type": "topic", "routing_key": "orders.#"},
            "other": {"exchange": "jobs", "exchange_type": "topic", "routing_key": "mail.*"},
        },
    }
    options = {"globalKeyprefix": "shop/", "sep": ":", "prioritySteps": list(range(10))}
    with Shop(url, config, **options, serializer=serializer, controlExchange="shop") as shop:
        async with opened(shop.settings()) as backend:
            shop.send("hold", queue, "long", routing_key="orders.eu.new", priority=1)
            shop.send("note", queue, "later", routing_key="orders.us", countdown=HOUR)
            await backend.publish(queue, [NewJob("shop.note", {"args": ["ours"]}, JobOptions(priority=8))])
            await counts_are(backend, queue, waiting=2, delayed=1)
            shop.worker(queue, "other")
            await eventually(lambda: shop.noted("ours") and shop.has_started("long"))
            await counts_are(backend, queue, waiting=0, active=1, delayed=1)
            await counts_are(backend, "other", **IDLE, delayed=0)


@on_redis
async def test_a_queue_named_with_its_key_prefix_is_unknown_and_says_why(url):
    with Shop(url, {"broker_transport_options": {"global_keyprefix": "shop:"}}) as shop:
        shop.send("hold", "celery", "long")
        shop.worker("celery")
        await eventually(lambda: shop.has_started("long"))
        async with opened(shop.settings()) as backend:
            counts = await backend.observe(["shop:celery", "mail:celery"])
            assert [(each.waiting, each.active) for each in counts.values()] == [(None, None), (0, 0)]
            [hazard] = [each for each in (await backend.describe()).hazards if each.reason == "WorkersSilent"]
        assert "set celery.globalKeyprefix to 'shop:', and name the queue 'celery'" in hazard.message


@on_redis
async def test_workers_of_another_database_on_the_same_channel_are_not_ours(broker, url, queue):
    config = {"broker_transport_options": {"fanout_prefix": False}}
    with Shop(url, config) as shop, Shop(f"{broker.url}/3", config) as neighbour:
        async with opened(shop.settings()) as backend, opened(neighbour.settings()) as theirs:
            neighbour.worker(queue, host="pod-b")
            await hears(theirs, queue, "pod-b")
            await counts_are(backend, queue, timeout=0, **IDLE)
            shop.send("hold", queue, "long")
            shop.worker(queue)
            await counts_are(backend, queue, waiting=0, active=1)
            await hears(backend, queue, "pod-a")
            await hears(theirs, queue, "pod-b")


@on_rabbitmq
async def test_pickled_answers_are_read_whatever_the_tasks_arguments(url, queue):
    with Shop(url, {"task_serializer": "pickle", "accept_content": ["pickle"]}, serializer="pickle") as shop:
        async with opened(shop.settings()) as backend:
            shop.send("hold", queue, "long")
            shop.send("note", queue, "next", Decimal(1), date.max)
            shop.send("note", queue, "later", Decimal(1), countdown=HOUR)
            shop.worker(queue, concurrency=1)
            await eventually(lambda: shop.has_started("long"))
            await counts_are(backend, queue, waiting=1, active=1, delayed=1, due=0)


@on_rabbitmq
async def test_a_killed_workers_tasks_wait_again_at_once(shop, backend, queue):
    shop.send("hold_unacked", queue, "running")
    shop.send("note", queue, "prefetched")
    worker = shop.worker(queue, concurrency=1)
    await counts_are(backend, queue, waiting=1, active=1)
    worker.crash()
    await counts_are(backend, queue, waiting=2, active=0)


@on_rabbitmq
async def test_reading_etas_keeps_the_tasks_and_their_order(broker, shop, queue):
    ids = [shop.send("note", queue, "later", countdown=HOUR) for _ in range(20)]
    ids += [shop.send("note", queue, "now") for _ in range(3)]
    for _ in range(3):
        async with opened(shop.settings()) as backend:
            await counts_are(backend, queue, waiting=3, delayed=20)
    assert (await first_counts(shop.settings(peek=False), queue))[0].waiting == 23
    fetch = {"count": 99, "ackmode": "ack_requeue_false", "encoding": "auto"}
    messages = broker.api("POST", f"queues/%2F/{queue}/get", fetch)
    assert [each["properties"]["headers"]["id"] for each in messages] == ids
    assert [each["redelivered"] for each in messages] == [True] * 21 + [False] * 2


@on_rabbitmq
async def test_an_eta_in_a_quorum_queue_is_left_unread_and_keeps_a_pod(broker, url, queue):
    config = {"task_queues": {queue: {"queue_arguments": {"x-queue-type": "quorum"}}}}
    with Shop(url, config) as shop:
        async with opened(shop.settings()) as backend:
            shop.send("note", queue, "later", eta="2999-01-01T00:00:00+00:00")
            await counts_are(backend, queue, waiting=1, delayed=0)
            fetch = {"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"}
            assert not broker.api("POST", f"queues/%2F/{queue}/get", fetch)[0]["redelivered"]
            shop.worker(queue)
            await counts_are(backend, queue, waiting=0, delayed=1, due=1, active=0)


@on_rabbitmq
@pytest.mark.parametrize("exchange", ["topic", "direct"])
async def test_a_delayed_task_takes_no_slot_of_a_quorum_queues_worker(broker, url, queue, exchange):
    other = f"{queue}-other"
    quorum = {"exchange": queue, "exchange_type": exchange, "queue_arguments": {"x-queue-type": "quorum"}}
    queues = {name: quorum | {"routing_key": f"to.{name}"} for name in (queue, other)}
    rights = {
        "configure": ["oxherd.reply.*"],
        "write": ["amq.default", "celery.pidbox", "celery_delayed_27", "{q}"],
        "read": ["{q}", "oxherd.reply.*", "celery.pidbox", "celery_delayed_delivery"],
    }
    limited = broker.add_user(queue, queue, **rights)
    with Shop(url, {"task_queues": queues, "worker_prefetch_multiplier": 1}) as shop:
        async with opened(shop.settings()) as backend, opened(shop.settings(f"{limited}//")) as publisher:
            shop.worker(queue, other, concurrency=1)
            await hears(backend, queue, "pod-a")
            delays = {"later": "3650d", "soon": "1500ms", "now": None}
            sent_at = time.time()
            await publisher.publish(
                queue, [NewJob("shop.note", {"args": [n]}, JobOptions(delay=d)) for n, d in delays.items()]
            )
            await eventually(lambda: shop.noted("now"))
            assert (await eventually(lambda: shop.noted("soon")))["at"] >= sent_at + 1.5

            await publisher.publish(
                queue, [NewJob("shop.fail_once", {"args": ["again", 0]}, JobOptions(delay="1s"))]
            )
            await eventually(lambda: shop.noted("again"))
            await publisher.publish(queue, [NewJob("shop.hold", {"args": ["long"]}, JobOptions(delay="1s"))])
            await counts_are(backend, queue, waiting=0, active=1, due=0)
            await counts_are(backend, other, **IDLE)
            assert not shop.noted("later")


@on_rabbitmq
async def test_a_user_who_may_not_use_native_delays_sends_an_eta(broker, url, queue, caplog):
    limited = broker.add_user(queue, queue, write=["amq.default"], read=["{q}"])
    with Shop(url, {"task_queues": {queue: {"queue_arguments": {"x-queue-type": "quorum"}}}}) as shop:
        async with opened(shop.settings()) as backend, opened(shop.settings(f"{limited}//")) as publisher:
            shop.worker(queue)
            await hears(backend, queue, "pod-a")
            await publisher.publish(queue, [NewJob("shop.note", {"args": ["later"]}, JobOptions(delay="1h"))])
            await counts_are(backend, queue, delayed=1)
    assert "will take a worker's slot" in caplog.text


@on_rabbitmq
async def test_more_etas_than_a_worker_can_list_keep_its_pod(shop, backend, queue, monkeypatch):
    monkeypatch.setattr(roll_call, "MOST_LISTED_ETAS", 5)
    for _ in range(5):
        shop.send("note", queue, "later", countdown=HOUR)
    shop.send("note", queue, "up")
    shop.worker(queue)
    await eventually(lambda: shop.noted("up"))
    await counts_are(backend, queue, **IDLE, delayed=5)
    shop.send("note", queue, "later", countdown=HOUR)
    counts = await counts_are(backend, queue, waiting=0, active=0, delayed=None, due=1)
    assert counts.hints.busy == {}


@on_rabbitmq
async def test_no_queue_is_declared_in_the_applications_place(backend, queue):
    with pytest.raises(BackendError, match="start one of its Celery workers once") as refusal:
        await backend.publish(queue, [NewJob("shop.note")])
    assert refusal.value.reason == "QueueMissing"


@on_rabbitmq
async def test_the_documented_rights_suffice_on_rabbitmq(broker, shop, queue):
    rights = {
        "configure": ["oxherd.reply.*"],
        "write": ["amq.default", "celery.pidbox"],
        "read": ["{q}", "oxherd.reply.*", "celery.pidbox"],
    }
    limited = broker.add_user(queue, queue, **rights).replace("amqp:", "pyamqp:")
    shop.send("note", queue, "later", countdown=HOUR)
    async with opened(shop.settings(f"{limited}//")) as backend:
        await backend.publish(queue, [NewJob("shop.hold", {"args": [name]}) for name in "ab"])
        await counts_are(backend, queue, waiting=2, delayed=1)
        shop.worker(queue)
        await counts_are(backend, queue, waiting=0, delayed=1, active=2)
        assert (await backend.describe()).hazards == ()
        await backend.worker_control.dismiss("pod-a")
        await hears(backend, queue)


@on_redis
async def test_the_documented_rights_suffice_on_redis(broker, shop, queue):
    rules = re.search(r"`(\+del .+?)`", (ROOT / "docs/backends/celery.md").read_text())[1].split()
    keys = [f"~{queue}*", "~idle*", "~unacked*", "~_kombu.binding.*", "~oxherd.reply.*", "&/2.celery.pidbox"]
    broker.call("ACL", "SETUSER", "oxherd", "on", ">secret", *keys, *rules)
    async with opened(shop.settings(shop.url.replace("//", "//oxherd:secret@"))) as backend:
        await backend.publish(queue, [NewJob("shop.hold", {"args": [name]}) for name in "abc"])
        await counts_are(backend, queue, waiting=3)
        shop.worker(queue)
        await counts_are(backend, queue, waiting=1, active=2)
        assert (await backend.describe()).hazards == ()
        await backend.worker_control.dismiss("pod-b")
        assert broker.call("ACL", "LOG") == []

        broker.call("ACL", "SETUSER", "oxherd", "resetchannels")
        assert (await counts_are(backend, "idle", waiting=None)).active is None
        assert (await hears(backend, queue)).busy.keys() == {"pod-a"}
        assert "cannot be asked" in (await backend.describe()).hazards[0].message
    with redis.Redis.from_url(shop.url) as client:
        assert client.keys("*oxherd*") == []


@on_redis
@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (NewJob(), "needs the task's name"),
        (NewJob("t", [1]), "only args and kwargs"),
        (NewJob("t", {"to": "a"}), "only args and kwargs"),
        (NewJob("t", {"args": "a"}), "an array in data.args"),
        (NewJob("t", {"kwargs": []}), "an object in data.kwargs"),
        (NewJob("t", options=JobOptions(priority=10)), "from 0 to 9"),
        (NewJob("t", options=JobOptions(attempts=2)), "cannot take the job option attempts"),
    ],
)
async def test_a_job_that_is_no_task_is_refused_with_its_batch(backend, queue, job, cause):
    with pytest.raises(InvalidJob, match=cause):
        await backend.publish(queue, [NewJob("t"), job])
    await counts_are(backend, queue, waiting=0)


@on_both
def test_the_command_adds_and_counts(shop, queue):
    shop.send("note", queue, "declared")
    server = ("--backend", "celery", "--url", shop.url)
    added = oxherd("add", queue, "--name", "shop.note", "--data", '{"args": ["cli"]}', *server)
    assert (added.returncode, added.stderr) == (0, "")
    assert json.loads(oxherd("counts", queue, "-o", "json", *server).stdout)["waiting"] == 2
    assert oxherd("top", queue, *server).stdout.splitlines()[1].split()[:4] == [queue, "2", "0", "0"]
