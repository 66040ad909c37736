"""The application's side, in pods: Django's tasks, `onFailure`, and the roles for support staff."""

import json
from urllib.parse import quote

import pytest
import yaml

from hack.cluster.kubectl import KUBECONFIG
from oxherd import connect_sync
from tests.support.cluster.images import django_image, node_worker_image
from tests.support.cluster.plugin import kubectl_oxherd
from tests.support.cluster.resources import (
    POSTGRES_PASSWORD,
    all_ready,
    kill,
    node_on,
    pod_names,
    replicas,
    settles,
    start_postgres,
    status,
)
from tests.support.cluster.waiting import wait_until
from tests.support.manifests import EXAMPLES, code, queue_server, secret, worker, worker_container
from tests.support.web import call

SCHEDULER = "app.kubernetes.io/component=scheduler"


def test_a_django_site_wakes_its_worker_at_the_commit_and_lets_it_sleep_again(cluster, namespace):
    start_postgres(cluster, namespace)
    text = (
        (EXAMPLES / "django.yaml").read_text().replace("registry.example.com/shop:1", django_image(cluster))
    )
    url = f"postgres://postgres:{quote(POSTGRES_PASSWORD, safe='')}@postgres:5432/postgres"
    namespace.apply(secret("shop", DATABASE_URL=url), *yaml.safe_load_all(text))
    settles(namespace, "worker/tasks", "ScaledToZero")
    wait_until(lambda: status(namespace, "deployment/shop").get("readyReplicas"))
    with namespace.port_forward("deployment/shop", 8000) as port:

        def place(**order):
            return call(f"http://127.0.0.1:{port}/orders", order)

        def outcome(placed):
            def finished():
                _, result = call(f"http://127.0.0.1:{port}/invoices/{placed[1]['id']}")
                return result["status"] in ("SUCCESSFUL", "FAILED") and result

            return wait_until(finished)

        first, free = place(reference="a", cents=100, express=True), place(reference="b", cents=0)
        assert place(reference="a", cents=200)[0] == 409
        assert outcome(first) == {"status": "SUCCESSFUL", "invoice": {"centsWithTax": 120}, "errors": []}
        assert outcome(free)["errors"] == ["builtins.ValueError"] * 2
        wait_until(lambda: replicas(namespace, "tasks") == 0)
        assert outcome(place(reference="c", cents=10, inSeconds=3))["invoice"] == {"centsWithTax": 12}
    wait_until(lambda: status(namespace, "worker/tasks")["queue"]["completed"] == 2)
    wait_until(lambda: replicas(namespace, "tasks") == 0)


def relaying(namespace, name):
    conditions = status(namespace, f"worker/{name}").get("conditions", ())
    return next((each["reason"] for each in conditions if each["type"] == "FailuresRelayed"), None)


def test_an_own_images_failures_are_counted_and_relayed_across_a_restart(cluster, namespace):
    own = worker("resizer", queue="images", onFailure={"queue": "failures"})
    own["spec"] |= {"template": worker_container(image=node_worker_image(cluster))}
    del own["spec"]["handler"]
    namespace.apply(queue_server(), own)
    wait_until(lambda: relaying(namespace, "resizer") == "Relaying")
    # The sidecar counts only the jobs that finish after it has first read the queue.
    wait_until(lambda: status(namespace, "worker/resizer")["queue"])
    with pytest.raises(AssertionError, match="must not be one of the Worker's own queues"):
        namespace.patch("worker", "resizer", {"spec": {"onFailure": {"queue": "images"}}})

    def counted():
        [pod] = pod_names(namespace, SCHEDULER)
        metrics = namespace(
            "get", "--raw", f"/api/v1/namespaces/{namespace.name}/pods/{pod}:9752/proxy/metrics"
        )
        return 'finished_total{outcome="failed",queue="images",server="jobs"} 2.0' in metrics

    with node_on(namespace) as node:

        def add_bad(**options):
            return node.run("return (await queue('images').add('bad', 'x', options)).id", options=options)

        def told():
            return node.run("return (await queue('failures').getWaiting()).map((job) => job.data.id)")

        node.run("await queue('images').pause()")
        ids = [add_bad(attempts=2), add_bad(removeOnFail=True)]
        for each in ids:  # the example reads a field of the data
            node.run("await (await queue('images').getJob(id)).updateData(null)", id=each)
        node.run("await queue('images').resume()")
        wait_until(lambda: sorted(told()) == ids)
        wait_until(counted)
        namespace.delete("pod", selector=SCHEDULER, wait=False)
        node.run("await (await queue('images').getJob(id)).retry()", id=ids[0])
        wait_until(lambda: sorted(told()) == [ids[0], *ids])

        namespace.apply(code(), worker(queue="images", replicas=0, onFailure={"queue": "other"}))
        wait_until(lambda: relaying(namespace, "mailer") == "QueueConflict")
        namespace.patch("worker", "resizer", {"spec": {"onFailure": None}})
        wait_until(
            lambda: [relaying(namespace, each) for each in ("resizer", "mailer")] == [None, "Relaying"]
        )
        assert len(told()) == 3


