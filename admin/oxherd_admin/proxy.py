"""`Admin`, as it is offered by a scheduler pod."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple

from oxherd_admin.access import rights_for
from oxherd_admin.calls import CALLS, Denied, Level
from oxherd_admin.service import Admin, Traits
from oxherd_admin.wire import Channel, Verb, rebuild_error, shape_of
from oxherd_backends.contract.errors import NotConnected, Unreachable

_GREETING_SECONDS = 30


class Link(NamedTuple):
    channel: Channel
    proven: Level | None = None
    """The level whose Lease has the fingerprint of `key`."""
    key: bytes = b""


Route = Callable[[], AbstractAsyncContextManager[Link]]


class _Connection:
    def __init__(self, server: str, route: Route) -> None:
        self._server = server
        self._numbers = itertools.count(1)
        self._inboxes: dict[int, asyncio.Queue[tuple[Verb, Any]]] = {}
        self._channel: Channel | None = None
        self.greeted: asyncio.Future[tuple[Level, Traits]] = asyncio.get_running_loop().create_future()
        self.task = asyncio.create_task(self._run(route), name="oxherd connection")

    @property
    def has_ended(self) -> bool:
        return self.greeted.done() and self._channel is None

    async def _run(self, route: Route) -> None:
        failure: Exception = NotConnected(f"the scheduler pod of QueueServer {self._server} did not answer")
        try:
            async with route() as link:
                with contextlib.closing(link.channel), contextlib.suppress(ConnectionError, TimeoutError):
                    await self._converse(link)
        except Exception as error:
            failure = error
        finally:
            if not self.greeted.done():
                self.greeted.set_exception(failure)
                self.greeted.exception()  # its callers may all have given up

    async def _converse(self, link: Link) -> None:
        link.channel.post(0, Verb.CALL, [link.proven, link.key])
        async with asyncio.timeout(_GREETING_SECONDS):
            _, verb, answer = await link.channel.receive()
        if verb is Verb.ERROR:
            raise rebuild_error(*answer)
        self._channel = link.channel
        self.greeted.set_result((Level(answer[0]), Traits(*answer[1][: len(Traits._fields)])))
        try:
            while True:
                number, verb, answer = await link.channel.receive()
                if inbox := self._inboxes.get(number):
                    inbox.put_nowait((verb, answer))
        finally:
            self._channel = None
            for inbox in self._inboxes.values():
                inbox.put_nowait((Verb.STOP, None))

    async def answers(self, name: str, arguments: dict[str, Any]) -> AsyncGenerator[Any, None]:
        """Yield the items of a stream, or the one result of any other call."""
        lost = f"the connection to the scheduler pod of QueueServer {self._server} was lost"
        if not (channel := self._channel):
            raise NotConnected(lost)
        number, shape, verb = next(self._numbers), shape_of(name), Verb.ITEM
        inbox = self._inboxes[number] = asyncio.Queue()
        try:
            channel.post(number, Verb.CALL, [name, arguments])
            while verb is Verb.ITEM:
                verb, answer = await inbox.get()
                if verb is Verb.STOP:
                    raise Unreachable(lost)
                if verb is Verb.ERROR:
                    raise rebuild_error(*answer)
                if verb is Verb.ITEM:
                    channel.post(number, Verb.MORE)
                if verb is Verb.ITEM or not shape.is_stream:
                    yield shape.answer(answer)
        finally:
            del self._inboxes[number]
            if verb is Verb.ITEM:
                channel.post(number, Verb.STOP)


class AdminProxy(Admin):
    """It connects at its first call, and again at the first call after a loss. It never repeats a call."""

    def __init__(self, server: str, route: Route) -> None:
        self._server = server
        self._route = route
        self._connections: list[_Connection] = []
        # Until it has connected, a batch that fails has added nothing.
        self.traits = Traits(f"QueueServer {server}", adds_batches_atomically=True, deduplication=None)

    async def open(self, needed: Level) -> _Connection:
        if not self._connections or self._connections[-1].has_ended:
            closing = [each for each in self._connections if not each.task.done()]
            self._connections = [*closing, _Connection(self._server, self._route)]
        connection = self._connections[-1]
        level, self.traits = await asyncio.shield(connection.greeted)
        if level < needed:
            raise Denied(f"QueueServer {self._server}: you do not have {rights_for(self._server, needed)}")
        return connection

    async def reach(self) -> None:
        await self.open(Level.READ)

    async def aclose(self) -> None:
        tasks, self._connections = [each.task for each in self._connections], []
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _forwarder(name: str) -> Callable[..., Any]:
    async def stream(proxy: AdminProxy, arguments: dict[str, Any]) -> AsyncGenerator[Any, None]:
        connection = await proxy.open(CALLS[name].level)
        async with contextlib.aclosing(connection.answers(name, arguments)) as answers:
            async for answer in answers:
                yield answer

    async def only(answers: AsyncGenerator[Any, None]) -> Any:
        [result] = [answer async for answer in answers]
        return result

    def forward(proxy: AdminProxy, /, *values: object, **keywords: object) -> Any:
        shape = shape_of(name)
        answers = stream(proxy, shape.named(*values, **keywords))
        return answers if shape.is_stream else only(answers)

    return forward


for _name in CALLS:
    setattr(AdminProxy, _name, _forwarder(_name))
