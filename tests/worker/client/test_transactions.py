import asyncio
import contextlib
import inspect

import asyncpg
import psycopg
import pytest
import sqlalchemy
from psycopg.rows import dict_row
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from hack.waiting import eventually
from oxherd import Flow, NewJob
from tests.support.watching import signals

pytestmark = pytest.mark.on("postgres")
TEXT = "%s :jobs $1 {schema} '"


def with_driver(url, driver):
    return f"postgresql+{driver}:{url.partition(':')[2]}"


async def done(value):
    return await value if inspect.isawaitable(value) else value


@contextlib.asynccontextmanager
async def a_transaction(library, url):
    """What the caller passes, and what has its `commit` and `rollback`."""
    if library == "asyncpg":
        async with asyncpg.create_pool(url, min_size=1) as pool, pool.acquire() as connection:
            await connection.set_type_codec("jsonb", encoder=repr, decoder=repr, schema="pg_catalog")
            await (transaction := connection.transaction()).start()
            yield connection, transaction
    elif library == "psycopg-async":
        async with await psycopg.AsyncConnection.connect(url, row_factory=dict_row) as connection:
            yield connection, connection
    elif library == "psycopg":
        with psycopg.connect(url, row_factory=dict_row, cursor_factory=psycopg.RawCursor) as connection:
            yield connection, connection
    elif library == "sqlalchemy":
        with Session(
            sqlalchemy.create_engine(with_driver(url, "psycopg"), poolclass=sqlalchemy.NullPool)
        ) as db:
            yield db, db
    else:
        engine = create_async_engine(with_driver(url, "asyncpg"), poolclass=sqlalchemy.NullPool)
        async with AsyncSession(engine) as session:
            yield session, session


@pytest.mark.parametrize("library", ["asyncpg", "psycopg", "psycopg-async", "sqlalchemy", "sqlalchemy-async"])
async def test_jobs_exist_if_and_only_if_the_transaction_commits(server, client, sync_client, queue, library):
    ours = client if "async" in library else sync_client
    for ending, expected in (("rollback", 0), ("commit", 6)):
        async with a_transaction(library, server.url) as (connection, transaction):
            job_id = await done(ours.add(queue, TEXT, name=TEXT, transaction=connection))
            bulk = await done(ours.add_bulk(queue, [NewJob(data=1), NewJob(data=2)], transaction=connection))
            tree = Flow(queue, NewJob("root"), [Flow(queue, NewJob())])
            root = await done(ours.add_flow(tree, transaction=connection))
            once = {"deduplication": {"id": "one"}, "transaction": connection}
            assert await done(ours.add(queue, 3, **once)) == await done(ours.add(queue, 4, **once))
            assert (await client.counts(queue)).unfinished() == 0
            await done(getattr(transaction, ending)())
        assert (await client.counts(queue)).unfinished() == expected
    jobs = [await client.job(queue, each) for each in (job_id, *bulk, root)]
    assert [(job.name, job.data) for job in jobs] == [
        (TEXT, TEXT),
        ("default", 1),
        ("default", 2),
        ("root", {}),
    ]


async def test_an_open_transaction_holds_nobody_up_and_its_commit_wakes_a_sleeper(
    server, client, backend, queue, work
):
    async def echo(job):
        return job.data

    async with a_transaction("asyncpg", server.url) as (connection, transaction):
        job_id = await client.add(queue, "late", transaction=connection)
        worker = await work(echo)
        assert await client.result(queue, await client.add(queue, "first"), 20) == "first"
        worker.stop()
        await worker.finished
        async with signals(backend, queue) as heard:
            heard.clear()
            await transaction.commit()
            await eventually(lambda: queue in heard)
    waiting = asyncio.create_task(client.result(queue, job_id, 20))
    await work(echo)
    assert await waiting == "late"


async def test_what_has_no_transaction_or_suits_the_other_client_is_refused(
    server, client, sync_client, queue
):
    async with asyncpg.create_pool(server.url, min_size=1) as pool:
        with pytest.raises(TypeError, match="and not asyncpg's Pool"):
            await client.add(queue, 1, transaction=pool)
        async with pool.acquire() as connection:
            with pytest.raises(TypeError, match=r"connect\(\) takes an asyncpg Connection"):
                sync_client.add(queue, 1, transaction=connection)
