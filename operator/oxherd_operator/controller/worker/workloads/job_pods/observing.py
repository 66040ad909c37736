"""Gathering what is known of each of a Worker's runs."""

import time
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from oxherd_api.errors import NotReady
from oxherd_api.kinds import JOB, Json, Key
from oxherd_api.worker import Worker
from oxherd_operator.controller.caches import Caches, owns
from oxherd_operator.controller.worker.workloads.job_pods import pods
from oxherd_operator.controller.worker.workloads.job_pods.run import Run
from oxherd_operator.kube.client import Client
from oxherd_operator.kube.events import latest_event
from oxherd_operator.manifests.job_pods import Terms

# In seconds. A healthy Job has its pod, and a healthy pod its first container, before the first look.
_FIRST_LOOK_AT_A_JOB, _FIRST_LOOK_AT_A_POD, _LONGEST_BETWEEN_LOOKS = 0.5, 10.0, 30.0
_MOST_LOOKS_A_PASS = 20


class _Look(NamedTuple):
    first_seen_at: float
    next_at: float
    warning: str | None = None


class RunObserver:
    """It remembers what Kubernetes tells only in an Event, or in its answer to a request."""

    def __init__(self, client: Client, caches: Caches) -> None:
        self._client, self._caches = client, caches
        self._looks: dict[Key, dict[str, _Look]] = {}  # by the Worker, then by the UID of a Job or a pod
        self._refusals: dict[Key, dict[str, NotReady]] = {}
        caches.by_kind[Worker.KIND].removal_listeners.append(self._forget)

    def _forget(self, worker: Json) -> None:
        self._looks.pop(Key.of(worker), None)
        self._refusals.pop(Key.of(worker), None)

    def note_refusal(self, worker: Key, job: str, refusal: NotReady) -> None:
        self._refusals.setdefault(worker, {})[job] = refusal

    async def runs_of(self, worker: Worker) -> list[Run]:
        """Its Jobs that have not been released, and those that its status names."""
        jobs = {
            job["metadata"]["name"]: job
            for job in self._caches.children(worker, JOB)
            if owns(worker, job) and Terms.of(job)
        }
        claims = {each.name: each for each in worker.status.claimed_jobs or ()}
        reports = {each.name: each for each in worker.status.job_pods or ()}
        refusals = {
            name: each
            for name, each in self._refusals.pop(worker.key, {}).items()
            if name in claims and name not in jobs
        }
        names = {*jobs, *reports, *refusals, *(name for name, claim in claims.items() if claim.released_at)}
        runs = [
            Run(
                name,
                jobs.get(name),
                self._caches.pods_of_job(Key(worker.key.namespace, name)),
                claims.get(name),
                reports.get(name),
                refusals.get(name),
            )
            for name in sorted(names)
        ]
        return await self._with_warnings(worker.key, runs)

    def next_look(self, worker: Key, now: datetime) -> datetime | None:
        moments = [look.next_at for look in self._looks.get(worker, {}).values()]
        return now + timedelta(seconds=max(0.1, min(moments) - time.monotonic())) if moments else None

    async def _with_warnings(self, worker: Key, runs: list[Run]) -> list[Run]:
        now, known = time.monotonic(), self._looks.get(worker, {})
        silent = {run.name: found for run in runs if (found := _silent_object(run))}
        uids = {name: body["metadata"]["uid"] for name, (body, _) in silent.items()}
        looks = {name: known.get(uids[name]) or _Look(now, now + wait) for name, (_, wait) in silent.items()}
        due = sorted((look.next_at, name) for name, look in looks.items() if look.next_at <= now)
        for _, name in due[:_MOST_LOOKS_A_PASS]:
            event, first_at = await latest_event(self._client, silent[name][0]), looks[name].first_seen_at
            warning = event.get("message") if event.get("type") == "Warning" else None
            looks[name] = _Look(first_at, now + min(now - first_at, _LONGEST_BETWEEN_LOOKS), warning)
        self._looks.pop(worker, None)
        if looks:
            self._looks[worker] = {uids[name]: look for name, look in looks.items()}
        return [replace(run, warning=looks[run.name].warning) if run.name in looks else run for run in runs]


def _silent_object(run: Run) -> tuple[Json, float] | None:
    """The Job or the pod whose status does not say why nothing runs, and how soon that is suspicious."""
    if run.report and run.report.state != "Pending":
        return None
    if run.pod:
        return (run.pod, _FIRST_LOOK_AT_A_POD) if pods.is_being_set_up(run.pod) else None
    if run.job and not (run.finished or run.job["spec"].get("suspend")):
        return run.job, _FIRST_LOOK_AT_A_JOB
    return None
