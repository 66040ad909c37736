"""`podPerJob`: a Kubernetes Job for each attempt."""

import json
import subprocess
import sys

import pytest

from hack.cluster.kubectl import KUBECONFIG
from hack.commands import CommandFailed
from hack.tools import CACHE, tool
from tests.support.cluster.brokers import start_rabbitmq
from tests.support.cluster.busy_pods import evict
from tests.support.cluster.images import sqs_image
from tests.support.cluster.resources import (
    POSTGRES,
    all_ready,
    event_reasons,
    let_finish,
    node_on,
    node_on_postgres,
    redis_on,
    settles,
    start_postgres,
    start_server,
    status,
)
from tests.support.cluster.waiting import wait_until
from tests.support.manifests import (
    code,
    example,
    job_scheduler,
    queue_server,
    secret,
    worker,
    worker_container,
)

# The job's data is a JSON string of shell.
EVALUATE = """eval "$(sed 's/^"//; s/"$//' "$OXHERD_JOB_FILE")" """
HOLD = "trap 'exit 0' TERM; echo holding; until [ -e /tmp/release ]; do sleep 0.2; done"
PODS = "oxherd.dev/worker=mailer"
NOWHERE = {"jobNames": ["nowhere"], "template": {"spec": {"nodeSelector": {"gpu": "none"}}}}
HANDLER = """
import os, time

def handle(job):
    print("took", job.data, flush=True)
    while job.data.get("hold") and not os.path.exists("/tmp/release"):
        time.sleep(0.1)
    if job.data.get("crash") and job.attempt == 1:
        print("the last words", flush=True)
        os._exit(9)
    print("did", job.data, flush=True)
    return os.environ["OXHERD_POD_NAME"]
"""


def any_image(cluster, pod_per_job, **spec):
    template = worker_container(image=cluster.images.redis, command=["sh", "-c", EVALUATE])
    return worker(handler=None, template=template, podPerJob=pod_per_job, **spec)


def ends(node, job_id, state):
    return wait_until(lambda: (job := node.job("emails", job_id))["state"] == state and job)


def reported_pods(namespace, state):
    reports = status(namespace, "worker/mailer").get("jobPods", [])
    return [each["pod"] for each in reports if each["state"] == state and "pod" in each]


def pods_in(namespace, state, count=1):
    return wait_until(lambda: len(names := reported_pods(namespace, state)) == count and names)


def run_oxherd(namespace, *words):
    command = [sys.executable, "-m", "oxherd_cli", *words, f"--namespace={namespace.name}"]
    variables = {"KUBECONFIG": str(KUBECONFIG), "PATH": str(tool("kubectl").parent), "HOME": str(CACHE)}
    return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=60, input="")


def oxherd(namespace, *words):
    done = run_oxherd(namespace, *words, "--server=jobs")
    assert done.returncode == 0, done.stderr
    return done.stdout


def holding_pod(namespace, but=None):
    (pod,) = wait_until(lambda: set(pods_in(namespace, "Running")) - {but})
    wait_until(lambda: "holding" in namespace.logs(pod, container="worker"))
    return pod


def quota(namespace, **hard):
    named = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}}
    namespace.apply(named | {"spec": {"hard": hard}})
    wait_until(lambda: namespace.get("resourcequota", "none")["status"]["hard"] == hard)


def test_the_example_sizes_its_pods_and_gives_them_the_data_alone(cluster, namespace):
    manifests = example("pod-per-job.yaml")
    manifests["Worker"]["spec"]["template"]["spec"]["containers"][0]["image"] = cluster.images.redis
    namespace.apply(*manifests.values())
    all_ready(namespace)
    with node_on(namespace) as node:
        ids = [node.add("videos", {"file": f"private-{name}.mov"}, name) for name in ("large", "$(HOME) 🐂")]
        wait_until(lambda: node.counts("videos")["completed"] == 2)
        names = [node.job("videos", job_id)["processedBy"] for job_id in ids]
    large, other = (namespace.get("pod", name)["spec"] for name in names)
    memory = [each["containers"][0]["resources"]["requests"]["memory"] for each in (large, other)]
    assert memory == ["256Mi", "32Mi"]
    assert "private-" not in namespace("get", "pods,jobs,workers", "--output=json")
    assert [each["mountPath"] for each in large["containers"][0]["volumeMounts"]] == ["/var/run/oxherd/job"]
    assert names[0] in oxherd(namespace, "show", "videos", ids[0])
    assert 'Encoding {"file":"private-large.mov"}' in oxherd(namespace, "logs", "videos", ids[0])

    namespace.patch("worker", "encoder", {"spec": {"podPerJob": {"keepFinished": "0s"}}})
    with node_on(namespace) as node:
        node.add("videos")
        wait_until(lambda: node.counts("videos")["completed"] == 3)
    wait_until(lambda: len(namespace.get("jobs")) == 2)


