import json
from dataclasses import replace
from datetime import timedelta

import pytest

from oxherd_api.resource import FINALIZER
from oxherd_backends.contract.crashes import job_mark, lone_job_message
from oxherd_operator.controller.job_scheduler.plan import plan_schedule
from oxherd_operator.controller.plan import status_from_plan, transition_event
from oxherd_operator.controller.queue_server.plan import ServerFacts, plan_server, plan_server_deletion
from oxherd_operator.controller.rollout import Rollout
from oxherd_operator.controller.worker.plan import WorkerFacts, plan_worker
from oxherd_operator.controller.worker.workloads.deployment import OwnDeployment
from tests.support.manifests import job_scheduler, queue_server, worker, worker_container
from tests.support.objects import IMAGES, NOW, outcome, parsed, reported, rolled_out, stored

pytestmark = pytest.mark.unit

REACHABLE = reported("BackendReachable", True, "Connected")
SERVER = parsed(queue_server(), reported("Ready", True, "Connected"))
WORKER = parsed(worker(), REACHABLE)
(DEPLOYMENT,) = plan_worker(
    WORKER, WorkerFacts(SERVER, OwnDeployment(IMAGES, code_digest="code")), NOW
).children
DELETED = {"deletionTimestamp": NOW.isoformat(), "finalizers": [FINALIZER]}
APPLIED = {"applied": {"queue": "emails", "schedulerId": "digest"}}


def worker_plan(resource=WORKER, server=SERVER, rollout=None, code="code"):
    return plan_worker(
        resource, WorkerFacts(server, OwnDeployment(IMAGES, rollout or rolled_out(DEPLOYMENT), code)), NOW
    )


def stuck(state, last=None, template=DEPLOYMENT["spec"]["template"], **status):
    container = {"name": "worker", "image": "mine:1", "ready": False, "state": state, "lastState": last or {}}
    pod = {
        "metadata": template["metadata"] | {"name": "pod"},
        "spec": {},
        "status": {"containerStatuses": [container]},
    }
    return rolled_out(DEPLOYMENT, [pod], replicas=2, **status)


def test_a_worker_is_ready_once_its_pods_are_and_only_the_first_time_gives_an_event():
    assert outcome(WORKER, worker_plan()) == ("Ready", "Running")
    starting = parsed(worker(), REACHABLE, reported("Ready", False, "Progressing"))
    assert transition_event(starting, worker_plan().readiness).reason == "Running"
    ready = parsed(worker(), REACHABLE, reported("Ready", True, "Running"))
    assert transition_event(ready, worker_plan(ready).readiness) is None
    assert status_from_plan(ready, worker_plan(ready), NOW).condition("Ready").last_transition_time < NOW


@pytest.mark.parametrize(
    "facts",
    [
        {"rollout": Rollout()},
        {"code": "edited"},
        {"rollout": rolled_out(DEPLOYMENT, observedGeneration=0)},
        {"rollout": rolled_out(DEPLOYMENT, replicas=2)},
        {"rollout": rolled_out(DEPLOYMENT, availableReplicas=0)},
        {"resource": parsed(worker())},
        {"rollout": stuck({"waiting": {"reason": "InvalidImageName"}}, template={"metadata": {}})},
    ],
    ids=["no pods", "new code", "unseen", "an old pod", "unready", "no report", "an old pod's trouble"],
)
def test_a_worker_is_not_ready_before_exactly_its_present_pods_are(facts):
    assert outcome(WORKER, worker_plan(**facts)) == ("Reconciling", "Progressing")


def ended(minutes_ago, **fields):
    return {
        "terminated": {
            "exitCode": 137,
            "finishedAt": (NOW - timedelta(minutes=minutes_ago)).isoformat(),
            **fields,
        }
    }


