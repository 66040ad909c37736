import asyncio
import re

import pytest

from hack.tools import ROOT
from oxherd_backends.bullmq.redis.settings import RedisSettings
from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.connections.redis.router import Router
from oxherd_backends.contract.counts import QueueCounts
from oxherd_backends.contract.errors import InvalidSettings, QueueDenied
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.frameworks.rediskeys.reading import MOST_UNREAD, Key, WrongKeyType
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.registry import open_backend
from tests.support.queues import counts_are, opened
from tests.support.recipes.watching import watching
from tests.support.servers.redis import RedisServer
from tests.support.servers.redis_topologies import HiddenShards

pytestmark = pytest.mark.on("redis")
KEYS = [
    {"key": "{queue}:high"},
    {"key": "{queue}:low"},
    {"key": "{queue}:running", "type": "sortedSet", "count": "active"},
    {"key": "{queue}:later", "type": "sortedSet", "count": "delayed", "scores": "seconds"},
    {"key": "{queue}:retry", "type": "sortedSet", "count": "delayed", "scores": "milliseconds"},
    {"key": "{queue}:dead", "count": "failed"},
]
STREAM = [{"key": "{queue}", "type": "stream", "group": "{queue}-workers"}]
RIGHTS = re.search(r"\| Count \| `(.+)`", (ROOT / "docs/backends/rediskeys.md").read_text())[1]


def counting(server, keys, url=None, **options):
    settings = server.settings()
    options = settings.options | options | {"keys": keys}
    return opened(ServerSettings(backend="rediskeys", url=url or settings.url, options=options))


def reader(server, queue):
    """The URL of a user with the rights that the manual lists, who may only read one queue."""
    server.call("ACL", "SETUSER", queue, "on", ">secret", f"%R~{queue}*", *RIGHTS.split())
    return f"redis://{queue}:secret@127.0.0.1:{server.port}"


async def test_by_default_a_queue_is_the_list_of_its_name_and_other_counts_are_unknown(server, queue):
    name = f"{queue}: {{queue}} * é"
    server.call("RPUSH", name, "a", b"\xff")
    async with counting(server, None) as backend:
        assert await backend.observe([name, queue]) == {
            name: QueueCounts(waiting=2),
            queue: QueueCounts(waiting=0),
        }


