"""A connection pool, with a watchdog that detects a server that has stopped answering.

asyncpg's own pool resets a connection at each release, and its timeouts include time in which a handler
blocked the loop. A timeout also cannot tell a slow statement from a frozen server, so this pool opens a new
connection and asks the server whether the statement is still running.
"""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TypeVar

from oxherd_backends.connections.postgres.connector import Connector
from oxherd_backends.connections.postgres.failures import CLIENT_ERRORS, Deadlock, ReadOnly, statement_failure
from oxherd_backends.connections.postgres.patches import Connection
from oxherd_backends.contract.errors import BackendError, Unavailable, Unreachable
from oxherd_backends.helpers.tasks import cancel_and_wait

T = TypeVar("T")

# Seconds, counted in watchdog ticks so that time in which the loop was blocked is left out.
ASK_AFTER, GIVE_UP_AFTER = 2, 5
DEADLOCK_TRIES = 3
RECHECK_SECONDS = 1
CANCEL_SECONDS, LAST_CANCEL_SECONDS = 1.5, 0.25
# A session that is waiting for its client is not working: either its reply or our statement was lost.
_SESSIONS_AT_WORK = (
    "SELECT pid FROM pg_stat_activity WHERE state = 'active' AND wait_event_type IS DISTINCT FROM 'Client'"
)


async def _is_fit(connection: Connection) -> bool:
    if not connection.must_write or (now := time.monotonic()) < connection.checked_at + RECHECK_SECONDS:
        return True
    connection.checked_at = now
    return bool(await connection.fetchval("SELECT current_setting('transaction_read_only') = 'off'"))


