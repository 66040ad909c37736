"""Dead rows of jobs in PostgreSQL, and the sessions that keep vacuum from them."""

import contextlib

import asyncpg


@contextlib.asynccontextmanager
async def session(server, begin="SELECT", url=None):
    settings = {"search_path": "bullmq", "application_name": "reports"}
    connection = await asyncpg.connect(url or server.url, server_settings=settings)
    try:
        await connection.execute(begin)
        yield connection
    finally:
        await connection.close()


def old_snapshot(server, url=None):
    return session(server, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 'a secret'", url)


async def leave_dead_rows(admin, queue, jobs):
    """What that many jobs of three priorities leave behind, from their delay to their removal."""
    await admin.execute(f"""
        INSERT INTO job (queue, id, seq, name, state, priority, added_at_ms, process_at_ms)
        SELECT '{queue}', 'dead' || n, nextval('job_seq'), '', 'delayed', n % 3, 0, n
        FROM generate_series(1, {jobs}) AS n;
        UPDATE job SET state = 'waiting' WHERE queue = '{queue}' AND name = '';
        UPDATE job SET state = 'active', locked_until_ms = seq WHERE queue = '{queue}' AND name = '';
        UPDATE job SET state = 'completed', finished_at_ms = seq WHERE queue = '{queue}' AND name = '';
        DELETE FROM job WHERE queue = '{queue}' AND name = '';
        SELECT pg_stat_force_next_flush()
    """)
