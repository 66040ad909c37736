"""An event loop in a thread of its own. It goes on while a handler blocks the caller's loop."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class LoopThread:
    def __init__(self, name: str, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._stopped = asyncio.Event()
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.run(self._stopped.wait())

    def post(self, call: Callable[..., object], *arguments: object) -> None:
        post(self.loop, call, *arguments)

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Await `work` from another loop. Cancelling this cancels it too."""
        # `run_coroutine_threadsafe` would cost a broker's worker a third of its speed.
        caller, tasks = asyncio.get_running_loop(), []
        ended: asyncio.Future[asyncio.Task[T]] = caller.create_future()

        def start() -> None:
            tasks.append(task := self.loop.create_task(work))
            task.add_done_callback(lambda _: post(caller, _resolve, ended, task))

        self.loop.call_soon_threadsafe(start)
        try:
            task = await ended
        except asyncio.CancelledError:
            self.post(lambda: tasks[0].cancel())
            raise
        return task.result()

    def stop(self, seconds: float) -> None:
        """Cancel the loop's tasks, and wait for at most so long until they have ended."""
        self.post(self._stopped.set)
        self._thread.join(seconds)


def _resolve(ended: asyncio.Future[asyncio.Task[T]], task: asyncio.Task[T]) -> None:
    if not ended.done():
        ended.set_result(task)


def post(loop: asyncio.AbstractEventLoop, call: Callable[..., object], *arguments: object) -> None:
    """Have a loop make a call, from any thread or a signal handler. A loop that has closed makes none."""
    try:  # noqa: SIM105 (`suppress` is slow, and each job comes this way)
        loop.call_soon_threadsafe(call, *arguments)
    except RuntimeError:
        pass
