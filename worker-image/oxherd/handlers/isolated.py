"""Python functions in child processes, each of which runs one call at a time and is used again."""

import asyncio
import contextlib
import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Sequence
from typing import Any, Self

from oxherd.handlers.attempt import Attempt
from oxherd.handlers.base import BadHandler, BatchBroken, Handler
from oxherd.handlers.channel import Channel, PortableDelivery
from oxherd.handlers.command import describe_exit, require_spare_descriptors
from oxherd.handlers.python import PythonCode
from oxherd.stopping import StoppingSwitch
from oxherd.tracing import current_trace
from oxherd_backends.contract.consuming import Failed, HandedBack, Outcome

log = logging.getLogger(__name__)

CANCEL_SECONDS = 1
CLOSE_SECONDS = 2
RESTART_SECONDS = 10
# A child that dies before it has read a job is replaced. After this many deaths, the job is taken to be the
# cause.
MOST_CHILDREN_FOR_A_CALL = 3


class _Child:
    def __init__(self, process: asyncio.subprocess.Process, channel: Channel) -> None:
        self.process = process
        self.has_received_call = self.lacked_a_thread = False
        self._channel = channel
        self._attempts: Sequence[Attempt] = ()
        self._answer: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._tasks = {asyncio.create_task(work) for work in (self._listen(), self._notice_exit())}

    @classmethod
    async def start(cls, code: PythonCode, switch: StoppingSwitch) -> Self:
        require_spare_descriptors()
        ours, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.callback(ours.close)
            descriptors = [theirs.fileno(), switch.descriptor]
            # -P keeps a user's file such as queue.py from hiding the standard library's too early.
            command = [sys.executable, "-P", "-m", "oxherd.handlers.child", *map(str, descriptors)]
            process = await asyncio.create_subprocess_exec(
                *command, pass_fds=descriptors, start_new_session=True
            )
            on_failure.pop_all()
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

    async def call(self, attempts: Sequence[Attempt], is_batch: bool) -> list[Outcome] | Failed:
        """An outcome for each job, or how the process died."""
        self.has_received_call = self.lacked_a_thread = False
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
        answer: list[Outcome] | Failed = self._answer.result()
        return answer

    async def _listen(self) -> None:
        while message := await self._channel.receive():
            if message[0] == "call":
                self._tasks.add(task := asyncio.create_task(self._serve(*message[1:])))
                task.add_done_callback(self._tasks.discard)
            elif message[0] == "received":
                self.has_received_call = True
            elif message[0] == "no thread":
                self.lacked_a_thread = True
            elif not self._answer.done():
                self._answer.set_result(message[1])

    async def _serve(self, number: int, method: str, arguments: tuple[Any, ...]) -> None:
        """A job's own methods, and its producer's, reach the backend through the worker."""
        try:
            if isinstance(arguments[0], PortableDelivery):
                arguments = (self._attempts[arguments[0].index].delivery, *arguments[1:])
            value = await getattr(self._attempts[0].services.calls, method)(*arguments)
        except Exception as error:
            value = error
        self._channel.send("reply", number, value)

    async def _notice_exit(self) -> None:
        code = await self.process.wait()
        await asyncio.sleep(0.05)  # for its last message
        if not self._answer.done():
            hint = ", perhaps for lack of memory" if code == -signal.SIGKILL else ""
            self._answer.set_result(Failed(f"the handler's process {describe_exit(code)}{hint}"))

    async def end(self, timeout: float) -> None:
        self._channel.close()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.process.wait(), timeout)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        await self.process.wait()
        for task in self._tasks:
            task.cancel()