def test_pods_are_told_of_crashes_and_of_no_other_death():
    def pod(name, last, conditions=(), **metadata):
        container = {"name": "worker", "image": "mine:1", "ready": True, "state": {}, "lastState": last}
        status = {"containerStatuses": [container], "conditions": list(conditions)}
        return {
            "metadata": {"name": name, "namespace": "shop", "labels": {}, "annotations": {}, **metadata},
            "spec": {},
            "status": status,
        }

    pods = [
        pod("crashed", ended(1, reason="OOMKilled", message=lone_job_message("emails", "7"))),
        pod("long-ago", ended(25 * 60)),
        pod("rebooted", ended(1, reason="Unknown")),
        pod("deleted", ended(1), deletionTimestamp=NOW.isoformat()),
        pod("preempted", ended(1), [{"type": "DisruptionTarget", "status": "True"}]),
    ]
    earlier = {"recentCrashes": [{"at": (NOW - timedelta(hours=1)).isoformat(), "pod": "gone"}]}
    # Even while the Worker is stalled, its pods go on working.
    plan = worker_plan(parsed(worker(), status=earlier), None, rolled_out(DEPLOYMENT, pods))
    assert [each.pod for each in plan.status["recent_crashes"]] == ["gone", "crashed"]
    told = {
        patch.key.name: patch.body["metadata"]["annotations"]["oxherd.dev/crashes"] for patch in plan.patches
    }
    assert told.keys() == {"crashed", "long-ago", "rebooted", "preempted"}
    assert json.loads(told["rebooted"])[1] == [
        1000 * (NOW.timestamp() - 60),
        "crashed",
        job_mark("emails", "7"),
    ]
    assert worker_plan(rollout=rolled_out(DEPLOYMENT, pods[1:])).patches == []


PULLING = {"waiting": {"reason": "ImagePullBackOff", "message": "not found"}}
BACKING_OFF = {"waiting": {"reason": "CrashLoopBackOff"}}
TOO_LONG = [{"type": "Progressing", "reason": "ProgressDeadlineExceeded"}]


@pytest.mark.parametrize(
    ("rollout", "expected", "cause"),
    [
        (stuck(PULLING), ("Reconciling", "ImagePullFailed"), "mine:1: not found"),
        (stuck(PULLING, conditions=TOO_LONG), ("Stalled", "ImagePullFailed"), "mine:1: not found"),
        (
            stuck({"running": {}}, conditions=TOO_LONG),
            ("Stalled", "ProgressDeadlineExceeded"),
            "mailer-worker",
        ),
        (
            stuck(BACKING_OFF, {"terminated": {"exitCode": 1, "message": "no module app\n"}}),
            ("Stalled", "HandlerFailed"),
            "no module app",
        ),
        (
            stuck(BACKING_OFF, {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}),
            ("Reconciling", "ContainerFailed"),
            "137: OOMKilled",
        ),
    ],
)
def test_what_keeps_a_pod_from_running_shows_with_its_cause(rollout, expected, cause):
    plan = worker_plan(rollout=rollout)
    assert outcome(WORKER, plan) == expected
    assert cause in plan.readiness.message


CRASH = {"terminated": {"exitCode": 1, "message": "the database was not up"}}


@pytest.mark.parametrize(
    ("unready_since", "reason"),
    [("2026-01-01T00:00:00Z", "HandlerFailed"), ("2026-06-01T00:00:00Z", "Unreachable")],
)
def test_a_crash_is_no_longer_the_cause_once_the_pod_has_been_ready(unready_since, reason):
    rollout = stuck({"running": {"startedAt": "2026-01-01T00:00:20Z"}}, CRASH)
    unready = {"type": "ContainersReady", "status": "False", "lastTransitionTime": unready_since}
    rollout.pods[0]["status"]["conditions"] = [unready]
    cut_off = parsed(worker(), reported("BackendReachable", False, "Unreachable"))
    assert worker_plan(cut_off, rollout=rollout).readiness.reason == reason


