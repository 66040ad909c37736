"""The managed Redis's volume and image, and the warning that it is nearly full."""

import re

import pytest

from oxherd_backends.contract.counts import QueueCounts, ServerInfo, Usage
from oxherd_operator.controller.queue_server.redis_plan import RedisFacts, plan_redis
from oxherd_operator.sidecar.capacity import capacity_hazards
from tests.support.manifests import queue_server
from tests.support.objects import IMAGES, NOW, parsed, rolled_out

pytestmark = pytest.mark.unit

SERVER = parsed(queue_server())
FAST = parsed(queue_server(managed={"storageClassName": "fast"}))
UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "reason": "Unschedulable", "message": "unbound"}]}


def first(server=SERVER):
    return plan_redis(server, RedisFacts("secret"), IMAGES, NOW).children[-1]


def plan(server, status, claim=None, live=None):
    live = live or first()
    pod = {"metadata": live["spec"]["template"]["metadata"] | {"name": "pod"}, "status": status}
    return plan_redis(
        server, RedisFacts("secret", rolled_out(live, [pod], availableReplicas=0), claim), IMAGES, NOW
    )


def claim(phase, storage_class=None, **status):
    metadata = {"namespace": "shop", "name": "data-jobs-redis-0"}
    return {
        "metadata": metadata,
        "spec": {"storageClassName": storage_class},
        "status": {"phase": phase, **status},
    }


def test_a_class_that_is_named_later_goes_on_a_pending_claim_and_never_on_a_bound_one():
    assert plan(SERVER, UNSCHEDULABLE, claim("Pending")).not_ready.reason == "NoStorageClass"
    named = plan(FAST, UNSCHEDULABLE, claim("Pending"))
    assert [patch.body for patch in named.patches] == [{"spec": {"storageClassName": "fast"}}]
    assert named.children[-1] == first() != first(FAST)
    assert plan(FAST, UNSCHEDULABLE, claim("Pending", "typo")).not_ready.reason == "VolumePending"
    bound = plan(FAST, {}, claim("Bound", "slow", capacity={"storage": "2Gi"}))
    assert (bound.patches, bound.status["volume_bytes"]) == ([], 2**31)
    assert "not of the class fast" in bound.remark


def test_an_image_with_no_shell_runs_redis_directly_until_the_image_changes():
    def program(stateful_set):
        return stateful_set["spec"]["template"]["spec"]["containers"][0]["command"][0]

    ended = {"exitCode": 128, "message": 'exec: "sh": executable file not found in $PATH'}
    failed = {"name": "redis", "ready": False, "state": {"terminated": ended}}
    direct = plan(SERVER, {"containerStatuses": [failed]}).children[-1]
    assert (program(first()), program(direct)) == ("sh", "redis-server")
    assert plan(SERVER, {}, live=direct).children[-1] == direct
    other = parsed(
        queue_server(managed={"template": {"spec": {"containers": [{"name": "redis", "image": "x"}]}}})
    )
    assert program(plan(other, {}, live=direct).children[-1]) == "sh"


@pytest.mark.parametrize(
    ("usage", "reasons"),
    [
        (Usage(79, 100, 799), []),
        (Usage(10**12, 0, 0), []),
        (Usage(80, 100, 0), ["MemoryNearlyFull"]),
        (Usage(0, 100, 800), ["DiskNearlyFull"]),
    ],
)
def test_it_warns_at_four_fifths_and_names_what_fills_the_server(usage, reasons):
    server = parsed(queue_server(), status={"volumeBytes": 1000})
    queues = {"idle": QueueCounts(waiting=5), "emails": QueueCounts(completed=900, failed=400)}
    hazards = capacity_hazards(server, ServerInfo("8", usage=usage), queues)
    assert [each.reason for each in hazards] == reasons
    for hazard in hazards:
        named = re.findall(r"the (\w+) jobs of the queue (\w+)", hazard.message)
        assert named == [("completed", "emails"), ("failed", "emails")]


def test_the_limit_on_memory_follows_a_volume_that_has_grown():
    def size_given(claim):
        redis = plan_redis(SERVER, RedisFacts("uid", claim=claim), IMAGES, NOW).children[-1]
        return redis["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"]

    grown = {"spec": {}, "status": {"phase": "Bound", "capacity": {"storage": "4Gi"}}}
    assert (size_given(None), size_given(grown)) == (str(2**30), str(2**32))
