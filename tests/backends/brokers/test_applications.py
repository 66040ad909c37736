"""The client and `onFailure` on each broker."""

import asyncio

import pytest

import oxherd
from hack.waiting import eventually
from tests.support.servers.catalog import BROKERS

pytestmark = pytest.mark.on(*BROKERS, emulator=False)


async def test_a_clients_job_that_fails_for_good_gets_one_notice(set_up, queue, monkeypatch):
    async def fail(job):
        seen.append((job.queue, job.data))
        raise ValueError("no good")

    seen, rules = [], {"retryLimit": 2, "retryDelay": "0s"}
    line, failures = await set_up(**rules), await set_up(f"{queue}-failures", **rules)
    # The second tells the first, which would be a loop.
    line.settings = line.settings.model_copy(update={"failure_queue": failures.queue})
    failures.settings = failures.settings.model_copy(update={"failure_queue": queue})
    monkeypatch.setenv("OXHERD_SETTINGS", line.settings.model_dump_json())
    async with oxherd.connect(timeout=30) as client:
        job_id = await client.add(queue, {"n": 1}, name="odd")
        with pytest.raises(oxherd.Unsupported, match="cannot report a job's events or its result"):
            await client.result(queue, job_id)
    await asyncio.gather(line.work(fail), failures.work(fail))
    await eventually(lambda: len(seen) >= 6, timeout=90)
    await failures.dead_letters(1)
    notice = {"queue": queue, "id": job_id, "name": "odd", "data": {"n": 1}, "reason": "ValueError: no good"}
    assert seen == [(queue, {"n": 1})] * 3 + [(failures.queue, notice)] * 3