@pytest.mark.disruptive
def test_each_role_allows_its_own_commands_and_nothing_else(cluster, namespace, tmp_path):
    cluster.install_chart("--set=supportRoles=true")
    namespace.apply(queue_server())
    all_ready(namespace)
    plugin = kubectl_oxherd(namespace)
    for data in ('"é"', "2"):
        plugin("add", "emails", "--data", data, "--server=jobs")
    config = yaml.safe_load(KUBECONFIG.read_text())

    def run_as(user, *words):
        config["users"][0]["user"]["as"] = user
        (file := tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
        return plugin(*words, "--server=jobs", f"--kubeconfig={file}")

    assert "nor do you have the Role jobs-support" in run_as("support", "jobs", "emails").stderr
    namespace("create", "role", "exec", "--verb=get,list,create", "--resource=deployments,pods,pods/exec")
    for user, role in (("support", "jobs-support"), ("mender", "jobs-mend"), ("exec", "exec")):
        namespace("create", "rolebinding", user, f"--role={role}", f"--user={user}")
    for user in ("support", "mender", "exec"):
        wait_until(lambda user=user: "é" in run_as(user, "jobs", "emails").stdout)
    assert "the Role jobs-mend" in run_as("support", "remove", "emails", "2", "--yes").stderr
    assert "Lease jobs-admin-keys" in run_as("mender", "drain", "emails", "--yes").stderr
    assert run_as("mender", "remove", "emails", "2", "--yes").stdout == "removed job 2\n"
    assert run_as("exec", "pause", "emails").stdout == "paused queue emails\n"

    [pod] = pod_names(namespace, SCHEDULER)
    lines = namespace("logs", pod, "--container=status-sidecar").splitlines()
    changes = [(each["call"], each["access"]) for each in map(json.loads, lines) if "call" in each]
    assert changes == [("add", "admin"), ("add", "admin"), ("remove", "mend")]
    for words in (
        ["exec", pod, "--", "true"],
        ["get", "secrets"],
        ["port-forward", "jobs-redis-0", ":6379"],
        ["annotate", "lease/jobs-scheduler", "a=b"],
    ):
        with pytest.raises(AssertionError, match="orbidden"):
            namespace("--as=mender", *words)
    with pytest.raises(AssertionError, match="refused"):  # the proxy uses the pod's address, as other pods do
        namespace("get", "--raw", f"/api/v1/namespaces/{namespace.name}/pods/{pod}:9753/proxy/")

    kill(namespace, SCHEDULER)
    shown = wait_until(lambda: run_as("support", "show", "emails", "1", "-o", "json").stdout)
    assert json.loads(shown)["data"] == "é"
    with connect_sync(server="jobs", namespace=namespace.name, kubeconfig=str(KUBECONFIG)) as client:
        assert client.job("emails", client.add("emails", [1], delay="1h")).data == [1]
