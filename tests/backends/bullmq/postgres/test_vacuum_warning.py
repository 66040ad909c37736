"""What keeps vacuum from dead rows is named, once it has an effect."""

import asyncio
import contextlib

import pytest

from hack.waiting import eventually
from oxherd_backends.bullmq.postgres import horizon
from tests.support.dead_rows import leave_dead_rows, old_snapshot, session
from tests.support.queues import opened
from tests.support.servers.postgres import PostgresServer


@pytest.fixture(scope="module")
def server():
    with PostgresServer("max_prepared_transactions = 1", "autovacuum = off", "fsync = off") as server:
        yield server


@pytest.fixture
async def admin(server):
    async with session(server) as connection:
        yield connection


@pytest.fixture
def looks(server, admin, queue, monkeypatch):
    """`await look()` gives the hazard's message. `await look(jobs)` looks before and after that many."""
    monkeypatch.setattr(horizon, "MANY_DEAD_ROWS", 400)
    monkeypatch.setattr(horizon, "LONG_SECONDS", 0)

    @contextlib.asynccontextmanager
    async def looking(**settings):
        async with opened(server.settings(**settings)) as backend:

            async def look(jobs=0):
                if jobs:
                    await look()
                    await leave_dead_rows(admin, queue, jobs)
                hazards = (await backend.describe()).hazards
                return next((each.message for each in hazards if each.reason == "VacuumHeldBack"), None)

            yield look

    return looking


async def test_the_session_is_named_once_it_has_an_effect_and_the_message_stays(server, looks, monkeypatch):
    async with looks() as look:
        assert await look(200) is None
        async with old_snapshot(server) as holder:
            assert await look(10) is None  # a dump beside a quiet queue
            message = await look(100)
            pid = holder.get_server_pid()
            assert f"session {pid} (user 'postgres', application 'reports', database 'postgres'; " in message
            assert "idle in transaction, open since 20" in message
            assert f"pg_terminate_backend({pid})" in message
            assert "secret" not in message
            sleeping = asyncio.create_task(holder.execute("SELECT pg_sleep(60)"))
            await eventually(
                lambda: asyncio.to_thread(
                    server.call, "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
                )
            )
            assert await look(100) == message
            monkeypatch.setattr(horizon, "LONG_SECONDS", 3600)
            assert await look() is None
            monkeypatch.setattr(horizon, "LONG_SECONDS", 0)
            sleeping.cancel()
            await asyncio.wait([sleeping])

        async def is_over():
            return await look() is None

        await eventually(is_over)


async def test_a_new_observer_learns_the_effect_from_the_last_vacuum(server, admin, queue, looks):
    async with old_snapshot(server), looks() as look:
        await leave_dead_rows(admin, queue, 200)
        await admin.execute("VACUUM job")
        assert "application 'reports'" in await look()


async def test_a_role_that_may_not_see_the_session_still_names_it(server, admin, looks):
    await admin.execute("CREATE ROLE plain LOGIN; GRANT USAGE ON SCHEMA bullmq TO plain")
    async with old_snapshot(server) as holder, looks(url=server.url.replace("postgres@", "plain@")) as look:
        message = await look(200)
        assert f"session {holder.get_server_pid()} (user 'postgres', application 'reports'" in message
        assert "pg_read_all_stats" in message


async def test_a_write_in_another_database_is_blamed_and_a_snapshot_there_is_not(server, looks):
    elsewhere = server.url.removesuffix("postgres") + "template1"
    async with old_snapshot(server, elsewhere) as holder, looks() as look:
        assert await look(200) is None
        await holder.execute("SELECT pg_current_xact_id()")
        async with old_snapshot(server):
            assert "database 'template1'" in await look(200)


async def test_a_prepared_transaction_is_named(server, admin, looks):
    async with session(server, "BEGIN; SELECT pg_current_xact_id(); PREPARE TRANSACTION 'it''s'"):
        try:
            async with looks() as look:
                assert "ROLLBACK PREPARED 'it''s'" in await look(200)
        finally:
            await admin.execute("ROLLBACK PREPARED 'it''s'")


async def test_a_standbys_feedback_is_named_with_and_without_a_slot(server, admin, looks):
    async def holds(view, column):
        return await admin.fetchval(f"SELECT true FROM {view} WHERE {column} IS NOT NULL")

    standby = PostgresServer("hot_standby_feedback = on", "wal_receiver_status_interval = 1")
    with contextlib.ExitStack() as stack:
        stack.callback(standby.__exit__)
        await asyncio.to_thread(standby.follow, server)
        async with old_snapshot(standby), looks() as look:
            await eventually(lambda: holds("pg_stat_replication", "backend_xmin"))
            assert "'walreceiver') keeps vacuum" in await look(200)
            await admin.execute("SELECT pg_create_physical_replication_slot('replica')")
            stack.callback(server.call, "SELECT pg_drop_replication_slot('replica')")
            await asyncio.to_thread(standby.call, "ALTER SYSTEM SET primary_slot_name = 'replica'")
            await asyncio.to_thread(standby.call, "SELECT pg_reload_conf()")
            await eventually(lambda: holds("pg_replication_slots", "xmin"))
            assert "the standby on the slot 'replica'" in await look(200)
            standby.kill()
            await eventually(lambda: holds("pg_replication_slots", "nullif(active, true)"))
            assert "pg_drop_replication_slot('replica')" in await look()
