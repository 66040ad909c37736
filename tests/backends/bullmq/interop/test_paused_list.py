"""BullMQ v5 renames `wait` to `paused` and back, over whatever the other list holds. v6 does not."""

import re
from dataclasses import replace

import pytest

from hack.waiting import eventually
from oxherd import Flow, JobOptions, NewJob
from oxherd_backends.bullmq.engine.package import package_folder
from oxherd_backends.bullmq.redis.scripts import CHANGES, script
from oxherd_backends.contract.consuming import Completed, Failed
from oxherd_backends.contract.jobs import JobRef, Schedule, ScheduleState
from oxherd_backends.contract.policies import GroupPolicy, QueuePolicy
from tests.support.queues import counts_are, listed_jobs, recorder
from tests.support.stalls import check_for_stalls

pytestmark = pytest.mark.on("redis")
EVERYONE = ["v5", "v6", "oxherd", "manifest"]


@pytest.fixture
def set_paused(peer, backend, queue):
    async def by(who, paused):
        if who == "oxherd":
            await backend.controls.set_paused(queue, paused)
        elif who == "manifest":
            await backend.provision(queue, QueuePolicy(paused=paused))
        else:
            (peer(who).pause if paused else peer(who).resume)(queue)

    return by


def job(name, **options):
    return NewJob(name, {}, JobOptions(**options))


@pytest.mark.parametrize("resumer", EVERYONE)
@pytest.mark.parametrize("pauser", EVERYONE)
async def test_jobs_keep_their_order_whoever_pauses_and_resumes(
    peer, backend, queue, work, set_paused, pauser, resumer
):
    ids = await backend.publish(queue, [NewJob()] * 20)
    await set_paused(pauser, True)
    ids.append(peer("v5").add(queue))
    ids += await backend.publish(queue, [NewJob()])
    counts = await counts_are(backend, queue, waiting=22, paused=True)
    assert counts.oldest_waiting_since == peer("v5").job(queue, ids[0])["timestamp"]
    assert [each.id for each in await listed_jobs(backend, queue, "waiting", 0, 50)] == ids
    await set_paused(resumer, False)
    seen, handle = recorder()
    await work(handle)
    await counts_are(backend, queue, waiting=0, active=0)
    assert [each.id for each in seen] == ids


@pytest.mark.parametrize("pauser", ["oxherd", "manifest"])
async def test_our_pause_alone_makes_a_queue_safe_for_v5(peer, backend, queue, set_paused, pauser):
    peer("v6").add_many(queue, 20)
    await set_paused(pauser, True)
    peer("v5").add(queue)
    peer("v5").pause(queue)
    peer("v5").resume(queue)
    assert peer("v5").counts(queue)["waiting"] == 21


