"""The bull backend beside Node's Bull."""

import json
import random
import time

import pytest

from hack.commands import run
from hack.waiting import eventually
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.contract.jobs import NewJob, Schedule, ScheduleState
from oxherd_backends.contract.options import JobOptions
from oxherd_backends.contract.settings import ServerSettings
from tests.support.peer import Peer
from tests.support.servers.redis_users import LimitedRedis
from tests.support.watching import signals
from tests.support.workers import OXHERD


class BullRedis(LimitedRedis):
    backend, keys = "bull", "~* &*"


@pytest.fixture
def redis(shared):
    return shared("bull", BullRedis)


@pytest.fixture
def node(shared, redis):
    peer = shared("bull peer", lambda: Peer(redis.peer_config(), "bull"))
    yield peer
    peer.run("await reset()")


@pytest.fixture
def connect(redis, open_for_test):
    def opened(url=redis.url, **options):
        return open_for_test(ServerSettings(backend="bull", url=url, options=options))

    return opened


@pytest.fixture
def backend(connect):
    return connect()


async def counts(backend, queue):
    return (await backend.observe([queue]))[queue]


async def reaches(backend, queue, **expected):
    async def check():
        found = await counts(backend, queue)
        assert {name: getattr(found, name) for name in expected} == expected
        return found

    return await eventually(check)


def job(name="default", data=None, **options):
    return NewJob(name, data or {}, JobOptions.model_validate(options))


def as_node_reads(node, queue, job_id):
    return node.run("return (await queue(q).getJob(id)).toJSON()", q=queue, id=job_id)


async def test_jobs_from_node_are_counted(node, backend, queue):
    began = int(time.time() * 1000)
    node.add(queue)
    node.add(queue, priority=3)
    node.add(queue, delay=3_600_000)
    node.add(queue, delay=1)
    found = await reaches(backend, queue, waiting=2, active=0, delayed=2, due=1, paused=False)
    assert began <= found.oldest_waiting_since <= found.next_due_at <= time.time() * 1000
    assert found.hints.added == 4
    node.pause(queue)
    node.add(queue)
    await reaches(backend, queue, waiting=3, paused=True)
    assert queue in await backend.discovery.queues()


async def test_each_way_of_getting_work_signals_only_its_queue(node, backend, queue):
    job_id = node.add(queue)
    node.run("await (await queue(q).getNextJob()).moveToFailed({message: 'no'})", q=queue)
    async with signals(backend, queue, "idle") as reported:
        for code in (
            "await queue(q).pause()",
            "await queue(q).resume()",
            "await (await queue(q).getJob(id)).retry()",
            "await queue(q).add({}, {delay: 60000})",
            "await queue(q).add({}, {repeat: {every: 3600000}})",
        ):
            node.run(code, q=queue, id=job_id)
            await eventually(lambda: reported)
            assert reported == {queue}
            reported.clear()


async def test_published_jobs_are_stored_and_ordered_as_nodes_own(redis, node, backend, queue):
    chance, twin = random.Random(1), f"{queue}-twin"
    choices = [
        *({"priority": priority} for priority in (1, 2, 2, 9)),
        {},
        {"lifo": True},
        {"jobId": "order-7"},
        {"attempts": 3, "backoff": {"type": "exponential", "delay": 500}, "stackTraceLimit": 2},
        {"removeOnComplete": {"count": 5, "age": 60}, "removeOnFail": {"count": 0}},
        {"delay": 3_600_000},
    ]
    for step in range(60):
        if step == 40:
            node.pause(queue)
            node.pause(twin)
        options = chance.choice(choices)
        ids = await backend.publish(queue, [job("send", {"to": "zoë"}, **options)])
        assert ids == [node.add(twin, {"to": "zoë"}, "send", **options)]
        ours, theirs = (as_node_reads(node, name, ids[0]) for name in (queue, twin))
        for each in (ours, theirs):
            assert each.pop("timestamp") == each["opts"].pop("timestamp")
        assert ours == theirs
    for command, key in (("LRANGE", "paused"), ("ZRANGE", "priority"), ("ZRANGE", "delayed")):
        ours, theirs = (redis.call(command, f"bull:{name}:{key}", 0, -1) for name in (queue, twin))
        assert ours == theirs != []


