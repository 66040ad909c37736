"""One LISTEN connection, which is notified when jobs may have arrived in any queue.

Notifications are not stored. So `open` first and look at the queue afterwards, and do both again when woken:
a lost connection wakes everyone.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Mapping

from oxherd_backends.connections.postgres.connector import Connector
from oxherd_backends.connections.postgres.failures import CLIENT_ERRORS, NoConnectionLeft
from oxherd_backends.connections.postgres.parameters import CONNECT_SECONDS
from oxherd_backends.connections.postgres.patches import Connection
from oxherd_backends.contract.errors import Unreachable
from oxherd_backends.helpers.single_flight import SingleFlight

OTHERS = "\0"
"""Subscribing to this wakes on each payload that has no subscriber. No payload can hold a NUL."""


class Listener:
    def __init__(self, connector: Connector, channel: str, make_room: Callable[[], None]) -> None:
        self.name = "oxherd:listener"
        """The connection's application_name, from the next `open` on."""
        self._connector = connector
        self._channel = channel
        self._make_room = make_room
        self._wakers: dict[str, set[Callable[[], None]]] = {}
        self._connection: Connection | None = None
        self._opening: SingleFlight[None] = SingleFlight()
        self._locks: set[str] = set()
        self._locking = asyncio.Lock()

    def subscribe(self, queue: str, wake: Callable[[], None]) -> None:
        self._wakers.setdefault(queue, set()).add(wake)

    def unsubscribe(self, queue: str, wake: Callable[[], None]) -> None:
        self._wakers.get(queue, set()).discard(wake)
        if not self._wakers.get(queue):
            self._wakers.pop(queue, None)
        if not self._wakers:
            self.drop()

    @contextlib.contextmanager
    def subscribed(self, wakers: Mapping[str, Callable[[], None]]) -> Iterator[None]:
        for queue, wake in wakers.items():
            self.subscribe(queue, wake)
        try:
            yield
        finally:
            for queue, wake in wakers.items():
                self.unsubscribe(queue, wake)

    @property
    def is_open(self) -> bool:
        return self._connection is not None and not self._connection.is_closed()

    async def open(self) -> None:
        if not self.is_open:
            await self._opening.run(None, self._listen)

    async def _listen(self) -> None:
        try:
            connection = await self._connector.connect(self.name)
        except NoConnectionLeft:
            self._make_room()  # for the next try: our own pool may have taken the last ones
            raise
        connection.add_termination_listener(self._wake_all)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                await connection.add_listener(self._channel, self._notified)
            self._connection, self._locks = connection, set()
        except CLIENT_ERRORS:
            raise Unreachable(f"{connection.server} did not confirm LISTEN") from None
        finally:
            if self._connection is not connection:
                connection.terminate()

    async def share_lock(self, name: str, wanted: bool) -> None:
        """Take or release a shared advisory lock, without waiting for it. It ends with the connection."""
        async with self._locking:
            connection, locks = self._connection, self._locks
            if not connection or connection.is_closed() or wanted == (name in locks):
                return
            function = "pg_try_advisory_lock_shared" if wanted else "pg_advisory_unlock_shared"
            try:
                async with asyncio.timeout(CONNECT_SECONDS):
                    if await connection.fetchval(f"SELECT {function}(hashtext($1))", name):
                        locks ^= {name}
            except CLIENT_ERRORS:
                connection.terminate()  # it may or may not hold the lock

    async def until_lost(self) -> None:
        """Raises `Unreachable` when the open connection ends."""
        lost = asyncio.Event()
        if self._connection and not self._connection.is_closed():
            self._connection.add_termination_listener(lambda _: lost.set())
            await lost.wait()
        raise Unreachable("the connection that listens to PostgreSQL was lost")

    def _notified(self, _connection: object, _pid: int, _channel: str, queue: object) -> None:
        for wake in self._wakers.get(str(queue)) or self._wakers.get(OTHERS) or ():
            wake()

    def _wake_all(self, _connection: object) -> None:
        for wakers in self._wakers.values():
            for wake in wakers:
                wake()

    def drop(self) -> None:
        """Give up the connection, for instance because the others to its server have broken."""
        if self._connection:
            self._connection.terminate()

    async def close(self) -> None:
        await self._opening.close()
        self.drop()
