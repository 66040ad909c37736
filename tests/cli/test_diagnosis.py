"""What `oxherd doctor` concludes from its evidence."""

from dataclasses import replace
from datetime import timedelta

import pytest

from oxherd_admin.survey import SeenQueue, Survey
from oxherd_api.errors import TerminalError
from oxherd_api.worker import WorkerSpec
from oxherd_cli.diagnosis import Evidence, Level, Outline, diagnose, verdict
from tests.support.manifests import queue_server, worker
from tests.support.objects import NOW, parsed, reported

pytestmark = pytest.mark.unit

ALL_CLEAR = "Nothing keeps it from consuming."
POD = "mailer-worker-5d9c7b6f4-x7k2p"


def pod(ready=True, seconds=600, state=None, **metadata):
    since = (NOW - timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {
        "metadata": {"name": POD, **metadata},
        "status": {
            "conditions": [{"type": "Ready", "status": str(ready), "lastTransitionTime": since}],
            "containerStatuses": [{"name": "worker", "ready": ready, "state": state or {"running": {}}}],
        },
    }


def evidence(*conditions, spec=None, status=None, server=None, pods=None, queues=None, **more):
    healthy = {
        "observedGeneration": 1,
        "conditions": list(conditions) or [reported("Ready", True, "Running")],
        "queue": {"waiting": 0, "active": 0, "delayed": 0},
        "revision": {"hash": "a", "state": "Started"},
    }
    found = Evidence(
        worker=parsed(worker(**spec or {}), status=healthy | (status or {})),
        server=parsed(queue_server(), status=server),
        pods=[pod()] if pods is None else pods,
        workers=[],
        survey=Survey({"emails": SeenQueue()} | (queues or {})),
        now=NOW,
    )
    return replace(found, **more)


def said(found, level=Level.PROBLEM):
    findings = diagnose(found)
    text = "\n".join(finding.text for finding in findings if finding.level is level)
    assert not (text and level is not Level.NOTE and verdict(findings) == ALL_CLEAR)
    return text


def is_all_clear(found):
    return verdict(diagnose(found)) == ALL_CLEAR


def test_a_healthy_worker_is_all_clear_awake_or_asleep():
    assert is_all_clear(evidence())
    assert is_all_clear(evidence(spec={"autoscaling": {}}, pods=[]))
    assert is_all_clear(evidence(pods=[pod(), pod(ready=False, deletionTimestamp="now")]))


def test_any_false_condition_is_explained_once_by_its_message():
    silent = reported("CountsCurrent", False, "SchedulerSilent", "The scheduler pod is silent")
    found = evidence(
        silent,
        reported("Stalled", False, "Running"),
        server={"conditions": [silent, reported("YetUnknown", False, "Odd", "look here")]},
    )
    assert said(found).splitlines() == [
        "Worker mailer has CountsCurrent=False (SchedulerSilent): The scheduler pod is silent",
        "QueueServer jobs has YetUnknown=False (Odd): look here",
    ]


@pytest.mark.parametrize("spec", [{}, {"podPerJob": {"maxPods": 1}}])
@pytest.mark.parametrize(
    ("type_", "reason"),
    [("Ready", "TerminatingPodConsumes"), ("JobsVisible", "Unheard"), ("Provisioned", "Odd")],
)
def test_no_false_condition_of_the_worker_is_all_clear_though_its_server_has_it_too(spec, type_, reason):
    false = reported(type_, False, reason)
    assert reason in said(evidence(false, spec=spec, server={"conditions": [false]}))


def test_a_terminating_pod_is_counted_and_named():
    stopping, stopped = pod(deletionTimestamp="2027-01-01T00:05:00Z"), pod(deletionTimestamp="earlier")
    stopped["status"]["phase"] = "Succeeded"
    idle = {"scaling": {"replicas": 0, "reason": "Idle", "message": "no jobs"}}
    notes = said(evidence(status=idle, pods=[stopping, stopped]), Level.NOTE)
    assert "0 of 0 pods are ready (no jobs), and 1 Terminating" in notes
    assert f"Pod {POD} is Terminating, and may be running jobs until 2027-01-01T00:05:00Z" in notes
    assert "0 running, 0 pending, and 1 Terminating" in said(with_pod_per_job([stopping]), Level.NOTE)


def test_another_queues_trouble_is_only_a_note():
    found = evidence(server={"conditions": [reported("Provisioned", False, "QueueConflict", "queue other")]})
    assert is_all_clear(found)
    assert "queue other" in said(found, Level.NOTE)


def test_a_sleeping_worker_whose_status_misses_its_jobs():
    found = evidence(pods=[], queues={"emails": SeenQueue(waiting=20, startable=20)})
    assert said(found) == "20 jobs could start now, and no pod is ready"
    stale = said(replace(found, unchanged_seconds=10))
    assert "for 10 s it has shown 0 waiting and 0 active, but the backend has 20 and 0" in stale


def test_a_status_that_is_only_a_little_behind_is_not_stale():
    queues = {"emails": SeenQueue(waiting=900, active=1)}
    assert is_all_clear(evidence(queues=queues))
    assert is_all_clear(
        evidence(status={"queue": {"waiting": 1000, "active": 1}}, queues=queues, unchanged_seconds=10)
    )


@pytest.mark.parametrize(("seconds", "level"), [(720, Level.PROBLEM), (5, Level.WARNING)])
def test_a_pod_that_runs_and_is_not_ready_although_the_worker_says_ready(seconds, level):
    assert "runs, but has not been ready for" in said(evidence(pods=[pod(False, seconds)]), level)


def test_a_waiting_container_gives_the_kubelets_message():
    waiting = {"waiting": {"reason": "CreateContainerConfigError", "message": 'secret "smtp" not found'}}
    assert 'CreateContainerConfigError: secret "smtp" not found' in said(
        evidence(pods=[pod(False, state=waiting)])
    )


@pytest.mark.parametrize(
    ("revision", "level", "text"),
    [
        ({"state": "NeverRun"}, Level.WARNING, "No pod of this revision has run"),
        ({"state": "NeverRun"}, Level.WARNING, "set autoscaling.verify"),
        ({"state": "Failed", "message": "no such image"}, Level.PROBLEM, "failed to start: no such image"),
    ],
)
def test_a_sleeping_worker_whose_pods_are_not_known_to_start(revision, level, text):
    status = {"revision": {"hash": "a"} | revision}
    assert text in said(evidence(spec={"autoscaling": {}}, status=status, pods=[]), level)


@pytest.mark.parametrize("name", ["emails2", "email", "Emails", "e-mails", "{emails}", "emials"])
def test_a_near_name_is_suggested(name):
    assert f"Did you mean {name} in spec.queue?" in said(evidence(queues={name: SeenQueue(waiting=3)}))


def test_a_near_name_is_no_problem_if_someone_serves_it_or_the_own_queue_has_work():
    near = {"email": SeenQueue(waiting=3)}
    assert is_all_clear(evidence(queues=near, workers=[parsed(worker("other", queue="email"))]))
    assert said(evidence(queues=near, workers=[parsed(worker("other", server="far", queue="email"))]))
    assert is_all_clear(evidence(queues=near | {"emails": SeenQueue(active=1)}))
    assert is_all_clear(evidence(queues={"email": SeenQueue(waiting=3, active=1)}))
    assert is_all_clear(evidence(queues={"email": SeenQueue()}))


def test_other_queues_with_jobs_and_no_worker_are_listed_deepest_first():
    found = evidence(
        queues={"reports": SeenQueue(waiting=2), "empty": SeenQueue()},
        server={"queues": [{"name": "declared", "waiting": 5}]},
    )
    assert is_all_clear(found)
    assert "have jobs and no Worker: declared (5 jobs), reports (2 jobs)\n" in said(found, Level.NOTE)


@pytest.mark.parametrize(
    ("names", "warning"),
    [([], "No worker has a name"), (["fixed"], "The workers are named fixed"), ([POD], ""), (None, "")],
)
def test_an_own_image_must_name_its_worker_after_the_pod(names, warning):
    queues = {"emails": SeenQueue(workers=names)}
    assert said(evidence(spec={"handler": None}, queues=queues), Level.WARNING).partition(",")[0] == warning
    assert is_all_clear(evidence(queues=queues))


def test_a_name_that_postgres_has_cut_still_counts():
    queue = "q" * 40
    assert is_all_clear(
        evidence(spec={"handler": None, "queue": queue}, queues={queue: SeenQueue(workers=[POD[:20]])})
    )


def test_without_the_backends_view_there_is_no_all_clear():
    forbidden = evidence(survey="exec is forbidden")
    assert (said(forbidden), said(forbidden, Level.WARNING)[-17:]) == ("", "exec is forbidden")
    assert "connection refused" in said(evidence(survey=Survey(error="connection refused")))


def test_a_resource_with_no_status_is_not_being_watched():
    assert "The operator has not acted" in said(
        replace(evidence(), worker=parsed(worker(), status={"observedGeneration": -1}))
    )


@pytest.mark.parametrize(
    "spec",
    [
        {"autoscaling": {"schedules": [{"pattern": "never", "duration": "1h", "minReplicas": 1}]}},
        {"podPerJob": {"maxPods": 2, "sizes": [{"jobNames": ["a"], "template": {}}] * 2}},
    ],
)
def test_a_worker_whose_spec_is_invalid_is_still_explained(spec):
    refused = reported("Ready", False, "InvalidSpec", "the cause")
    found = evidence(refused, spec=spec | {"suspend": True}, queues={"email": SeenQueue(waiting=3)})
    with pytest.raises(TerminalError):
        _ = found.worker.spec
    for text in ("(InvalidSpec): the cause", "is suspended", "Did you mean email"):
        assert text in said(found)


def test_the_outline_has_only_fields_of_a_workers_spec():
    assert Outline.model_fields.keys() <= WorkerSpec.model_fields.keys()


def with_pod_per_job(pods, waiting=0, **status):
    return evidence(
        spec={"podPerJob": {"maxPods": 2}},
        status=status | {"revision": None},
        pods=pods,
        queues={"emails": SeenQueue(waiting, startable=waiting)},
    )


def job_pod(phase, state=None):
    made = pod(ready=False, state=state)
    made["status"]["phase"] = phase
    return made


def test_a_pod_for_each_job_may_be_absent_pending_or_finished():
    assert is_all_clear(with_pod_per_job([]))
    pods = [
        job_pod("Pending", {"waiting": {"reason": "ContainerCreating"}}),
        job_pod("Running"),
        job_pod("Failed"),
    ]
    full = with_pod_per_job(pods, waiting=5)
    assert is_all_clear(full)
    assert "at most 2 pods: 1 running, 1 pending" in said(full, Level.NOTE)
    assert "It is at podPerJob.maxPods, so 5 jobs must wait" in said(full, Level.NOTE)


def test_a_job_that_gets_no_pod_of_its_own_is_explained():
    assert "5 jobs could start now" in said(with_pod_per_job([job_pod("Succeeded")], waiting=5))
    unpullable = job_pod("Pending", {"waiting": {"reason": "ImagePullBackOff"}})
    assert "waits: ImagePullBackOff" in said(with_pod_per_job([unpullable]))
    claimed = {"name": "a", "queue": "emails", "jobId": "1", "jobName": "send", "attempt": 1, "ticket": "t"}
    unserved = with_pod_per_job([], claimedJobs=[claimed])
    assert "No Kubernetes Job exists yet for 1 claimed job" in said(unserved, Level.WARNING)


@pytest.mark.parametrize(
    ("report", "level", "text"),
    [
        ({"reason": "PodRefused", "message": "exceeded quota"}, Level.PROBLEM, "no pod: exceeded quota"),
        ({"reason": "Starting"}, Level.WARNING, "kubectl describe job"),
        ({"reason": "Suspended", "message": "as by Kueue"}, Level.NOTE, "no pod: as by Kueue"),
        ({"state": "Succeeded", "pod": "a-1", "lingers": True}, Level.WARNING, "a sidecar has not stopped"),
    ],
)
def test_a_place_that_is_taken_by_no_working_pod_is_explained(report, level, text):
    assert text in said(with_pod_per_job([], jobPods=[{"name": "a", "state": "Pending"} | report]), level)
