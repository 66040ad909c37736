"""The worker as a process: signals, probes and the lock keeper around the loop."""

import asyncio
import contextlib
import gc
import logging
import signal
from collections.abc import Coroutine
from typing import Any

import uvloop

from oxherd.handlers.base import Handler
from oxherd.runtime.keeper import keeping_locks
from oxherd.runtime.probes import serve_probes
from oxherd.runtime.worker import Worker, WorkerOptions
from oxherd_backends.registry import open_backend
from oxherd_backends.settings import ServerSettings

log = logging.getLogger(__name__)
SHUTDOWN_HOOK_SECONDS = 3
OBJECTS_OF_A_JOB = 100


def run_until_interrupted(main: Coroutine[Any, Any, None]) -> None:
    # Not uvloop.run: its clean-up would wait for ever on a handler that ignores cancellation.
    loop = uvloop.new_event_loop()
    task = loop.create_task(main)
    try:
        while not task.done():
            with contextlib.suppress(SystemExit):  # asyncio lets it out of any task, a handler's too
                loop.run_until_complete(task)
        task.result()
    except KeyboardInterrupt:
        if task.cancel():
            loop.run_until_complete(asyncio.wait([task], timeout=SHUTDOWN_HOOK_SECONDS))
        raise


async def work(
    settings: ServerSettings, handler: Handler, options: WorkerOptions, probe_port: int | None
) -> None:
    backend = open_backend(settings)
    try:
        worker = Worker(backend, handler, options)
        if probe_port:
            serve_probes(
                probe_port, {"/livez": worker.is_live, "/readyz": worker.is_ready}, worker.tally.exposition
            )
        await handler.open()
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(stop_signal, worker.stop)
        _calm_the_collector(options.concurrency)
        log.info(
            "worker started", extra={"queue": ", ".join(options.queues), "concurrency": options.concurrency}
        )
        try:
            with keeping_locks(settings, worker.attempts):
                await worker.run()
        finally:
            await _close(handler)
    finally:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(backend.close(), 0.5)
    log.info("worker stopped")


def _calm_the_collector(concurrency: int) -> None:
    """Or it would search the running jobs, and all that was imported, for garbage again and again."""
    gc.freeze()
    youngest, *older = gc.get_threshold()
    if youngest:  # a handler may have turned it off
        gc.set_threshold(max(youngest, OBJECTS_OF_A_JOB * concurrency), *older)


async def _close(handler: Handler) -> None:
    try:
        async with asyncio.timeout(SHUTDOWN_HOOK_SECONDS):
            await handler.close()
    except Exception:
        log.exception("the handler did not shut down cleanly")
