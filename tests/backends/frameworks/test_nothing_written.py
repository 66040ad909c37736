"""Counting a framework's queues on Redis changes nothing of the application's."""

import json

import pytest

from oxherd_backends.contract.settings import ServerSettings
from tests.support.queues import opened
from tests.support.servers.redis import RedisServer
from tests.support.watching import signals

SIDEKIQ_JOB = json.dumps({"class": "Mail", "args": [], "queue": "mail"})
CELERY_TASK = json.dumps({"headers": {"eta": None}, "properties": {"delivery_info": {"routing_key": "mail"}}})
# A waiting job, and one that is overdue or that a dead worker has left.
STORED = {
    "celery": [
        ("LPUSH", "mail", CELERY_TASK),
        ("HSET", "unacked", "tag", f'[{CELERY_TASK}, "", "mail"]'),
        ("ZADD", "unacked_index", 1, "tag"),
    ],
    "sidekiq": [
        ("LPUSH", "queue:mail", SIDEKIQ_JOB),
        ("ZADD", "retry", 1, SIDEKIQ_JOB),
        ("SADD", "processes", "gone:1:ab"),
    ],
    "bull": [
        ("LPUSH", "bull:mail:wait", 1),
        ("LPUSH", "bull:mail:active", 2),
        ("ZADD", "bull:mail:delayed", 1, 3),
    ],
    "rediskeys": [("LPUSH", "mail", "job")],
}


@pytest.mark.parametrize("framework", STORED)
async def test_redis_records_no_change(shared, framework):
    server = shared("nothing written", RedisServer)
    for command in [("FLUSHALL",), *STORED[framework]]:
        server.call(*command)
    changes = server.call("INFO", "persistence")["rdb_changes_since_last_save"]
    async with opened(ServerSettings(backend=framework, url=server.url)) as backend:
        await backend.describe()
        async with signals(backend, "mail"):
            assert (await backend.observe(["mail"]))["mail"].waiting
    assert server.call("INFO", "persistence")["rdb_changes_since_last_save"] == changes > 0
