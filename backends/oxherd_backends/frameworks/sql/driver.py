"""Counting queues in PostgreSQL with the user's query."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from oxherd_backends.connections.postgres.connector import Connector
from oxherd_backends.connections.postgres.listener import OTHERS, Listener
from oxherd_backends.connections.postgres.patches import Connection
from oxherd_backends.connections.postgres.pool import Pool
from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_backends.contract.errors import BackendError, InvalidSettings
from oxherd_backends.contract.parts import Observer, Watcher
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.frameworks.sql.query import PreparedQuery, Query, QueryTimeout
from oxherd_backends.frameworks.sql.settings import DEFAULT_POLL_INTERVAL, DEFAULT_TIMEOUT, SqlSettings
from oxherd_backends.helpers.tasks import wait_at_most

log = logging.getLogger(__name__)

# The pool takes a connection for dead if it is kept for seconds and the server is not seen working on it.
_SECONDS_PER_TURN = 0.5
_REST_PER_SECOND_OF_COUNTING = 4
_LONGEST_REST_SECONDS = 30
_LISTEN_AGAIN_SECONDS = 2
# By default, the server would keep the session of a client that has vanished for two hours.
_SET_UP = """
SELECT pg_backend_pid(), set_config('application_name', $1, false),
       set_config('tcp_keepalives_idle', '30', false), set_config('tcp_keepalives_interval', '10', false)
"""


async def _set_up(connection: Connection, name: str) -> None:
    connection.process_id = await connection.fetchval(_SET_UP, name)


class SqlObserver(Observer, Watcher):
    def __init__(self, settings: ServerSettings) -> None:
        if "query" not in settings.options:
            raise InvalidSettings("backend sql needs sql.query, the statement that counts a queue")
        options = settings.backend_options(SqlSettings)
        self._query = Query(options.query, options.timeout or DEFAULT_TIMEOUT)
        self._poll_seconds = (options.poll_interval or DEFAULT_POLL_INTERVAL).total_seconds()
        connector = Connector(settings, _set_up, writes=False, caches_statements=False)
        self._listener = Listener(connector, options.listen, lambda: None) if options.listen else None
        self._pool = Pool(connector, 1, on_loss=self._listener.drop if self._listener else lambda: None)
        self._seconds_counting = 0.0
        self._timed_out: dict[str, tuple[float, str]] = {}
        """Until when each queue is left alone, and the error that stands for its counts."""

    async def describe(self) -> ServerInfo:
        """It prepares the query too, so that a mistake shows before any Worker names a queue."""

        async def check(connection: Connection) -> ServerInfo:
            async with self._query.prepared(connection):
                return ServerInfo(connection.get_settings().server_version.partition(" ")[0])

        return await self._pool.use(check)

    async def observe(self, queues: Sequence[str]) -> dict[str, QueueCounts]:
        # A caller finds the queue that failed by asking again for halves of the list. Without this, each
        # half would wait for the timeout, and the query would never be off the server.
        now = time.monotonic()
        self._timed_out = {queue: entry for queue, entry in self._timed_out.items() if entry[0] > now}
        for queue in queues:
            if queue in self._timed_out:
                raise QueryTimeout(self._timed_out[queue][1])
        counts: dict[str, QueueCounts] = {}
        remaining = deque(queues)
        while remaining:
            await self._pool.use(partial(self._count_some, remaining, counts))
        return counts

    async def _count_some(
        self, remaining: deque[str], counts: dict[str, QueueCounts], connection: Connection
    ) -> None:
        until = time.monotonic() + _SECONDS_PER_TURN
        async with self._query.prepared(connection) as query:
            while remaining:
                alike = [remaining[0]] if query.takes_queue else list(remaining)
                counts |= dict.fromkeys(alike, await self._count(query, alike))
                for _ in alike:
                    remaining.popleft()
                if time.monotonic() > until:
                    break

    async def _count(self, query: PreparedQuery, queues: Sequence[str]) -> QueueCounts:
        began = time.monotonic()
        try:
            counts = await query.count(queues[0])
        except QueryTimeout as error:
            ended = time.monotonic()
            self._timed_out |= dict.fromkeys(queues, (ended + _rest_after(ended - began), str(error)))
            raise
        self._seconds_counting += time.monotonic() - began
        return counts

    async def watch(self, queues: Sequence[str], on_change: Callable[[Iterable[str]], None]) -> None:
        count_all = asyncio.Event()
        async with asyncio.TaskGroup() as tasks:
            if self._listener:
                wakers = {queue: partial(on_change, [queue]) for queue in queues} | {OTHERS: count_all.set}
                tasks.create_task(_keep_listening(self._listener, wakers))
            while True:
                count_all.clear()
                began, self._seconds_counting = time.monotonic(), 0
                on_change(queues)
                await wait_at_most(self._poll_seconds, count_all)
                # A slow query is polled less often than asked, to leave the database to the application.
                counting = self._seconds_counting
                await asyncio.sleep(began + counting + _rest_after(counting) - time.monotonic())

    async def close(self) -> None:
        if self._listener:
            await self._listener.close()
        await self._pool.close()


def _rest_after(seconds: float) -> float:
    return min(seconds * _REST_PER_SECOND_OF_COUNTING, _LONGEST_REST_SECONDS)


async def _keep_listening(listener: Listener, wakers: dict[str, Callable[[], None]]) -> None:
    """Polling goes on while the channel cannot be heard, as on a standby."""
    with listener.subscribed(wakers):
        has_warned = False
        while True:
            try:
                await listener.open()
                has_warned = False
                wakers[OTHERS]()  # for what was sent before
                await listener.until_lost()
            except BackendError as error:
                if not has_warned:
                    log.warning("Only polling, since sql.listen cannot be heard: %s", error)
                has_warned = True
            await asyncio.sleep(_LISTEN_AGAIN_SECONDS)
