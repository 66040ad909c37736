"""Counting Celery's tasks in Redis when there are more than one look can read, or they are malformed."""

import contextlib
import random
import time

import pytest

from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.frameworks.celery.redis import unacked
from tests.support.celery.stored import StoredTasks
from tests.support.queues import counts_are, opened
from tests.support.servers.redis import RedisServer

NOW = int(time.time())
PAST, LATER = NOW - 60, NOW + 86_400


@pytest.fixture
def redis_server():
    with RedisServer() as server:
        yield server


@pytest.fixture
def stored(redis_server):
    with contextlib.closing(StoredTasks(redis_server.url)) as stored:
        yield stored


@pytest.fixture
async def backend(redis_server):
    async with opened(ServerSettings(backend="celery", url=redis_server.url)) as backend:
        yield backend


def calls(stored, command):
    return stored.redis.info("commandstats").get(f"cmdstat_{command}", {"calls": 0})["calls"]


async def test_a_long_list_of_etas_is_read_once_and_asks_for_no_pod_meanwhile(stored, backend):
    stored.push("mail", [*range(LATER + 1, LATER + 10_000), LATER, *range(LATER + 1, LATER + 10_001)])
    first = (await backend.observe(["mail"]))["mail"]
    assert (first.waiting, first.due, first.delayed) == (0, 0, 20_000)
    assert first.next_due_at > LATER * 1000, "the first look read everything"
    await counts_are(backend, "mail", next_due_at=LATER * 1000)
    await backend.observe(["mail"])
    await backend.observe(["mail"])

    before = calls(stored, "lrange")
    await backend.observe(["mail"])
    stored.push("mail", [None])
    await counts_are(backend, "mail", timeout=0, waiting=1, delayed=20_000)
    assert calls(stored, "lrange") == before + 1


async def test_a_new_task_is_seen_before_the_etas_ahead_of_it_have_been_read(stored, backend):
    stored.push("mail", [LATER] * 20_000 + [None])
    assert (await backend.observe(["mail"]))["mail"].waiting
    await counts_are(backend, "mail", waiting=1, delayed=20_000)


async def test_a_backlog_is_counted_exactly_from_a_sample(stored, backend):
    stored.push("mail", [None] * 20_000)
    await counts_are(backend, "mail", timeout=0, waiting=20_000, delayed=0)
    assert calls(stored, "lrange") <= 4


async def test_counts_follow_any_pushes_pops_and_restores(stored, backend):
    chance, etas = random.Random(16), []
    for _ in range(300):
        step, count = chance.choice(["push", "pop", "restore"]), chance.randint(1, 12)
        new = [chance.choice([None, PAST, LATER + chance.randrange(1000)]) for _ in range(count)]
        if step == "pop" or len(etas) > 200:
            stored.redis.rpop("mail", count)
            del etas[:count]
        elif step == "push":
            stored.push("mail", new)
            etas += new
        else:
            stored.redis.rpush("mail", *(stored.message("mail", eta) for eta in new))
            etas[:0] = reversed(new)
        if chance.random() < 0.5:
            coming = [eta * 1000 for eta in etas if eta and eta > NOW]
            expected = {"waiting": etas.count(None), "due": etas.count(PAST)}
            expected |= {"delayed": len(coming) + expected["due"], "next_due_at": min(coming, default=None)}
            await counts_are(backend, "mail", timeout=0, **expected)


async def test_many_held_tasks_are_told_apart_by_queue_and_not_read_again(stored, backend, monkeypatch):
    monkeypatch.setattr(unacked, "REST_PER_SECOND_OF_SWEEPING", 10**6)
    stored.hold("mail", range(LATER, LATER + 9000), NOW - 30)
    due = stored.hold("bills", [PAST] * 3000, NOW - 20)
    await counts_are(backend, "mail", waiting=0, due=0, delayed=9000, next_due_at=LATER * 1000)
    await counts_are(backend, "bills", waiting=3000, delayed=0)

    before = calls(stored, "hget")
    stored.ack(due)
    stored.hold("bills", [None] * 3, NOW)
    await counts_are(backend, "bills", timeout=0, waiting=3, delayed=0)
    await counts_are(backend, "mail", timeout=0, waiting=0, delayed=9000)
    assert calls(stored, "hget") == before + 3


async def test_held_tasks_are_swept_again_after_they_have_changed(stored, backend):
    stored.hold("mail", [LATER] * 3000, NOW - 30)
    restored = stored.hold("bills", [LATER] * 3000, NOW - 20)
    await counts_are(backend, "mail", delayed=3000)
    await counts_are(backend, "bills", delayed=3000)
    stored.ack(restored)
    await counts_are(backend, "bills", delayed=0, next_due_at=None)
    await counts_are(backend, "mail", delayed=3000)


async def test_what_is_no_celery_message_counts_as_waiting_or_not_at_all(stored, backend):
    etas = ['"eta": "soon"', '"eta": 5', '"eta":', '"eta": "2999-01-01T00:00:00"']
    stored.redis.lpush("mail", b"\xff\x00", "", *(f'{{"headers": {{{eta}}}}}' for eta in etas))
    stored.redis.lpush("mail", '{"headers":{"eta":"9999-12-31T23:59:59-12:00"}}')
    stored.redis.set("mail\x06\x163", "not a list")
    stored.redis.hset("unacked", mapping={"a": b"\xff", "b": '[{}, "x"]', "c": '[{}, "\\ud800", "mail"]'})
    stored.redis.zadd("unacked_index", {"a": 1, "b": float("inf"), "c": 2, "lost": -5})
    stored.hold("mail", [None], NOW)
    counts = await counts_are(backend, "mail", timeout=0, waiting=6, delayed=2)
    assert time.gmtime(counts.next_due_at / 1000).tm_year == 2999


async def test_a_task_that_is_fetched_and_acked_during_a_look_is_forgotten(stored, backend, monkeypatch):
    follow = unacked.Unacked._follow

    async def follow_as_a_task_passes(self, stamp):
        monkeypatch.setattr(unacked.Unacked, "_follow", follow)
        tags = stored.hold("mail", [None], time.time())
        await follow(self, stamp)
        stored.ack(tags)

    monkeypatch.setattr(unacked.Unacked, "_follow", follow_as_a_task_passes)
    await counts_are(backend, "mail", timeout=0, waiting=1)
    await counts_are(backend, "mail", timeout=0, waiting=0)
