"""Who creates BullMQ's schema in PostgreSQL, who may not, and what is tidied."""

import asyncio
import secrets
import uuid

import pytest

from hack.waiting import eventually
from oxherd import Flow, JobOptions, NewJob
from oxherd_backends.bullmq.postgres import schema as schema_module
from oxherd_backends.bullmq.postgres.statements import migrations
from oxherd_backends.contract.errors import InvalidSettings, Unavailable
from oxherd_backends.contract.jobs import Schedule, ScheduleState
from oxherd_backends.contract.policies import QueuePolicy
from tests.support.queues import counts_are, opened, recorder
from tests.support.workers import oxherd, working

pytestmark = pytest.mark.on("postgres")


@pytest.fixture
def schema():
    return f"Jobs_{secrets.token_hex(4)}$"


@pytest.fixture
def settings(server, schema):
    return server.settings(options={"schema": schema})


def ledger(server, schema):
    return server.call(f'SELECT version, name, min_client_version FROM "{schema}".migration ORDER BY 1')


def new_role(server, *grants):
    """The URL of a new role, for which `{}` stands in the grants."""
    role = f"role_{secrets.token_hex(4)}"
    for statement in ("CREATE ROLE {} LOGIN", *grants):
        server.call(statement.format(role))
    return server.url.replace("//postgres", f"//{role}")


async def test_a_worker_waits_for_a_missing_schema_and_says_how_to_get_one(
    server, settings, schema, queue, caplog
):
    async with opened(settings) as backend, working(settings, queue, recorder()[1]):
        with pytest.raises(Unavailable, match="oxherd prepare") as raised:
            await backend.publish(queue, [NewJob()])
        assert raised.value.reason == "SchemaMissing"
        await eventually(lambda: "oxherd prepare" in caplog.text)
        assert server.call("SELECT FROM pg_namespace WHERE nspname = $1", schema) == []
        result = await asyncio.to_thread(oxherd, "prepare", "--url", server.url, "--set", f"schema={schema}")
        assert result.returncode == 0
        await backend.publish(queue, [NewJob()])
        await counts_are(backend, queue, completed=1)


async def test_nothing_is_created_when_migrate_is_off(server, schema):
    async with opened(server.settings(options={"schema": schema, "migrate": False})) as backend:
        with pytest.raises(Unavailable, match="no BullMQ schema"):
            await backend.prepare()


async def test_many_can_migrate_at_once_and_the_ledger_is_the_one_that_node_writes(server, schema):
    await asyncio.gather(*(asyncio.to_thread(server.migrate, "oxherd", schema) for _ in range(4)))
    server.migrate("node", f"{schema}2")
    assert ledger(server, schema) == ledger(server, f"{schema}2")[: len(migrations())]


async def test_a_migration_waits_for_the_lock_of_nodes_migrator(server, node, settings, schema):
    node.run(
        """state.client = await (await queue('any').backend).connection.pool.connect();
        await state.client.query('SELECT pg_advisory_lock($1, hashtext($2))', [0x42554c4c, schema]);""",
        schema=schema,
    )
    async with opened(settings) as backend:
        preparing = asyncio.create_task(backend.prepare())
        await eventually(lambda: server.call("SELECT FROM pg_locks WHERE NOT granted"))
        node.run("state.client.release(true)")
        await preparing
    assert len(ledger(server, schema)) == len(migrations())


async def test_a_schema_that_node_left_behind_ours_is_brought_up_to_date(server, schema):
    server.migrate("oxherd", schema)
    server.call(f'ALTER TABLE "{schema}".migration ALTER min_client_version SET NOT NULL')
    server.call(f'DELETE FROM "{schema}".migration WHERE version >= 3')
    with pytest.MonkeyPatch.context() as patch:  # the third alone can be applied twice
        patch.setattr(schema_module, "migrations", lambda: {3: migrations()[3]})
        server.migrate("oxherd", schema)
    assert ledger(server, schema)[-1] == (3, "0003_dedup_stale_key", 6)


async def test_a_schema_that_is_ahead_sees_no_ddl_and_one_for_newer_clients_is_refused(
    server, settings, schema
):
    server.migrate("node", schema)
    catalog = "SELECT xmin::text FROM pg_class UNION ALL SELECT xmin::text FROM pg_proc ORDER BY 1"
    before = server.call(catalog), ledger(server, schema)
    server.migrate("oxherd", schema)
    assert (server.call(catalog), ledger(server, schema)) == before
    server.call(f"""INSERT INTO "{schema}".migration VALUES (99, 'future', 7)""")
    async with opened(settings) as backend:
        with pytest.raises(Unavailable, match=r"needs BullMQ 7.*upgrade Oxherd"):
            await backend.prepare()


