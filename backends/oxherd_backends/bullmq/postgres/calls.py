"""The base class for calls on one queue in PostgreSQL. A statement's first argument is the queue's name."""

from typing import Any

from asyncpg import Record

from oxherd_backends.bullmq.postgres.sessions import SchemaPool


class QueueCalls:
    def __init__(self, pool: SchemaPool, queue: str) -> None:
        self._pool = pool
        self._queue = queue

    async def _rows(self, statement: str, *arguments: Any) -> list[Record]:
        return await self._pool.rows(statement, self._queue, *arguments)

    async def _column(self, statement: str, *arguments: Any) -> list[Any]:
        return [row[0] for row in await self._rows(statement, *arguments)]

    async def _value(self, statement: str, *arguments: Any) -> Any:
        return await self._pool.value(statement, self._queue, *arguments)

    async def _change_job(self, statement: str, *arguments: Any) -> list[Record]:
        return await self._pool.change_job(statement, self._queue, *arguments)