class IsolatedHandler(Handler):
    """Children start in tasks of their own, because a start may take longer than a job or its timeout."""

    def __init__(self, code: PythonCode) -> None:
        self._code = code
        self._switch = StoppingSwitch()
        self._free: asyncio.LifoQueue[_Child | None] = asyncio.LifoQueue()
        """None tells a waiting call that no child can be started."""
        self._starting: set[asyncio.Task[None]] = set()
        self._waiting = self._busy = 0
        self._next_start = 0.0

    async def open(self) -> None:
        self._free.put_nowait(await _Child.start(self._code, self._switch))

    def announce_drain(self) -> None:
        self._switch.set()

    async def close(self) -> None:
        for task in self._starting:
            task.cancel()
        free = [self._free.get_nowait() for _ in range(self._free.qsize())]
        endings = (child.end(CLOSE_SECONDS) for child in free if child)
        await asyncio.gather(*self._starting, *endings, return_exceptions=True)

    async def run(self, attempt: Attempt) -> Outcome:
        return (await self._call([attempt], is_batch=False)).get(attempt, HandedBack())

    async def run_batch(self, attempts: Sequence[Attempt]) -> list[Outcome]:
        outcomes = await self._call(attempts, is_batch=True)
        return [outcomes.get(attempt, HandedBack()) for attempt in attempts]

    async def _call(self, attempts: Sequence[Attempt], is_batch: bool) -> dict[Attempt, Outcome]:
        """The outcomes of the jobs that reached a child."""
        for _ in range(MOST_CHILDREN_FOR_A_CALL):
            if (child := await self._take(attempts)) is None:
                return {}
            # A job of a batch may have ended during the wait, and be running elsewhere by now.
            if not (attempts := [attempt for attempt in attempts if not attempt.interruption]):
                self._free.put_nowait(child)
                return {}
            if isinstance(answer := await self._call_child(child, attempts, is_batch), list):
                if child.lacked_a_thread:
                    self.breaker.trip("a child process cannot start a thread")
                return dict(zip(attempts, answer, strict=True))
            if child.has_received_call:
                break
        assert isinstance(answer, Failed)
        if len(attempts) == 1:
            return {attempts[0]: answer}
        log.warning("%s, so its %d jobs run again in smaller batches", answer.reason, len(attempts))
        return dict.fromkeys(attempts, BatchBroken())

    async def _call_child(
        self, child: _Child, attempts: Sequence[Attempt], is_batch: bool
    ) -> list[Outcome] | Failed:
        self.breaker.reset()
        self._busy += 1
        try:
            return await child.call(attempts, is_batch)
        finally:
            self._busy -= 1
            if child.is_free:
                self._free.put_nowait(child)
            else:
                self._start_if_needed()  # a waiting call may have counted on this child
                await child.end(0)

    async def _take(self, attempts: Sequence[Attempt]) -> _Child | None:
        """None if the jobs should go back to the queue."""
        for attempt in attempts:
            attempt.waits_for_child = True
        while (child := await self._next_free()) and not child.is_free:
            await child.end(0)  # it died while it had nothing to do
        for attempt in attempts:
            attempt.waits_for_child = False
        return child

    async def _next_free(self) -> _Child | None:
        self._waiting += 1
        try:
            self._start_if_needed()
            return await self._free.get()
        finally:
            self._waiting -= 1

    def _start_if_needed(self) -> None:
        may_start = not self._busy or time.monotonic() >= self._next_start
        if may_start and self._free.qsize() + len(self._starting) < self._waiting:
            self._starting.add(asyncio.create_task(self._start()))

    async def _start(self) -> None:
        try:
            self._free.put_nowait(await _Child.start(self._code, self._switch))
        except Exception as error:
            self._note_failed_start(f"cannot start a child process: {error}")
        finally:
            self._starting.discard(asyncio.current_task())

    def _note_failed_start(self, cause: str) -> None:
        if self._busy or self._free.qsize():
            # Memory or file descriptors may suffice for these children and no more. The jobs share them.
            if (now := time.monotonic()) >= self._next_start:
                log.warning("%s; jobs wait for the children that are running", cause)
                self._next_start = now + RESTART_SECONDS
        elif len(self._starting) == 1:
            self.breaker.trip(cause)
            for _ in range(self._waiting):
                self._free.put_nowait(None)
