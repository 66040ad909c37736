"""Candidates on one Lease, in any order of renewals, pauses, outages and slow requests."""

import asyncio

from hypothesis import given
from hypothesis import strategies as st

from oxherd_operator.kube.client import ApiError
from oxherd_operator.kube.kinds import Key
from oxherd_operator.kube.lease import DURATION, Lease
from tests.support.objects import next_version


class World:
    def __init__(self):
        self.now, self.lease, self.delay, self.answers = 0, None, 0, True
        self.candidates = [Lease(self, Key("system", "oxherd"), name, lambda: self.now) for name in "abc"]

    async def get(self, kind, key):
        return self.lease

    async def create(self, body):
        self.now += self.delay
        self.lease = {"metadata": {"resourceVersion": next_version()}, "spec": body["spec"]}
        if not self.answers:
            raise ApiError(None, "written, but the answer was lost")

    async def merge(self, kind, key, patch):
        assert patch["metadata"] == self.lease["metadata"]
        await self.create(patch)

    def leaders(self):
        return [each for each in self.candidates if each.is_held()]


STEPS = st.tuples(st.integers(0, 2), st.integers(0, 16), st.integers(0, 12), st.booleans(), st.booleans())


@given(st.lists(STEPS, max_size=30))
def test_there_are_never_two_leaders(steps):
    async def play():
        world = World()
        for who, pause, world.delay, world.answers, stops in steps:
            world.now += pause
            candidate = world.candidates[who]
            await (candidate.release() if stops else candidate.try_to_hold())
            assert len(world.leaders()) <= 1

    asyncio.run(play())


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
