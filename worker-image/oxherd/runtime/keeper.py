"""Keeps the locks of running jobs, from a thread and a connection of its own.

A handler that blocks the event loop therefore keeps its job. Quick jobs never need it, so the
connection is opened only when a job has run for a while.
"""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Iterator

from oxherd.runtime.attempt import Attempt
from oxherd_backends.consuming import CANCELLED, Hold
from oxherd_backends.errors import BackendError
from oxherd_backends.registry import open_backend
from oxherd_backends.seam import Backend
from oxherd_backends.settings import ServerSettings

log = logging.getLogger(__name__)

RENEW_SECONDS = 2


@contextlib.contextmanager
def keeping_locks(settings: ServerSettings, attempts: set[Attempt]) -> Iterator[None]:
    worker_loop, loop = asyncio.get_running_loop(), asyncio.new_event_loop()
    keeping = loop.create_task(_keep(settings, attempts, worker_loop))

    def run() -> None:
        with contextlib.closing(loop), contextlib.suppress(asyncio.CancelledError):
            loop.run_until_complete(keeping)

    thread = threading.Thread(target=run, name="oxherd-locks", daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(keeping.cancel)
        thread.join(0.3)


async def _keep(
    settings: ServerSettings, attempts: set[Attempt], worker_loop: asyncio.AbstractEventLoop
) -> None:
    backend = open_backend(settings)
    try:
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            try:
                await _renew(backend, attempts, worker_loop)
            except BackendError as error:
                log.debug("cannot renew locks: %s", error)  # the worker reports outages
            except Exception:
                log.exception("cannot renew locks")
    finally:
        await backend.close()


async def _renew(backend: Backend, attempts: set[Attempt], worker_loop: asyncio.AbstractEventLoop) -> None:
    cutoff = time.monotonic() - RENEW_SECONDS / 2
    by_queue: dict[str, list[Attempt]] = {}
    for attempt in attempts.copy():
        if attempt.started < cutoff and not attempt.settled:
            by_queue.setdefault(attempt.delivery.queue, []).append(attempt)
    for due in by_queue.values():
        for attempt, hold in zip(due, await backend.hold([a.delivery for a in due]), strict=True):
            # A job whose lock is lost runs on: if the server lost its data, this is its only run.
            if hold is Hold.CANCELLED:
                worker_loop.call_soon_threadsafe(attempt.interrupt, CANCELLED)
