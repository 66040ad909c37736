"""Python functions in child processes, each of which runs one call at a time and is used again."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
from collections.abc import Sequence
from typing import Any, Self

from oxherd.handlers.base import BadHandler, Handler
from oxherd.handlers.channel import Channel, PortableDelivery
from oxherd.handlers.command import describe_exit
from oxherd.handlers.python import PythonCode
from oxherd.runtime.attempt import Attempt
from oxherd.runtime.tracing import current_trace
from oxherd_backends.consuming import Failed, Outcome

CANCEL_SECONDS = 1
CLOSE_SECONDS = 2


class _Child:
    def __init__(self, process: asyncio.subprocess.Process, channel: Channel) -> None:
        self.process = process
        self._channel = channel
        self._attempts: Sequence[Attempt] = ()
        self._answer: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._tasks = {asyncio.create_task(work) for work in (self._listen(), self._notice_exit())}

    @classmethod
    async def start(cls, code: PythonCode) -> Self:
        ours, theirs = socket.socketpair()
        with theirs:
            # -P keeps a user's file such as queue.py from hiding the standard library's too early.
            command = [sys.executable, "-P", "-m", "oxherd.handlers.child", str(theirs.fileno())]
            process = await asyncio.create_subprocess_exec(
                *command, pass_fds=[theirs.fileno()], start_new_session=True
            )
        child = cls(process, await Channel.over(ours))
        child._channel.send(code)
        try:
            if (problem := await child._answer) is not None:
                raise BadHandler(problem.reason)
        except BaseException:
            await child.end(0)
            raise
        return child

    @property
    def is_free(self) -> bool:
        return self._answer.done() and self.process.returncode is None

    async def call(self, attempts: Sequence[Attempt], is_batch: bool) -> list[Outcome]:
        self._attempts, self._answer = attempts, asyncio.get_running_loop().create_future()
        self._channel.send(
            "run",
            [PortableDelivery.of(a.delivery, n) for n, a in enumerate(attempts)],
            is_batch,
            dict(current_trace.get()),
        )
        try:
            await asyncio.wait([self._answer])
        except asyncio.CancelledError:
            self._channel.send("cancel")
            await asyncio.wait([self._answer], timeout=CANCEL_SECONDS)
            raise
        answer = self._answer.result()
        return answer if isinstance(answer, list) else [answer] * len(attempts)

    async def _listen(self) -> None:
        while message := await self._channel.receive():
            if message[0] == "call":
                self._tasks.add(task := asyncio.create_task(self._serve(*message[1:])))
                task.add_done_callback(self._tasks.discard)
            elif not self._answer.done():
                self._answer.set_result(message[1])

    async def _serve(self, number: int, method: str, arguments: tuple[Any, ...]) -> None:
        """A job's own methods, and its producer's, reach the backend through the worker."""
        try:
            if isinstance(arguments[0], PortableDelivery):
                attempt = self._attempts[arguments[0].place]
                value = await getattr(attempt.services.consumer, method)(attempt.delivery, *arguments[1:])
            else:
                value = await getattr(self._attempts[0].services.producer.publisher, method)(*arguments)
        except Exception as error:
            value = error
        self._channel.send("reply", number, value)

    async def _notice_exit(self) -> None:
        code = await self.process.wait()
        await asyncio.sleep(0.05)  # for its last message
        if not self._answer.done():
            hint = ", perhaps for lack of memory" if code == -signal.SIGKILL else ""
            self._answer.set_result(Failed(f"the handler's process {describe_exit(code)}{hint}"))

    async def end(self, patience: float) -> None:
        self._channel.close()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.process.wait(), patience)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        await self.process.wait()
        for task in self._tasks:
            task.cancel()


class IsolatedHandler(Handler):
    """A child's start belongs to no job: it may take longer than one, or than its timeout."""

    def __init__(self, code: PythonCode) -> None:
        self._code = code
        self._free: asyncio.LifoQueue[_Child | Exception] = asyncio.LifoQueue()
        self._starting: set[asyncio.Task[None]] = set()
        self._waiting = 0

    async def open(self) -> None:
        self._free.put_nowait(await _Child.start(self._code))

    async def close(self) -> None:
        for task in self._starting:
            task.cancel()
        free = [self._free.get_nowait() for _ in range(self._free.qsize())]
        endings = (child.end(CLOSE_SECONDS) for child in free if isinstance(child, _Child))
        await asyncio.gather(*self._starting, *endings, return_exceptions=True)

    async def run(self, attempt: Attempt) -> Outcome:
        return (await self._call([attempt], is_batch=False))[0]

    async def run_batch(self, attempts: Sequence[Attempt]) -> list[Outcome]:
        return await self._call(attempts, is_batch=True)

    async def _call(self, attempts: Sequence[Attempt], is_batch: bool) -> list[Outcome]:
        while not (child := await self._take()).is_free:  # it died while it had nothing to do
            await child.end(0)
        try:
            return await child.call(attempts, is_batch)
        finally:
            if child.is_free:
                self._free.put_nowait(child)
            else:
                await child.end(0)

    async def _take(self) -> _Child:
        self._waiting += 1
        if self._free.qsize() + len(self._starting) < self._waiting:
            self._starting.add(asyncio.create_task(self._start()))
        try:
            if isinstance(child := await self._free.get(), Exception):
                raise child
            return child
        finally:
            self._waiting -= 1

    async def _start(self) -> None:
        try:
            self._free.put_nowait(await _Child.start(self._code))
        except Exception as error:
            if self._free.qsize() + len(self._starting) <= self._waiting:  # a call counted on this child
                self._free.put_nowait(error)
        finally:
            self._starting.discard(asyncio.current_task())
