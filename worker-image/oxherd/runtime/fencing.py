"""Noticing that this node is cut off, so that its job ends before another pod is given it.

A claim that cannot be renewed may only mean that the backend is down, and then no other pod can take the job
either. A second address, the witness, tells the two cases apart.
"""

import contextlib
import logging
import os
import signal
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from oxherd_backends.contract.job_pods import ExitCode

log = logging.getLogger(__name__)

Address = tuple[str, int]
FENCE_SECONDS = 40.0
CONNECT_SECONDS = 2


def watch_for_isolation(witness: Address, renewed_at: Callable[[], float], fence: Callable[[], None]) -> None:
    """Call `fence`, from a thread, once neither the backend nor the witness has answered for 40 s."""

    def watch() -> None:
        heard_at = time.monotonic()
        while True:
            time.sleep(FENCE_SECONDS / 40)
            heard_at, now = max(heard_at, renewed_at()), time.monotonic()
            if now - heard_at < FENCE_SECONDS / 8:
                continue
            if _answers(witness):
                heard_at = now
            elif time.monotonic() - max(heard_at, renewed_at()) >= FENCE_SECONDS:
                break
        fence()

    threading.Thread(target=watch, name="oxherd-fence", daemon=True).start()


def _answers(witness: Address) -> bool:
    try:
        socket.create_connection(witness, CONNECT_SECONDS).close()
    except OSError:
        return False
    return True


def report_isolation() -> None:
    log.error("ending the job: neither the backend nor the witness has answered for %g s", FENCE_SECONDS)


def end_process() -> NoReturn:
    """Exit with no clean-up, since nothing else ends a thread or a handler that blocks the loop."""
    try:
        _kill_descendants()
        report_isolation()
    finally:
        os._exit(ExitCode.CLAIM_LOST)


def _kill_descendants() -> None:
    """Commands and isolated handlers have sessions of their own, and would outlive the worker."""
    children = defaultdict(list)
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, ValueError):  # it has just ended
            _, parent, *_ = stat.read_bytes().rpartition(b")")[2].split()
            children[int(parent)].append(int(stat.parent.name))
    doomed = list(children[os.getpid()])
    for pid in doomed:
        doomed += children.pop(pid, ())
        for kill in (os.killpg, os.kill):  # a group also has the orphans of its leader's children
            with contextlib.suppress(OSError):
                kill(pid, signal.SIGKILL)
