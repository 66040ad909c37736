"""One worker's life, over Celery's releases, its pools and the settings that its guides recommend.

By default each of them is in at least one case. With CELERY_MATRIX=full, each release meets each pool and
each setting, on both brokers.
"""

import contextlib
import os
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

import pytest

from hack.tools import CELERY_RELEASES
from hack.waiting import eventually
from oxherd import NewJob
from tests.support.celery.application import LATEST, QUIET, Shop
from tests.support.celery.looking import HOUR, IDLE, hears, hints_until, hurry
from tests.support.queues import counts_are, opened
from tests.support.servers.catalog import BROKERS
from tests.support.servers.rabbitmq import RabbitMqServer
from tests.support.servers.redis import RedisServer
from tests.support.servers.redis_topologies import SentinelGroup

RELEASES = (*CELERY_RELEASES, LATEST)
POOLS = ("prefork", "threads", "solo", "gevent", "eventlet")
REDIS = ("redis", "sentinel")


@dataclass(frozen=True)
class Setting:
    config: dict = field(default_factory=dict)
    transport: dict = field(default_factory=dict)
    flags: tuple = ()
    ours: dict = field(default_factory=dict)
    """What the QueueServer must be told of it."""
    brokers: tuple = ("redis", "rabbitmq")
    since: str = RELEASES[0]


def serializer(name):
    return Setting({"task_serializer": name, "accept_content": [name]}, ours={"serializer": name})


SETTINGS = {
    "late": Setting(
        {"task_acks_late": True, "task_reject_on_worker_lost": True, "worker_prefetch_multiplier": 1}
    ),
    "quiet": Setting(flags=QUIET),
    "events": Setting({"task_send_sent_event": True, "task_track_started": True}, flags=("--task-events",)),
    "recycled": Setting({"worker_max_tasks_per_child": 1, "task_time_limit": HOUR}, flags=("-Ofair",)),
    "autoscale": Setting(flags=("--autoscale=3,1",)),
    "named": Setting(flags=("--hostname=billing.eu-1@pod-a",)),
    "tokyo": Setting({"timezone": "Asia/Tokyo", "enable_utc": False}),
    "gzip": Setting({"task_compression": "gzip"}),
    "pickle": serializer("pickle"),
    "msgpack": serializer("msgpack"),
    "prefixed": Setting(transport={"global_keyprefix": "a:"}, ours={"globalKeyprefix": "a:"}, brokers=REDIS),
    "priorities": Setting(
        {"task_default_priority": 5},
        {"priority_steps": list(range(10)), "sep": ":", "queue_order_strategy": "priority"},
        ours={"prioritySteps": list(range(10)), "sep": ":"},
        brokers=("redis",),
    ),
    "bare-fanout": Setting(transport={"fanout_prefix": False, "fanout_patterns": False}, brokers=("redis",)),
    "both-fanouts": Setting(transport={"sentinel_fanout_compat": True}, brokers=("sentinel",), since="5.7"),
    "no-prefetch": Setting({"worker_disable_prefetch": True}, brokers=("redis",), since="5.6"),
    "soft-shutdown": Setting({"worker_soft_shutdown_timeout": 5}, since="5.5"),
    "max-priority": Setting(
        {"task_queue_max_priority": 10, "task_default_priority": 5}, brokers=("rabbitmq",)
    ),
    "quorum": Setting(transport={"confirm_publish": True}, brokers=("rabbitmq",), since="5.5"),
}
CHOSEN = [
    "5.2 redis prefork late prefixed priorities tokyo",
    "5.2 rabbitmq gevent pickle quiet",
    "5.3 sentinel prefork quiet pickle autoscale",
    "5.3 rabbitmq solo late max-priority",
    "5.4 redis eventlet bare-fanout msgpack named",
    "5.4 rabbitmq threads tokyo events gzip",
    "5.5 redis gevent late soft-shutdown quiet",
    "5.5 rabbitmq prefork quorum late recycled",
    "5.6 redis solo no-prefetch quiet",
    f"{LATEST} sentinel threads both-fanouts prefixed quiet",
    f"{LATEST} rabbitmq eventlet msgpack quiet",
]


