import asyncio
import re

import asyncpg
import pytest

from hack.tools import ROOT
from hack.waiting import eventually
from oxherd_backends.connections.postgres.failures import ReadOnly, SharedSessions
from oxherd_backends.contract.counts import QueueCounts
from oxherd_backends.contract.errors import BackendError, InvalidSettings, Unavailable, Unreachable
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.frameworks.sql.columns import InvalidQuery, InvalidResult
from oxherd_backends.frameworks.sql.query import QueryFailed, QueryTimeout
from oxherd_backends.registry import open_backend
from tests.support.queues import counts_are, opened
from tests.support.recipes.watching import watching
from tests.support.servers.pgbouncer import PgBouncer
from tests.support.servers.postgres import PostgresServer

COUNT = "SELECT count(*) FROM tasks WHERE queue = $1"
SESSIONS = "SELECT pid FROM pg_stat_activity WHERE application_name = $1"


@pytest.fixture
def database(shared):
    """A server without BullMQ's schema, whose table `tasks` has three jobs of the queue `mail`."""
    server = shared("plain-postgres", lambda: PostgresServer(migrated_by=()))
    server.call("DROP TABLE IF EXISTS public.tasks")
    server.call("CREATE TABLE public.tasks (id serial, queue text)")
    server.call("INSERT INTO public.tasks (queue) VALUES ('mail'), ('mail'), ('mail')")
    return server


def counting(url, query, **options):
    return opened(ServerSettings(backend="sql", url=url, options={"query": query, **options}))


async def counts_of(database, query, queue="mail"):
    async with counting(database.url, query) as backend:
        return (await backend.observe([queue]))[queue]


async def test_a_single_number_is_waiting_however_the_query_is_typed(database):
    for query in [
        COUNT,
        f"-- the backlog\n  {COUNT} ;  -- all of it\n",
        "select count(*) as pending from tasks where queue <> ';'",
        "SELECT ceil(count(*)::decimal / 1) FROM tasks",
        "WITH mine AS (SELECT * FROM tasks WHERE queue = $1) SELECT count(*) - 0.5::float FROM mine",
        "VALUES (3)",
    ]:
        assert await counts_of(database, query) == QueueCounts(waiting=3), query


async def test_columns_are_known_by_their_names(database):
    query = """SELECT 2 AS active, 1 AS "Waiting", 4 AS delayed, 3 AS due, 5 AS failed, true AS paused,
        to_timestamp(20) AS nextDueAt, timestamp '1970-01-01 00:00:10' AS oldest_waiting_since"""
    assert await counts_of(database, query) == QueueCounts(
        waiting=1,
        active=2,
        delayed=4,
        due=3,
        failed=5,
        paused=True,
        next_due_at=20_000,
        oldest_waiting_since=10_000,
    )
    query = "SELECT 0 AS waiting, 2 AS due, NULL::timestamptz AS next_due_at"
    assert await counts_of(database, query) == QueueCounts(waiting=0, due=2, delayed=2)
    query = "SELECT 0 AS waiting, timestamptz 'infinity' AS next_due_at"
    assert (await counts_of(database, query)).next_due_at > 10**14


async def test_a_queues_name_stays_text(database):
    name = "x'; DROP TABLE tasks; -- $1 é"
    database.call("INSERT INTO public.tasks (queue) VALUES ($1)", name)
    async with counting(database.url, COUNT) as backend:
        counts = await backend.observe([name, "mail", "' OR ''='"])
    assert [each.waiting for each in counts.values()] == [1, 3, 0]


async def test_a_query_that_cannot_count_is_refused_with_its_cause(database):
    for query, kind, cause in [
        ("SELEC 1", InvalidQuery, 'syntax error at or near "SELEC"'),
        ("SELECT count(*) FROM nothing", InvalidQuery, 'relation "nothing" does not exist'),
        ("-- only a comment", InvalidQuery, "returns no columns"),
        ("SELECT 1 AS waiting, 2 AS running", InvalidQuery, "column 'running': with AS, name it one of"),
        ("SELECT 1 AS waiting, 2 AS waiting", InvalidQuery, "two columns for waiting"),
        ("SELECT 1 AS active", InvalidQuery, "no column named waiting"),
        ("SELECT '3'", InvalidQuery, "of type text, and must be a number"),
        ("SELECT 1 AS waiting, 5 AS next_due_at", InvalidQuery, "must be a timestamp"),
        ("SELECT length($1) + $2", InvalidQuery, "given only $1"),
        ("SELECT count(*) FROM tasks WHERE id = $1", InvalidQuery, "write $1::text::int4"),
        ("SELECT sum(id) FROM tasks WHERE false", InvalidResult, "NULL for waiting: use coalesce"),
        ("SELECT 1 AS waiting, -2 AS active", InvalidResult, "-2 for active"),
        ("SELECT 'NaN'::numeric", InvalidResult, "nan for waiting"),
        ("SELECT 1e400", InvalidResult, "inf for waiting"),
        ("SELECT 1 AS waiting, to_timestamp(1.8e12) AS next_due_at", InvalidResult, "years 1 to 9999"),
        ("SELECT id FROM tasks WHERE false", InvalidResult, "no row"),
        ("SELECT generate_series(1, 2000000000)", InvalidResult, "several rows"),
        ("SELECT 1 / (count(*) - 3) FROM tasks", QueryFailed, "division by zero"),
    ]:
        with pytest.raises(kind, match=re.escape(cause)):
            await counts_of(database, query)


