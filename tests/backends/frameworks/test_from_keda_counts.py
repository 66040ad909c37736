"""A converted QueueServer sees the jobs that its trigger saw."""

import pytest

from hack.waiting import eventually
from oxherd_backends.contract.settings import ServerSettings
from tests.support.celery.application import Shop
from tests.support.keda import converted, redis_list, scaled_object, trigger
from tests.support.queues import counts_are, opened
from tests.support.servers.redis import RedisServer


@pytest.fixture(scope="module")
def redis():
    with RedisServer() as server:
        yield server


def backend_of(result):
    server = result.server
    name, url = server["backend"], server["connection"]["url"]
    return opened(ServerSettings(backend=name, url=url, options=server.get(name, {})))


@pytest.mark.parametrize(
    ("key", "framework"),
    [
        ("shop:eu:emails:wait", "bullmq"),
        ("{shop}:emails:wait", "bull"),
        ("billing\x06\x163", "celery"),
        ("shop:queue:mail:urgent", "sidekiq"),
        ("rq:queue:default", "bullmq"),
        ("shop_database_queues:default", "bullmq"),
        ("jobs:{eu}", "none"),
    ],
)
async def test_a_redis_list(redis, key, framework):
    redis.call("EVAL", "redis.call('SELECT', 2) return redis.call('LPUSH', KEYS[1], 'a', 'b', 'c')", 1, key)
    source = redis_list(key, address=f"127.0.0.1:{redis.port}", databaseIndex="2")
    result = converted(scaled_object(source), flags=["--framework", framework])
    async with backend_of(result) as backend:
        await counts_are(backend, result.worker["queue"], waiting=3)


async def test_a_celery_task_that_runs_behind_a_key_prefix_is_active(redis):
    address = f"127.0.0.1:{redis.port}"
    result = converted(scaled_object(redis_list("shop:celery", address=address)))
    with Shop(f"redis://{address}", {"broker_transport_options": {"global_keyprefix": "shop:"}}) as shop:
        shop.send("hold", "celery", "long")
        assert redis.call("LLEN", "shop:celery") == 1
        shop.worker("celery")
        await eventually(lambda: shop.has_started("long"), timeout=60)
        async with backend_of(result) as backend:
            await counts_are(backend, result.worker["queue"], waiting=0, active=1)


@pytest.mark.on("postgres")
async def test_a_query(server):
    query = "SELECT ceil(COUNT(*)::decimal / 16)\nFROM generate_series(1, 40);"
    result = converted(scaled_object(trigger("postgresql", connection=server.url, query=query)))
    async with backend_of(result) as backend:
        await counts_are(backend, result.worker["queue"], waiting=3)