def cases():
    if os.environ.get("CELERY_MATRIX") != "full":
        return CHOSEN
    brokers = ("redis", "rabbitmq")
    return [f"{release} {broker} {pool}" for release in RELEASES for broker in brokers for pool in POOLS] + [
        f"{release} {broker} prefork {name}"
        for name, setting in SETTINGS.items()
        for release in RELEASES[RELEASES.index(setting.since) :]
        for broker in setting.brokers
    ]


def as_parameter(case):
    marks = [pytest.mark.xdist_group("RabbitMqServer")] if "rabbitmq" in case else []
    return pytest.param(case.split(), id=case.replace(" ", "_"), marks=marks)


def together(settings):
    whole = Setting()
    for each in settings:
        merged = {name: vars(whole)[name] | vars(each)[name] for name in ("config", "transport", "ours")}
        whole = replace(whole, flags=whole.flags + each.flags, **merged)
    return whole


@contextlib.contextmanager
def application(shared, release, broker, setting):
    with contextlib.ExitStack() as stack:
        if broker == "rabbitmq":
            url = shared(BROKERS[broker], RabbitMqServer).url + "//"
        elif broker == "redis":
            url = stack.enter_context(RedisServer()).url + "/2"
        else:
            url = f"sentinel://:secret@127.0.0.1:{stack.enter_context(SentinelGroup()).sentinel.port}/1"
            sentinels = {"master_name": "jobs", "sentinel_kwargs": {}}
            setting = together([setting, Setting(transport=sentinels, ours={"masterName": "jobs"})])
        config = setting.config | {"broker_transport_options": setting.transport}
        yield stack.enter_context(Shop(url, config, release, **setting.ours))


@pytest.mark.parametrize("case", [as_parameter(case) for case in cases()])
async def test_a_worker_is_seen_rightly_from_its_start_to_its_dismissal(shared, queue, monkeypatch, case):
    hurry(monkeypatch)
    release, broker, pool, *names = case
    setting, other = together(SETTINGS[name] for name in names), f"{queue}-other"
    is_quorum = "quorum" in names
    if is_quorum:
        queues = {each: {"queue_arguments": {"x-queue-type": "quorum"}} for each in (queue, other)}
        setting = together([setting, Setting({"task_queues": queues})])
    # In Tokyo this time is past. A worker that took it for local would run the task at once.
    eta = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=2)
    held = {"delayed": 1, "next_due_at": eta.timestamp() * 1000}

    with application(shared, release, broker, setting) as shop:
        async with opened(shop.settings()) as backend:
            shop.produce(f"note.apply_async(['later'], queue='{queue}', eta='{eta:%FT%T}')")
            await counts_are(backend, queue, **({"waiting": 1} if is_quorum else IDLE | held))

            worker = shop.worker(queue, other, pool=pool, flags=setting.flags)
            await hears(backend, queue, "pod-a")
            idle = await counts_are(backend, queue, **IDLE | held | {"due": int(is_quorum)})

            async def notices_a_short_task():
                shop.send("note", queue, "short")
                return (await backend.observe([queue]))[queue].hints.added > idle.hints.added

            await eventually(notices_a_short_task, interval=0.3)
            await hints_until(backend, queue, lambda hints: hints.heard and not hints.busy)

            [long] = await backend.publish(queue, [NewJob("shop.hold", {"args": ["long"]})])
            await eventually(lambda: shop.has_started("long"))
            await counts_are(backend, queue, waiting=0, active=1, **held)
            await hints_until(backend, queue, lambda hints: hints.busy.keys() == {"pod-a"})
            if pool != "solo":  # which cannot say what it runs
                await counts_are(backend, other, **IDLE, delayed=0)
            assert [each for each in (await backend.describe()).hazards if "Workers" in each.reason] == []

            await backend.worker_control.dismiss("pod-a")
            await hears(backend, queue)
            if pool != "solo":  # which reads the command only after its task
                await backend.publish(queue, [NewJob("shop.note", {"args": ["next"]})])
            assert worker.poll() is None
            shop.release("long")
            await eventually(lambda: worker.poll() is not None)
            assert (shop.has_succeeded(long), shop.noted("next"), shop.noted("later")) == (True, None, None)
            await counts_are(backend, queue, active=0)
