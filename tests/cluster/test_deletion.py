import pytest

from tests.support.cluster.api import direct_api
from tests.support.cluster.resources import (
    all_ready,
    event_reasons,
    node_on,
    schedules,
    settles,
    start_redis,
    status,
)
from tests.support.cluster.waiting import wait_until
from tests.support.manifests import code, job_scheduler, queue_server, secret, worker

OURS = "app.kubernetes.io/managed-by=oxherd"
CHILDREN = "deployments,statefulsets,pods,services,secrets,configmaps,serviceaccounts,roles,rolebindings"
CONNECTION = {"urlFrom": {"name": "address", "key": "url"}}


@pytest.fixture
def node(cluster, namespace):
    start_redis(cluster, namespace, "secret")
    namespace.apply(secret("address", url="redis://:secret@redis:6379"), code())
    with node_on(namespace, "redis", "secret") as node:
        yield node


def test_a_deletion_in_the_foreground_stops_the_schedule_and_only_delete_takes_the_jobs(namespace, node):
    job_ids = {queue: node.add(queue) for queue in ("emails", "not-ours")}
    for policy in ("Retain", "Delete"):
        namespace.apply(
            queue_server(connection=CONNECTION, deletionPolicy=policy), worker(replicas=0), job_scheduler()
        )
        all_ready(namespace)
        if policy == "Delete":
            wait_until(lambda: status(namespace, "queueserver/jobs").get("ownedQueues") == ["emails"])
        namespace(
            "delete", "queueserver/jobs", "worker/mailer", "jobscheduler/digest", "--cascade=foreground"
        )
        assert schedules(node, "emails") == {}
        assert (node.job("emails", job_ids["emails"]) is None) == (policy == "Delete")
        wait_until(lambda: namespace.get(CHILDREN, selector=OURS) == [])
    assert node.job("not-ours", job_ids["not-ours"])
    assert "LeftInBackend" not in event_reasons(namespace, None)


def test_two_servers_that_declare_one_queue_say_so_and_keep_each_others_work(namespace, node):
    job_id = node.add("emails")
    namespace.apply(queue_server(connection=CONNECTION), job_scheduler())
    all_ready(namespace)
    namespace.apply(
        queue_server("second", connection=CONNECTION, deletionPolicy="Delete"),
        job_scheduler("rival", "second", schedulerId="digest", every="2h"),
    )
    settles(namespace, "jobscheduler/rival", "Conflict", state="Stalled", saying=f"{namespace.name}/jobs")
    wait_until(lambda: "SharedQueue" in event_reasons(namespace, "second"))
    namespace("delete", "queueserver/second", "jobscheduler/rival")
    assert node.job("emails", job_id)
    assert schedules(node, "emails")["digest"]["every"] == 3_600_000


def test_delete_takes_the_managed_volume(namespace):
    namespace.apply(queue_server(deletionPolicy="Delete"))
    settles(namespace, "queueserver/jobs", "Connected")
    assert namespace.get("persistentvolumeclaims")
    namespace.delete("queueserver", "jobs")
    wait_until(lambda: namespace.get("persistentvolumeclaims") == [])


def test_a_namespace_finishes_deleting_with_its_secret_and_backend_gone_first(cluster, namespace, node):
    namespace.apply(queue_server(connection=CONNECTION, deletionPolicy="Delete"), job_scheduler())
    all_ready(namespace)
    namespace("delete", "secret/address", "pod/redis")
    namespace.remove()
    wait_until(lambda: cluster.kubectl.get("namespace", namespace.name) is None, interval=2)
    wait_until(
        lambda: any(
            namespace.name in line and "LeftIn" in line for line in cluster.operator_logs().splitlines()
        )
    )


def test_two_hundred_quick_cycles_leave_nothing_behind(namespace, node):
    namespace.apply(queue_server(connection=CONNECTION))
    all_ready(namespace)
    before = {each["metadata"]["uid"] for each in namespace.get(CHILDREN, selector=OURS)}
    with direct_api(namespace) as request:
        cycles = [[worker(f"w{n}", replicas=0), job_scheduler(f"s{n}")] for n in range(200)]
        for n in range(0, 200, 40):
            cycles[n].append(queue_server(f"q{n}", deletionPolicy="Delete"))
        for n, manifests in enumerate(cycles):
            for manifest in manifests:
                request("POST", manifest)
            # Deletions lag by a varying number of cycles, so that they meet every stage of a creation.
            for earlier in [m for m in range(n + 1) if min(m + m % 12, 199) == n]:
                for manifest in cycles[earlier]:
                    request("DELETE", manifest)
    wait_until(lambda: [each["metadata"]["name"] for each in namespace.get("oxherd")] == ["jobs"])
    wait_until(lambda: {each["metadata"]["uid"] for each in namespace.get(CHILDREN, selector=OURS)} == before)
    assert schedules(node, "emails") == {}
    assert "LeftInBackend" not in event_reasons(namespace, None)
