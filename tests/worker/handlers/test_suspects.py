"""Whatever the order of requests, outages and crashes, only a job that breaks the application is failed."""

import asyncio
import random
from collections import deque
from types import SimpleNamespace

import pytest
from yarl import URL

from oxherd.handlers import application
from oxherd.handlers.application import Answer, Application
from oxherd.handlers.breaker import Breaker
from oxherd_backends.contract.consuming import Failed, HandedBack

pytestmark = pytest.mark.unit


class Simulated(Application):
    """Its clock is the turns of the event loop. Odd guilty jobs crash it, and even ones are only refused."""

    def __init__(self, chance, guilty, breaker):
        super().__init__(URL("http://app"), None, breaker)
        self.chance, self.guilty = chance, guilty
        self.turns_down = self.outages = 0

    def go_down(self, turns):
        self.turns_down, self.outages = max(self.turns_down, turns), self.outages + 1

    async def _send(self, method, body, headers):
        was_down, outages = self.turns_down, self.outages
        for _ in range(self.chance.randrange(1, 6)):
            await asyncio.sleep(0)
        is_guilty = body is not None and int(body) in self.guilty
        if is_guilty and int(body) % 2 and not was_down:
            self.go_down(self.chance.randrange(20))
        if was_down or is_guilty or outages != self.outages:
            raise application._Fault("broken")
        return Answer(200, b"", None)


@pytest.mark.parametrize("seed", range(40))
async def test_every_guilty_job_fails_and_every_other_is_answered(seed, monkeypatch):
    monkeypatch.setattr(application, "CRASH_SECONDS", 0.001)
    chance, breaker = random.Random(seed), Breaker()
    concurrency, guilty = chance.choice([1, 3, 20]), set(chance.sample(range(60), chance.randrange(8)))
    app, waiting, running, failed = Simulated(chance, guilty, breaker), deque(range(60)), set(), set()
    unfinished, outages_left, next_job = set(waiting), 3, 60

    async def run(job):
        attempt = SimpleNamespace(delivery=SimpleNamespace(queue="q", id=str(job)))
        outcome = await app.post([attempt], b"%d" % job, {})
        if isinstance(outcome, Answer | Failed):
            unfinished.discard(job)
            failed.update([job] if isinstance(outcome, Failed) else [])
        else:
            (waiting.appendleft if isinstance(outcome, HandedBack) else waiting.append)(job)
        running.discard(job)

    async with asyncio.timeout(20), asyncio.TaskGroup() as tasks:
        while unfinished:
            app.turns_down = max(0, app.turns_down - 1)
            if outages_left and chance.random() < 0.01:
                app.go_down(chance.randrange(300))
                outages_left -= 1
            if len(waiting) < 10 and chance.random() < 0.02:  # sound jobs keep arriving
                waiting.append(next_job := next_job + 1)
            if not breaker.available and chance.random() < 0.2:
                breaker.allow_probe()
            limit = breaker.available and (1 if breaker.is_probing else concurrency)
            # As in the worker, a job that must run alone waits for the others, and none starts beside it.
            lone = {int(job) for _, job in app.suspects.lone_jobs}
            while waiting and len(running) < limit and not (running and lone & {waiting[0], *running}):
                running.add(job := waiting.popleft())
                tasks.create_task(run(job))
            await asyncio.sleep(0)
    assert failed == guilty
