"""The setup of docs/operations/redis-failover.md, with a worker: what a failover loses and keeps."""

import asyncio
import contextlib
import itertools
import re
import time
from collections import Counter

import pytest
import yaml

from hack.tools import ROOT
from hack.waiting import eventually, wait_until
from oxherd import JobOptions, NewJob
from oxherd_api.queue_server import QueueServerSpec
from oxherd_backends.contract.errors import Unavailable
from tests.support.queues import counts_are, opened
from tests.support.servers.redis import RedisServer
from tests.support.servers.redis_topologies import REPLICATION, Group, Sentinel, is_in_sync
from tests.support.workers import WorkerProcess

PAGE = (ROOT / "docs/operations/redis-failover.md").read_text()
# A job whose id begins with "held" runs until the file `go` exists.
HANDLER = """
    import asyncio, os

    async def handle(job):
        with open("runs", "a") as runs:
            print(job.id, file=runs)
        while job.id.startswith("held") and not os.path.exists("go"):
            await asyncio.sleep(0.01)
"""


class Replicated(Group):
    """A master, two replicas and three Sentinels, all with one password."""

    def start(self):
        spec = QueueServerSpec.model_validate(
            yaml.safe_load(re.findall(r"(?s)```yaml\n(.*?)```", PAGE)[0])["spec"]
        )
        self.options = spec.redis.model_dump(by_alias=True, exclude_none=True)
        documented = re.search(r"(?s)# redis.conf.*?\n(.*?)\n\n", PAGE)[1].replace("PASSWORD", "secret")
        config = (*documented.splitlines(), *REPLICATION)
        self.master = self.enter_context(RedisServer(*config, password="secret"))
        follow = f"replicaof 127.0.0.1 {self.master.port}"
        self.replicas = [
            self.enter_context(RedisServer(*config, follow, password="secret")) for _ in range(2)
        ]
        wait_until(lambda: all(map(is_in_sync, self.replicas)), interval=0.05)
        watch = (
            f"sentinel monitor jobs 127.0.0.1 {self.master.port} 2",
            "sentinel auth-pass jobs secret",
            "sentinel down-after-milliseconds jobs 2000",
            "sentinel failover-timeout jobs 5000",
        )
        self.sentinels = [self.enter_context(Sentinel(*watch, password="secret")) for _ in range(3)]
        wait_until(lambda: all(map(self._knows_all, self.sentinels)))

    def _knows_all(self, sentinel):
        with sentinel.client() as client:
            linked = [each for each in client.sentinel_slaves("jobs") if each["master-link-status"] == "ok"]
            return len(linked) == len(client.sentinel_sentinels("jobs")) == 2

    def ports(self):
        return [sentinel.port for sentinel in self.sentinels]

    def await_replication(self):
        with self.master.client() as client:
            assert client.pipeline(transaction=False).publish("sync", "").wait(2, 10_000).execute()[1] == 2

    def kill(self):
        self.sentinels[0].kill()  # as if it shared the master's node
        self.master.kill()

    def freeze(self):
        self.sentinels[0].freeze()
        self.master.freeze()

    def hand_over(self):
        self.master.call("CLIENT", "PAUSE", 30_000, "WRITE")
        self.sentinels[0].call("SENTINEL", "FAILOVER", "jobs")

    def cut_replication(self):
        self.await_replication()
        for replica in self.replicas:
            replica.call("CONFIG", "SET", "masterauth", "wrong")
        self.master.call("CLIENT", "KILL", "TYPE", "replica")

    def mend_replication(self):
        for replica in self.replicas:
            replica.call("CONFIG", "SET", "masterauth", "secret")


@pytest.fixture
def redis():
    with Replicated() as group:
        yield group


@pytest.fixture
async def backend(redis):
    async with opened(redis.settings()) as backend:
        yield backend


@pytest.fixture
def runs(redis, tmp_path):
    """Starts the worker, which must outlive the test. Gives how often each job has started."""
    (log := tmp_path / "runs").touch()
    with WorkerProcess(tmp_path, redis.settings(), "q", HANDLER, "--concurrency=10") as worker:
        wait_until(lambda: worker.probe("/readyz") == 200)
        yield lambda: Counter(log.read_text().split())
        assert worker.probe("/livez") == 200


