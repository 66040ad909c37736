"""A real server: its connections for each event loop, and errors that say what became of the jobs."""

import asyncio
import os
import weakref
from collections.abc import AsyncGenerator, Callable, Coroutine, Sequence
from typing import Any, TypeVar

from oxherd.client import transactions
from oxherd.client.deadlines import Deadlines
from oxherd.client.errors import AddInDoubt
from oxherd_admin.calls import Denied
from oxherd_admin.service import Admin
from oxherd_backends.backend import Backend
from oxherd_backends.contract.counts import QueueCounts
from oxherd_backends.contract.errors import NotConnected, Unavailable, Unreachable, Unsupported
from oxherd_backends.contract.jobs import Flow, JobRef, NewJob, Statement
from oxherd_backends.contract.records import Ending, JobRecord, QueueEvent
from oxherd_backends.helpers.loop_thread import post

T = TypeVar("T")
DEFAULT_TIMEOUT = 4.5
_JOBS_IN_A_TIMEOUT = 1000


def _size(flow: Flow) -> int:
    return 1 + sum(map(_size, flow.children))


class RemoteServer:
    def __init__(self, admin: Admin, timeout: float) -> None:
        self._admin = admin
        self._timeout = timeout
        self._deadlines = Deadlines()
        # `asyncio.run` cancels this as it ends, which is the only notice that the loop is about to close.
        self._keeper = asyncio.create_task(self._close_when_cancelled(), name="oxherd client")

    async def _close_when_cancelled(self) -> None:
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            await self._admin.aclose()

    @property
    def is_closed(self) -> bool:
        return self._keeper.done() or bool(self._keeper.cancelling())

    def begin_closing(self) -> None:
        self._keeper.cancel()

    async def close(self) -> None:
        await asyncio.sleep(0)  # a task that is cancelled before it starts runs none of its code
        self.begin_closing()
        await asyncio.wait([self._keeper])

    async def _in_time(self, call: Coroutine[Any, Any, T], jobs: int = 1) -> T:
        try:
            await self._admin.reach()
        except BaseException:
            call.close()  # it has not started, and so nothing was sent
            raise
        seconds = self._timeout * (1 + jobs // (_JOBS_IN_A_TIMEOUT + 1))
        try:
            async with asyncio.timeout(None) as limit:
                self._deadlines.watch(limit, seconds)
                try:
                    return await call
                finally:
                    self._deadlines.forget(limit)
        except TimeoutError:
            raise Unreachable(f"{self._admin.traits.name} did not answer within {seconds:g} s") from None

    async def _adding(self, call: Coroutine[Any, Any, list[str]], jobs: int) -> list[str]:
        try:
            return await self._in_time(call, jobs)
        except Unavailable as error:
            is_whole = jobs == 1 or self._admin.traits.adds_batches_atomically
            # A cloud's timeout or internal error is a plain `Unavailable`, and may follow a stored message.
            is_vague = type(error) is Unavailable and not self._admin.traits.adds_batches_atomically
            is_lost = isinstance(error, Unreachable) and not isinstance(error, NotConnected)
            if isinstance(error, Denied) or (is_whole and not (is_vague or is_lost)):
                raise Unavailable(
                    f"{error}. {'The job was not' if jobs == 1 else 'No job was'} added"
                ) from None
            what = "The job" if jobs == 1 else "The jobs" if is_whole else "Some of the jobs"
            raise AddInDoubt(f"{error}. {what} may have been added") from None

    async def add(self, queue: str, jobs: Sequence[NewJob]) -> list[str]:
        return await self._adding(self._admin.add(queue, jobs), len(jobs))

    async def add_flows(self, flows: Sequence[Flow]) -> list[str]:
        return await self._adding(self._admin.add_flows(flows), sum(map(_size, flows)))

    async def ending(self, job: JobRef) -> Ending:
        return await self._admin.ending(job.queue, job.id)

    async def job(self, job: JobRef) -> JobRecord | None:
        return await self._in_time(self._admin.job(job.queue, job.id))

    async def obstacle(self, job: JobRef) -> str | None:
        return await self._in_time(self._admin.obstacle(job.queue, job.id))

    async def cancel(self, job: JobRef) -> bool:
        return await self._in_time(self._admin.withdraw(job.queue, job.id))

    async def counts(self, queue: str) -> QueueCounts:
        return (await self._in_time(self._admin.counts([queue])))[queue]

    def follow(self, queue: str) -> AsyncGenerator[list[QueueEvent], None]:
        return self._admin.events(queue)


def _close_dropped(servers: dict[tuple[int, asyncio.AbstractEventLoop], RemoteServer]) -> None:
    """Close the connections of a client that nobody holds any more. This may run in any thread."""
    for (process, loop), server in list(servers.items()):
        if process == os.getpid():
            post(loop, server.begin_closing)


class RemoteServers:
    """Connections belong to one event loop of one process, and a client may be used from several."""

    def __init__(self, new_admin: Callable[[], Admin], offline: Backend | None, timeout: float) -> None:
        """`offline` never connects. It writes the statements for the caller's transactions."""
        self._new_admin = new_admin
        self._offline = offline
        self._timeout = timeout
        self._servers: dict[tuple[int, asyncio.AbstractEventLoop], RemoteServer] = {}
        weakref.finalize(self, _close_dropped, self._servers).atexit = False

    def here(self) -> RemoteServer:
        place = (os.getpid(), asyncio.get_running_loop())
        if (server := self._servers.get(place)) is None or server.is_closed:
            for ended in [each for each in list(self._servers) if each[1].is_closed()]:
                self._servers.pop(ended, None)
            server = self._servers[place] = RemoteServer(self._new_admin(), self._timeout)
        return server

    def _statement(self, flows: Sequence[Flow]) -> Statement:
        if self._offline is None:
            raise Unsupported(
                "transaction: a client that was made with server= cannot use one: give it a url"
            )
        return self._offline.statement(flows)

    async def add_inside(self, transaction: object, flows: Sequence[Flow]) -> list[str]:
        return await transactions.run(transaction, self._statement(flows))

    def add_inside_sync(self, transaction: object, flows: Sequence[Flow]) -> list[str]:
        return transactions.run_sync(transaction, self._statement(flows))

    async def close(self) -> None:
        if server := self._servers.pop((os.getpid(), asyncio.get_running_loop()), None):
            await server.close()
