"""The recipes in examples/, against each framework's own producer and worker."""

import pytest
import rq

from hack.waiting import eventually
from oxherd_backends.helpers.clock import now_ms
from tests.support.queues import counts_are, opened
from tests.support.recipes.apps import HOUR, LaravelOnPostgres, LaravelOnRedis, PgBoss, Rq
from tests.support.recipes.watching import watching
from tests.support.servers.catalog import SERVERS

APPS = {Rq: "redis", LaravelOnRedis: "redis", LaravelOnPostgres: "postgres", PgBoss: "postgres"}
EMPTY = {"waiting": 0, "active": 0, "delayed": 0, "next_due_at": None}


@pytest.fixture(params=APPS, ids=lambda kind: kind.recipe)
def app(request, shared, queue, tmp_path):
    server = APPS[request.param]
    return request.param(shared(server, SERVERS[server]), queue, tmp_path)


async def startable(backend, queue, jobs):
    """Redis keeps a due job among the delayed ones, and the SQL recipes call it waiting."""

    async def check():
        counts = (await backend.observe([queue]))[queue]
        return counts.waiting + (counts.due or 0) == jobs

    await eventually(check)


async def test_waiting_delayed_and_retried_jobs_are_counted_while_no_worker_runs(app, queue):
    async with opened(app.settings()) as backend:
        await counts_are(backend, queue, **EMPTY)
        began = now_ms()
        app.send("fail")
        app.send("later", delay=HOUR)
        counts = await counts_are(backend, queue, waiting=1, active=0, delayed=1)
        assert began - 1000 <= counts.next_due_at - HOUR * 1000 <= now_ms() + 1000
        await startable(backend, queue, 1)
        await counts_are(backend, "another", **EMPTY)

        with app.worker():
            await counts_are(backend, queue, waiting=0, active=0, delayed=2)
        await startable(backend, queue, 0)
        assert app.ran() == ["fail"]

        app.skip_an_hour()
        await startable(backend, queue, 2)
        with app.worker():
            await eventually(lambda: sorted(app.ran()) == ["fail", "fail", "later"])
            await counts_are(backend, queue, **EMPTY)


async def test_the_job_of_a_killed_worker_asks_for_a_pod_until_it_has_run(app, queue):
    async with opened(app.settings()) as backend:
        app.send("hang")
        with app.worker():
            await eventually(app.ran)
            await counts_are(backend, queue, waiting=0, active=1, delayed=0)
        app.skip_an_hour()
        await counts_are(backend, queue, waiting=0, active=1, delayed=0)
        with app.worker():
            await eventually(lambda: app.ran() == ["hang", "hang"])
            await counts_are(backend, queue, **EMPTY)


@pytest.mark.on("redis")
async def test_rqs_passing_states_and_failed_jobs_are_counted(server, queue, tmp_path):
    """A worker that is killed at the wrong moment leaves a job in the first two."""
    with server.client() as connection:
        native = rq.Queue(queue, connection)
        native.ready_job_registry.add(native.create_job("os.getpid"))
        connection.rpush(native.intermediate_queue_key, "taken")
        connection.zadd(native.failed_job_registry.key, {"failed": "+inf"})
    async with opened(Rq(server, queue, tmp_path).settings()) as backend:
        await counts_are(backend, queue, waiting=1, active=1, failed=1)


@pytest.mark.on("postgres")
async def test_pg_boss_notifies_the_recipes_channel_and_its_pause_is_seen(server, queue, tmp_path):
    app = PgBoss(server, queue, tmp_path)
    settings = app.settings()
    settings.options["pollInterval"] = "1h"
    async with opened(settings) as backend, watching(backend, [queue, "another"], rounds=2) as changed:
        app.send("first")
        assert await changed.next() == {queue}
        await counts_are(backend, queue, waiting=1, paused=False)
        app.call("pauseQueue", queue)
        await counts_are(backend, queue, waiting=1, paused=True)