def test_a_pod_that_has_stopped_taking_jobs_is_named():
    rollout = stuck({"running": {"startedAt": "2026-01-01T00:00:20Z"}})
    unready = {"type": "ContainersReady", "status": "False", "lastTransitionTime": "2026-06-01T00:00:00Z"}
    rollout.pods[0]["status"]["conditions"] = [unready]
    connected = parsed(worker(), reported("BackendReachable", True, "Reachable"))
    assert "is no longer ready" in worker_plan(connected, rollout=rollout).readiness.message


def test_an_evicted_pod_that_has_been_replaced_is_not_the_cause():
    rollout = stuck({"terminated": {"exitCode": 137}})
    rollout.pods[0]["status"]["phase"] = "Failed"
    assert outcome(WORKER, worker_plan(rollout=rollout)) == ("Reconciling", "Progressing")


def test_a_corrected_worker_is_not_stalled_by_the_report_on_its_earlier_spec():
    refused = reported("BackendReachable", False, "InvalidJob")
    before, corrected = parsed(worker(), refused), parsed(worker(), refused, generation=2)
    assert outcome(before, worker_plan(before)) == ("Stalled", "InvalidJob")
    assert outcome(corrected, worker_plan(corrected)) == ("Reconciling", "Progressing")


def test_an_own_image_gets_the_new_password_of_a_server_that_was_applied_again():
    own = parsed(worker(handler=None, template=worker_container(image="mine")), REACHABLE)

    def pods(*conditions, **metadata):
        plan = worker_plan(own, parsed(queue_server(), *conditions, **metadata), code=None)
        return [child["spec"]["template"] for child in plan.children]

    assert pods() == pods(generation=2) != pods(uid="successor")
    # The Secret is still its predecessor's.
    assert pods(reported("Ready", False, "NameTaken"), uid="successor") == []


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"server": None}, ("Reconciling", "ServerNotFound")),
        ({"server": parsed(queue_server(), **DELETED)}, ("Reconciling", "ServerNotFound")),
        ({"server": parsed(queue_server(defaults={"attempts": 0}))}, ("Reconciling", "InvalidSpec")),
        ({"code": None}, ("Reconciling", "ConfigMapNotFound")),
        ({"resource": parsed(worker(timeout="999999h"))}, ("Stalled", "InvalidSpec")),
    ],
)
def test_while_something_is_missing_the_running_pods_are_left_alone(facts, expected):
    plan = worker_plan(**facts)
    assert (outcome(WORKER, plan), plan.children, plan.status["ready_replicas"]) == (expected, [], 1)


def test_dependents_with_no_report_show_why_the_scheduler_pod_gives_none():
    server = parsed(queue_server(), reported("Ready", False, "ImagePullFailed"))
    unreported, scheduler = parsed(worker()), parsed(job_scheduler())
    assert outcome(unreported, worker_plan(unreported, server)) == ("Reconciling", "ImagePullFailed")
    assert outcome(scheduler, plan_schedule(scheduler, server, NOW)) == ("Reconciling", "ImagePullFailed")


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (REACHABLE, ("Ready", "Connected")),
        (reported("BackendReachable", True, "Connected", generation=0), ("Reconciling", "Progressing")),
        (reported("BackendReachable", False, "SecretMissing"), ("Reconciling", "SecretMissing")),
        (reported("BackendReachable", False, "InvalidSettings"), ("Stalled", "InvalidSettings")),
    ],
)
def test_a_server_with_its_pod_is_as_ready_as_the_sidecar_says_of_its_present_spec(report, expected):
    provisioned = reported("Provisioned", True, "Provisioned")
    server = parsed(queue_server(connection={"url": "redis://redis"}), report, provisioned)
    first = plan_server(server, ServerFacts(account_uid="a"), IMAGES, NOW)
    assert outcome(server, first) == ("Reconciling", "Progressing")
    assert [child["kind"] for child in first.children] == [
        "ServiceAccount",
        "Role",
        "RoleBinding",
        "Lease",
        "Deployment",
    ]
    assert (
        outcome(
            server,
            plan_server(server, ServerFacts(rolled_out(first.children[-1]), account_uid="a"), IMAGES, NOW),
        )
        == expected
    )


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (reported("Scheduled", True, "Scheduled"), ("Ready", "Scheduled")),
        (reported("Scheduled", True, "Scheduled", generation=0), ("Reconciling", "Progressing")),
        (reported("Scheduled", False, "Suspended"), ("Ready", "Suspended")),
        (reported("Scheduled", False, "Finished"), ("Ready", "Finished")),
        (reported("Scheduled", False, "Unreachable"), ("Reconciling", "Unreachable")),
        (reported("Scheduled", False, "Conflict"), ("Stalled", "Conflict")),
        (reported("Scheduled", False, "InvalidSchedule"), ("Stalled", "InvalidSchedule")),
    ],
)
def test_a_job_scheduler_is_as_ready_as_the_scheduler_says(report, expected):
    scheduler = parsed(job_scheduler(), report)
    assert outcome(scheduler, plan_schedule(scheduler, SERVER, NOW)) == expected


