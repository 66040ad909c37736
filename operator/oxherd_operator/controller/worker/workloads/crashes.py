"""Telling a Worker's pods which of them have crashed, so that no job is blamed for a lost node."""

from datetime import datetime, timedelta

from oxherd_api.kinds import Json
from oxherd_api.names import WORKER_CONTAINER
from oxherd_api.pod_status import is_alive
from oxherd_api.worker import Crash
from oxherd_backends.contract.crashes import MOST_CRASHES, CrashLog, lone_job_in
from oxherd_operator.controller.plan import Patch
from oxherd_operator.controller.rollout import UNKNOWN_ENDINGS, annotate, disruption_of, states_of
from oxherd_operator.manifests.worker_pods import CRASHES

_REMEMBERED = timedelta(days=1)


def recent_crashes(known: list[Crash], pods: list[Json], now: datetime) -> list[Crash]:
    """The status keeps them, since a pod shows only its last, and may be deleted."""
    seen = [*known, *(crash for pod in pods if not disruption_of(pod) for crash in _crashes_of(pod))]
    by_time = {(crash.at, crash.pod): crash for crash in seen if crash.at > now - _REMEMBERED}
    return [by_time[key] for key in sorted(by_time)[-MOST_CRASHES:]]


def _crashes_of(pod: Json) -> list[Crash]:
    """With no disruption, a container that has ended did so by itself, or was killed for its own limits."""
    endings = (state.get("terminated", {}) for state in states_of(pod, WORKER_CONTAINER))
    return [
        Crash(at=at, pod=pod["metadata"]["name"], lone_job=lone_job_in(ended.get("message", "")))
        for ended in endings
        if (at := ended.get("finishedAt")) and ended.get("reason") not in UNKNOWN_ENDINGS
    ]


def crash_log(crashes: list[Crash]) -> str | None:
    """The value of the pods' annotation."""
    log = CrashLog(tuple((int(1000 * crash.at.timestamp()), crash.pod, crash.lone_job) for crash in crashes))
    return str(log) if crashes else None


def crash_marks(crashes: list[Crash], pods: list[Json]) -> list[Patch]:
    wanted = crash_log(crashes)
    return [patch for pod in filter(is_alive, pods) for patch in annotate(pod, CRASHES, wanted)]
