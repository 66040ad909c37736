"""oxherd worker --reload: the worker as a child process, which is replaced after each edit."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import watchfiles

log = logging.getLogger("oxherd")
CHILD_VARIABLE = "OXHERD_RELOADED"
_TICK_MS = 100


def is_child() -> bool:
    return CHILD_VARIABLE in os.environ


def stop_with_parent() -> None:
    """Otherwise a supervisor that is killed would leave its worker taking jobs, with code that grows old."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, args=[int(os.environ[CHILD_VARIABLE])], daemon=True).start()


def _start() -> subprocess.Popen[bytes]:
    # Bytecode is judged by its source's size and second, so it can hide a quick edit.
    own = {CHILD_VARIABLE: str(os.getpid()), "PYTHONDONTWRITEBYTECODE": "1"}
    # In a session of its own, it gets each Ctrl-C once, from us.
    return subprocess.Popen(
        [sys.executable, *sys.orig_argv[1:]], env=os.environ | own, start_new_session=True
    )


def supervise(folder: Path) -> int:
    """Watch the Python files under `folder`. Returns the last worker's exit code."""
    worker: subprocess.Popen[bytes] | None = None
    is_wanted, is_stopping = True, False

    def stop(*_: object) -> None:
        nonlocal is_stopping
        is_stopping = True
        if worker:
            worker.terminate()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, stop)
    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    for changes in watchfiles.watch(
        folder,
        watch_filter=watchfiles.PythonFilter(),
        rust_timeout=_TICK_MS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    ):
        if changes and not is_stopping:
            log.info(
                "%s has changed, so the worker restarts once its jobs end", min(path for _, path in changes)
            )
            is_wanted = True
            if worker:
                worker.terminate()  # a second one hands its jobs back
        if worker and (code := worker.poll()) is not None:
            if is_stopping:
                return code
            if not is_wanted:
                log.warning("the worker has exited with code %d, and starts again after an edit", code)
            worker = None
        if worker is None and is_stopping:
            break
        if worker is None and is_wanted:
            worker, is_wanted = _start(), False
            if is_stopping:
                worker.terminate()
    return 0
