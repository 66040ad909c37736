"""An event loop whose clock jumps to the next timer, with its thread's clocks following it."""

import asyncio
import contextvars
import functools
import selectors
import threading
import time
from unittest import mock

EPOCH = 1_800_000_000
PROCESS = contextvars.ContextVar("the simulated process that a task belongs to", default=None)


class _NoWaiting(selectors.SelectSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "every task is waiting, and no timer is set"
        self.now += timeout
        return []


class _Loop(asyncio.SelectorEventLoop):
    def time(self):
        return self._selector.now

    def _write_to_self(self):
        """There is no other thread to wake it."""


def _task(loop, work, context=None):
    task = asyncio.Task(work, loop=loop, context=context)
    if process := PROCESS.get():
        process.tasks.add(task)
        task.add_done_callback(process.tasks.discard)
    return task


def _in_this_thread(virtual, real):
    """Other tests' servers run in threads, and their timers must not go by the virtual clock."""
    owner = threading.get_ident()
    return lambda: virtual() if threading.get_ident() == owner else real()


def run_on_virtual_time(work):
    loop = _Loop(_NoWaiting())
    loop.set_task_factory(_task)
    clocks = {
        "monotonic": loop.time,
        "time": lambda: EPOCH + loop.time(),
        "time_ns": lambda: int((EPOCH + loop.time()) * 10**9),
    }
    clocks = {name: _in_this_thread(clock, getattr(time, name)) for name, clock in clocks.items()}
    with (
        mock.patch.multiple("time", **clocks),
        # A broker's consumers would otherwise run in a thread of their own, on real time.
        mock.patch.multiple(
            "oxherd_backends.brokers.engine.driver", LoopThread=SameThread, uvloop=mock.Mock()
        ),
        asyncio.Runner(loop_factory=lambda: loop) as runner,
    ):
        return runner.run(work)


def on_virtual_time(test):
    """Run an async test on virtual time. Tasks that it leaves behind are cancelled."""

    @functools.wraps(test)
    def run(*arguments, **fixtures):
        run_on_virtual_time(test(*arguments, **fixtures))

    return run


class SameThread:
    """Stands in for a `LoopThread`."""

    def __init__(self, *_):
        self.post = asyncio.get_running_loop().call_soon

    async def run(self, work):
        return await asyncio.create_task(work)

    def stop(self, seconds):
        pass