async def add(backend, job_id):
    await backend.publish("q", [NewJob(options=JobOptions(job_id=job_id))])


async def once_available(call):
    async def attempt():
        with contextlib.suppress(Unavailable):
            await call()
            return True

    await eventually(attempt, timeout=90, interval=0.1)


async def settled(backend, **counts):
    await once_available(lambda: counts_are(backend, "q", timeout=60, waiting=0, active=0, **counts))


@pytest.mark.parametrize("fault", ["kill", "freeze", "hand_over"])
async def test_under_load_the_worker_and_a_producer_follow_the_new_master(
    redis, backend, runs, tmp_path, fault, record_property
):
    added = {}

    async def produce():
        for job_id in (f"job-{n}" for n in itertools.count()):
            await once_available(lambda job_id=job_id: add(backend, job_id))
            added[job_id] = time.monotonic()

    await add(backend, "held")
    producer = asyncio.create_task(produce())
    try:
        await eventually(lambda: len(runs()) > 200)
        replicated = set(added)
        await asyncio.to_thread(redis.await_replication)
        getattr(redis, fault)()
        failed_at, before = time.monotonic(), len(added)
        await eventually(lambda: len(added) > before + 200, timeout=90)
    finally:
        producer.cancel()
        await asyncio.gather(producer, return_exceptions=True)
    (tmp_path / "go").touch()
    await settled(backend)

    started = runs()
    around_the_fault = set() if fault == "hand_over" else set(list(added)[: before + 1]) - replicated
    assert set(added) - set(started) <= around_the_fault
    assert started["held"] == 1
    assert (await backend.observe(["q"]))["q"].failed == 0
    record_property("seconds until adding worked", round(list(added.values())[before + 1] - failed_at, 1))
    record_property("lost", len(set(added) - set(started)))
    record_property("ran twice", sum(count > 1 for count in started.values()))


async def test_without_min_replicas_what_the_replicas_lack_is_lost(redis, backend, runs, tmp_path):
    redis.master.call("CONFIG", "SET", "min-replicas-to-write", 0)
    await add(backend, "held")
    await backend.publish("unserved", [NewJob(data="replicated")])
    await eventually(runs)
    redis.cut_replication()
    await backend.publish("unserved", [NewJob(data="acknowledged, and then lost")])
    (tmp_path / "go").touch()
    await counts_are(backend, "q", completed=1)
    redis.master.kill()
    redis.mend_replication()

    await settled(backend, completed=1)
    assert runs() == {"held": 2}
    assert [job.data async for job in backend.job_admin.each_job("unserved", "waiting", 0, 9)] == [
        "replicated"
    ]


async def test_with_min_replicas_a_lone_master_refuses_jobs_and_results_wait(redis, backend, runs, tmp_path):
    await add(backend, "held")
    await eventually(runs)
    redis.cut_replication()
    with pytest.raises(Unavailable, match="NOREPLICAS"):
        await add(backend, "refused")
    (tmp_path / "go").touch()

    def refusals():
        return redis.master.call("INFO", "errorstats")["errorstat_NOREPLICAS"]["count"]

    before = refusals()
    await eventually(lambda: refusals() > before + 2)
    assert redis.master.call("ZCARD", "bull:q:completed") == 0
    redis.master.kill()
    redis.mend_replication()

    await once_available(lambda: add(backend, "refused"))
    await settled(backend, completed=2)
    assert runs() == {"held": 1, "refused": 1}


async def test_a_master_that_refuses_writes_is_left_before_the_sentinels_demote_it(redis, backend, runs):
    await add(backend, "first")
    redis.master.call("ACL", "SETUSER", "default", "-replicaof", "-slaveof")  # out of the Sentinels' control
    redis.sentinels[0].call("SENTINEL", "FAILOVER", "jobs")
    await eventually(lambda: redis.master.call("INFO", "replication")["connected_slaves"] == 0)
    await once_available(lambda: add(backend, "second"))
    await eventually(lambda: "second" in runs())
    assert redis.master.call("INFO", "replication")["role"] == "master"
