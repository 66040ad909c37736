"""The worker as a process: signals, probes and the lock renewer around the loop."""

import asyncio
import contextlib
import logging
import os
import signal
from collections.abc import Callable, Coroutine
from typing import Any

import uvloop

from oxherd import collector
from oxherd.handlers.base import Handler
from oxherd.runtime.lock_renewal import LockRenewer, renewing_locks
from oxherd.runtime.pausing import PAUSE_FILE_VARIABLE, PauseFile, pausing_by_files
from oxherd.runtime.probes import serve_probes
from oxherd.runtime.worker import Worker, WorkerOptions
from oxherd_backends.backend import Backend
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.helpers.pod_report import RETIRING_FILE_VARIABLE
from oxherd_backends.registry import open_backend

log = logging.getLogger(__name__)
SHUTDOWN_HOOK_SECONDS = 3
WorkerFactory = Callable[[Backend, Handler, WorkerOptions], Worker]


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
    settings: ServerSettings,
    handler: Handler,
    options: WorkerOptions,
    probe_port: int | None,
    make_worker: WorkerFactory = Worker,
) -> None:
    backend = open_backend(settings)
    try:
        worker = make_worker(backend, handler, options)
        paused, retiring = (
            PauseFile(os.environ.get(each)) for each in (PAUSE_FILE_VARIABLE, RETIRING_FILE_VARIABLE)
        )
        if probe_port:
            checks = {"/livez": worker.is_live, "/readyz": worker.is_ready}
            serve_probes(
                probe_port, checks, worker.metrics.exposition, lambda: worker.report(retiring.content)
            )
        with pausing_by_files([paused, retiring], worker.set_paused):
            await handler.open()
            collector.tune_for_jobs(options.concurrency)
            try:
                with renewing_locks(settings, worker) as renewer:
                    _stop_on_signals(worker, renewer)
                    fields = {"queue": ", ".join(options.queues), "concurrency": options.concurrency}
                    log.info("worker started", extra=fields)
                    await worker.run()
            finally:
                await _close(handler)
    finally:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(backend.close(), 0.5)
    log.info("worker stopped")


def _stop_on_signals(worker: Worker, renewer: LockRenewer | None) -> None:
    loop = asyncio.get_running_loop()

    def stop(*_: object) -> None:
        if renewer:
            renewer.note_stopping()
        loop.call_soon_threadsafe(worker.stop)
        worker.stopping_switch.set()

    # `loop.add_signal_handler` is not used, because it would not run while a job blocks the loop.
    for stop_signal in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop_signal, stop)
        signal.siginterrupt(stop_signal, False)


async def _close(handler: Handler) -> None:
    try:
        async with asyncio.timeout(SHUTDOWN_HOOK_SECONDS):
            await handler.close()
    except Exception:
        log.exception("the handler did not shut down cleanly")