def test_a_failed_job_says_why_and_only_the_queue_retries(cluster, namespace):
    small = {"jobNames": ["small"], "template": worker_container(resources={"limits": {"memory": "16Mi"}})}
    namespace.apply(queue_server(), any_image(cluster, {"sizes": [small]}))
    all_ready(namespace)
    with node_on(namespace) as node:
        failing = node.add("emails", "echo no codec in try $OXHERD_JOB_ATTEMPT; exit 3", attempts=2)
        hopeless = node.add("emails", "exit 65", attempts=5)
        hungry = node.add("emails", "exec tail /dev/zero", "small")
        unfit = node.add("emails", "true", "two\nlines")
        assert "exited with code 3\nno codec in try 2" in ends(node, failing, "failed")["failedReason"]
        assert ends(node, hopeless, "failed")["attemptsMade"] == 1
        assert "OOMKilled" in ends(node, hungry, "failed")["failedReason"]
        assert "one line" in ends(node, unfit, "failed")["failedReason"]
    assert len(namespace.get("pods", selector=PODS)) == 4


def test_jobs_that_cannot_start_let_others_pass_and_spend_no_attempt(cluster, namespace):
    namespace.apply(queue_server(), any_image(cluster, {"maxPods": 2, "sizes": [NOWHERE]}))
    all_ready(namespace)
    with node_on(namespace) as node:
        first, *others = (node.add("emails", "true", "nowhere") for _ in range(4))
        pods_in(namespace, "Pending", 2)
        settles(namespace, "worker/mailer", "Unschedulable", state="Reconciling")
        namespace("rollout", "restart", "deployment/jobs-scheduler")
        namespace("rollout", "status", "deployment/jobs-scheduler")
        oxherd(namespace, "cancel", "emails", first)
        assert ends(node, first, "failed")["failedReason"] == "cancelled"
        ends(node, node.add("emails", "true"), "completed")

        namespace.patch("worker", "mailer", {"spec": {"podPerJob": {"startTimeout": "1s"}}})
        others.append(node.add("emails", "true", "nowhere"))
        wait_until(lambda: "StartTimeout" in event_reasons(namespace, "mailer"))
        namespace.apply(any_image(cluster, {"maxPods": 2, "startTimeout": "5m"}))
        node.run("await queue('emails').promoteJobs()")
        assert [ends(node, each, "completed")["attemptsMade"] for each in others] == [1] * 4
    settles(namespace, "worker/mailer", "Running")


def test_the_worker_and_the_doctor_say_why_kubernetes_refuses_a_pod(cluster, namespace):
    manifest = any_image(cluster, {})
    manifest["spec"]["template"]["spec"]["serviceAccountName"] = "encoder"
    namespace.apply(queue_server(), manifest)
    all_ready(namespace)
    quota(namespace, **{"count/jobs.batch": "0"})
    with node_on(namespace) as node:
        job_id = node.add("emails", "true")
        settles(namespace, "worker/mailer", "PodsRefused", state="Reconciling", saying="exceeded quota")
        namespace.delete("resourcequota", "none")
        cause = 'serviceaccount "encoder" not found'
        settles(namespace, "worker/mailer", "PodsRefused", state="Reconciling", saying=cause)
        diagnosis = run_oxherd(namespace, "doctor", "mailer")
        assert (diagnosis.returncode, cause in diagnosis.stdout) == (1, True)
        namespace.apply(any_image(cluster, {}))
        assert ends(node, job_id, "completed")["attemptsStarted"] == 1
    settles(namespace, "worker/mailer", "Running")


def test_a_sidecar_that_ignores_sigterm_never_gives_more_pods_than_allowed(cluster, namespace):
    manifest = any_image(cluster, {"maxPods": 1}, drainTimeout="1s")
    security = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    stubborn = {"name": "proxy", "image": cluster.images.redis, "command": ["sleep", "600"]}
    manifest["spec"]["template"]["spec"]["containers"].append(stubborn | {"securityContext": security})
    namespace.apply(queue_server(), manifest)
    all_ready(namespace)
    counts = []

    def all_have_ended():
        pods = namespace.get("pods", selector=PODS)
        counts.append(sum(pod["status"]["phase"] in ("Pending", "Running") for pod in pods))
        return not counts[-1] and len(pods) == 1 and node.counts("emails")["completed"] == 2

    with node_on(namespace) as node:
        ids = [node.add("emails", "true") for _ in range(2)]
        wait_until(all_have_ended)  # the second was deleted as soon as its work had ended
        assert [node.job("emails", each)["attemptsStarted"] for each in ids] == [1, 1]
    assert max(counts) == 1
    assert "SigtermIgnored" in event_reasons(namespace, "mailer")


