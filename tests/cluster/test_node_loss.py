"""Three nodes, of which one fails while it holds the leaders and busy workers.

A fault takes up to a minute and a half, so the tests share one set-up, and each fault strikes once.
"""

import os
import secrets

import pytest

from hack.cluster.kubectl import Namespace
from hack.commands import locked
from tests.soak.node_chaos import NodeSoak, is_marked_stale
from tests.support.cluster.placement import all_nodes
from tests.support.cluster.resources import OWNER
from tests.support.cluster.waiting import wait_until
from tests.support.cluster.writers import without_the_lease

pytestmark = pytest.mark.disruptive


@pytest.fixture(scope="module", autouse=True)
def _share_the_operator(cluster):
    """In place of the one for each test: no other test may run while the extra nodes are there."""
    with locked("operator"):
        yield
        cluster.system("rollout", "status", "deployment/oxherd", "--timeout=180s")


@pytest.fixture(scope="module")
def namespace():
    namespace = Namespace(f"node-loss-{secrets.token_hex(3)}").create({OWNER: str(os.getpid())})
    yield namespace
    namespace.remove()


@pytest.fixture(scope="module")
def soak(cluster, namespace):
    with NodeSoak(cluster, namespace, ["redis"]).running() as soak:
        yield soak
    assert len(cluster.kubectl.get("nodes")) == 1


@pytest.fixture(scope="module")
def partition(soak):
    return soak.outage("partition", wake_on_failed_node=False, servers=["redis-two"])


@pytest.fixture(scope="module")
def power_off(soak):
    return soak.outage("power_off", wake_on_failed_node=True)


def test_two_scheduler_pods_are_on_different_nodes(soak):
    assert len(set(soak.schedulers("redis-two").nodes().values())) == 2


def test_a_sleeping_worker_wakes_during_a_partition(partition):
    assert "redis-two" in partition.started


def test_a_partitioned_operator_has_exited_before_its_standby_leads(partition):
    assert partition.stopped["oxherd"] < partition.taken_over["oxherd"]


def test_a_job_runs_although_its_woken_pod_lands_on_the_lost_node(power_off):
    assert "redis-two" in power_off.started


def test_a_lost_single_scheduler_pod_is_replaced_and_wakes_its_worker(power_off):
    assert "redis-one" in power_off.started


def test_counts_are_marked_stale_until_a_scheduler_pod_is_back(power_off, soak):
    assert {"redis-one", "redis-one-sleeper"} <= power_off.marked_stale.keys()
    wait_until(lambda: not any(map(is_marked_stale, soak.namespace.get("queueservers,workers"))))


def test_a_drain_of_each_node_lets_running_jobs_finish(cluster, soak):
    for node in all_nodes(cluster):
        began, running = soak.drain(node)
        runs = [run for run in soak.runs("redis-busy") if run["id"] in running["redis"]]
        assert sorted(run["id"] for run in runs if "end" in run) == sorted(running["redis"])
        assert max(run["end"] for run in runs) > began
    jobs = {f"{server}-sleeper": soak.add(f"{server}-sleeper") for server in soak.servers}
    wait_until(lambda: all(soak.start_time(queue, job_id) for queue, job_id in jobs.items()))


def test_no_job_is_lost_and_those_of_the_lost_node_run_again(partition, power_off, soak):
    audits = soak.audit()
    assert {queue: audit.problems() for queue, audit in audits.items() if audit.problems()} == {}
    starts = [run["id"] for run in soak.runs("redis-busy")]
    assert all(starts.count(job_id) > 1 for job_id in power_off.interrupted["redis"])


def test_only_the_holder_of_a_lease_has_written(partition, power_off, soak):
    writes = soak.writes()
    assert without_the_lease(writes) == []
    # One more write by the lost leader would have been noticed.
    lost = power_off.leaders["oxherd"]["metadata"]["name"]
    late = next(each for each in writes if each.pod == lost and not each.holds_lease)
    assert without_the_lease([*writes, late]) == [late]
