"""Running the user's query so that it changes nothing.

The server refuses to prepare more than one statement, and a statement whose columns are not counts is never
run. That rules out COMMIT, SET, DO and the like. Each run has a read-only transaction of its own, which is
rolled back.
"""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

import asyncpg

from oxherd_backends.connections.postgres.failures import PermissionDenied, statement_failure
from oxherd_backends.connections.postgres.patches import Connection
from oxherd_backends.contract.counts import QueueCounts
from oxherd_backends.contract.errors import BackendError, QueueDenied, Unreachable
from oxherd_backends.frameworks.sql.columns import InvalidQuery, InvalidResult, counts_of, meanings
from oxherd_backends.helpers.durations import format_duration, millis

if TYPE_CHECKING:
    from asyncpg.prepared_stmt import PreparedStatement

# A rollback undoes all else that a function can do to a session.
_UNLOCK = "SELECT pg_catalog.pg_advisory_unlock_all()"
_TIMED_OUT, _READ_ONLY, _DENIED = "57014", "25006", "42501"


class QueryTimeout(BackendError):
    reason = "QueryTimeout"


class QueryFailed(BackendError):
    reason = "QueryFailed"


@dataclass(frozen=True)
class Query:
    text: str
    timeout: timedelta

    def begin(self) -> str:
        return (
            f"BEGIN READ ONLY; SET LOCAL statement_timeout = {millis(self.timeout)}; "
            "SET LOCAL idle_in_transaction_session_timeout = '10s'; "
            "SET LOCAL jit = off"  # compiling takes longer than a count, and would be repeated at each poll
        )

    @contextlib.asynccontextmanager
    async def prepared(self, connection: Connection) -> AsyncIterator["PreparedQuery"]:
        """After any error but a `BackendError` the transaction is open, so the pool drops the connection."""
        end = f"ROLLBACK; DEALLOCATE ALL; {_UNLOCK}"
        await connection.execute(self.begin())
        try:
            yield PreparedQuery(self, connection, await self._prepare(connection))
        except BackendError:
            await connection.execute(end)
            raise
        await connection.execute(end)

    async def _prepare(self, connection: Connection) -> "PreparedStatement[asyncpg.Record]":
        try:
            return await connection.prepare(self.text)
        except asyncpg.PostgresError as error:
            code = _code(connection, error)
            if code == _DENIED:
                raise PermissionDenied(f"sql.query: {error.args[0]}") from None
            if code == _TIMED_OUT:
                waited = format_duration(self.timeout)
                raise InvalidQuery(f"sql.query waited {waited} (sql.timeout) for a locked table") from None
            if "multiple commands" in error.args[0]:
                raise InvalidQuery("sql.query must be one statement") from None
            raise InvalidQuery(f"sql.query: {error.args[0]}") from None
        except asyncpg.UnsupportedClientFeatureError:
            raise InvalidQuery(
                "sql.query has a column or a parameter of a type that cannot be read"
            ) from None


class PreparedQuery:
    def __init__(
        self, query: Query, connection: Connection, statement: "PreparedStatement[asyncpg.Record]"
    ) -> None:
        self._query = query
        self._connection = connection
        self._statement = statement
        self._has_run = False
        self._fields = meanings([(column.name, column.type.name) for column in statement.get_attributes()])
        if len(parameters := statement.get_parameters()) > 1:
            raise InvalidQuery(f"sql.query uses ${len(parameters)}: it is given only $1, the queue's name")
        self.takes_queue = bool(parameters)

    async def count(self, queue: str) -> QueueCounts:
        if self._has_run:  # the last run may have changed a setting, such as the timeout
            await self._connection.execute(f"ROLLBACK; {_UNLOCK}; {self._query.begin()}")
        self._has_run = True
        rows: list[tuple[object, ...]] = []
        try:
            # Two rows show that there are too many, so the rest is never sent.
            async for row in self._statement.cursor(*[queue] if self.takes_queue else [], prefetch=2):
                rows.append(tuple(row))
                if len(rows) == 2:
                    break
        except asyncpg.PostgresError as error:
            raise self._failure(error) from None
        except (OverflowError, ValueError):
            raise InvalidResult("sql.query returned a time outside the years 1 to 9999") from None
        return counts_of(self._fields, rows)

    def _failure(self, error: asyncpg.PostgresError) -> BackendError:
        if isinstance(error, asyncpg.DataError) and not getattr(error, "severity", None):
            kind = self._statement.get_parameters()[0].name  # asyncpg could not encode the name as that
            return InvalidQuery(f"sql.query uses $1 as {kind}, and it is text: write $1::text::{kind}")
        code, cause = _code(self._connection, error), error.args[0]
        if code == _TIMED_OUT:
            return QueryTimeout(
                f"sql.query was cancelled, and may take {format_duration(self._query.timeout)}: "
                "give it an index, or raise sql.timeout"
            )
        if code == _READ_ONLY:
            return QueryFailed(f"sql.query may only read: {cause}")
        return (QueueDenied if code == _DENIED else QueryFailed)(f"sql.query: {cause}")


def _code(connection: Connection, error: asyncpg.PostgresError) -> str:
    """The SQLSTATE of an error in the query. One that ends the connection is raised again, for the pool."""
    if connection.is_closed() or isinstance(statement_failure(connection.server, error), Unreachable):
        raise error
    return str(error.sqlstate)
