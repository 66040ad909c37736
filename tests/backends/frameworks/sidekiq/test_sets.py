"""The copy of Sidekiq's sorted sets: it ends up equal to the set, and a change costs few reads."""

import json
import math
import random

import pytest

from hack.waiting import eventually
from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.connections.redis.router import Router
from oxherd_backends.frameworks.sidekiq import segments, sets
from tests.support.servers.redis import RedisServer

QUEUES = ["a", "b", 'say "ö"']


@pytest.fixture
def client(shared):
    with shared("sidekiq sets", RedisServer).client() as client:
        client.flushall()
        yield client


@pytest.fixture
async def copy(shared, client, monkeypatch):
    monkeypatch.setattr(segments, "PAGE_JOBS", 10)
    router = Router(shared("sidekiq sets", RedisServer).settings())
    yield sets.SortedSets(Keyspace(router, "", "", slot=0), "")
    await router.close()


@pytest.fixture
def unhurried(monkeypatch):
    """No audits, and no limit on the rate of reading."""
    monkeypatch.setattr(segments, "_AUDITED_JOBS_A_SECOND", 1e-9)
    monkeypatch.setattr(sets, "PAGES_A_SECOND", 1e9)


def job(queue, number, **fields):
    return json.dumps({"class": "A", "args": [number], "queue": queue, **fields}, separators=(",", ":"))


async def pages_read(copy):
    before = copy.schedule._pages_read
    await copy.refresh()
    return copy.schedule._pages_read - before


@pytest.mark.parametrize("seed", range(5))
async def test_the_copy_follows_adds_and_removals(client, copy, unhurried, seed):
    chance = random.Random(seed)
    scores = [lambda: chance.uniform(0, 100), lambda: chance.choice([-math.inf, 0, 50, 1.8e9 + 0.1])]
    for _ in range(40):
        if (step := chance.random()) < 0.6:
            score = chance.choice(scores)
            added = {
                job(chance.choice(QUEUES), chance.random()): score() for _ in range(chance.randint(1, 40))
            }
            client.zadd("schedule", added)
        elif step < 0.8:
            client.zpopmin("schedule", chance.randint(1, 60))
        else:
            client.zremrangebyrank("schedule", first := chance.randint(0, 100), first + chance.randint(0, 30))
        await copy.refresh()
        members, now = client.zrange("schedule", 0, -1, withscores=True), chance.uniform(0, 100)
        for queue in QUEUES:
            own = [score for member, score in members if json.loads(member)["queue"] == queue]
            expected = (len(own), sum(score <= now for score in own), min(own, default=math.inf))
            assert copy.schedule.share(queue, now) == expected


@pytest.mark.parametrize("score", [0.5, 400.5, 5000])
async def test_one_job_among_many_is_found_by_reading_its_range_alone(client, copy, unhurried, score):
    client.zadd("schedule", {job("a", number): number for number in range(800)})
    assert await pages_read(copy) >= 80
    assert await pages_read(copy) == 0
    revision = copy.revision("a")
    client.zadd("schedule", {job("b", 0): score})
    assert await pages_read(copy) <= 2
    assert copy.schedule.share("b", 1000) == (1, score < 1000, score)
    assert copy.revision("a") == revision


async def test_a_job_that_takes_the_place_of_a_promoted_one_is_found_at_once(client, copy, unhurried):
    client.zadd("schedule", {job("a", 1): 1, job("a", 2): 9})
    await copy.refresh()
    client.zpopmin("schedule")
    client.zadd("schedule", {job("b", 3): 20})
    await copy.refresh()
    assert copy.schedule.share("b", 0).jobs == 1


async def test_an_audit_finds_a_change_that_no_count_shows(client, copy, monkeypatch):
    monkeypatch.setattr(segments, "_LEAST_SECONDS_BETWEEN_AUDITS", 0)
    client.zadd("schedule", {job("a", number): number for number in range(30)})
    await copy.refresh()
    client.zrem("schedule", job("a", 25))
    client.zadd("schedule", {job("b", 25): 25})

    async def is_found():
        await copy.refresh()
        return copy.schedule.share("b", 0).jobs

    await eventually(is_found)


async def test_reading_stops_at_its_allowance_and_starts_with_the_jobs_due_first(client, copy, monkeypatch):
    monkeypatch.setattr(sets, "PAGES_A_SECOND", 0)
    client.zadd("schedule", {job("a", number): number for number in range(5000)})
    assert await pages_read(copy) == sets.FIRST_PAGES
    assert await pages_read(copy) == 0
    assert not copy.schedule.is_complete
    assert copy.schedule.share("a", 99).due == 100


async def test_large_jobs_make_pages_shorter(client, copy, unhurried):
    client.zadd("schedule", {job("a", number, text="x" * 600_000): number for number in range(8)})
    assert await pages_read(copy) >= 4
    assert copy.schedule.share("a", 0).jobs == 8