async def test_the_query_cannot_write_even_as_a_superuser(database):
    database.call(
        "CREATE FUNCTION public.purge() RETURNS int LANGUAGE sql AS 'DELETE FROM public.tasks RETURNING 1'"
    )
    for query, cause in [
        ("DELETE FROM tasks", "returns no columns"),
        ("DELETE FROM tasks RETURNING id", "may only read"),
        ("WITH gone AS (DELETE FROM tasks RETURNING 1) SELECT count(*) FROM gone", "may only read"),
        ("SELECT purge()", "may only read"),
        ("SELECT nextval('tasks_id_seq')", "may only read"),
        ("SELECT id FROM tasks FOR UPDATE", "may only read"),
        ("SELECT 1 INTO copied", "returns no columns"),
        ("EXPLAIN ANALYZE DELETE FROM tasks", "must be a number"),
        ("COMMIT; DELETE FROM tasks; SELECT 1", "must be one statement"),
        ("SET TRANSACTION READ WRITE", "returns no columns"),
        ("DO 'BEGIN DELETE FROM tasks; END'", "returns no columns"),
        ("SELECT length(set_config('transaction_read_only', 'off', true)) + purge()", "before any query"),
    ]:
        with pytest.raises(BackendError, match=cause):
            await counts_of(database, query)
    assert database.call("SELECT count(*), nextval('public.tasks_id_seq') FROM public.tasks") == [(3, 4)]


async def test_nothing_that_the_query_sets_or_locks_outlasts_its_run(database):
    query = """SELECT
        (current_setting('work_mem') || current_setting('statement_timeout') = '4MB5s')::int AS waiting,
        length(set_config('work_mem', '9MB', false) || set_config('statement_timeout', '0', false)) AS active,
        pg_try_advisory_lock(hashtext($1))::int AS failed, pg_backend_pid() AS delayed"""
    async with counting(database.url, query) as backend:
        runs = [each for _ in range(2) for each in (await backend.observe(["a", "b"])).values()]
        assert {(each.waiting, each.failed, each.delayed) for each in runs} == {(1, 1, runs[0].delayed)}
        assert database.call("SELECT FROM pg_locks WHERE pid = $1", runs[0].delayed) == []


async def test_the_server_ends_a_slow_query_and_that_queue_is_then_left_alone(database, monkeypatch):
    monkeypatch.setattr("oxherd_backends.frameworks.sql.driver._REST_PER_SECOND_OF_COUNTING", 60)
    query = "SELECT pg_backend_pid() FROM pg_sleep(CASE $1 WHEN 'slow' THEN 3600 ELSE 0 END)"
    async with counting(database.url, query, timeout="500ms") as backend:
        session = (await counts_are(backend, "fast")).waiting
        activity = "SELECT state, query_start FROM pg_stat_activity WHERE pid = $1"
        seen = []
        for _ in range(2):
            with pytest.raises(QueryTimeout, match=r"may take 500ms: .* raise sql\.timeout"):
                await backend.observe(["fast", "slow"])
            seen += database.call(activity, session)
        assert seen == [("idle", seen[0][1])] * 2
        await counts_are(backend, "fast", waiting=session)


async def test_a_locked_or_missing_table_is_a_passing_error_of_the_whole_server(database):
    async with counting(database.url, COUNT, timeout="500ms") as backend:
        await backend.describe()
        migration = await asyncpg.connect(database.url)
        await migration.execute("BEGIN; ALTER TABLE tasks RENAME TO old")
        with pytest.raises(Unavailable, match="for a locked table"):
            await backend.observe(["mail"])
        await migration.execute("COMMIT")
        with pytest.raises(Unavailable, match="does not exist"):
            await backend.describe()
        await migration.execute("DROP TABLE old; CREATE TABLE tasks AS SELECT 'mail'::varchar AS queue")
        await migration.close()
        await counts_are(backend, "mail", waiting=1)