class Paths:
    """Each method prepares a job, pauses, has Oxherd put the job in line, and returns its id."""

    def __init__(self, server, backend, queue, pause):
        self.server, self.backend, self.queue, self.pause = server, backend, queue, pause
        self.consumer = backend.consumers.consumer(queue, "test")

    async def _added(self, **options):
        return (await self.backend.publish(self.queue, [job("it", **options)]))[0]

    async def _taken(self, **options):
        await self._added(**options)
        return await self.consumer.poll()

    async def _family(self, child_queue, **options):
        flow = Flow(self.queue, job("it"), [Flow(child_queue, job("child", job_id="child", **options))])
        return await self.backend.publish_flow(flow)

    async def add(self):
        self.pause()
        return await self._added()

    async def add_last_in_first_out(self):
        self.pause()
        return await self._added(lifo=True)

    async def add_many(self):
        self.pause()
        return (await self.backend.publish(self.queue, [job("it"), job("later", delay="1h")]))[0]

    async def add_a_flow(self):
        self.pause()
        await self._family(self.queue)
        return "child"

    async def add_a_large_flow(self):
        self.pause()
        later = [Flow(self.queue, job("later", delay="1h"))] * 1500
        leaves = [Flow(self.queue, job("it", job_id="leaf")), *later]
        await self.backend.publish_flow(Flow(self.queue, job("parent"), leaves))
        return "leaf"

    async def promote(self):
        job_id = await self._added(delay="1h")
        self.pause()
        await self.backend.job_admin.promote(JobRef(self.queue, job_id))
        return job_id

    async def become_due(self):
        job_id = await self._added(delay="1h")
        self.pause()
        await self.backend.job_admin.set_delay(JobRef(self.queue, job_id), 0)
        assert await self.consumer.poll() is None
        return job_id

    async def become_due_as_another_job_ends(self):
        other, job_id = await self._taken(), await self._added(delay="1h")
        self.pause()
        await self.backend.job_admin.set_delay(JobRef(self.queue, job_id), 0)
        await self.consumer.settle(other, Completed(b"null"), take_next=True)
        return job_id

    async def lose_its_priority(self):
        job_id = await self._added(priority=3)
        self.pause()
        await self.backend.job_admin.set_priority(JobRef(self.queue, job_id), 0)
        return job_id

    async def fail_an_attempt(self):
        taken = await self._taken(attempts=2, backoff="0s")
        self.pause()
        await self.consumer.settle(taken, Failed("no"), take_next=False)
        return taken.id

    async def be_retried_by_hand(self):
        taken = await self._taken(attempts=1)
        await self.consumer.settle(taken, Failed("no"), take_next=False)
        self.pause()
        await self.backend.job_admin.retry(JobRef(self.queue, taken.id))
        return taken.id

    async def be_handed_back(self):
        taken = await self._taken()
        self.pause()
        await self.backend.driver.queue(self.queue).for_worker("test").hand_back(taken.id, taken.token)
        return taken.id

    async def stall(self):
        taken, base = await self._taken(), f"bull:{self.queue}:"
        self.pause()
        for _ in range(2):  # the first check marks it
            self.server.call("DEL", f"{base}{taken.id}:lock", f"{base}stalled-check")
            await check_for_stalls(self.backend, self.queue)
        return taken.id

    async def _end_child(self, outcome, **options):
        parent = await self._family(f"{self.queue}-children", **options)
        self.pause()
        consumer = self.backend.consumers.consumer(f"{self.queue}-children", "test")
        await consumer.settle(await consumer.poll(), outcome, take_next=False)
        return parent

    async def see_its_child_complete(self):
        return await self._end_child(Completed(b"null"))

    async def see_its_child_fail(self):
        return await self._end_child(Failed("no", retry=False), ignore_dependency_on_failure=True)

    async def see_its_child_removed(self):
        parent = await self._family(f"{self.queue}-children")
        self.pause()
        await self.backend.job_admin.remove(JobRef(f"{self.queue}-children", "child"))
        return parent

    async def be_scheduled_and_edited(self):
        schedule = Schedule("s", job("first"), every_ms=3_600_000)
        state = await self.backend.scheduler.keep_schedule(self.queue, schedule, ScheduleState())
        self.pause()
        await self.backend.scheduler.keep_schedule(self.queue, replace(schedule, job=job("it")), state)
        assert await self.consumer.poll() is None
        return f"repeat:s:{state.next_run_at}"

    async def be_triggered(self):
        schedule = Schedule("s", job("it"), pattern="0 0 1 1 *")
        await self.backend.scheduler.keep_schedule(self.queue, schedule, ScheduleState())
        self.pause()
        return await self.backend.native_schedules.run_schedule(self.queue, "s")


@pytest.mark.parametrize("pauser", ["v5", "v6"])
@pytest.mark.parametrize("path", [name for name in vars(Paths) if not name.startswith("_")])
async def test_a_job_that_joins_a_paused_queue_survives_a_resume_by_v5(
    server, peer, backend, queue, path, pauser
):
    v5 = peer("v5")
    job_id = await getattr(Paths(server, backend, queue, lambda: peer(pauser).pause(queue)), path)()
    last = v5.add(queue)
    v5.resume(queue)
    assert server.call("LRANGE", f"bull:{queue}:wait", 0, -1) == [last, job_id]


