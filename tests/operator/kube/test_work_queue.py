import asyncio
import contextlib
import time

import pytest

from hack.waiting import eventually
from oxherd_operator.kube.work_queue import Urgency, WorkQueue
from tests.support.simulation.virtual_time import on_virtual_time

pytestmark = pytest.mark.unit


@contextlib.asynccontextmanager
async def serving(handle):
    queue = WorkQueue()
    task = asyncio.create_task(queue.run(handle, tasks=3))
    yield queue
    task.cancel()
    await asyncio.wait([task])


async def test_events_during_a_pass_collapse_into_one_more_and_hold_up_no_other_key():
    passes, go_on = [], asyncio.Event()

    async def handle(key):
        passes.append(key)
        if key == "slow":
            await go_on.wait()

    async with serving(handle) as queue:
        queue.add("slow", "slow")
        await eventually(lambda: passes)
        queue.add("slow", "slow", "slow", "quick")
        await eventually(lambda: passes == ["slow", "quick"])
        go_on.set()
        await eventually(lambda: len(passes) > 2)
        queue.add("last")
        await eventually(lambda: passes == ["slow", "quick", "slow", "last"])


async def test_a_key_comes_back_after_a_failure_and_when_its_handler_asks():
    answers = [None, 0.01, RuntimeError("a bug")]

    async def handle(_):
        if isinstance(answer := answers.pop(), Exception):
            raise answer
        return answer

    async with serving(handle) as queue:
        queue.add("key")
        await eventually(lambda: answers == [])


@on_virtual_time
async def test_urgent_keys_go_first_but_cannot_starve_the_others():
    queue, passes, began = WorkQueue(), [], time.monotonic()

    async def handle(key):
        passes.append((key, time.monotonic() - began))
        await asyncio.sleep(1)
        if key == "urgent":
            queue.add(key, urgency=Urgency.HIGH)

    queue.add("last", urgency=Urgency.LOW)
    queue.add("ordinary", "urgent")
    queue.add("urgent", urgency=Urgency.HIGH)
    assert queue.depth() == 3
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(queue.run(handle, tasks=1), 40)
    assert [each for each in passes if each[0] != "urgent"] == [("ordinary", 10), ("last", 30)]


@on_virtual_time
async def test_a_last_step_gives_way_to_the_keys_that_wait_and_gets_another_pass():
    queue, turns = WorkQueue(), []

    async def handle(key):
        turns.append((key, queue.has_turn(key, Urgency.LOW if key == "idle" else Urgency.HIGH)))

    queue.add("idle", "other")
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(queue.run(handle, tasks=1), 60)
    assert turns == [("idle", False), ("other", True), ("idle", True)]


@on_virtual_time
async def test_steps_that_are_due_at_the_same_time_do_not_give_way_to_each_other_for_ever():
    queue, turns = WorkQueue(), []

    async def handle(key):
        if len(turns) < 20:
            turns.append((key, queue.has_turn(key, Urgency.LOW)))

    queue.add("first", "second")
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(queue.run(handle, tasks=1), 60)
    assert turns == [("first", False), ("second", True), ("first", True)]
