"""Behind PgBouncer, session mode works, and the other modes are refused before anything leaks."""

import asyncio
import contextlib

import asyncpg
import pytest

from hack.waiting import eventually
from oxherd import NewJob
from oxherd_backends.connections.postgres.failures import NoConnectionLeft, SharedSessions
from oxherd_backends.contract.errors import BackendError, InvalidSettings
from tests.support.queues import counts_are, opened, recorder
from tests.support.servers.pgbouncer import PgBouncer
from tests.support.workers import oxherd, working

pytestmark = pytest.mark.on("postgres")

WHAT_IS_LEFT = """
    SELECT name FROM pg_settings WHERE source = 'session' AND setting <> reset_val
    UNION ALL SELECT name FROM pg_prepared_statements
    UNION ALL SELECT pg_listening_channels()
"""


@contextlib.asynccontextmanager
async def application_clients(pooler, count):
    clients = [await asyncpg.connect(pooler.url, statement_cache_size=0) for _ in range(count)]
    try:
        yield clients
    finally:
        for client in clients:
            client.terminate()


async def left_in_sessions(pooler, count):
    """Open transactions hold all of the pool's sessions at once, so that each is looked at."""
    async with application_clients(pooler, count) as clients:
        for client in clients:
            await client.execute("BEGIN")
        found = [name for client in clients for (name,) in await client.fetch(WHAT_IS_LEFT)]
        for client in clients:
            await client.execute("COMMIT")
    return found


@pytest.mark.parametrize(("size", "round_robin"), [(1, 0), (2, 0), (2, 1), (3, 1)])
async def test_transaction_mode_is_refused_and_its_sessions_stay_as_they_were(
    server, queue, size, round_robin
):
    config = f"default_pool_size = {size}", f"server_round_robin = {round_robin}"
    with PgBouncer(server, "transaction", *config) as pooler:
        assert await left_in_sessions(pooler, size) == []
        async with opened(pooler.settings()) as backend:
            for call in (backend.prepare, backend.describe, lambda: backend.publish(queue, [NewJob()])):
                with pytest.raises(SharedSessions, match=r"transaction mode.*session mode"):
                    await call()
        assert await left_in_sessions(pooler, size) == []


async def test_transaction_mode_is_refused_while_an_application_keeps_the_pool_busy(server):
    async def keep_busy(client):
        while not has_ended:
            await client.execute("SELECT pg_sleep(random() / 500)")

    with PgBouncer(server, "transaction", "default_pool_size = 2") as pooler:
        async with application_clients(pooler, 3) as clients:
            has_ended, load = False, asyncio.gather(*map(keep_busy, clients))
            for _ in range(30):
                async with opened(pooler.settings()) as backend:
                    with pytest.raises(SharedSessions):
                        await backend.describe()
            has_ended = True
            await load
        assert await left_in_sessions(pooler, 2) == []


def test_the_command_refuses_statement_mode_too(server, queue):
    with PgBouncer(server, "statement") as pooler:
        done = oxherd("counts", queue, "--url", f"{pooler.url}?pgbouncer=true")
    assert done.returncode == 1
    assert "or at a pool in session mode" in done.stderr


@pytest.mark.usefixtures("no_safety_check")
async def test_session_mode_migrates_and_wakes_a_worker(server, queue):
    seen, handle = recorder()
    with PgBouncer(server, "session") as pooler:
        settings = pooler.settings(url=f"{pooler.url}?pgbouncer=true", options={"schema": "pooled"})
        async with opened(settings) as backend:
            await backend.prepare()
            async with working(settings, queue, handle, concurrency=5):
                listeners = "SELECT 1 FROM pg_stat_activity WHERE application_name LIKE $1 || ':w:%'"
                await eventually(lambda: server.call(listeners, queue))
                await backend.publish(queue, [NewJob()] * 50)
                await counts_are(backend, queue, completed=50)
    assert len(seen) == 50


async def test_session_mode_works_with_the_last_session_of_its_pool(server, queue):
    with PgBouncer(server, "session", "default_pool_size = 1") as pooler:
        async with opened(pooler.settings(options={"poolSize": 1})) as backend:
            assert await backend.publish(queue, [NewJob()]) == ["1"]


async def test_a_pooler_that_cannot_be_checked_is_not_trusted(server):
    with PgBouncer(server, "transaction", "max_client_conn = 1", "default_pool_size = 1") as pooler:
        async with opened(pooler.settings(url=f"{pooler.url}?sslmode=disable")) as backend:

            async def lacks_the_second():  # the first is refused too while an earlier client is still counted
                with pytest.raises(NoConnectionLeft, match="max_client_conn") as raised:
                    await backend.describe()
                return "needs a second connection" in str(raised.value)

            await eventually(lacks_the_second)


async def test_a_worker_follows_a_pooler_that_is_restarted_in_another_mode(server, backend, queue, caplog):
    def restart(mode):
        pooler.kill()
        pooler.mode = mode
        pooler.start()

    async def outcome():
        try:
            return await pooled.describe()
        except BackendError as error:
            return error

    seen, handle = recorder()
    with PgBouncer(server, "session", "default_pool_size = 10") as pooler:
        async with opened(pooler.settings()) as pooled, working(pooler.settings(), queue, handle) as worker:
            await pooled.describe()
            await eventually(worker.is_ready)
            restart("transaction")
            await backend.publish(queue, [NewJob()])
            await outcome()  # it may be the one that finds the old connection broken
            assert isinstance(await outcome(), SharedSessions)
            await eventually(lambda: not worker.is_ready())
            assert (seen, await left_in_sessions(pooler, 10)) == ([], [])
            restart("session")
            await counts_are(backend, queue, completed=1)


async def test_options_that_a_pooler_refuses_are_named(server):
    with PgBouncer(server, "session") as pooler:
        async with opened(pooler.settings(url=f"{pooler.url}?options=-c%20work_mem%3D1MB")) as backend:
            with pytest.raises(InvalidSettings, match="refuses the url's options"):
                await backend.describe()


async def test_a_backend_that_is_closed_at_any_step_of_the_check_leaves_no_task(server):
    with PgBouncer(server, "session") as pooler:
        for turns in range(0, 400, 7):
            async with opened(pooler.settings()) as backend:
                describing = asyncio.create_task(backend.describe())
                for _ in range(turns):
                    await asyncio.sleep(0)
                describing.cancel()
                await asyncio.gather(describing, return_exceptions=True)
            assert [task for task in asyncio.all_tasks() if "Connector._open" in repr(task)] == []
