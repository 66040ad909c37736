"""Candidates on one Lease, in any order of renewals, pauses, outages and slow requests."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oxherd_api.kinds import Key
from oxherd_operator.kube.client import ApiError
from oxherd_operator.kube.lease import DURATION, Lease, LeaseLost
from tests.support.objects import next_version

pytestmark = pytest.mark.unit


class World:
    """Three pods, with two processes each."""

    def __init__(self):
        self.now, self.lease, self.delay, self.answers = 0, None, 0, True
        self.pods = [
            [Lease(Api(self, process), Key("shop", "jobs"), pod, lambda: self.now) for process in ("x", "y")]
            for pod in "abc"
        ]
        self.candidates = [processes[0] for processes in self.pods]

    def leaders(self):
        return [processes[0] for processes in self.pods if any(each.is_held() for each in processes)]


class Api:
    def __init__(self, world, manager):
        self.world, self.manager = world, manager

    async def get(self, kind, key):
        return self.world.lease

    async def create(self, body):
        world, before = self.world, self.world.lease or {"metadata": {"annotations": {}}, "spec": {}}
        world.now += world.delay
        merged = before["metadata"]["annotations"] | body["metadata"]["annotations"]
        annotations = {name: value for name, value in merged.items() if value}
        metadata = {"resourceVersion": next_version(), "annotations": annotations}
        world.lease = {"metadata": metadata, "spec": before["spec"] | body["spec"]}
        if not world.answers:
            raise ApiError(None, "written, but the answer was lost")

    async def merge(self, kind, key, patch):
        assert patch["metadata"]["resourceVersion"] == self.world.lease["metadata"]["resourceVersion"]
        await self.create(patch)


PROCESSES = st.tuples(st.integers(0, 2), st.integers(0, 1))
STEPS = st.tuples(PROCESSES, st.integers(0, 13), st.integers(0, 12), st.booleans(), st.booleans())


@given(st.lists(STEPS, max_size=30))
def test_two_pods_never_lead_at_once(steps):
    async def play():
        world = World()
        for (pod, process), pause, world.delay, world.answers, stops in steps:
            world.now += pause
            candidate = world.pods[pod][process]
            await (candidate.release() if stops else candidate.try_to_hold())
            assert len(world.leaders()) <= 1

    asyncio.run(play())


async def test_a_lease_is_free_only_once_both_processes_of_its_pod_have_released_it():
    world = World()
    (first, second), (standby, _), _ = world.pods
    assert [await each.try_to_hold() for each in (first, second, standby)] == [True, True, False]
    await first.release()
    assert not await standby.try_to_hold()
    await second.release()
    assert await standby.try_to_hold()


async def test_a_deleted_lease_goes_back_to_the_leader_that_still_writes():
    world = World()
    leader, standby, _ = world.candidates
    assert [await each.try_to_hold() for each in (leader, standby)] == [True, False]
    world.lease = None
    assert [await each.try_to_hold() for each in (standby, leader)] == [False, True]


async def test_a_standby_leads_at_once_after_a_release_and_after_the_duration_otherwise():
    world = World()
    first, second, third = world.candidates
    assert [await each.try_to_hold() for each in (first, second)] == [True, False]
    await first.release()
    assert [await each.try_to_hold() for each in (second, third)] == [True, False]
    world.now += DURATION - 1
    assert not await third.try_to_hold()
    world.now += 1
    await third.try_to_hold()
    assert world.leaders() == [third]


async def test_a_lapsed_lease_is_resumed_only_if_nobody_has_held_it_meanwhile():
    world = World()
    (leader, sibling), (standby, _), _ = world.pods
    await leader.try_to_hold()
    world.now += 100
    assert not leader.is_held()
    assert [await each.try_to_hold() for each in (leader, standby)] == [True, False]

    world.now += DURATION
    assert await standby.try_to_hold()
    await standby.release()
    assert [await each.try_to_hold() for each in (sibling, leader)] == [True, False]
    with pytest.raises(LeaseLost):
        await leader.keep(may_lapse=True)
