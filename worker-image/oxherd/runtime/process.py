"""The worker as a process: signals, probes and the lock renewer around the loop."""

import asyncio
import atexit
import contextlib
import logging
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

import uvloop

from oxherd import collector
from oxherd.handlers.base import BadHandler, Handler
from oxherd.runtime.lock_renewal import LockRenewer, renewing_locks
from oxherd.runtime.one_job import ClaimedJobWorker, OneJobWorker
from oxherd.runtime.pausing import PAUSE_FILE_VARIABLE, PauseFile, pausing_by_files
from oxherd.runtime.probes import serve_probes
from oxherd.runtime.termination_log import write_termination_log
from oxherd.runtime.worker import Worker, WorkerOptions
from oxherd_backends.backend import Backend
from oxherd_backends.contract.errors import BackendError, JobLost
from oxherd_backends.contract.job_pods import ExitCode
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.helpers.pod_report import RETIRING_FILE_VARIABLE
from oxherd_backends.registry import open_backend

log = logging.getLogger(__name__)
SHUTDOWN_HOOK_SECONDS = 3
THREADS_EXIT_SECONDS = 0.5


def run_to_exit(main: Callable[[], Coroutine[Any, Any, int]], is_for_one_job: bool) -> int:
    """Returns the process's exit code. `main` is called before the loop runs, so it may load a handler."""
    code = 0
    try:
        code = _run_until_interrupted(main())
    except KeyboardInterrupt:
        logging.getLogger("oxherd").info("worker stopped before it had started")
    except (BadHandler, BackendError, OSError) as error:
        code = 1
        if is_for_one_job:
            code = ExitCode.CLAIM_LOST if isinstance(error, JobLost) else ExitCode.CANNOT_START
        logging.getLogger("oxherd").error("%s", error, exc_info=error.__cause__)
        write_termination_log(str(error))
    _force_exit_soon(code)
    return code


def _force_exit_soon(code: int) -> None:
    """Python would wait for a handler's thread that still runs, although its job has been handed back."""
    sys.stdout.flush()
    forced_exit = threading.Timer(THREADS_EXIT_SECONDS, os._exit, [code])
    forced_exit.daemon = True
    forced_exit.start()
    # This runs after the threads have ended and before the handler's own atexit hooks, which are then not
    # cut short.
    atexit.register(forced_exit.cancel)


def _run_until_interrupted(main: Coroutine[Any, Any, int]) -> int:
    # Not uvloop.run: its clean-up would wait for ever on a handler that ignores cancellation.
    loop = uvloop.new_event_loop()
    task = loop.create_task(main)
    try:
        while not task.done():
            with contextlib.suppress(SystemExit):  # asyncio lets it out of any task, a handler's too
                loop.run_until_complete(task)
        return task.result()
    except KeyboardInterrupt:
        if task.cancel():
            loop.run_until_complete(asyncio.wait([task], timeout=SHUTDOWN_HOOK_SECONDS))
        raise


@contextlib.asynccontextmanager
async def opened(settings: ServerSettings) -> AsyncIterator[Backend]:
    backend = open_backend(settings)
    try:
        yield backend
    finally:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(backend.close(), 0.5)


async def work(settings: ServerSettings, handler: Handler, options: WorkerOptions) -> int:
    kind = ClaimedJobWorker if options.ticket else OneJobWorker if options.is_for_one_job else Worker
    async with opened(settings) as backend:
        worker = kind(backend, handler, options)
        paused, retiring = (
            PauseFile(os.environ.get(each)) for each in (PAUSE_FILE_VARIABLE, RETIRING_FILE_VARIABLE)
        )
        if port := options.probe_port:
            checks = {"/livez": worker.is_live, "/readyz": worker.is_ready}
            serve_probes(port, checks, worker.metrics.exposition, lambda: worker.report(retiring.content))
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
    log.info("worker stopped")
    return 0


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