async def test_a_read_only_role_needs_only_select(database):
    database.call("CREATE ROLE counter LOGIN")
    database.call("ALTER ROLE counter SET default_transaction_read_only = on")
    url = database.url.replace("//postgres", "//counter")
    async with counting(url, COUNT) as backend:
        with pytest.raises(BackendError, match="permission denied for table tasks") as raised:
            await backend.observe(["mail"])
        assert raised.value.reason == "PermissionDenied"
        database.call("GRANT SELECT ON public.tasks TO counter")
        await counts_are(backend, "mail", waiting=3)
        assert (await backend.describe()).version.startswith("18.")
    async with counting(f"{url}?target_session_attrs=read-write", COUNT) as backend:
        with pytest.raises(ReadOnly):
            await backend.describe()


async def test_a_standby_is_counted_and_polled_although_it_cannot_listen(caplog):
    with PostgresServer(migrated_by=()) as standby:
        standby.kill()
        (standby.data / "standby.signal").touch()
        standby.start()
        query = "SELECT pg_is_in_recovery()::int"
        async with counting(standby.url, query, listen="jobs", pollInterval="100ms") as backend:
            async with watching(backend, ["mail"]) as changed:
                await eventually(lambda: "sql.listen cannot be heard" in caplog.text)
                for _ in range(changed.qsize() + 1):
                    assert await changed.next() == {"mail"}
            await counts_are(backend, "mail", waiting=1)


async def test_a_pooler_works_in_session_mode_and_is_refused_in_transaction_mode(database):
    with PgBouncer(database, "session") as pooler:
        assert await counts_of(pooler, COUNT) == QueueCounts(waiting=3)
    with PgBouncer(database, "transaction") as pooler, pytest.raises(SharedSessions):
        await counts_of(pooler, COUNT)


async def test_a_notification_wakes_its_queue_or_all_also_after_the_connection_was_lost(database):
    channel, queues = 'Jobs";x', ["mail", "other"]
    async with (
        counting(database.url, COUNT, listen=channel, pollInterval="1h") as backend,
        watching(backend, queues, rounds=2) as changed,
    ):
        for payload, woken in [("mail", {"mail"}), ("", set(queues)), ('{"id": 1}', set(queues))]:
            database.call("SELECT pg_notify($1, $2)", channel, payload)
            assert await changed.next() == woken
        [(listener,)] = database.call(SESSIONS, "oxherd:listener")
        database.call("SELECT pg_terminate_backend($1)", listener)
        await eventually(lambda: database.call(SESSIONS, "oxherd:listener") not in ([], [(listener,)]))

        def is_heard():
            database.call("SELECT pg_notify($1, 'other')", channel)
            return {"other"} in [changed.get_nowait() for _ in range(changed.qsize())]

        await eventually(is_heard)


async def test_the_trigger_in_the_docs_wakes_a_jobs_queue(database):
    producer = await asyncpg.connect(database.url)
    await producer.execute(re.search(r"(?s)```sql\n(.+?)```", (ROOT / "docs/backends/sql.md").read_text())[1])
    await producer.close()
    async with (
        counting(database.url, COUNT, listen="tasks", pollInterval="1h") as backend,
        watching(backend, ["mail", "other"], rounds=2) as changed,
    ):
        database.call("INSERT INTO public.tasks (queue) VALUES ('other')")
        assert await changed.next() == {"other"}


async def test_counting_goes_on_after_the_server_ends_the_session_in_mid_query(database):
    async with counting(database.url, "SELECT 1 FROM pg_sleep($1::text::int)", timeout="30s") as backend:
        slow = asyncio.create_task(backend.observe(["60"]))
        end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        await eventually(lambda: database.call(end))
        with pytest.raises(Unreachable, match="closed the connection"):
            await slow
        await counts_are(backend, "0", waiting=1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, r"needs sql\.query"),
        ({"query": COUNT, "timeout": "0s"}, "timeout must be between 100ms and 30s"),
        ({"query": COUNT, "timeout": "1m"}, "timeout must be between 100ms and 30s"),
        ({"query": COUNT, "pollInterval": "1ms"}, "pollInterval must be at least 100ms"),
        ({"query": COUNT, "listen": "x" * 64}, r"sql\.listen"),
    ],
)
def test_bad_settings_are_refused_by_name(options, cause):
    with pytest.raises(InvalidSettings, match=cause):
        open_backend(ServerSettings(backend="sql", options=options))