async def test_each_key_adds_to_its_count_and_scores_say_what_is_due(server, queue):
    now = now_ms()
    server.call("RPUSH", f"{queue}:high", 1, 2)
    server.call("RPUSH", f"{queue}:low", 1)
    server.call("ZADD", f"{queue}:running", 0, "a")
    server.call("ZADD", f"{queue}:later", now / 1000 - 5, "a", now // 1000 + 7200, "b", "-inf", "c")
    server.call("ZADD", f"{queue}:retry", now - 5000, "a", now + 3_600_000, "b", "+inf", "c")
    server.call("RPUSH", f"{queue}:dead", 1)
    async with counting(server, KEYS, reader(server, queue)) as backend:
        assert (await backend.describe()).version
        expected = {"waiting": 3, "active": 1, "delayed": 6, "due": 3, "failed": 1}
        await counts_are(backend, queue, next_due_at=now + 3_600_000, **expected)
        server.call("ZREM", f"{queue}:retry", "b")
        await counts_are(backend, queue, next_due_at=(now // 1000 + 7200) * 1000)
        server.call("DEL", f"{queue}:later")
        await counts_are(backend, queue, delayed=2, due=1, next_due_at=None)


@pytest.mark.parametrize(("source", "destination"), [("high", "running"), ("running", "low")])
async def test_a_job_that_moves_between_two_reads_is_not_missed(
    server, queue, monkeypatch, source, destination
):
    keys = [{"key": f"{{queue}}:{name}"} for name in ("high", "low")]
    keys.append({"key": "{queue}:running", "count": "active"})
    server.call("RPUSH", f"{queue}:{source}", "job")
    moved, command = asyncio.Event(), Key.command

    async def with_a_worker_in_between(key, *words):
        if key.name.endswith(source):
            await moved.wait()
        reply = await command(key, *words)
        if key.name.endswith(destination):
            server.call("RPOPLPUSH", f"{queue}:{source}", key.name)
            moved.set()
        return reply

    monkeypatch.setattr(Key, "command", with_a_worker_in_between)
    async with counting(server, keys) as backend:
        assert (await backend.observe([queue]))[queue].unfinished() == 1


async def test_a_groups_lag_is_waiting_and_its_pending_entries_are_active(server, queue):
    group = f"{queue}-workers"
    async with counting(server, STREAM, reader(server, queue)) as backend:
        await counts_are(backend, queue, waiting=0, active=0)
        ids = [server.call("XADD", queue, "*", "n", n) for n in range(5)]
        server.call("XGROUP", "CREATE", queue, "another", "$")
        await counts_are(backend, queue, waiting=5, active=0)  # no consumer has created the group yet
        server.call("XGROUP", "CREATE", queue, group, "0")
        server.call("XREADGROUP", "GROUP", group, "one", "COUNT", 2, "STREAMS", queue, ">")
        await counts_are(backend, queue, waiting=3, active=2)
        server.call("XACK", queue, group, ids[0])
        server.call("XDEL", queue, ids[3])
        await counts_are(backend, queue, waiting=2, active=1)
        server.call("XTRIM", queue, "MAXLEN", 0)
        await counts_are(backend, queue, waiting=0, active=1)
    async with counting(server, [{"key": "{queue}", "type": "stream"}]) as backend:
        server.call("XADD", queue, "*", "n", 6)
        await counts_are(backend, queue, waiting=1, active=None)


async def test_a_lag_that_redis_does_not_know_is_counted_up_to_a_limit(server, queue):
    def add(count):
        server.call(
            "EVAL", "for n = 1, ARGV[1] do redis.call('XADD', KEYS[1], '*', 'n', n) end", 1, queue, count
        )

    add(3)
    server.call("XGROUP", "CREATE", queue, f"{queue}-workers", "$")
    async with counting(server, STREAM, reader(server, queue)) as backend:
        async with watching(backend, [queue]) as changed:
            add(250)
            assert await changed.next() == {queue}
        with server.client() as client:
            assert client.xinfo_groups(queue)[0]["lag"] is None
        await counts_are(backend, queue, waiting=250)
        add(MOST_UNREAD)
        await counts_are(backend, queue, waiting=MOST_UNREAD)


async def test_a_key_of_the_wrong_type_or_a_denied_one_is_an_error_of_its_queue_alone(server, queue):
    broken, denied = f"{queue}-broken", "denied"
    server.call("HSET", f"{broken}:later", "a", 1)
    async with counting(server, KEYS, reader(server, queue)) as backend:
        with pytest.raises(WrongKeyType, match=f"'{broken}:later' is a hash, .* expects a sortedSet"):
            await backend.observe([queue, broken])
        with pytest.raises(QueueDenied, match="key 'denied:high' is denied"):
            await backend.observe([denied])
        async with watching(backend, [broken, denied, queue]) as changed:
            server.call("RPUSH", f"{queue}:low", 1)
            assert await changed.next() == {queue}
            server.call("DEL", f"{broken}:later")
            assert await changed.next() == {broken}
        await counts_are(backend, broken, delayed=0)


async def test_a_watch_reports_only_the_queue_that_changed(server, queue):
    later, soon = f"{queue}:later", now_ms() / 1000 + 30
    async with counting(server, KEYS) as backend, watching(backend, ["idle", queue]) as changed:
        for command in [
            ("RPUSH", f"{queue}:high", 1),
            ("ZADD", later, soon + 3600, "a"),
            ("ZADD", later, soon, "a"),
            ("DEL", f"{queue}:high"),
            ("RPUSH", f"{queue}:high", 1),
        ]:
            server.call(*command)
            assert await changed.next() == {queue}, command


async def test_a_look_at_200_idle_queues_takes_few_commands_whatever_is_scheduled():
    queues = [f"q{n}" for n in range(200)]
    with RedisServer() as server:
        fill = "for n = 1, 20000 do redis.call('ZADD', 'q7:later', ARGV[1] + n, n) end"
        server.call("EVAL", fill, 0, now_ms() // 1000 + 3600)
        async with counting(server, KEYS) as backend:
            await backend.driver.fingerprints(queues)
            with server.client() as client:
                client.config_resetstat()
                await backend.driver.fingerprints(queues)
                calls = {name[8:]: each["calls"] for name, each in client.info("commandstats").items()}
    assert calls == {"config|resetstat": 1, "exists": 16, "zcard": 1, "zcount": 1}


async def sharded_keys_are_counted(server, queue):
    settings, queues = server.settings(), [f"{queue}-{n}" for n in range(8)]
    async with counting(server, KEYS) as backend, watching(backend, queues) as changed:
        router = Router(settings, settings.backend_options(RedisSettings).topology())
        for key in (f"{name}:high" for name in queues[:3]):
            await Keyspace(router, "", "", router.slot(key)).command("RPUSH", key, 1, 2)
        await router.close()
        seen = set()
        while seen != set(queues[:3]):
            seen |= await changed.next()
        assert [counts.waiting for counts in (await backend.observe(queues)).values()] == [2] * 3 + [0] * 5


@pytest.mark.on("redis-cluster", "redis-sentinel")
async def test_keys_need_no_hash_tag_in_a_cluster_and_sentinels_are_followed(server, queue):
    await sharded_keys_are_counted(server, queue)


async def test_keys_are_counted_behind_a_proxy_that_shards_them(queue):
    with HiddenShards() as server:
        await sharded_keys_are_counted(server, queue)


@pytest.mark.on("redis-cluster")
async def test_a_cluster_node_without_the_mode_is_told_which_field_to_set(server):
    node = server.settings().url.split(",")[0]
    async with counting(server, KEYS, node, mode="standalone") as backend:
        with pytest.raises(InvalidSettings, match=r"set rediskeys\.mode to cluster"):
            await backend.observe([f"q{n}" for n in range(8)])


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ({"key": "queues:default"}, r"keys\.0: key must contain \{queue\}"),
        ({"key": "{queue}", "count": "delayed"}, "needs type: sortedSet"),
        ({"key": "{queue}", "type": "sortedSet", "count": "delayed"}, "set scores"),
        ({"key": "{queue}", "type": "sortedSet", "scores": "seconds"}, "set scores"),
        ({"key": "{queue}", "group": "workers"}, "group needs type: stream"),
        ({"key": "{queue}", "type": "zset"}, r"keys\.0\.type: .*sortedSet"),
    ],
)
def test_a_bad_entry_is_refused_with_its_place_and_cause(key, cause):
    with pytest.raises(InvalidSettings, match=cause):
        open_backend(ServerSettings(backend="rediskeys", options={"keys": [key]}))
