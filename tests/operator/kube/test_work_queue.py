import asyncio
import contextlib

import pytest

from hack.waiting import eventually
from oxherd_operator.kube.work_queue import WorkQueue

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
