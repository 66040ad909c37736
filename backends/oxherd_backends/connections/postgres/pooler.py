"""Refusing a pooler in transaction mode, before anything is left in a session that other clients share.

A pooler does not tell its mode, so two connections take turns to ask for their session's process id. In
session mode each keeps its own. In transaction mode an id changes, or both get the same one.
"""

import asyncio
import io
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from weakref import WeakSet

from oxherd_backends.connections.postgres.failures import (
    CLIENT_ERRORS,
    NoConnectionLeft,
    ReadOnly,
    SharedSessions,
    connect_failure,
)
from oxherd_backends.connections.postgres.patches import Connection
from oxherd_backends.contract.errors import Unreachable

# In a busy pool the ids can stay apart by chance. A refused process tries again and again, so after a
# refusal it needs more evidence. That costs nothing while the pooler is still wrong.
ROUNDS, ROUNDS_AFTER_A_REFUSAL = 5, 25
FULL_POOL_SECONDS = 1
# A proxy such as RDS Proxy gives a client a session of its own from its first SET. This one changes nothing.
_ASK_FOR_OWN_SESSION = "BEGIN; SET application_name = 'oxherd:check'; ROLLBACK"


async def _ask(connection: Connection, columns: str) -> list[str]:
    """COPY is asyncpg's only way to read a row without preparing a statement, which would stay behind."""
    row = io.BytesIO()

    async def collect(data: bytes) -> None:
        row.write(data)

    await connection.copy_from_query(f"SELECT {columns}", output=collect)
    return row.getvalue().decode().split()


async def _process_id(connection: Connection) -> int:
    return int((await _ask(connection, "pg_backend_pid()"))[0])


@dataclass
class _Pool:
    """What is known of the sessions of one user and database at one address."""

    accepted: WeakSet[Connection] = field(default_factory=WeakSet)
    rounds: int = ROUNDS
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class SessionCheck:
    def __init__(self) -> None:
        self._pools: defaultdict[Hashable, _Pool] = defaultdict(_Pool)

    @property
    def is_running(self) -> bool:
        """Whether two connections are being compared. Each step of that has its own time limit."""
        return any(pool.lock.locked() for pool in self._pools.values())

    async def accept(
        self,
        connection: Connection,
        login: Hashable,
        connect_again: Callable[[], Awaitable[Connection]],
        seconds: float,
        *,
        writes: bool = True,
    ) -> None:
        """Raise unless a new connection has a session of its own, which with `writes` must accept them."""
        process_id, read_only = await _ask(
            connection, "pg_backend_pid(), current_setting('transaction_read_only')"
        )
        if writes and read_only == "on":
            raise ReadOnly.at(connection.server)
        connection.process_id = int(process_id)
        if connection.process_id == connection.get_server_pid():
            return  # a pooler would have made up the id that it sent at login
        pool = self._pools[login]
        async with pool.lock:
            # While an accepted connection is open, the pooler has not been restarted in another mode.
            in_use = {each.process_id for each in pool.accepted if not each.is_closed()}
            if not in_use or connection.process_id in in_use:
                try:
                    await _compare_with_another(connection, connect_again, pool.rounds, seconds)
                except SharedSessions:
                    pool.accepted.clear()
                    pool.rounds = ROUNDS_AFTER_A_REFUSAL
                    raise
                except TimeoutError:
                    raise Unreachable(
                        f"{connection.server} did not answer within {seconds} s in the check for a pooler"
                    ) from None
            pool.rounds = ROUNDS
            pool.accepted.add(connection)


async def _compare_with_another(
    first: Connection, connect_again: Callable[[], Awaitable[Connection]], rounds: int, seconds: float
) -> None:
    async with asyncio.timeout(seconds):
        await first.execute(_ASK_FOR_OWN_SESSION)
        first.process_id = await _process_id(first)

    async def confirm(*connections: Connection) -> None:
        for _ in range(rounds):
            for each in connections:
                async with asyncio.timeout(seconds):
                    if await _process_id(each) != each.process_id:
                        raise SharedSessions(first.server)

    try:
        async with asyncio.timeout(seconds):
            second = await connect_again()
    except CLIENT_ERRORS as error:
        if isinstance(error, TimeoutError):
            raise
        raise NoConnectionLeft(
            f"the check for a pooler needs a second connection: {connect_failure(first.server, error)}"
        ) from None
    answer = asyncio.create_task(_process_id(second))
    try:
        await asyncio.wait([answer], timeout=FULL_POOL_SECONDS)
        if not answer.done():
            # The pool is full. Only in session mode is the first still served while the second waits.
            await confirm(first)
            await asyncio.wait([answer], timeout=FULL_POOL_SECONDS / 10)
            if not answer.done():
                return
        if answer.result() == first.process_id:
            raise SharedSessions(first.server)
        async with asyncio.timeout(seconds):
            await second.execute(_ASK_FOR_OWN_SESSION)
            second.process_id = await _process_id(second)
        if second.process_id == first.process_id:
            raise SharedSessions(first.server)
        await confirm(first, second, second, first)
    finally:
        second.terminate()
        answer.cancel()
        await asyncio.gather(answer, return_exceptions=True)
