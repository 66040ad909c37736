"""Serving `Admin`: one session for each connection, with its own level and its own backend.

The limits keep a slow or vanished caller from filling the memory of the process.
"""

import asyncio
import contextlib
import logging
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, NamedTuple

from pydantic import ValidationError

from oxherd_admin.access import caller_name
from oxherd_admin.calls import CALLS, Denied, Level
from oxherd_admin.service import Admin
from oxherd_admin.wire import LARGEST_REQUEST, SAME_RELEASE, Channel, Verb, describe_error, shape_of
from oxherd_backends.contract.errors import BackendError, NotConnected, Unsupported
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.helpers.model import explain
from oxherd_backends.registry import open_backend

log = logging.getLogger(__name__)
MOST_SESSIONS = 32
MOST_CALLS = 256
"""How many calls of one session may be under way."""
ITEMS_AHEAD = 32
"""How many items of a read are sent before the caller has taken them."""
_LARGEST_WITHOUT_JOBS = 2**20
_LARGEST_GREETING = 1024
_GREETING_SECONDS = 10
_LONGEST_LOGGED = 1024

Authorize = Callable[[Level | None, bytes], Awaitable[Level | None]]
"""It takes the level that a caller claims and the caller's key, and returns the level that the caller has."""


class _Running(NamedTuple):
    task: asyncio.Task[None]
    window: asyncio.Semaphore

    def stop(self) -> None:
        if not self.task.cancelling():  # a second time would interrupt its cleanup
            self.task.cancel()


class _Session:
    def __init__(self, channel: Channel, admin: Admin, level: Level, caller: str) -> None:
        self._channel = channel
        self._admin = admin
        self._level = level
        self._caller = caller
        self._running: dict[int, _Running] = {}

    async def run(self) -> None:
        largest = LARGEST_REQUEST if self._level is Level.ADMIN else _LARGEST_WITHOUT_JOBS
        try:
            self._channel.post(0, Verb.RESULT, [self._level, self._admin.traits])
            while True:
                number, verb, request = await self._channel.receive(largest)
                if running := self._running.get(number):
                    if verb is Verb.MORE:
                        running.window.release()
                    else:
                        running.stop()
                elif verb is Verb.CALL:
                    self._start(number, request)
                    await self._channel.drain()
        finally:
            for running in self._running.values():
                running.stop()
            await asyncio.gather(*(each.task for each in self._running.values()), return_exceptions=True)
            await self._admin.aclose()

    def _start(self, number: int, request: Any) -> None:
        if len(self._running) >= MOST_CALLS:
            refusal = NotConnected(f"one client may have {MOST_CALLS} calls at once in a scheduler pod")
            self._channel.post(number, Verb.ERROR, describe_error(refusal))
            return
        task = asyncio.create_task(self._answer(number, request))
        self._running[number] = _Running(task, asyncio.Semaphore(0))
        task.add_done_callback(lambda _: self._running.pop(number))

    async def _answer(self, number: int, request: Any) -> None:
        with contextlib.suppress(ConnectionError):
            try:
                self._channel.post(number, Verb.RESULT, await self._call(number, *_checked(request)))
            except Exception as error:
                if not isinstance(error, BackendError | UnicodeEncodeError | ConnectionError):
                    log.exception("A call of the administration service failed")
                self._channel.post(number, Verb.ERROR, describe_error(error))
            await self._channel.drain()

    async def _call(self, number: int, name: str, arguments: dict[str, Any]) -> object:
        level, outcome = CALLS[name].level, "interrupted"
        try:
            if level > self._level:
                raise Denied(f"{name} needs the level {level.name.lower()}")
            made = getattr(self._admin, name)(**arguments)
            result = await (self._stream(number, level, made) if shape_of(name).is_stream else made)
            outcome = "done"
            return result
        except Exception as error:
            outcome = type(error).__name__
            raise
        finally:
            if level > Level.READ:
                self._log_change(name, arguments, outcome)

    async def _stream(self, number: int, level: Level, items: Any) -> None:
        # A change waits after each step, so a caller who is cut off is in doubt about one step at most.
        ahead = ITEMS_AHEAD if level is Level.READ else 0
        async with contextlib.aclosing(items):
            async for item in items:
                self._channel.post(number, Verb.ITEM, item)
                await self._channel.drain()
                if ahead:
                    ahead -= 1
                else:
                    await self._running[number].window.acquire()

    def _log_change(self, name: str, arguments: dict[str, Any], outcome: str) -> None:
        """Jobs come in lists, so the plain arguments hold none of their data."""
        plain = {
            key: value[:_LONGEST_LOGGED] if isinstance(value, str) else value
            for key, value in arguments.items()
            if isinstance(value, str | int)
        }
        fields = {
            "call": name,
            "arguments": plain,
            "access": self._level.name.lower(),
            "caller": self._caller,
        }
        log.info("Change by a user: %s", name, extra=fields | {"outcome": outcome})


def _checked(request: Any) -> tuple[str, dict[str, Any]]:
    try:
        name, given = request
        shape, arguments = shape_of(name), {}
        for key, value in shape.named(**given).items():
            arguments[key] = shape.argument(key, value)
    except ValidationError as error:
        raise BackendError(explain(error, key)) from None
    except (KeyError, TypeError, ValueError):
        raise Unsupported(f"the scheduler pod has no such call: {SAME_RELEASE}") from None
    return name, arguments


async def _converse(channel: Channel, settings: ServerSettings, authorize: Authorize) -> None:
    with contextlib.closing(channel), contextlib.suppress(ConnectionError, TimeoutError):
        async with asyncio.timeout(_GREETING_SECONDS):
            *_, greeting = await channel.receive(_LARGEST_GREETING)
        match greeting:
            case [None | Level.MEND | Level.ADMIN as claimed, bytes(key)]:
                try:
                    if not (level := await authorize(claimed and Level(claimed), key)):
                        raise Denied("the scheduler pod serves nothing without a key")
                    admin = Admin(open_backend(settings))
                except BackendError as error:
                    channel.post(0, Verb.ERROR, describe_error(error))
                else:
                    await _Session(channel, admin, level, caller_name(key)).run()


@contextlib.asynccontextmanager
async def serving(settings: ServerSettings, authorize: Authorize, port: int) -> AsyncIterator[None]:
    """It listens on loopback, which other pods cannot reach. The API server has checked whoever does."""
    sessions: dict[asyncio.Task[None], Channel] = {}

    async def admit(claimed: Level | None, key: bytes) -> Level | None:
        if len(sessions) > MOST_SESSIONS:
            raise NotConnected(f"the scheduler pod serves {MOST_SESSIONS} clients already")
        return await authorize(claimed, key)

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(_converse(channel := Channel(reader, writer), settings, admit))
        sessions[task] = channel
        task.add_done_callback(sessions.pop)

    listener = await asyncio.start_server(accept, "127.0.0.1", port)
    try:
        yield
    finally:
        listener.close()
        for channel in sessions.values():
            channel.close()
        await asyncio.gather(*sessions, return_exceptions=True)


async def serve_reads_on_standard_streams(settings: ServerSettings) -> None:
    """For a caller who has come by `kubectl exec`. A change made this way would appear in no log."""

    async def authorize(*_: object) -> Level:
        return Level.READ

    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
    pipe = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), sys.stdout
    )
    await _converse(Channel(reader, asyncio.StreamWriter(*pipe, None, loop)), settings, authorize)
