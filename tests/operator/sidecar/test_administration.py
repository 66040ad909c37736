import pytest

from oxherd_admin import access
from oxherd_admin.calls import Level
from oxherd_api.kinds import Key
from oxherd_operator.manifests import scheduler_pod
from oxherd_operator.sidecar.administration import UNUSED_KEY_SECONDS, Keys
from tests.support.manifests import queue_server
from tests.support.objects import parsed
from tests.support.served_pod import LeaseFolders

pytestmark = pytest.mark.unit


async def test_a_key_that_nobody_came_to_use_is_removed_and_opens_nothing(tmp_path):
    now = 0
    keys = Keys(LeaseFolders(tmp_path), Key("shop", "jobs"), reads_are_open=True, clock=lambda: now)
    (lease := tmp_path / "jobs-mend-keys").mkdir()
    for key in (b"used", b"left"):
        (lease / (access.KEY_ANNOTATION.replace("/", "_") + access.fingerprint(key))).touch()
    (lease / "oxherd.dev_revision").touch()
    assert await keys.level_of(Level.MEND, b"used") is Level.MEND
    now += UNUSED_KEY_SECONDS + 1
    assert await keys.level_of(Level.MEND, b"left") is Level.READ
    assert [each.name for each in lease.iterdir()] == ["oxherd.dev_revision"]


def test_the_mend_role_adds_only_its_own_lease_to_the_support_role_whatever_the_length_of_the_name():
    manifest = queue_server()
    manifest["metadata"]["name"] = name = "a" * 253
    server = parsed(manifest)
    support, mend = scheduler_pod.support_roles(server, [{"metadata": {"name": "pod-1"}}])
    *shared, own = mend["rules"]
    assert shared == support["rules"]
    assert all("patch" not in rule["verbs"] and rule["resourceNames"] for rule in shared)
    assert own["resourceNames"] == [access.key_lease(name, Level.MEND)]
    names = {each["metadata"]["name"] for each in (support, mend, *scheduler_pod.key_leases(server))}
    assert (len(names), max(map(len, names))) == (4, 253)
