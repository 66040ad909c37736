"""BullMQ v5, v6 and Oxherd take seeded random turns on one queue. Every job must end once, with its data."""

import json
import random
from collections import Counter

import pytest

from oxherd import Flow, JobOptions, NewJob
from oxherd_backends.contract.consuming import Completed, Failed
from oxherd_backends.contract.jobs import JobRef, Schedule, ScheduleState
from tests.support.queues import listed_jobs

pytestmark = pytest.mark.on("redis")
HOUR, TURNS, RUNS_OF_A_SCHEDULE = 3_600_000, 150, 3
OPTIONS = [{}, {}, {"lifo": True}, {"priority": 2}, {"delay": 1}, {"delay": HOUR}]


class Node:
    def __init__(self, peer, queue):
        self.name, self._peer, self._queue = peer.client, peer, queue

    def _run(self, code, **variables):
        return self._peer.run(code, q=self._queue, **variables)

    async def add(self, data, options):
        self._peer.add(self._queue, data, attempts=2, **options)

    async def add_flow(self, parent, child):
        node = {"name": "job", "queueName": self._queue, "opts": {"attempts": 2}}
        self._run(
            "await flows().add(tree)", tree=node | {"data": parent, "children": [node | {"data": child}]}
        )

    async def schedule(self, name, data, as_repeatable):
        repeat = {"every": HOUR, "limit": RUNS_OF_A_SCHEDULE}
        if as_repeatable:
            self._peer.add(self._queue, data, name, repeat=repeat, attempts=2)
        else:
            code = "await queue(q).upsertJobScheduler(name, repeat, {name, data, opts: {attempts: 2}})"
            self._run(code, name=name, repeat=repeat, data=data)

    async def set_paused(self, paused):
        (self._peer.pause if paused else self._peer.resume)(self._queue)

    async def promote(self, job_id):
        self._run("await (await queue(q).getJob(id)).promote()", id=job_id)

    async def retry(self, job_id):
        self._run("await (await queue(q).getJob(id)).retry()", id=job_id)

    async def take(self):
        return self._run(
            """const job = await worker(q, null).getNextJob('token', {block: false});
            if (job) state[job.id] = job;
            return job && [job.id, job.data]"""
        )

    async def settle(self, job_id, succeeds):
        ending = "moveToCompleted(null" if succeeds else "moveToFailed(new Error('no')"
        self._run(f"await state[id].{ending}, 'token', false)", id=job_id)


class Oxherd:
    name = "oxherd"

    def __init__(self, backend, queue):
        self._backend, self._queue, self._held = backend, queue, {}
        self._consumer = backend.consumers.consumer(queue, "test")

    def _job(self, data, **options):
        return NewJob("job", data, JobOptions.model_validate({"attempts": 2, "backoff": 0, **options}))

    async def add(self, data, options):
        await self._backend.publish(self._queue, [self._job(data, **options)])

    async def add_flow(self, parent, child):
        below = [Flow(self._queue, self._job(child))]
        await self._backend.publish_flow(Flow(self._queue, self._job(parent), below))

    async def schedule(self, name, data, as_repeatable):
        schedule = Schedule(name, self._job(data), every_ms=HOUR, limit=RUNS_OF_A_SCHEDULE)
        await self._backend.scheduler.keep_schedule(self._queue, schedule, ScheduleState())

    async def set_paused(self, paused):
        await self._backend.controls.set_paused(self._queue, paused)

    async def promote(self, job_id):
        await self._backend.job_admin.promote(JobRef(self._queue, job_id))

    async def retry(self, job_id):
        await self._backend.job_admin.retry(JobRef(self._queue, job_id))

    async def take(self):
        if job := await self._consumer.poll():
            self._held[job.id] = job
            return job.id, json.loads(job.body)
        return None

    async def settle(self, job_id, succeeds):
        outcome = Completed(b"null") if succeeds else Failed("no")
        await self._consumer.settle(self._held.pop(job_id), outcome, take_next=False)


class Model:
    def __init__(self, seed, backend, queue):
        self.random, self._backend, self._queue = random.Random(seed), backend, queue
        self.expected, self.completed, self.ids = Counter(), Counter(), Counter()
        self.paused, self.running, self._repeatables = False, [], set()

    def _new_data(self, runs=1):
        number = len(self.expected)
        self.expected[number] = runs
        return {"n": number}

    async def ids_in(self, state):
        return [job.id for job in await listed_jobs(self._backend, self._queue, state, 0, 1000)]

    async def add(self, player):
        await player.add(self._new_data(), self.random.choice(OPTIONS))

    async def add_flow(self, player):
        await player.add_flow(self._new_data(), self._new_data())

    async def schedule(self, player):
        data = self._new_data(RUNS_OF_A_SCHEDULE)
        as_repeatable = player.name == "v5" and self.random.random() < 0.5
        await player.schedule(f"s{data['n']}", data, as_repeatable)
        if as_repeatable:
            self._repeatables.add(data["n"])

    async def pause(self, player):
        await player.set_paused(True)
        self.paused = True

    async def resume(self, player):
        await player.set_paused(False)
        self.paused = False

    async def promote(self, player):
        for job_id in (await self.ids_in("delayed"))[:1]:
            await player.promote(job_id)

    async def retry(self, player):
        for job_id in (await self.ids_in("failed"))[:1]:
            await player.retry(job_id)

    async def take(self, player):
        if player.name == "v6" and self._repeatables:
            return None  # v6 itself drops the data of a repeatable of v5 if it takes the first job
        if taken := await player.take():
            assert not self.paused
            self._repeatables.discard(taken[1]["n"])
            self.running.append((player, *taken))
        return taken

    async def settle(self, player, *, may_fail=True):
        if own := [each for each in self.running if each[0] is player]:
            self.running.remove(chosen := self.random.choice(own))
            _, job_id, data = chosen
            succeeds = not may_fail or self.random.random() < 0.5
            await player.settle(job_id, succeeds)
            self.completed[data["n"]] += succeeds
            self.ids[job_id] += succeeds


WEIGHTS = {"add": 5, "add_flow": 1, "schedule": 1, "pause": 2, "resume": 3, "promote": 2, "retry": 2}
WEIGHTS |= {"take": 8, "settle": 8}


@pytest.mark.parametrize("seed", range(12))
async def test_every_job_ends_exactly_once_with_its_data(peer, backend, queue, seed):
    ours, model = Oxherd(backend, queue), Model(seed, backend, queue)
    players = [Node(peer("v5"), queue), Node(peer("v6"), queue), ours]
    # The meta data names the last to connect. A queue that seems to be v6's alone is left as v6 paused it.
    for client in ("v6", "v5"):
        peer(client).counts(queue)
    await backend.controls.set_paused(queue, False)  # counting looks after a queue once Oxherd has used it
    for _ in range(TURNS):
        player = model.random.choice(players)
        [action] = model.random.choices(list(WEIGHTS), list(WEIGHTS.values()))
        print(player.name, action)
        await getattr(model, action)(player)
        if player.name == "v6":
            # v5 would drop what v6 puts into `wait` during a pause. The sidecar looks after each change.
            await backend.observe([queue])
    await model.resume(model.random.choice(players))
    while (
        model.running
        or await model.take(ours)
        or await model.ids_in("delayed") + await model.ids_in("failed")
    ):
        for player in players:
            await model.settle(player, may_fail=False)
        await model.promote(ours)
        await model.retry(ours)
    assert model.completed == model.expected
    assert set(model.ids.values()) == {1}
    assert sorted(await model.ids_in("completed")) == sorted(model.ids)