async def test_a_worker_runs_published_jobs_and_ticks(node, backend, queue):
    handler = "async (job) => { if (job.data.fail) throw Error('no'); (state[q] ??= []).push(job.data.n) }"
    node.run(f"queue(q).process({handler})", q=queue)
    failing = job(data={"fail": True}, attempts=2, backoff="1h")
    await backend.publish(queue, [job(data={"n": 2}, delay="500ms"), job(data={"n": 1}), failing])
    found = await reaches(backend, queue, completed=2, delayed=1, due=0, active=0)
    assert found.next_due_at / 1000 > time.time() + 3500
    schedule = Schedule("digest", job(data={"n": 3}), every_ms=3_600_000)
    planned = await backend.scheduler.keep_schedule(queue, schedule, ScheduleState())
    for _ in range(2):
        await backend.scheduler.keep_schedule(queue, schedule, planned)
    await reaches(backend, queue, completed=3, waiting=0, active=0)
    assert sorted(node.seen(queue)) == [1, 2, 3]


async def test_a_killed_workers_job_counts_until_the_next_worker_has_run_it(redis, connect, queue):
    backend = connect(prefix="{shop}")
    start = """const settings = {lockDuration: 60000, stalledInterval: 300, maxStalledCount: 9};
        new bullmq(q, {redis: connection, prefix: '{shop}', settings}).process(%s)"""
    variables = {"q": queue, **redis.peer_config()}
    [job_id] = await backend.publish(queue, [job()])
    lock = f"{{shop}}:{queue}:{job_id}:lock"
    with Peer(redis.peer_config(), "bull") as doomed:
        doomed.run(start % "() => new Promise(() => {})", **variables)
        await eventually(lambda: redis.call("EXISTS", lock))
        await reaches(backend, queue, waiting=0, active=1)
    redis.call("DEL", lock)  # as if it had expired
    assert (await counts(backend, queue)).active == 1
    with Peer(redis.peer_config(), "bull") as successor:
        successor.run(start % "async () => {}", **variables)
        await reaches(backend, queue, active=0, completed=1)


async def test_foreign_data_does_not_break_counting(redis, backend, queue):
    base = f"bull:{queue}:"
    redis.call("SET", f"{base}id", "many")
    redis.call("ZADD", f"{base}delayed", "inf", "never")
    redis.call("HSET", f"{base}odd", "timestamp", "1e300", "opts", "{")
    for waiting, job_id in enumerate(["gone", "id", "odd", b"\xff"], start=1):
        redis.call("RPUSH", f"{base}wait", job_id)
        await reaches(backend, queue, waiting=waiting, oldest_waiting_since=None, next_due_at=None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"jobId": "wait"}, "one of Bull's own keys"),
        ({"backoff": {"delay": 1, "jitter": 0.5}}, "backoff.jitter"),
        ({"group": "a"}, "cannot take the job option group"),
    ],
)
async def test_a_bad_job_is_refused_with_its_whole_batch(redis, backend, queue, options, message):
    with pytest.raises(InvalidJob, match=message):
        await backend.publish(queue, [job(), job(**options)])
    assert redis.call("KEYS", f"bull:{queue}:*") == []


async def test_the_keys_on_the_page_are_enough_for_one_queue(redis, connect, queue):
    backend = connect(redis.new_user(queue, "Count", "Publish"))
    async with signals(backend, queue) as reported:
        await backend.publish(queue, [job(), job(priority=1), job(delay="1h")])
        await eventually(lambda: reported)
    await reaches(backend, queue, waiting=2, delayed=1)


def test_the_commands_add_count_and_list(redis, node, queue):
    def oxherd(*words):
        return run(OXHERD, *words, "--url", redis.url, "--backend", "bull")

    job_id = oxherd("add", queue, "--data", '{"n": 1}').strip()
    assert as_node_reads(node, queue, job_id)["name"] == "__default__"
    assert json.loads(oxherd("counts", queue, "-o", "json"))["waiting"] == 1
    assert [queue, "1", "0"] in [line.split()[:3] for line in oxherd("top").splitlines()]