class Pool:
    def __init__(self, connector: Connector, size: int, on_loss: Callable[[], None]) -> None:
        self.size = size
        self._connector = connector
        self._on_loss = on_loss
        self._idle: list[Connection] = []
        self._busy: dict[Connection, int] = {}  # for how many ticks each has been silent
        self._waiting: deque[asyncio.Future[Connection]] = deque()
        self._growing: asyncio.Task[None] | None = None
        self._asking: asyncio.Task[None] | None = None
        self._cancelling: set[asyncio.Task[None]] = set()
        self._watchdog: asyncio.TimerHandle | None = None
        self._closed = False

    async def transaction(self, steps: Callable[[Connection], Awaitable[T]]) -> T:
        """Run `steps` in a transaction.

        Workers must not use this, since a handler could block the loop while the transaction is open.
        """

        async def enclosed(connection: Connection) -> T:
            await connection.execute("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10s'")
            result = await steps(connection)
            await connection.execute("COMMIT")
            return result

        return await self.use(enclosed)

    async def use(self, steps: Callable[[Connection], Awaitable[T]], *, writes: bool = False) -> T:
        """Run `steps` on a connection.

        A switchover can leave the old primary up, read-only and out of date. Only a write fails there, so
        other steps check for that first. Either way, they go to the new primary.
        """
        tries = 0
        while True:
            connection, is_abandoned = self._take() or await self._wait_for_one(), False
            try:
                if writes or await _is_fit(connection):
                    return await steps(connection)
                failure = self._left_behind(connection, ReadOnly.at(connection.server))
            except CLIENT_ERRORS as error:
                failure = self._failure(connection, error)
            except asyncio.CancelledError:
                is_abandoned = True
                raise
            finally:
                (self._abandon if is_abandoned else self._release)(connection)
            tries += 1
            if not isinstance(failure, Deadlock | ReadOnly) or tries == DEADLOCK_TRIES:
                raise failure

    def _abandon(self, connection: Connection) -> None:
        """Keep its place in the pool until the server has cancelled its statement.

        A session that waits for a lock outlives its socket. Callers that time out would otherwise leave one
        behind each, until the server has no connection left.
        """

        async def cancel() -> None:
            with contextlib.suppress(BackendError, *CLIENT_ERRORS):
                async with asyncio.timeout(CANCEL_SECONDS):
                    await connection.close()

        def release(task: asyncio.Task[None]) -> None:
            self._cancelling.discard(task)
            connection.terminate()
            self._release(connection)

        self._cancelling.add(task := asyncio.create_task(cancel()))
        task.add_done_callback(release)

    def _interpret(self, server: str, error: Exception) -> BackendError:
        return statement_failure(server, error)

    def _failure(self, connection: Connection, error: Exception) -> BackendError:
        if self._busy[connection] >= GIVE_UP_AFTER:
            return Unreachable(f"{connection.server} stopped answering")
        failure = self._interpret(connection.server, error)
        return (
            self._left_behind(connection, failure) if isinstance(failure, Unreachable | ReadOnly) else failure
        )

    def _left_behind(self, connection: Connection, failure: BackendError) -> BackendError:
        connection.terminate()
        self._drop_idle()  # they lead to the same server
        return failure

    def _take(self) -> Connection | None:
        while self._idle:
            if not (connection := self._idle.pop()).is_closed():
                self._mark_busy(connection)
                return connection
        return None

    def _mark_busy(self, connection: Connection) -> None:
        self._busy[connection] = 0
        if self._watchdog is None:
            self._watchdog = asyncio.get_running_loop().call_later(1, self._tick)

    async def _wait_for_one(self) -> Connection:
        if self._closed:
            raise Unavailable("the connections to PostgreSQL have been closed")
        turn: asyncio.Future[Connection] = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._grow()
        try:
            return await turn
        except asyncio.CancelledError:
            if turn.done() and not turn.cancelled() and not turn.exception():
                self._release(turn.result())
            raise

    def _release(self, connection: Connection) -> None:
        self._busy.pop(connection, None)
        if connection.is_closed() or connection.is_in_transaction():
            connection.terminate()
            self._grow()
            return
        while self._waiting:
            if not (turn := self._waiting.popleft()).done():
                self._mark_busy(connection)
                turn.set_result(connection)
                return
        self._idle.append(connection)

    def _grow(self) -> None:
        if self._waiting and len(self._busy) < self.size and (not self._growing or self._growing.done()):
            self._growing = asyncio.create_task(self._connect_for_those_waiting())

    async def _connect_for_those_waiting(self) -> None:
        while self._waiting and len(self._busy) < self.size:
            try:
                self._release(await self._connector.connect())
            except Exception as error:
                if self._busy or self._idle:  # they can share those, and the server need not be pestered
                    await asyncio.sleep(1)
                else:
                    self._fail_waiting(error)

    def _fail_waiting(self, error: Exception) -> None:
        while self._waiting:
            if not (turn := self._waiting.popleft()).done():
                turn.set_exception(error)

    def drop_spare(self) -> None:
        if self._idle and len(self._idle) + len(self._busy) > 1:
            self._idle.pop().terminate()

    def _drop_idle(self) -> None:
        while self._idle:
            self._idle.pop().terminate()
        self._on_loss()

    def _tick(self) -> None:
        self._watchdog = asyncio.get_running_loop().call_later(1, self._tick) if self._busy else None
        for connection in self._busy:
            self._busy[connection] += 1
            if self._busy[connection] >= GIVE_UP_AFTER:
                connection.terminate()
                self._drop_idle()
                self._fail_waiting(Unreachable(f"{connection.server} stopped answering"))
        overdue = any(ASK_AFTER <= ticks < GIVE_UP_AFTER for ticks in self._busy.values())
        if overdue and (not self._asking or self._asking.done()):
            self._asking = asyncio.create_task(self._ask_whether_at_work())

    async def _ask_whether_at_work(self) -> None:
        with contextlib.suppress(BackendError, TimeoutError, *CLIENT_ERRORS):
            asker = await self._connector.connect()
            try:
                async with asyncio.timeout(GIVE_UP_AFTER):
                    at_work = {pid for (pid,) in await asker.fetch(_SESSIONS_AT_WORK)}
            finally:
                asker.terminate()
            for connection in self._busy:
                if not connection.is_closed() and connection.process_id in at_work:
                    self._busy[connection] = 0

    async def close(self) -> None:
        self._closed = True
        self._fail_waiting(Unavailable("the connections to PostgreSQL have been closed"))
        if self._watchdog:
            self._watchdog.cancel()
        if self._cancelling:
            await asyncio.wait(self._cancelling, timeout=LAST_CANCEL_SECONDS)
        await cancel_and_wait(self._growing, self._asking, *self._cancelling)
        for connection in (*self._busy, *self._idle):
            connection.terminate()
        await asyncio.sleep(0)  # the loop closes an aborted socket on its next turn
