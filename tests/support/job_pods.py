"""Jobs and pods of `podPerJob` as Kubernetes shows them, and the operator's plan for them."""

from dataclasses import replace
from datetime import timedelta

from oxherd_api.pod_per_job import ClaimedJob
from oxherd_operator.controller.plan import status_from_plan
from oxherd_operator.controller.worker.plan import WorkerFacts, plan_worker
from oxherd_operator.controller.worker.workloads.job_pods.workload import JobPods
from oxherd_operator.manifests import job_pods
from tests.support.manifests import queue_server, worker, worker_container
from tests.support.objects import IMAGES, NOW, outcome, parsed, reported, stored

SECOND = timedelta(seconds=1)
SERVER = parsed(queue_server())
REACHABLE = reported("BackendReachable", True, "Connected")
ANY_IMAGE = {"handler": None, "template": worker_container(image="ffmpeg")}
GRACE = 315


def after(seconds):
    return NOW + seconds * SECOND


def at(seconds):
    return after(seconds).isoformat()


def claim(name="one", job_id="1", job_name="job", **fields):
    return ClaimedJob(
        name=name, queue="emails", job_id=job_id, job_name=job_name, attempt=1, ticket="t", **fields
    )


def job(name="one", claimed=True, server=SERVER, status=None, **spec):
    resource = parsed(worker(**{"podPerJob": {"startTimeout": "1m"}} | spec))
    blueprint = job_pods.Blueprint(resource, server, IMAGES, "code")
    return stored(job_pods.job(blueprint, name, claim(name) if claimed else None), status)


def condition(type_, holds, seconds=0, **fields):
    return {"type": type_, "status": str(holds), "lastTransitionTime": at(seconds), **fields}


def exited(code, reason="Error", began=0, ended=5, message="the\x1b end"):
    times = {"startedAt": at(began), "finishedAt": at(ended)}
    return {"terminated": {"exitCode": code, "reason": reason, "message": message, **times}}


def pod(
    code=None, reason="Error", conditions=(), holder=None, deleted=None, state=None, ready=True, **status
):
    """It runs, or has exited with `code` after 5 s. `deleted` is the second of its deletion."""
    state = state or ({"running": {"startedAt": at(0)}} if code is None else exited(code, reason))
    code = state.get("terminated", {}).get("exitCode")
    phase = "Running" if code is None else "Failed" if code else "Succeeded"
    own = {"name": "worker", "image": "ffmpeg", "ready": ready and "running" in state, "state": state}
    containers = {
        "containerStatuses": [own],
        "initContainerStatuses": [{"name": "oxherd-holder", "ready": True, "state": {}} | (holder or {})],
    }
    going = {"deletionTimestamp": at(deleted + GRACE), "deletionGracePeriodSeconds": GRACE} if deleted else {}
    metadata = {"name": "one-abcde", "namespace": "shop", "uid": "p", "creationTimestamp": at(0), **going}
    return {
        "metadata": metadata | {"labels": {"oxherd.dev/busy": "true"}, "annotations": {}},
        "spec": {"nodeName": "node-1", "terminationGracePeriodSeconds": GRACE},
        "status": {"phase": phase, "conditions": list(conditions), **containers, **status},
    }


def unplaced(reason="Unschedulable"):
    conditions = [condition("PodScheduled", False, reason=reason, message="no GPU")]
    return pod() | {"spec": {}, "status": {"phase": "Pending", "conditions": conditions}}


class Operator:
    """It keeps the status from one pass to the next."""

    def __init__(self, server=SERVER, **spec):
        self.manifest, self.server = worker(**{"podPerJob": {"startTimeout": "1m"}} | spec), server
        self.status, self.reports = {"conditions": []}, {}

    def look(self, seconds, *runs, claims=(), **others):
        now, claims = after(seconds), [*(each.claim for each in runs if each.claim), *claims]
        status = self.status | {"claimedJobs": claims, **others}
        resource = parsed(self.manifest, REACHABLE, *status.pop("conditions"), status=status)
        runs = [replace(each, report=self.reports.get(each.name)) for each in runs]
        workload = JobPods.of(resource, self.server, runs, IMAGES, "code", now)
        self.plan = plan_worker(resource, WorkerFacts(self.server, workload), now)
        self.status = status_from_plan(resource, self.plan, now).to_json()
        self.reports = {each.name: each for each in self.plan.status["job_pods"] or ()}
        self.outcome = outcome(resource, self.plan)
        self.created = [each["metadata"]["name"] for each in self.plan.creations]
        self.deleted = [each.kind.name for each in self.plan.deletions]
        return self