def test_a_protected_pod_cannot_be_evicted_and_one_that_finishes_after_sigterm_can_say_so(cluster, namespace):
    def has_budget(pods):
        budget = namespace.get("poddisruptionbudget", "mailer-busy")
        figures = [budget["status"][each] for each in ("desiredHealthy", "currentHealthy")]
        return figures == [pods, pods] and budget["status"]["disruptionsAllowed"] == 0

    policy = {"sizes": [NOWHERE], "finishesAfterSigterm": True}
    namespace.apply(queue_server(), any_image(cluster, policy, protectBusyPods=True))
    all_ready(namespace)
    with node_on(namespace) as node:
        job_id = node.add("emails", HOLD)
        node.add("emails", "true", "nowhere")
        pod = holding_pod(namespace)
        wait_until(lambda: has_budget(1))
        with pytest.raises(CommandFailed, match="disruption budget"):
            evict(namespace, pod)
        namespace("delete", "pod", pod, "--wait=false")
        assert ends(node, job_id, "completed")["processedBy"] == pod
        wait_until(lambda: has_budget(0))


def test_an_evicted_pod_that_exits_with_0_runs_again_and_a_timeout_ends_the_pod(cluster, namespace):
    namespace.apply(queue_server(), any_image(cluster, {}))
    all_ready(namespace)
    with node_on(namespace) as node:
        job_id = node.add("emails", HOLD)
        evict(namespace, evicted := holding_pod(namespace))
        again = holding_pod(namespace, but=evicted)

        namespace.patch("worker", "mailer", {"spec": {"timeout": "8s"}})
        slow = node.add("emails", HOLD)
        assert ends(node, slow, "failed")["failedReason"].startswith("timed out after 8s")
        let_finish(namespace, again)
        assert ends(node, job_id, "completed")["attemptsMade"] == 1
    wait_until(lambda: [pod["metadata"]["name"] for pod in namespace.get("pods", selector=PODS)] == [again])


def test_a_suspended_job_is_pending_until_another_resumes_it(cluster, namespace):
    kueue = "kueue.x-k8s.io/queue-name"
    manifest = any_image(cluster, {"maxPods": 1})
    manifest["spec"]["template"] |= {"metadata": {"labels": {kueue: "gpus"}}}
    namespace.apply(queue_server(), manifest)
    all_ready(namespace)
    # A quota keeps the Job from getting a pod until the test has suspended it, as Kueue's webhook would have.
    quota(namespace, pods="0")
    with node_on(namespace) as node:
        ids = [node.add("emails", "true") for _ in range(2)]
        (job,) = wait_until(lambda: namespace.get("jobs", selector=f"{kueue}=gpus"))
        name = job["metadata"]["name"]
        namespace.patch("job", name, {"spec": {"suspend": True}})
        wait_until(lambda: status(namespace, "worker/mailer")["jobPods"][0]["reason"] == "Suspended")
        namespace.delete("resourcequota", "none")
        namespace.patch("worker", "mailer", {"spec": {"drainTimeout": "1m"}})
        (report,) = settles(namespace, "worker/mailer", "Running")["jobPods"]
        assert (report["name"], report["state"]) == (name, "Pending")
        assert [each["spec"]["suspend"] for each in namespace.get("jobs")] == [True]
        namespace.patch("job", name, {"spec": {"suspend": False}})
        assert [ends(node, job_id, "completed")["attemptsStarted"] for job_id in ids] == [1, 1]


def test_a_handler_on_postgres_keeps_the_queues_limit_and_survives_broken_code(cluster, namespace):
    start_postgres(cluster, namespace)
    server = queue_server(**POSTGRES, queues=[{"name": "emails", "concurrency": 1}])
    namespace.apply(server, code(HANDLER), worker(podPerJob={}))
    all_ready(namespace)
    with node_on_postgres(namespace) as node:
        held, crashing = node.add("emails", {"hold": True}), node.add("emails", {"crash": True})
        (pod,) = pods_in(namespace, "Running")
        assert node.job("emails", crashing)["state"] == "waiting"
        let_finish(namespace, pod)
        assert ends(node, held, "completed")["returnvalue"] == pod
        reason = ends(node, crashing, "failed")["failedReason"]
        assert "exited with code 9" in reason
        assert "the last words" in reason

        namespace.apply(worker(podPerJob={}, function="app:missing"))
        settles(namespace, "worker/mailer", "Running")
        spared = node.add("emails")
        settles(namespace, "worker/mailer", "HandlerFailed", state="Stalled", saying="missing")
        assert node.job("emails", spared)["attemptsMade"] == 0


