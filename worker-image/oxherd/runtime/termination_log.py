"""The file that Kubernetes shows as the reason why this container ended."""

import contextlib
import os
from pathlib import Path

from oxherd_backends.contract.crashes import CRASHES_FILE_VARIABLE, CrashLog

VARIABLE = "OXHERD_TERMINATION_LOG"


def write_termination_log(message: str) -> None:
    if path := os.environ.get(VARIABLE):
        with contextlib.suppress(OSError):
            Path(path).write_text(message, encoding="utf-8", errors="replace")


def read_crashes() -> CrashLog | None:
    """A pod that cannot name the job that it runs alone would never see that job blamed, so it has no log."""
    can_name_jobs = os.access(os.environ.get(VARIABLE, ""), os.W_OK)
    return CrashLog.read(os.environ.get(CRASHES_FILE_VARIABLE)) if can_name_jobs else None
