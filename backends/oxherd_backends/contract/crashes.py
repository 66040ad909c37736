"""The crashes that Kubernetes has seen in a Worker's pods. The operator writes them, and workers read them.

A backend shows only that a worker vanished. If Kubernetes saw no container crash, the cause was a lost node,
an eviction, a preemption or the network, and no job is to blame.
"""

import hashlib
import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

CRASHES_FILE_VARIABLE = "OXHERD_CRASHES_FILE"
MOST_CRASHES = 20
# Kubernetes gives whole seconds, and the clocks of two nodes differ a little.
_SLACK_MS = 2000
_LONE_JOB = re.compile(r'"alone": "([0-9a-f]{12})"')


def job_mark(queue: str, job_id: str) -> str:
    return hashlib.sha256(json.dumps([queue, job_id]).encode()).hexdigest()[:12]


def lone_job_message(queue: str, job_id: str) -> str:
    """A container's termination message for as long as it runs a job alone. It is a line of the log."""
    said = f"the worker ended while it ran job {job_id[:200]} alone"
    return json.dumps({"level": "ERROR", "message": said, "alone": job_mark(queue, job_id)})


def lone_job_in(termination_message: str) -> str | None:
    return found[1] if (found := _LONE_JOB.search(termination_message)) else None


@dataclass(frozen=True)
class CrashLog:
    crashes: tuple[tuple[int, str, str | None], ...] = ()
    """For each of the latest crashes: its time, its pod, and the mark of a job that was running alone."""

    def __str__(self) -> str:
        return json.dumps(self.crashes, separators=(",", ":"))

    @classmethod
    def read(cls, path: str | None) -> "CrashLog | None":
        """None if there is no log, as outside Kubernetes."""
        try:
            entries = json.loads(Path(path).read_bytes() or b"[]") if path else None
            return None if entries is None else cls(tuple((int(at), pod, job) for at, pod, job in entries))
        except (OSError, TypeError, ValueError):
            return None

    def count(self, since: int, where: str | None = None) -> float:
        """How many crashes there can have been since a time. `where` is a pod's name or a job's mark."""
        recent = [places for at, *places in self.crashes if at >= since - _SLACK_MS]
        if len(recent) >= MOST_CRASHES:  # older ones have been dropped
            return math.inf
        return sum(not where or where in places for places in recent)


ReadCrashes = Callable[[], CrashLog | None]