async def test_a_job_in_the_paused_list_takes_a_priority_and_can_be_removed_or_drained(peer, backend, queue):
    ids = peer("v5").add_many(queue, 4)
    peer("v5").pause(queue)
    await backend.job_admin.set_priority(JobRef(queue, ids[0]), 5)
    await backend.job_admin.remove(JobRef(queue, ids[1]))
    assert [each.id for each in await listed_jobs(backend, queue, "waiting", 0, 9)] == [*ids[2:], ids[0]]
    assert sum([count async for count in backend.cleanup.drain(queue, delayed=False)]) == 3
    await counts_are(backend, queue, waiting=0)


@pytest.mark.parametrize("looker", ["sidecar", "worker"])
async def test_looking_at_a_queue_saves_what_v6_adds_during_a_pause_by_v5(
    server, peer, backend, queue, work, looker
):
    v5 = peer("v5")
    ids = v5.add_many(queue, 3)
    if looker == "sidecar":  # which leaves alone a queue that Oxherd has never used
        await backend.controls.set_paused(queue, False)
    v5.pause(queue)
    if looker == "worker":
        await eventually((await work(recorder()[1])).is_ready)
    ids.append(peer("v6").add(queue))
    if looker == "sidecar":
        await backend.observe([queue])
    await eventually(lambda: server.call("LRANGE", f"bull:{queue}:paused", 0, -1) == ids[::-1])
    assert not server.call("EXISTS", f"bull:{queue}:wait")


async def test_a_queue_that_only_v6_uses_stays_as_v6_paused_it(peer, backend, queue):
    v6 = peer("v6")
    v6.add_many(queue, 3)
    v6.pause(queue)
    await counts_are(backend, queue, waiting=3, paused=True)
    assert await backend.consumers.consumer(queue, "test").poll() is None
    assert v6.counts(queue)["waiting"] == 3


@pytest.mark.parametrize("paused", [True, False])
async def test_two_long_lists_become_one_in_order(server, backend, queue, paused):
    base = f"bull:{queue}:"
    ids = await backend.publish(queue, [NewJob()] * 5500)
    server.call("RENAME", f"{base}wait", f"{base}aside")
    ids += await backend.publish(queue, [NewJob()] * 6000)
    server.call("RENAME", f"{base}wait", f"{base}paused")
    server.call("RENAME", f"{base}aside", f"{base}wait")
    server.call("HSET", f"{base}meta", "paused", 1)
    await backend.controls.set_paused(queue, paused)
    assert server.call("LRANGE", base + ("paused" if paused else "wait"), 0, -1) == ids[::-1]


async def test_groups_take_the_jobs_of_a_queue_that_v5_paused(peer, backend, queue, work):
    v5, policy = peer("v5"), QueuePolicy(groups=GroupPolicy(concurrency=1))
    await backend.provision(queue, policy)
    v5.add_many(queue, 3, group={"id": "a"})
    v5.pause(queue)
    await backend.publish(queue, [job("ours", group={"id": "b"})])
    await counts_are(backend, queue, waiting=4)
    v5.add(queue, group={"id": "a"})
    v5.resume(queue)
    await work(recorder()[1])
    await counts_are(backend, queue, completed=5, waiting=0)


def test_every_change_still_fits_bullmqs_scripts_and_no_push_escapes_them():
    """What a new release of the package must pass."""
    sources = {path.stem: path.read_bytes() for path in (package_folder() / "commands").glob("*.lua")}
    for text in CHANGES:
        assert any(text in source for source in sources.values()), text
    pushed_to = set()
    for name, source in sources.items():
        if not name.startswith(("relay", "moveJobsToWait", "pause")):  # not used, or in pause.lua's care
            pushed_to |= set(re.findall(rb"""rcall\((?:pushCmd|["'][LR]PUSH["']), ([\w\[\]]+)""", source))
            helpers = re.findall(rb"function (?:addJobInTargetList|promoteDelayedJobs)\(", source)
            assert script(name).source.count(b"targetKey = waitingList(targetKey)") == len(helpers), name
    assert pushed_to == {b"targetKey", b"activeKey", b"dataPointsList", b"KEYS[2]"}  # the last is a job's log
