"""Connections that use a BullMQ schema, and run its statements by name."""

import contextlib
from collections.abc import Callable
from typing import Any

from asyncpg import InvalidParameterValueError, Record, UndefinedObjectError

from oxherd_backends.bullmq.postgres.failures import SchemaTooNew, schema_failure
from oxherd_backends.bullmq.postgres.statements import impatient, sql
from oxherd_backends.connections.postgres.connector import Connector
from oxherd_backends.connections.postgres.patches import Connection
from oxherd_backends.connections.postgres.pool import Pool
from oxherd_backends.contract.errors import BackendError
from oxherd_backends.contract.settings import ServerSettings

BULLMQ_MAJOR_VERSION = 6
"""The major version of Node's BullMQ. The migration ledger uses it to say which clients are allowed."""


def schema_connector(settings: ServerSettings, schema: str) -> Connector:
    async def set_up(connection: Connection, name: str) -> None:
        # These are set after login, because PgBouncer would reject them as startup parameters.
        [(connection.process_id, has_ledger, *_)] = await connection.fetch(
            sql("set_up_session"), schema, name
        )
        # PostgreSQL 13 lacks the setting, and some systems refuse it.
        with contextlib.suppress(UndefinedObjectError, InvalidParameterValueError):
            # Without it, the session of a client that was killed goes on waiting for a lock.
            await connection.execute("SET client_connection_check_interval = '1s'")
        if has_ledger and (needed := await connection.fetchval(sql("oldest_client"))) > BULLMQ_MAJOR_VERSION:
            raise SchemaTooNew(
                f"schema {schema!r} needs BullMQ {needed}, and this Oxherd speaks "
                f"BullMQ {BULLMQ_MAJOR_VERSION}: upgrade Oxherd"
            )

    return Connector(settings, set_up)


class SchemaPool(Pool):
    def __init__(self, connector: Connector, schema: str, size: int, on_loss: Callable[[], None]) -> None:
        super().__init__(connector, size, on_loss)
        self._schema = schema
        self.long_transactions: set[str] = set()
        """Writers of events that have outlasted one wait, and are not waited for again."""

    async def rows(self, statement: str, *arguments: Any) -> list[Record]:
        """Run one statement by name, in autocommit mode."""
        return await self.use(lambda connection: connection.fetch(sql(statement), *arguments))

    async def write(self, text: str, *arguments: Any) -> list[Record]:
        """Run SQL that a read-only server refuses, and that is too frequent for the pool's check of that."""
        return await self.use(lambda connection: connection.fetch(text, *arguments), writes=True)

    async def change_job(self, statement: str, queue: str, *arguments: Any) -> list[Record]:
        """Run a statement by name on a job that a worker holds. Raises `HeldUp`."""
        return await self.write(impatient(statement), queue, *arguments)

    async def value(self, statement: str, *arguments: Any) -> Any:
        rows = await self.rows(statement, *arguments)
        return rows[0][0] if rows else None

    def _interpret(self, server: str, error: Exception) -> BackendError:
        return schema_failure(server, self._schema, error) or super()._interpret(server, error)