@pytest.mark.parametrize(
    "plan_at",
    [
        lambda held, now: plan_schedule(parsed(job_scheduler(), status=held, **DELETED), None, now),
        lambda held, now: plan_server_deletion(
            parsed(queue_server(), **DELETED), [parsed(job_scheduler(), status=held)], now
        ),
    ],
    ids=["JobScheduler", "QueueServer"],
)
def test_a_deletion_waits_for_the_schedule_to_go_and_gives_up_after_a_minute(plan_at):
    deadline = NOW + timedelta(seconds=60)
    waiting = plan_at(APPLIED, deadline - timedelta(seconds=1))
    assert (waiting.release, waiting.recheck_at) == (False, deadline)
    assert outcome(SERVER, waiting) == ("Reconciling", "Deleting")
    assert (plan_at({}, NOW).release, plan_at({}, NOW).warning) == (True, None)
    assert plan_at(APPLIED, deadline).release
    assert "digest" in plan_at(APPLIED, deadline).warning.message


def test_the_scheduler_pod_waits_for_its_service_account_and_is_replaced_with_it():
    server = parsed(queue_server(connection={"url": "redis://redis"}))
    without, first, second = (
        plan_server(server, ServerFacts(account_uid=uid), IMAGES, NOW).children for uid in (None, "a", "b")
    )
    assert without == first[:-1] == second[:-1]
    assert first[-1]["spec"]["template"] != second[-1]["spec"]["template"]


def test_a_silent_scheduler_pod_gets_a_spare_and_is_the_one_to_go_when_that_is_ready():
    server = parsed(queue_server(connection={"url": "redis://redis"}), REACHABLE)
    deployment = plan_server(server, ServerFacts(account_uid="a"), IMAGES, NOW).children[-1]

    def plan(*names, is_silent=True):
        ready = {"startTime": NOW.isoformat(), "conditions": [{"type": "Ready", "status": "True"}]}
        template = deployment["spec"]["template"]["metadata"]
        pods = [
            stored({"metadata": template | {"name": name}, "spec": {"nodeName": name}}, ready)
            for name in names
        ]
        facts = ServerFacts(rolled_out(deployment, pods), account_uid="a", is_silent=is_silent, leader="old")
        made = plan_server(server, facts, IMAGES, NOW)
        return made.children[-1]["spec"]["replicas"], [patch.key.name for patch in made.patches]

    assert plan("old", is_silent=False) == (1, [])
    assert plan("old") == (2, ["old"])
    assert plan("old", "spare") == (1, ["old"])


def test_a_refused_support_role_does_not_cost_the_scheduler_pods_their_disruption_budget():
    server = parsed(queue_server(connection={"url": "redis://redis"}, schedulerReplicas=2))
    facts = ServerFacts(scheduler=Rollout(), redis=None, account_uid="account")
    plan = plan_server(server, facts, replace(IMAGES, support_roles=True), NOW)
    assert [each["kind"] for each in plan.children[-3:]] == ["PodDisruptionBudget", "Role", "Role"]
