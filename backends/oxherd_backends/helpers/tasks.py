"""Waiting for events and ending tasks."""

import asyncio
import contextlib
from collections.abc import Awaitable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


async def wait_at_most(seconds: float, event: asyncio.Event) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def cancel_and_wait(*tasks: asyncio.Future[Any] | None) -> None:
    """Their errors are dropped. None stands for a task that was never started."""
    started = [task for task in tasks if task]
    for task in started:
        task.cancel()
    await asyncio.gather(*started, return_exceptions=True)


async def until_first_ends(*work: Awaitable[object], patience: float | None = None) -> None:
    """For tasks that fail together: work that went on with one of them gone would go silent.

    The other tasks are cancelled, and get `patience` seconds to end.
    """
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=patience)


async def gather_to_the_end(calls: Iterable[Awaitable[T]]) -> list[T]:
    """As `asyncio.gather`, but the first failure is raised only once none of the calls is running."""
    results = []
    for result in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results