async def test_a_schema_that_is_ahead_is_reported_once(server, settings, schema, caplog):
    caplog.set_level("INFO")
    server.migrate("node", schema)
    async with opened(settings) as backend:
        for _ in range(2):
            await backend.prepare()
    newest = ledger(server, schema)[-1][0]
    assert caplog.text.count(f"migration {newest} and this Oxherd knows {max(migrations())}") == 1


async def test_the_owner_of_an_empty_schema_migrates_without_rights_on_the_database(server, schema):
    url = new_role(server, f'CREATE SCHEMA "{schema}" AUTHORIZATION {{}}')
    async with opened(server.settings(url=url, options={"schema": schema})) as backend:
        await backend.prepare()
    assert len(ledger(server, schema)) == len(migrations())


async def test_a_role_that_can_create_nothing_adds_schedules_works_and_observes(server, queue):
    grants = (  # those of docs/backends/postgres.md
        "GRANT USAGE ON SCHEMA bullmq TO {}",
        "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA bullmq TO {}",
        "GRANT USAGE ON ALL SEQUENCES IN SCHEMA bullmq TO {}",
    )
    settings = server.settings(url=new_role(server, *grants))
    async with opened(settings) as backend, working(settings, queue, lambda job: job.log("line")):
        await backend.prepare()
        await backend.provision(queue, QueuePolicy(concurrency=2))
        ids = [*await backend.publish(queue, [NewJob()] * 2), *await backend.publish(queue, [NewJob()])]
        await backend.publish_flow(Flow(queue, NewJob(), [Flow(queue, NewJob())]))
        await backend.scheduler.keep_schedule(
            queue, Schedule("s", NewJob(), every_ms=50, limit=2), ScheduleState()
        )
        await counts_are(backend, queue, completed=7)
    assert len({uuid.UUID(job_id) for job_id in ids}) == 3


async def test_a_role_that_lacks_a_grant_is_told_which(server, queue):
    url = new_role(server, "GRANT USAGE ON SCHEMA bullmq TO {}")
    async with opened(server.settings(url=url)) as backend:
        with pytest.raises(Unavailable, match="permission denied for table"):
            await backend.observe([queue])


@pytest.mark.parametrize("name", ['a"; DROP SCHEMA bullmq; --', "a, public", "$user", "a\n", "a" * 64, ""])
async def test_a_schema_name_that_bullmq_does_not_take_is_refused(server, name):
    with pytest.raises(InvalidSettings, match=r"postgres\.schema: "):
        async with opened(server.settings(options={"schema": name})):
            pass


async def test_old_events_and_expired_keys_go_in_bounded_batches(server, settings, schema, monkeypatch):
    monkeypatch.setattr(schema_module, "TIDY_ROWS", 1000)
    monkeypatch.setattr(schema_module, "TIDY_BATCHES", 2)
    counts = f'SELECT queue, count(*), max(id) FROM "{schema}".event GROUP BY 1 ORDER BY 1'
    async with opened(settings) as backend:
        await backend.prepare()
        for name in ("default", "own", "unbounded"):
            rows = "SELECT $1, n, 'added', '{}', 0 FROM generate_series(1, 10500) n"
            server.call(f'INSERT INTO "{schema}".event {rows}', name)
        field = "opts.maxLenEvents"
        server.call(
            f"""INSERT INTO "{schema}".meta VALUES ('own', $1, '7000'), ('unbounded', $1, '0')""", field
        )
        for key, ttl in (("expired", "1h"), ("live", "1h"), ("lasting", None)):
            await backend.publish("keys", [NewJob(options=JobOptions(deduplication={"id": key, "ttl": ttl}))])
        server.call(f"""UPDATE "{schema}".dedup SET expire_at_ms = 1 WHERE dedup_id = 'expired'""")
        await backend.prepare()
        assert sum(count for name, count, _ in server.call(counts) if name != "keys") == 3 * 10_500 - 2000
        await backend.prepare()
    kept = [row for row in server.call(counts) if row[0] != "keys"]
    assert kept == [("default", 10_000, 10_500), ("own", 7000, 10_500), ("unbounded", 10_500, 10_500)]
    assert server.call(f'SELECT dedup_id FROM "{schema}".dedup ORDER BY 1') == [("lasting",), ("live",)]


async def test_a_worker_alone_keeps_its_queues_events_bounded(server, backend, queue, work):
    await backend.publish(queue, [NewJob()] * 600)
    server.call("INSERT INTO meta VALUES ($1, 'opts.maxLenEvents', '100')", queue)
    await work(recorder()[1], concurrency=10)
    await counts_are(backend, queue, completed=600)
    # There were 2,400. The worker trims within a second of its last job.
    await eventually(lambda: server.call("SELECT count(*) FROM event WHERE queue = $1", queue)[0][0] <= 100)
