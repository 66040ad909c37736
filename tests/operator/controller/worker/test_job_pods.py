"""What the operator makes of a job's pod, and which Jobs it creates."""

import json
from dataclasses import replace

import pytest

from oxherd_api.errors import TerminalError, TransientError
from oxherd_api.job_pod_states import Fate
from oxherd_api.pod_per_job import JobPod
from oxherd_backends.contract.crashes import CRASHES_FILE_VARIABLE, CrashLog
from oxherd_backends.contract.job_pods import NO_JOB_YET
from oxherd_operator.controller.worker.workloads.job_pods.run import Run
from oxherd_operator.controller.worker.workloads.job_pods.verdicts import judge
from oxherd_operator.manifests import job_pods
from oxherd_operator.manifests.worker_pods import CRASHES
from tests.support.job_pods import (
    ANY_IMAGE,
    GRACE,
    Operator,
    after,
    at,
    claim,
    condition,
    exited,
    job,
    pod,
    unplaced,
)
from tests.support.manifests import queue_server, worker_container
from tests.support.objects import NOW, parsed

pytestmark = pytest.mark.unit

PREEMPTED = condition("DisruptionTarget", True, 4, reason="PreemptionByScheduler")
SHUT_DOWN = condition("DisruptionTarget", True, 60, reason="TerminationByKubelet")
SILENT = [condition("Ready", False, 10), condition("ContainersReady", True)]
NO_CONTAINERS = {"phase": "Failed", "containerStatuses": []}
FINISHING = {"podPerJob": {"finishesAfterSigterm": True}}
FENCED = {"state": exited(75)}
RESTARTED = {"restartCount": 1, "state": exited(0, began=3)}
FORGOTTEN = {"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}}
COMPLETE = {"conditions": [condition("Complete", True)]}


def run(seen=None, name="one", **spec):
    return Run(name, job(name, **spec), [seen] if seen else [], claim(name, name))


def over_its_limit(reason, state=None):
    seen = pod(0, state=state, phase="Failed", message="storage")
    seen["status"]["reason"] = reason
    return seen


def ending(found, report=None):
    """The report once all waits are over."""
    first = judge(replace(found, report=report), after(50)).report
    return judge(replace(found, report=first), after(81)).report


@pytest.mark.parametrize(
    ("seen", "state", "saying"),
    [
        (pod(0), "Succeeded", ""),
        (pod(1), "Failed", "exited with code 1\nthe  end"),
        (pod(137, "OOMKilled", holder={"restartCount": 1}), "Failed", "(OOMKilled)"),
        (pod(65), "Unrecoverable", "code 65"),
        (pod(143, conditions=[PREEMPTED]), "Disrupted", "Preemption"),
        (pod(143, deleted=1), "Disrupted", "deleted"),
        (pod(255, "Unknown"), "Disrupted", "node"),
        (pod(137, holder=FENCED), "Disrupted", "claim"),
        (pod(137, holder={"restartCount": 1}), "Disrupted", "claim"),
        (over_its_limit("Evicted", state=FORGOTTEN), "Failed", "storage"),
        (pod(conditions=SILENT), "Running", ""),
        (pod(conditions=SILENT, deleted=40), "Lost", "node"),
        (pod(conditions=SILENT, deleted=5), "Running", ""),  # it was draining, so nothing would stop it early
    ],
)
def test_only_a_pods_own_failure_spends_an_attempt(seen, state, saying):
    report = ending(run(seen, **ANY_IMAGE))
    assert report.state == state
    assert saying in (report.message or "")


def finally_deleted():
    """As after the kubelet's own deletion, which moves the timestamp past the container's exit."""
    seen = pod(0)
    seen["metadata"] |= {"deletionTimestamp": at(40), "deletionGracePeriodSeconds": 0}
    return seen


@pytest.mark.parametrize(
    ("seen", "state"),
    [
        (pod(0, conditions=[PREEMPTED]), "Disrupted"),
        (pod(0, conditions=[SHUT_DOWN]), "Disrupted"),
        (pod(0, deleted=1), "Disrupted"),
        (pod(0, deleted=6), "Disrupted"),  # the node's clock may be behind
        (finally_deleted(), "Disrupted"),
        (pod(0, holder=FENCED), "Disrupted"),
        (pod(0, holder=RESTARTED), "Disrupted"),
        (over_its_limit("Evicted"), "Failed"),
        (over_its_limit("DeadlineExceeded"), "Failed"),
        (pod(state=exited(0, ended=3615)), "Failed"),  # its holder timed it out
        (None, "Disrupted"),  # only the Job is left, and counts any 0 as a success
    ],
)
def test_a_0_that_may_answer_a_sigterm_completes_the_job_only_if_the_image_says_so(seen, state):
    spec = {"timeout": "1h", "status": COMPLETE, **ANY_IMAGE}
    assert ending(run(seen, **spec)).state == state
    assert ending(run(seen, **spec, **FINISHING)).state == "Succeeded"


def test_work_that_had_ended_is_not_repeated_for_a_later_disruption():
    assert ending(run(pod(0, deleted=9), **ANY_IMAGE)).state == "Succeeded"
    early_restart = {"restartCount": 1, "state": exited(0, began=0)}
    assert ending(run(pod(0, holder=early_restart), **ANY_IMAGE)).state == "Succeeded"
    seen = judge(run(pod(0, phase="Running"), **ANY_IMAGE), after(5)).report
    assert ending(run(finally_deleted(), **ANY_IMAGE), seen).state == "Succeeded"
    assert ending(Run("one", claim=claim()), seen).state == "Succeeded"
    assert ending(run(pod(0, holder=FENCED), **ANY_IMAGE), seen).state == "Disrupted"


def test_a_pod_keeps_its_terms_when_its_job_is_deleted():
    seen = pod(0, deleted=1)
    seen["metadata"] |= job(**ANY_IMAGE, **FINISHING)["spec"]["template"]["metadata"]
    assert ending(Run("one", None, [seen], claim())).state == "Succeeded"


def test_a_handlers_exit_code_never_completes_its_job():
    assert ending(run(pod(0))).state == "Exited"


def failed_init(**status):
    return pod() | {"status": NO_CONTAINERS | status}


def waiting(reason):
    return pod(state={"waiting": {"reason": reason, "message": "the cause"}}, phase="Pending")


NEVER_STARTED = {
    "quota": (replace(run(), warning="exceeded quota"), "Reconciling", "PodsRefused", "exceeded quota"),
    "full cluster": (run(unplaced()), "Reconciling", "Unschedulable", "no GPU"),
    "no image": (run(waiting("ErrImagePull")), "Reconciling", "ImagePullFailed", "the cause"),
    "bad image": (run(waiting("InvalidImageName")), "Stalled", "ImagePullFailed", "the cause"),
    "no Secret": (run(waiting("CreateContainerConfigError")), "Reconciling", "ContainerFailed", "the cause"),
    "no volume": (
        replace(run(waiting("ContainerCreating")), warning="MountVolume.SetUp failed"),
        *("Reconciling", "ContainerFailed", "MountVolume"),
    ),
    "no command": (run(pod(128, "StartError")), "Reconciling", "ContainerFailed", "cannot run its command"),
    "init container": (
        run(failed_init(initContainerStatuses=[{"name": "fetch", "state": exited(2)}])),
        *("Reconciling", "ContainerFailed", "Container fetch"),
    ),
    "kubelet": (run(failed_init(reason="OutOfcpu", message="full")), "Reconciling", "PodsRefused", "full"),
    "disk": (
        run(failed_init(reason="Evicted", message="pressure")),
        "Reconciling",
        "PodsRefused",
        "pressure",
    ),
    "bad handler": (run(pod(78)), "Stalled", "HandlerFailed", "could not start"),
    "killed as it loads": (
        run(pod(state=exited(137, "OOMKilled", message=NO_JOB_YET))),
        *("Stalled", "HandlerFailed", "(OOMKilled) before it took a job"),
    ),
    "Job quota": (
        Run("one", claim=claim(), refusal=TransientError("PodsRefused", "count/jobs")),
        *("Reconciling", "PodsRefused", "count/jobs"),
    ),
    "invalid Job": (
        Run("one", claim=claim(), refusal=TerminalError("InvalidSpec", "bad value")),
        *("Stalled", "InvalidSpec", "bad value"),
    ),
}


@pytest.mark.parametrize("case", NEVER_STARTED)
def test_a_job_that_never_starts_says_why_at_once_and_spends_no_attempt(case):
    found, state, reason, cause = NEVER_STARTED[case]
    operator = Operator().look(6, found)
    assert operator.outcome == (state, reason)
    assert cause in operator.plan.readiness.message
    assert operator.reports["one"].is_blocked

    operator.look(61, found).look(61, found).look(62, Run("one", claim=found.claim))
    report = operator.reports["one"]
    assert (report.state, report.row.fate) == ("Disrupted", Fate.STEP_ASIDE)
    # The Worker is not Ready between two tries either.
    assert cause in operator.look(63, queue={"delayed": 1}).plan.readiness.message
    assert (
        cause in operator.look(68, run(name="two", podPerJob={}), queue={"active": 1}).plan.readiness.message
    )
    assert operator.look(69, run(pod(), "two"), queue={"active": 1}).outcome == ("Ready", "Running")


def test_a_full_cluster_is_forgotten_with_the_job_that_waited_for_it():
    operator = Operator().look(6, run(unplaced()))
    assert operator.look(7, queue={"waiting": 0, "active": 0}).outcome == ("Ready", "Running")


def test_the_timeout_counts_from_the_start_of_the_work():
    def reason(seen, *moments, **spec):
        found = run(seen, timeout="10s", podPerJob={}, **spec)
        for seconds in moments:
            found = replace(found, report=judge(found, after(seconds)).report)
        return found.report.reason

    late = pod(state={"running": {"startedAt": at(600)}})
    assert reason(unplaced(), 600, **ANY_IMAGE) == "Unschedulable"
    assert [reason(late, seconds, **ANY_IMAGE) for seconds in (610, 611)] == ["Working", "TimedOut"]
    assert reason(pod(ready=False), 600) == "Starting"  # a handler that is loading its model
    assert [reason(pod(), 600, seconds) for seconds in (620, 621)] == ["Working", "TimedOut"]
    assert "--deadline" not in json.dumps(job(timeout="10s"))


def test_a_pod_that_times_out_has_failed_only_once_it_has_gone_whatever_it_exits_with():
    spec = {"timeout": "10s", **ANY_IMAGE}
    operator = Operator(**spec).look(11, run(pod(), **spec))
    assert operator.deleted == []  # not before the reason is stored
    assert operator.look(11, run(pod(), **spec)).deleted == ["Pod", "Job"]
    assert operator.look(12, Run("one", None, [pod(deleted=11)], claim())).reports["one"].state == "Stopping"
    ended = operator.look(13, Run("one", None, [pod(0, deleted=11)], claim())).reports["one"]
    assert (ended.state, ended.message) == ("Failed", "timed out after 10s\nthe  end")


def test_a_handlers_pod_is_left_to_exit_though_its_node_reports_it_late():
    unreported = pod() | {"status": {"phase": "Pending"}}

    def state(seen, seconds, **spec):
        return judge(replace(run(seen, **spec), claim=claim(released_at=NOW)), after(seconds)).report.state

    assert [state(unreported, seconds) for seconds in (0, 29, 30)] == ["Pending", "Pending", "Stopping"]
    assert [state(pod(), seconds) for seconds in (0, 29, 30)] == ["Running", "Running", "Stopping"]
    assert state(unplaced(), 0) == state(pod(), 0, **ANY_IMAGE) == "Stopping"


def with_container(seen, part, name, state):
    seen["status"][part].append({"name": name, "ready": "running" in state, "state": state})
    return seen


def test_a_sidecar_that_ignores_sigterm_holds_up_one_place_once_and_no_result():
    def stubborn(phase, state):
        seen = with_container(pod(0, phase=phase), "initContainerStatuses", "proxy", state)
        return run(seen, **ANY_IMAGE)

    operator, following = Operator(podPerJob={"maxPods": 1}, **ANY_IMAGE), [claim("two", "2")]
    lingering = stubborn("Running", {"running": {}})
    assert operator.look(5, lingering).look(15, lingering).reports["one"].state == "Succeeded"
    operator.look(GRACE, replace(lingering, claim=None), claims=following)
    assert (operator.created, operator.deleted, operator.status["replicas"]) == ([], [], 1)

    killed = replace(stubborn("Succeeded", exited(137, ended=5 + GRACE)), claim=None)
    (made,) = operator.look(GRACE + 6, killed, claims=following).plan.creations
    assert [each["name"] for each in made["spec"]["template"]["spec"]["containers"]] == [
        "worker",
        "oxherd-anchor",
    ]
    anchored = with_container(pod(0, phase="Running"), "containerStatuses", "oxherd-anchor", {"running": {}})
    done = run(anchored, "two", **ANY_IMAGE)
    assert operator.look(400, done).look(400, done).deleted == ["Pod", "Job"]
    assert [(each.type, each.reason) for each in operator.plan.caveats] == [
        ("SidecarsStop", "SigtermIgnored")
    ]


def test_a_pod_with_an_injected_container_that_never_ends_is_deleted():
    found = run(with_container(pod(0, phase="Running"), "containerStatuses", "mesh", {"running": {}}))
    operator = Operator()
    assert operator.look(5, found).look(14, found).deleted == []
    assert operator.look(15, found).look(15, found).deleted == ["Pod", "Job"]


def test_a_claim_gets_one_job_and_none_while_an_earlier_pod_of_its_job_runs():
    claims = [claim("retry", "one"), claim("other", "2")]
    cancelled = Run("cancelled", claim=claim("cancelled", "3", released_at=NOW))
    operator = Operator()
    assert operator.look(0, run(pod()), cancelled, claims=claims).created == ["other"]
    assert operator.look(5, run(pod(0)), claims=claims).created == ["retry", "other"]
    assert Operator().look(0, run(pod())).look(1, Run("one", claim=claim())).created == []


def test_a_job_is_left_to_expire_only_once_its_claim_has_gone():
    operator, ended = Operator(), run(pod(0))
    assert operator.look(5, ended).look(6, ended).plan.patches == []
    (patch,) = operator.look(7, replace(ended, claim=None)).plan.patches
    assert (patch.body, operator.reports) == ({"spec": {"ttlSecondsAfterFinished": 3600}}, {})
    unclaimed = replace(run(pod()), claim=None)
    assert Operator().look(0, unclaimed).look(0, unclaimed).deleted == ["Pod", "Job"]


def test_a_blocked_pod_is_replaced_when_the_template_is_mended_and_a_working_one_is_not():
    mended = Operator(template={"spec": {"serviceAccountName": "right"}})
    kueued = run(name="three")
    kueued.job["spec"]["suspend"] = True
    mended.look(1, replace(run(), warning="no such account"), run(pod(), "two"), kueued)
    assert [each.reason for each in mended.reports.values()] == ["Outdated", "Working", "Suspended"]


def test_the_budget_counts_each_pod_before_it_is_ready_and_none_that_cannot_be():
    def wanted(*runs, **others):
        (budget,) = Operator(protectBusyPods=True).look(6, *runs, **others).plan.children
        return budget["spec"]["minAvailable"]

    assert wanted() == 0
    assert wanted(claims=[claim()]) == wanted(run()) == wanted(run(pod(ready=False))) == 1
    assert wanted(run(pod())) == wanted(run(waiting("ErrImagePull"))) == 1
    for idle in (unplaced(), pod(0), pod(0, phase="Running"), pod(78), pod(deleted=1)):
        assert wanted(run(idle)) == 0
    assert wanted(replace(run(), warning="exceeded quota")) == 0


def test_the_budget_follows_the_pods_while_the_worker_is_broken_and_covers_earlier_ones():
    unmarked = pod()
    unmarked["metadata"]["labels"] = {}
    plan = Operator(server=None, protectBusyPods=True).look(1, run(unmarked), claims=[claim("two", "2")]).plan
    assert [each["spec"]["minAvailable"] for each in plan.children] == [1]
    assert [each.body["metadata"]["labels"] for each in plan.patches] == [{"oxherd.dev/busy": "true"}]


def released(seen=None, **spec):
    """A run whose Job release 0.1 has made."""
    found = run(seen, **spec)
    terms = {"hasHandler": False, "isClaimed": True, "startTimeout": "15m", "keepFinished": "1h"}
    terms |= {"timeout": "1m", "deadline": at(60)}
    found.job["metadata"]["annotations"]["oxherd.dev/terms"] = json.dumps(terms)
    return found


@pytest.mark.parametrize(
    ("stored", "found", "seconds", "fate"),
    [
        ("Running", released(pod(0)), 10, Fate.COMPLETE),
        ("Running", released(pod(1)), 10, Fate.FAIL_ATTEMPT),
        ("Running", released(pod()), 61, Fate.FAIL_ATTEMPT),
        ("Running", released(pod(0, deleted=1)), 10, Fate.RUN_AGAIN),
        ("Stopping", Run("one", None, [pod(0, deleted=1)], claim()), 10, Fate.FAIL_ATTEMPT),
        ("Stopping", Run("one", claim=claim()), 10, Fate.STEP_ASIDE),
        ("Succeeded", Run("one", claim=claim()), 10, Fate.COMPLETE),
        ("Lost", Run("one", claim=claim()), 10, Fate.AWAIT_FENCING),
    ],
)
def test_what_the_release_left_in_flight_ends_rightly(stored, found, seconds, fate):
    report = judge(replace(found, report=JobPod(name="one", state=stored)), after(seconds)).report
    assert report.row.fate is fate
    assert report.has_ended or report.state == "Stopping"


def test_the_logs_of_many_failures_wait_for_room_in_the_status():
    failures = [run(pod(state=exited(1, message="x" * 3000)), str(number)) for number in range(120)]
    operator = Operator(podPerJob={"maxPods": 500}).look(5, *failures)
    assert sum(each.has_ended for each in operator.reports.values()) == 100
    assert all(each.has_ended for each in operator.look(6, *failures[100:]).reports.values())


def broker(backend):
    return parsed(queue_server(backend=backend, connection={"urlFrom": {"name": "at", "key": "url"}}))


def unclaimed(seen=None, name="one"):
    return replace(run(seen, name, claimed=False, server=broker("sqs")), claim=None)


def test_on_a_broker_a_pod_stands_for_a_message_until_the_sidecar_has_counted_again():
    operator, one = Operator(broker("sqs"), podPerJob={"maxPods": 3}), {"queue": {"waiting": 1}}

    def answer():
        return {"podFindings": {"recountedFor": operator.status["scaling"]["recountAskedAt"]}}

    assert len(operator.look(0, **one).created) == 1
    assert operator.look(0, unclaimed(), **one).created == []
    assert operator.look(1, unclaimed(pod()), **one, **answer()).created == []
    stalled = answer()
    for seconds, seen in ((6, pod()), (60, pod()), (61, pod(0)), (600, pod(0))):
        assert operator.look(seconds, unclaimed(seen), **one, **stalled).created == []
    assert len(operator.look(601, unclaimed(pod(0)), **one, **answer()).created) == 1
    assert (operator.reports, len(operator.plan.patches)) == ({}, 1)


def test_on_a_broker_the_next_pods_are_told_of_a_crash_and_of_no_other_ending(tmp_path):
    def crashes_seen_after(seen):
        operator = Operator(broker("sqs"))
        plan = operator.look(50, unclaimed(seen), unclaimed(unplaced(), "two"), queue={"waiting": 3}).plan
        template = plan.creations[0]["spec"]["template"]
        (own,) = template["spec"]["containers"]
        assert CRASHES_FILE_VARIABLE in [each["name"] for each in own["env"]]
        told = template["metadata"]["annotations"].get(CRASHES)
        marked = [each.body["metadata"]["annotations"][CRASHES] for each in plan.patches]
        assert marked == ([told] if told else [])
        assert len(operator.look(51).status.get("recentCrashes", ())) == len(marked)
        (file := tmp_path / "crashes").write_text(told or "")
        return CrashLog.read(str(file)).count(0)

    assert crashes_seen_after(pod(137, "OOMKilled")) == 1
    unloaded = pod(state=exited(1, message=NO_JOB_YET))
    for seen in (pod(0), pod(conditions=SILENT, deleted=40), pod(137, conditions=[PREEMPTED]), unloaded):
        assert crashes_seen_after(seen) == 0


def test_on_a_broker_a_backlog_fills_the_places_and_a_pod_that_is_stopping_keeps_its_own():
    operator = Operator(broker("sqs"), podPerJob={"maxPods": 3})
    runs = [unclaimed(pod()), Run("two", None, [pod(deleted=1)])]
    assert len(operator.look(2, *runs, queue={"waiting": 100}).created) == 1


@pytest.mark.parametrize(
    ("backend", "spec", "saying"),
    [
        ("kafka", {}, "spec.podPerJob: kafka cannot"),
        ("nats", {"queue": None, "queues": [{"name": "a"}, {"name": "b"}]}, "spec.queues: nats"),
        ("sqs", ANY_IMAGE, "spec.handler: sqs cannot"),
    ],
)
def test_what_a_broker_cannot_do_safely_is_refused_by_name(backend, spec, saying):
    assert saying in Operator(broker(backend), **spec).look(0).plan.readiness.message


def test_a_liveness_probe_that_would_replace_the_holders_is_refused():
    probed = worker_container(image="ffmpeg", livenessProbe={"exec": {"command": ["true"]}})
    assert "livenessProbe" in Operator(handler=None, template=probed).look(0).plan.readiness.message


def test_names_fit_a_host_name_and_long_ones_stay_apart():
    names = {job_pods.job_name(f"{'a.b' * 80}{end}", "abcdef-100-abcdef") for end in "xy"}
    assert {len(name) for name in names} == {57}
    assert len(names) == 2
