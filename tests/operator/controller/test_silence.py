"""When the operator stops believing a sidecar's counts."""

import pytest

from oxherd_api.kinds import LEASE
from oxherd_api.queue_server import QueueServer
from oxherd_operator.controller.caches import Caches, Item
from oxherd_operator.controller.silence import SILENT_AFTER, Silence
from oxherd_operator.kube.client import ApiError
from oxherd_operator.manifests import scheduler_pod
from tests.support.manifests import queue_server
from tests.support.objects import next_version, parsed, reported, stored

pytestmark = pytest.mark.unit

REACHABLE = reported("BackendReachable", True, "Connected")
SERVER = parsed(queue_server(), REACHABLE)


class World:
    def __init__(self):
        self.now, self.woken, self.answers, self.renewals = 0, [], True, {}
        self.caches = Caches(self.woken.append)
        self.silence = Silence(self, self.caches, lambda: self.now)
        self.renew()

    def renew(self, process="oxherd-sidecar", watched=True):
        self.renewals = self.renewals | {f"renewed.oxherd.dev/{process}": next_version()}
        self.lease = stored(scheduler_pod.access(SERVER)[-1], annotations=self.renewals)
        if watched:
            self.caches.by_kind[LEASE].put(self.lease)

    async def get(self, kind, key):
        if not self.answers:
            raise ApiError(None, "no answer")
        return self.lease

    async def is_silent_after(self, seconds, server=SERVER):
        self.now += seconds
        await self.silence.check()
        return self.silence.is_silent(server)


@pytest.fixture
def world():
    return World()


async def test_only_the_sidecars_own_renewals_count_and_only_a_change_causes_a_pass(world):
    world.renew()
    world.woken.clear()
    world.renew()
    assert not await world.is_silent_after(SILENT_AFTER - 1)
    assert world.woken == []
    world.renew("oxherd-scheduler")
    assert await world.is_silent_after(1)
    world.renew()
    assert not await world.is_silent_after(0)
    assert world.woken == [Item(QueueServer.KIND, SERVER.key)] * 2


async def test_a_watch_that_is_behind_or_an_api_that_is_away_accuses_nobody(world):
    world.renew(watched=False)
    assert not await world.is_silent_after(SILENT_AFTER)
    world.answers = False
    assert not await world.is_silent_after(SILENT_AFTER)
    world.answers = True
    assert not await world.is_silent_after(SILENT_AFTER - 1)
    assert await world.is_silent_after(1)


async def test_a_restarted_operator_keeps_the_verdict_until_it_hears_a_renewal(world):
    silent = parsed(queue_server(), REACHABLE, reported("CountsCurrent", False, "SchedulerSilent"))
    assert await world.is_silent_after(0, silent)
    world.renew()
    assert not await world.is_silent_after(0, silent)


async def test_the_leases_that_nobody_renews_are_not_followed(world):
    for lease in scheduler_pod.key_leases(SERVER):
        world.caches.by_kind[LEASE].put(stored(lease))
    world.now += SILENT_AFTER
    world.renew()
    world.woken.clear()
    assert not await world.is_silent_after(1)
    assert world.woken == []


async def test_renewals_count_although_the_lease_has_lost_its_owner_reference(world):
    for _ in range(2):
        world.now += SILENT_AFTER - 1
        world.renew(watched=False)
        world.lease["metadata"]["ownerReferences"] = []
        world.caches.by_kind[LEASE].put(world.lease)
    assert not await world.is_silent_after(1)
