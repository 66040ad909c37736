"""Keeping the managed Redis's Secret in place with no right but to create Secrets."""

from datetime import timedelta

import pytest

from oxherd_api.errors import TransientError
from oxherd_api.kinds import CONFIG_MAP, STATEFUL_SET
from oxherd_operator.controller.caches import Caches
from oxherd_operator.controller.queue_server.managed_secret import ManagedSecret, ManagedSecrets
from oxherd_operator.kube.client import ApiError
from oxherd_operator.manifests import managed_redis
from tests.support.manifests import queue_server
from tests.support.objects import IMAGES, NOW, next_version, parsed, stored

pytestmark = pytest.mark.unit

SERVER = parsed(queue_server())


class Cluster:
    """Its API has no `get`, so any attempt to read a Secret fails the test."""

    def __init__(self):
        self.caches, self.objects, self.requests, self.refused = Caches(lambda _: None), {}, [], None
        self.replies_before_a_loss = None
        self.caches.by_kind[SERVER.KIND].put(stored(queue_server()))
        self.restart_operator()

    def restart_operator(self):
        self.ensure = ManagedSecrets(self, self.caches).ensure

    async def create(self, body, dry_run=False):
        kind = body["kind"]
        self.requests.append(kind)
        if kind == self.refused:
            raise ApiError(403, "exceeded quota")
        if kind in self.objects:
            raise ApiError(409, "already exists")
        if dry_run:
            return self.reply(body)
        self.objects[kind] = stored(body, uid=f"{next_version()}-uid")
        if kind == "ConfigMap":
            self.caches.by_kind[CONFIG_MAP].put(self.objects[kind])
        return self.reply(self.objects[kind])

    async def merge(self, kind, key, patch):
        annotations = {name: value for name, value in patch["metadata"]["annotations"].items() if value}
        self.caches.by_kind[kind].put(stored(queue_server(), annotations=annotations))
        return self.reply(self.caches.by_kind[kind].get(key))

    def reply(self, body):
        if self.replies_before_a_loss is not None:
            self.replies_before_a_loss -= 1
            if self.replies_before_a_loss == -1:
                raise ApiError(None, "the reply was lost")
        return body

    def delete_marker(self):
        self.caches.by_kind[CONFIG_MAP].remove(self.objects.pop("ConfigMap"))


@pytest.fixture
def cluster():
    return Cluster()


async def test_a_new_server_gets_a_secret_and_a_marker_that_the_secret_owns(cluster):
    secret = await cluster.ensure(SERVER, NOW)
    assert secret == ManagedSecret(cluster.objects["Secret"]["metadata"]["uid"], is_new=True)
    (owner,) = cluster.objects["ConfigMap"]["metadata"]["ownerReferences"]
    assert (owner["kind"], owner["uid"]) == ("Secret", secret.uid)


async def test_nothing_is_requested_while_the_marker_exists_even_after_a_restart(cluster):
    first = await cluster.ensure(SERVER, NOW)
    cluster.requests.clear()
    cluster.restart_operator()
    assert await cluster.ensure(SERVER, NOW) == ManagedSecret(first.uid)
    assert cluster.requests == []


async def test_a_deleted_secret_is_replaced_by_one_with_a_new_password(cluster):
    first = await cluster.ensure(SERVER, NOW)
    password = cluster.objects.pop("Secret")["stringData"]["password"]
    cluster.delete_marker()
    second = await cluster.ensure(SERVER, NOW)
    assert second.is_new
    assert second.uid != first.uid
    assert cluster.objects["Secret"]["stringData"]["password"] != password


async def test_a_marker_that_was_refused_is_created_later_for_the_same_secret(cluster):
    cluster.refused = "ConfigMap"
    with pytest.raises(ApiError, match="quota"):
        await cluster.ensure(SERVER, NOW)
    cluster.refused = None
    uid = cluster.objects["Secret"]["metadata"]["uid"]
    assert await cluster.ensure(SERVER, NOW) == ManagedSecret(uid)
    assert cluster.objects["ConfigMap"]["data"]["secretUid"] == uid


async def test_after_a_restart_a_lost_marker_is_rebuilt_from_the_stateful_set(cluster):
    uid = (await cluster.ensure(SERVER, NOW)).uid
    cluster.caches.by_kind[STATEFUL_SET].put(stored(managed_redis.stateful_set(SERVER, IMAGES, uid, 2**30)))
    cluster.caches.by_kind[SERVER.KIND].put(stored(queue_server()))  # an earlier release wrote no record
    cluster.delete_marker()
    cluster.restart_operator()
    assert await cluster.ensure(SERVER, NOW) == ManagedSecret(uid)
    assert cluster.objects["ConfigMap"]["data"]["secretUid"] == uid


async def test_a_marker_that_keeps_disappearing_is_recreated_at_most_every_30_seconds(cluster):
    await cluster.ensure(SERVER, NOW)
    cluster.delete_marker()
    await cluster.ensure(SERVER, NOW)
    cluster.delete_marker()
    waiting = await cluster.ensure(SERVER, NOW + timedelta(seconds=29))
    assert waiting.recheck_at == NOW + timedelta(seconds=30)
    assert "ConfigMap" not in cluster.objects
    await cluster.ensure(SERVER, waiting.recheck_at)
    assert "ConfigMap" in cluster.objects


async def test_the_secret_of_an_earlier_server_of_the_same_name_is_not_adopted(cluster):
    await cluster.ensure(SERVER, NOW)
    with pytest.raises(TransientError, match="Secret jobs-redis exists") as raised:
        await cluster.ensure(parsed(queue_server(), uid="successor"), NOW)
    assert raised.value.reason == "NameTaken"


@pytest.mark.parametrize("replies", range(5))
async def test_a_lost_reply_and_a_restart_at_any_step_leave_a_secret_that_is_kept_and_replaced(
    cluster, replies
):
    known = set()
    for _ in ("the first Secret", "its replacement"):
        cluster.replies_before_a_loss = replies
        with pytest.raises(ApiError, match="lost"):
            await cluster.ensure(SERVER, NOW)
        cluster.restart_operator()
        secret = await cluster.ensure(SERVER, NOW)
        assert (await cluster.ensure(SERVER, NOW)).uid == secret.uid
        assert "ConfigMap" in cluster.objects or secret.recheck_at  # one of them notices a deletion
        assert secret.uid not in known  # so Redis restarts with the new password
        known.add(secret.uid)
        del cluster.objects["Secret"]
        if "ConfigMap" in cluster.objects:
            cluster.delete_marker()
