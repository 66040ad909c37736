"""What the whole controller writes, and in which order, when many resources need it at once.

Every status that it writes goes through the kstatus checker.
"""

import asyncio
import time

import pytest

from oxherd_api.job_scheduler import JobScheduler
from oxherd_api.kinds import LEASE, Key
from oxherd_api.queue_server import QueueServer
from oxherd_operator.kube.client import ApiError
from oxherd_operator.manifests import scheduler_pod
from tests.support.manifests import job_scheduler, queue_server, worker
from tests.support.objects import parsed
from tests.support.simulation.cluster import cluster_with_a_server
from tests.support.simulation.virtual_time import on_virtual_time

pytestmark = pytest.mark.unit

NAMES = [f"w{number}" for number in range(100)]
BEFORE_A_CROWD = 20


async def add_sleepers(cluster, names, *, gap=0, counted_after=0.3):
    async with asyncio.TaskGroup() as sidecar:
        for name in names:
            await cluster.add(worker(name, autoscaling={}))
            sidecar.create_task(cluster.count(name, 0, counted_after))
            await asyncio.sleep(gap)
    await asyncio.sleep(60)


@on_virtual_time
async def test_a_lone_worker_gets_its_first_status_at_once_with_every_event():
    async with cluster_with_a_server() as cluster:
        began = time.monotonic()
        await add_sleepers(cluster, ["lone"], counted_after=10)
        first, _ = cluster.written("status")
        assert first.at - began < 0.1
        assert cluster.events("lone") == ["Created", "ScaledToZero"]


@pytest.mark.parametrize(("gap", "counted_after"), [(0, 0), (0.03, 0.3), (0.03, 8)])
@on_virtual_time
async def test_each_of_a_crowd_of_new_workers_costs_a_deployment_and_one_status(gap, counted_after):
    async with cluster_with_a_server() as cluster:
        await add_sleepers(cluster, NAMES, gap=gap, counted_after=counted_after)
        assert {cluster.ready(name)["reason"] for name in NAMES} == {"ScaledToZero"}
        assert len(cluster.written("Deployment")) == len(NAMES)
        # The first few are not known to be of a crowd, and get a status and two Events more.
        assert len(cluster.writes) <= 2 * len(NAMES) + 3 * BEFORE_A_CROWD


@pytest.mark.parametrize("manifest_of", [worker, job_scheduler])
@on_virtual_time
async def test_each_gets_a_status_after_30_s_although_the_crowd_goes_on_and_nothing_reports(manifest_of):
    async with cluster_with_a_server() as cluster:
        added_at = {}
        for number in range(200):
            await cluster.add(manifest := manifest_of(f"n{number}"))
            added_at[manifest["metadata"]["name"]] = time.monotonic()
            await asyncio.sleep(0.2)
        await asyncio.sleep(60)
        waits = {each.name: each.at - added_at[each.name] for each in reversed(cluster.written("status"))}
        assert waits.keys() == added_at.keys()
        assert max(waits.values()) == pytest.approx(30, abs=0.2)


@on_virtual_time
async def test_a_new_server_and_a_problem_are_reported_at_once_in_a_crowd():
    async with cluster_with_a_server() as cluster:
        for name in NAMES:
            await cluster.add(job_scheduler(name))
        await cluster.add(queue_server("second", connection={"url": "redis://other"}))
        await cluster.add(job_scheduler("orphan", server="missing"))
        await asyncio.sleep(1)
        assert cluster.ready(NAMES[-1], JobScheduler.KIND) == {}
        assert cluster.ready("second", QueueServer.KIND)["reason"] == "Progressing"
        assert "Created" in cluster.events("second")
        assert cluster.events("orphan") == ["ServerNotFound"]


@on_virtual_time
async def test_workers_that_wake_together_get_their_pods_ahead_of_the_records_and_each_one_event():
    async with cluster_with_a_server() as cluster:
        await add_sleepers(cluster, NAMES)
        cluster.writes.clear()
        await asyncio.gather(*(cluster.count(name, 1) for name in NAMES))
        await asyncio.sleep(60)
        raised = cluster.written("Deployment")
        assert sorted(each.name for each in raised) == sorted(NAMES)
        # The sidecar is the slower one here, so the operator has time for half of the records meanwhile.
        assert cluster.writes.index(raised[-1]) <= 2 * len(NAMES)
        assert [cluster.events(name) for name in NAMES] == [["ScaledUp"]] * len(NAMES)


@on_virtual_time
async def test_a_worker_with_a_job_overtakes_a_backlog_of_new_ones():
    async with cluster_with_a_server() as cluster:
        await add_sleepers(cluster, ["sleeper"])
        cluster.writes.clear()
        await asyncio.gather(*(cluster.add(worker(name, autoscaling={})) for name in NAMES))
        await cluster.count("sleeper", 1)
        await asyncio.sleep(60)
        assert [each.name for each in cluster.written("Deployment")].index("sleeper") < len(NAMES) / 4


@on_virtual_time
async def test_a_budget_learns_at_once_what_each_of_a_crowd_has_taken():
    async with cluster_with_a_server(maxPods=30) as cluster:
        await add_sleepers(cluster, NAMES[:50])
        cluster.writes.clear()
        await asyncio.gather(*(cluster.count(name, 1) for name in NAMES[:50]))
        await asyncio.sleep(10)
        raised = cluster.written("Deployment")
        assert len(raised) == 30
        for write in raised:
            following = cluster.writes[cluster.writes.index(write) + 1]
            assert (following.what, following.name) == ("status", write.name)


@on_virtual_time
async def test_a_budget_learns_at_once_of_the_minimum_of_each_new_worker():
    async with cluster_with_a_server(maxPods=200) as cluster:
        for name in NAMES[:50]:
            await cluster.add(worker(name, autoscaling={"minReplicas": 1}))
        await asyncio.sleep(3)
        assert {each.name for each in cluster.written("status")} == set(NAMES[:50])


@on_virtual_time
async def test_a_key_lease_that_a_user_has_disowned_does_not_stall_its_server():
    async with cluster_with_a_server() as cluster:
        name = scheduler_pod.key_leases(parsed(queue_server()))[0]["metadata"]["name"]
        [lease] = [body for (kind, key), body in cluster.objects.items() if (kind, key.name) == (LEASE, name)]
        await cluster.store(lease | {"metadata": lease["metadata"] | {"ownerReferences": []}})
        await cluster.report(QueueServer.KIND, "jobs", "anyone", {})  # it causes a pass
        await asyncio.sleep(60)
        assert cluster.writes == []


@on_virtual_time
async def test_a_key_lease_that_cannot_be_repaired_does_not_stall_its_server():
    async with cluster_with_a_server() as cluster:
        name = scheduler_pod.key_leases(parsed(queue_server()))[0]["metadata"]["name"]
        lease, apply = cluster.objects[LEASE, Key("shop", name)], cluster.apply

        async def refuse_leases(body, *subresource):
            if body["kind"] == LEASE.name:
                raise ApiError(422, "metadata.annotations: Too long")
            return await apply(body, *subresource)

        cluster.apply = refuse_leases
        await cluster.store(lease | {"metadata": lease["metadata"] | {"annotations": {}}})
        await cluster.report(QueueServer.KIND, "jobs", "anyone", {})  # it causes a pass
        await asyncio.sleep(60)
        assert cluster.ready("jobs", QueueServer.KIND)["status"] == "True"