def test_a_web_application_gets_a_pod_for_each_job_of_two_queues(cluster, namespace):
    manifests = example("http-handler.yaml")
    spec = manifests["Worker"]["spec"]
    spec["template"]["spec"]["containers"][0]["image"] = cluster.base_image("nodejs")
    del spec["queue"], spec["concurrency"]
    spec |= {"queues": [{"name": "emails"}, {"name": "webhooks"}], "podPerJob": {"maxPods": 1}}
    server = queue_server(queues=[{"name": "emails", "groups": {"concurrency": 1}}])
    namespace.apply(server, *manifests.values(), job_scheduler(queue="webhooks", every="1s", limit=2))
    all_ready(namespace)
    with node_on(namespace) as node:
        job_id = node.add("emails", group={"id": "acme"})
        assert ends(node, job_id, "completed")["returnvalue"] == {"delivered": job_id}
        wait_until(lambda: node.counts("webhooks")["completed"] == 2)
    wait_until(lambda: [job["status"].get("succeeded") for job in namespace.get("jobs")] == [1, 1, 1])


def on_rabbitmq(cluster, namespace):
    start_rabbitmq(cluster, namespace)
    return "rabbitmq", "amqp://jobs:secret@rabbitmq:5672", {}


def on_sqs(cluster, namespace):
    command = ["python", "-m", "moto.server", "--host=0.0.0.0", "--port=5000"]
    start_server(namespace, "sqs", 5000, {"image": sqs_image(cluster), "command": command}, {})
    return "sqs", "sqs://testing:testing@us-east-1", {"sqs": {"endpoint": "http://sqs:5000"}}


@pytest.mark.parametrize("start", [on_rabbitmq, on_sqs])
def test_on_a_broker_each_message_gets_one_pod(cluster, namespace, start):
    def add(data):
        oxherd(namespace, "add", "emails", f"--data={json.dumps(data)}")

    backend, url, settings = start(cluster, namespace)
    server = queue_server(backend=backend, connection={"urlFrom": {"name": "at", "key": "url"}}, **settings)
    namespace.apply(secret("at", url=url), server, code(HANDLER), worker(podPerJob={"maxPods": 2}))
    all_ready(namespace)
    add({"hold": True})
    (held,) = pods_in(namespace, "Running")
    # Until it has taken its message, the next pod could take that one.
    wait_until(lambda: "took {'hold': True}" in namespace.logs(held))
    add({"second": True})
    wait_until(lambda: "did {'second': True}" in namespace.logs(selector=PODS))
    # The status names an ended pod for only 30 s, so it may never name both at once.
    (second,) = pods_in(namespace, "Exited")
    let_finish(namespace, held)
    wait_until(lambda: held in reported_pods(namespace, "Exited"))
    assert second != held
    assert len(namespace.get("jobs")) == 2

    namespace.apply(worker(podPerJob={"sizes": [NOWHERE]}))
    settles(namespace, "worker/mailer", "Unsupported", state="Stalled", saying=f"sizes: {backend} cannot")


@pytest.mark.disruptive
def test_jobs_stay_claimed_while_the_operator_and_the_scheduler_pod_are_down(cluster, namespace):
    def scale(replicas):
        cluster.system("scale", "deployment/oxherd", f"--replicas={replicas}")
        wait_until(lambda: len(cluster.system.get("pods")) == replicas)

    namespace.apply(queue_server(), any_image(cluster, {"keepFinished": "0s"}))
    all_ready(namespace)
    with node_on(namespace) as node:
        job_id = node.add("emails", HOLD)
        (pod,) = pods_in(namespace, "Running")
        try:
            scale(0)
            namespace("delete", "deployment", "jobs-scheduler", "--cascade=foreground")
            lock = f"bull:emails:{job_id}:lock"
            with redis_on(namespace) as server:
                assert server.delete(lock)  # as if it had expired
                wait_until(lambda: server.exists(lock))
            let_finish(namespace, pod)
            wait_until(lambda: namespace.get("pod", pod)["status"]["phase"] == "Succeeded")
        finally:
            scale(2)
        assert ends(node, job_id, "completed")["processedBy"] == pod
