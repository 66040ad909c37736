"""Long jobs beside short ones, under faults that kill no worker. So no job may be lost, repeated or failed.

The servers and the workers are local processes.
"""

import asyncio
import contextlib
import itertools
import json
import random
import tempfile
import time
from pathlib import Path

import asyncpg

import oxherd
from hack.commands import say
from hack.waiting import eventually
from oxherd import JobOptions, NewJob
from oxherd_backends.contract.errors import BackendError
from oxherd_backends.contract.policies import QueuePolicy
from tests.soak import ledger
from tests.support.faults import refusing_writes, set_read_only
from tests.support.queues import listed_jobs, opened
from tests.support.servers.catalog import DURABLE_SERVERS
from tests.support.servers.kafka import KafkaServer
from tests.support.servers.postgres import PostgresServer
from tests.support.workers import WorkerProcess

QUEUE = "soak"
STOPPED_SECONDS, TRANSACTION_SECONDS, CALM_SECONDS = 30, 70, 20
HANDLER = """
    import asyncio, json, os, time

    ledger = os.open("ledger", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    async def handle(job):
        entry = {"id": job.id, "added": 0, "start": time.time()}
        os.write(ledger, f"{json.dumps(entry)}\\n".encode())
        for step in range(job.data["seconds"]):
            await asyncio.sleep(1)
            if job.data["saves"]:
                await job.progress(step)
                await job.update_data(job.data | {"done": step})
        os.write(ledger, f"{json.dumps(entry | {'end': time.time()})}\\n".encode())
"""


class LongJobSoak:
    """Subclasses give `start`, which sets `settings`, and `faults`."""

    concurrencies = (1, 1, 4, 4, 4, 4)
    long_jobs, long_seconds, can_save = 12, 45, True

    def __init__(self, seed):
        self.chance, self.stack = random.Random(seed), contextlib.ExitStack()
        self.added, self.workers, self._numbers = [], [], itertools.count()

    def start_worker(self, concurrency):
        process = WorkerProcess(self.folder, self.settings, QUEUE, HANDLER, f"--concurrency={concurrency}")
        self.workers.append(self.stack.enter_context(process))

    async def add(self, count, seconds=0, **options):
        """Each job has one attempt, so a fault that spends it shows."""
        ids = [f"job-{next(self._numbers)}" for _ in range(count)]
        saves = [self.can_save and self.chance.random() < 0.5 for _ in ids]
        jobs = [
            NewJob(data={"seconds": seconds, "saves": each}, options=JobOptions(job_id=job_id, **options))
            for job_id, each in zip(ids, saves, strict=True)
        ]
        await self.backend.publish(QUEUE, jobs)
        self.added += ids
        return ids

    def entries(self):
        return [json.loads(line) for line in (self.folder / "ledger").read_text().splitlines()]

    def have(self, ids, field):
        return {*ids} <= {entry["id"] for entry in self.entries() if field in entry}

    async def produce(self):
        while True:
            with contextlib.suppress(BackendError):
                await self.add(5)
            await asyncio.sleep(0.2)

    async def run(self, rounds):
        with self.stack:
            self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
            (self.folder / "ledger").touch()
            await asyncio.to_thread(self.start, rounds)
            async with opened(self.settings) as self.backend:
                await self.backend.provision(QUEUE, QueuePolicy())
                for concurrency in self.concurrencies:
                    self.start_worker(concurrency)
                producing = asyncio.create_task(self.produce())
                try:
                    await self.hurt(rounds)
                finally:
                    producing.cancel()
                with contextlib.suppress(AssertionError):  # the audit says which
                    await eventually(lambda: self.have(self.added, "end"), timeout=400, interval=2)
                await asyncio.sleep(
                    STOPPED_SECONDS
                )  # a job whose end was not recorded would come back by now
                failed = await listed_jobs(self.backend, QUEUE, "failed", 0, 1000)
            return ledger.audit(self.added, self.entries(), [], {job.id: job.failed_reason for job in failed})

    async def hurt(self, rounds):
        for fault in (
            each for _ in range(rounds) for each in self.chance.sample(self.faults(), len(self.faults()))
        ):
            long = await self.add(self.long_jobs, self.long_seconds)
            await eventually(lambda long=long: self.have(long, "start"), timeout=400, interval=0.5)
            await asyncio.sleep(self.chance.uniform(0, 5))
            say(f"{time.strftime('%T')} {fault.__name__}")
            await fault()
            await asyncio.sleep(CALM_SECONDS)


class StoreSoak(LongJobSoak):
    async def stop_writes(self):
        async with refusing_writes(self.server):
            await asyncio.sleep(STOPPED_SECONDS)

    async def restart(self):
        self.server.kill()
        await asyncio.sleep(3)
        await asyncio.to_thread(self.server.start)


class RedisSoak(StoreSoak):
    def start(self, rounds):
        self.server = self.stack.enter_context(DURABLE_SERVERS["redis"]())
        self.settings = self.server.settings()

    def faults(self):
        return [self.stop_writes, self.restart]


class PostgresSoak(StoreSoak):
    def start(self, rounds):
        self.server = self.stack.enter_context(PostgresServer())
        self._standbys = [PostgresServer() for _ in range(rounds)]
        for standby in self._standbys:
            self.stack.push(standby)
        hosts = ",".join(f"127.0.0.1:{each.port}" for each in (self.server, *self._standbys))
        self.settings = self.server.settings(url=f"postgres://postgres@{hosts}/postgres")

    def faults(self):
        return [self.stop_writes, self.restart, self.hold_a_transaction_open, self.switch_over]

    async def hold_a_transaction_open(self):
        """It adds the deduplication id of a running job, which ends meanwhile."""
        same = {"deduplication": {"id": f"same-{next(self._numbers)}"}}
        running = await self.add(1, 10, **same)
        await eventually(lambda: self.have(running, "start"), timeout=120, interval=0.5)
        caller = await asyncpg.connect(self.server.url)
        async with oxherd.connect(self.server.url) as client, caller.transaction():
            await client.add(QUEUE, {}, options=JobOptions(**same), transaction=caller)
            await asyncio.sleep(TRANSACTION_SECONDS)
        await caller.close()

    async def switch_over(self):
        """The old primary stays up, and read-only."""
        old, new = self.server, self._standbys.pop()
        await asyncio.to_thread(new.follow, old)
        set_read_only(old, True)
        await eventually(lambda: not old.call("SELECT FROM pg_stat_activity WHERE backend_xid IS NOT NULL"))
        [(end,)] = old.call("SELECT pg_current_wal_flush_lsn()")
        await eventually(lambda: new.call("SELECT pg_last_wal_replay_lsn()")[0][0] >= end)
        new.call("SELECT pg_promote()")
        self.server = new


class KafkaScalingSoak(LongJobSoak):
    concurrencies = (6,)
    long_jobs, long_seconds, can_save = 6, 70, False

    def start(self, rounds):
        self.settings = self.stack.enter_context(KafkaServer()).settings(queues={QUEUE: {"retryLimit": 0}})

    def faults(self):
        return [self.scale_up_and_down]

    async def scale_up_and_down(self):
        for _ in range(2):
            self.start_worker(6)
            await asyncio.sleep(self.chance.uniform(5, 15))
        for _ in range(2):  # the first to go is the one with the long jobs
            self.workers.pop(0).process.terminate()
            await asyncio.sleep(self.chance.uniform(5, 15))


LONG_JOBS = {"stopped-redis": RedisSoak, "stopped-postgres": PostgresSoak, "scaled-kafka": KafkaScalingSoak}
