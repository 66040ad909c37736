"""Real workers and consumers on a simulated server, under random faults, with a record of every run."""

import asyncio
import itertools
import random
from collections import defaultdict
from dataclasses import dataclass
from functools import partial

from oxherd import RetryLater, Unrecoverable
from oxherd.handlers.loading import Function
from oxherd.handlers.python import PythonHandler
from oxherd.runtime.worker import WorkerOptions
from oxherd_backends.contract.crashes import MOST_CRASHES, CrashLog, lone_job_in
from oxherd_backends.helpers.clock import now_ms
from tests.support.simulation.processes import Process
from tests.support.simulation.virtual_time import PROCESS

KINDS = ["short"] * 6 + ["long"] * 4 + ["saving"] * 2 + ["later", "flaky", "bad", "new"]
RETRY_LATERS = 6
LONGEST_SECONDS = 6 * 3600


@dataclass
class Run:
    attempt: int
    is_excused: bool = False
    """Whether something happened during it that allows the job to run again."""
    is_running: bool = True
    has_returned: bool = False


class Fleet:
    def __init__(self, server_class, seed):
        random.seed(seed)  # the workers' own jitter
        self.chance = chance = random.Random(seed)
        self.server = server_class(chance)
        self.concurrency = chance.choice([1, 3, 10])
        self.kinds, self.runs = {}, defaultdict(list)
        self.processes, self.crashes, self.violations = [], [], []
        self.has_crashed_under_alarm = False
        self._names, self._knows_new_jobs = itertools.count(), False

    def start_worker(self):
        process = Process(f"pod-{next(self._names)}", self.server)
        self.processes.append(process)
        process.start(self._work(process, self._knows_new_jobs))

    async def _work(self, process, knows_new_jobs):
        await asyncio.sleep(self.chance.uniform(0, 3))
        names = {*KINDS, "poison"} - (set() if knows_new_jobs else {"new"})
        handler = PythonHandler(None, dict.fromkeys(names, Function.of(self._handle)))

        def read_crashes():
            return CrashLog(tuple(self.crashes[-MOST_CRASHES:]))

        options = WorkerOptions(
            {"jobs": 1},
            process.name,
            self.concurrency,
            read_crashes=read_crashes,
            write_termination_log=partial(setattr, process, "termination_log"),
        )
        try:
            await process.work(handler, options)
        except Exception as error:
            self.violations.append(f"{process.name} failed: {error!r}")
        self._end(process)

    async def _handle(self, job):
        process, earlier = PROCESS.get(), self.runs[job.id]
        if process.is_dead:
            raise asyncio.CancelledError
        if job.id not in self.server.doubled and any(
            run.is_running and not run.is_excused for run in earlier
        ):
            self.violations.append(f"{job.id} ran twice at once")
        earlier.append(run := Run(job.attempt))
        try:
            await self._do(job, sum(each.has_returned for each in earlier))
        except (RetryLater, Unrecoverable, ValueError):
            run.has_returned = True
            raise
        else:
            run.has_returned = True
        finally:
            run.is_running = False

    async def _do(self, job, earlier_runs):
        await asyncio.sleep(self.chance.uniform(20, 90) if job.name == "long" else self.chance.random())
        if job.name == "saving" and self.server.stores_checkpoints:
            for step in range(job.data.get("done", 0), 10):
                await asyncio.sleep(4)
                await job.log(f"step {step}")
                await job.update_data({"done": step + 1})
        elif job.name == "poison":
            self._crash(PROCESS.get())
            await asyncio.sleep(0)
        elif job.name == "later" and earlier_runs < RETRY_LATERS:
            raise RetryLater("7s")
        elif job.name == "flaky" and earlier_runs < 2:
            raise ValueError("not yet")
        elif job.name == "bad":
            raise Unrecoverable("bad")

    def _end(self, process):
        self.processes.remove(process)
        process.end()

    def _kill(self, process):
        held = {attempt.delivery.id for attempt in process.worker.attempts} if process.worker else ()
        for job_id in held:
            for run in self.runs[job_id][-1:]:
                run.is_excused = True
        self._end(process)
        self.start_worker()

    def _crash(self, process):
        """Kubernetes takes a moment to tell the other pods."""
        self.has_crashed_under_alarm |= self.server.fault == "alarm"
        crash = now_ms(), process.name, lone_job_in(process.termination_log)
        asyncio.get_running_loop().call_later(self.chance.uniform(0, 4), self.crashes.append, crash)
        self._kill(process)

    def _roll(self, process):
        if process.worker:
            if process.renewer:
                process.renewer.note_stopping()
            process.worker.stop()
            self.start_worker()

    def _serving(self):
        return [each for each in self.processes if not (each.worker and each.worker._stopping.is_set())]

    async def _strike(self):
        fault = self.chance.choice([*self.server.faults, "lost node", "lost node", "rollout"])
        if fault == "lost node":
            self._kill(self.chance.choice(self._serving()))
        elif fault == "rollout":
            self._roll(self.chance.choice(self._serving()))
        else:
            await self.server.suffer(fault, self.chance.choice([3, 12, 22, 30, 70]))

    def _add(self, kind):
        self.kinds[job_id := f"{kind}-{len(self.kinds)}"] = kind
        self.server.add(job_id, kind, attempts=3 if kind == "flaky" else 1)

    async def run(self, faults=8):
        for _ in range(4):
            self.start_worker()
        if self.chance.random() < 0.4:
            self._add("poison")
        for _ in range(faults):
            for _ in range(self.chance.randrange(2, 6)):
                self._add(self.chance.choice(KINDS))
            await asyncio.sleep(self.chance.uniform(0, 20))
            await self._strike()
        await asyncio.sleep(25)
        self._knows_new_jobs = True
        for process in self._serving():
            self._roll(process) if process.worker else self._kill(process)
        for _ in range(LONGEST_SECONDS // 5):
            if not self.kinds.keys() - self.server.completed - self.server.failed.keys():
                break
            await asyncio.sleep(5)
        tasks = set().union(*(process.tasks for process in self.processes))
        for process in list(self.processes):
            self._end(process)
        await asyncio.wait(tasks, timeout=60)
        return self
