"""Ways for a local server to be half working."""

import contextlib

import asyncpg

from hack.waiting import wait_until
from tests.support.servers.postgres import PostgresServer


@contextlib.asynccontextmanager
async def refusing_writes(server):
    """PostgreSQL's table is locked, as by a migration. Redis lacks the replica that it insists on."""
    if isinstance(server, PostgresServer):
        session = await asyncpg.connect(server.url)
        try:
            await session.execute("BEGIN; LOCK TABLE bullmq.job")
            yield
        finally:
            await session.close()
    else:
        server.call("CONFIG", "SET", "min-replicas-to-write", 1)
        try:
            yield
        finally:
            server.call("CONFIG", "SET", "min-replicas-to-write", 0)


def set_read_only(server, is_read_only):
    """As a switchover does to a primary that it leaves running."""
    value = "on" if is_read_only else "off"
    server.call(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
    server.call("SELECT pg_reload_conf()")
    wait_until(lambda: server.call("SHOW transaction_read_only") == [(value,)])
