"""Gathering what is known of each of a Worker's runs."""

import time
from collections.abc import Callable
from dataclasses import replace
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


class Observer:
    """It remembers what Kubernetes tells only in an Event, or in its answer to a request."""

    def __init__(self, client: Client, caches: Caches, clock: Callable[[], float] = time.monotonic) -> None:
        self._client, self._caches, self._clock = client, caches, clock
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

    def seconds_to_next_look(self, worker: Key) -> float | None:
        moments = [look.next_at for look in self._looks.get(worker, {}).values()]
        return max(0.1, min(moments) - self._clock()) if moments else None

    async def _with_warnings(self, worker: Key, runs: list[Run]) -> list[Run]:
        now, known = self._clock(), self._looks.get(worker, {})
        silent = {run.name: found for run in runs if (found := _silent_object(run))}
        bodies = {body["metadata"]["uid"]: body for body, _ in silent.values()}
        looks = {
            (uid := body["metadata"]["uid"]): known.get(uid) or _Look(now, now + first_look)
            for body, first_look in silent.values()
        }
        due = sorted((look.next_at, uid) for uid, look in looks.items() if look.next_at <= now)
        for _, uid in due[:_MOST_LOOKS_A_PASS]:
            event, first_seen_at = await latest_event(self._client, bodies[uid]), looks[uid].first_seen_at
            warning = event.get("message") if event.get("type") == "Warning" else None
            looks[uid] = _Look(first_seen_at, now + min(now - first_seen_at, _LONGEST_BETWEEN_LOOKS), warning)
        self._looks.pop(worker, None)
        if looks:
            self._looks[worker] = looks
        return [
            replace(run, warning=looks[silent[run.name][0]["metadata"]["uid"]].warning)
            if run.name in silent
            else run
            for run in runs
        ]


def _silent_object(run: Run) -> tuple[Json, float] | None:
    """The Job or the pod whose status does not say why nothing runs, and how soon that is suspicious."""
    if run.report and run.report.state != "Pending":
        return None
    if run.pod:
        return (run.pod, _FIRST_LOOK_AT_A_POD) if pods.is_being_set_up(run.pod) else None
    if run.job and not (run.finished or run.job["spec"].get("suspend")):
        return run.job, _FIRST_LOOK_AT_A_JOB
    return None
