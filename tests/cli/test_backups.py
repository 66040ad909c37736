"""`oxherd backup` and `oxherd restore`, between real servers."""

import asyncio
import contextlib
import itertools
import os
import subprocess
import sys
from collections import Counter

import pytest
import redis

from hack.waiting import eventually, wait_until
from oxherd import Flow, JobOptions, NewJob
from oxherd_backends.bullmq.redis.backups import snapshot
from oxherd_backends.contract.backups import BackupReport
from oxherd_backends.contract.errors import BackendError, QueueConflict, Unreachable
from oxherd_backends.contract.policies import GroupPolicy, QueuePolicy
from tests.support.kubectl import local_kubectl
from tests.support.peer import Peer
from tests.support.queues import counts_are, hang, opened, recorder
from tests.support.servers.catalog import SERVERS
from tests.support.servers.redis import RedisServer
from tests.support.servers.redis_topologies import ACL_RULE
from tests.support.workers import OXHERD, WorkerProcess, oxherd, working

PASSING = (":events", ":marker", ":stalled", ":stalled-check")


@pytest.fixture
def source():
    with RedisServer() as server:
        yield server


@pytest.fixture
def target():
    with RedisServer() as server:
        yield server


@pytest.fixture
def file(tmp_path):
    return tmp_path / "jobs.backup"


def on(server, *arguments):
    return oxherd(*arguments, OXHERD_SETTINGS=server.settings().model_dump_json())


def succeeds(server, *arguments):
    result = on(server, *arguments)
    assert result.returncode == 0, result.stderr
    return result


def refusal(result):
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    return result.stderr


def contents(server):
    with redis.Redis("127.0.0.1", server.port) as client:
        readers = {
            b"string": client.get,
            b"hash": client.hgetall,
            b"set": client.smembers,
            b"list": lambda key: client.lrange(key, 0, -1),
            b"zset": lambda key: client.zrange(key, 0, -1, withscores=True),
        }
        keys = [key for key in client.keys("*") if not key.decode(errors="replace").endswith(PASSING)]
        return {key: readers[client.type(key)](key) for key in keys}


async def add(server, queue, count, data=None, **options):
    async with opened(server.settings()) as backend:
        for start in range(0, count, 1000):
            numbers = range(start, min(count, start + 1000))
            await backend.publish(queue, [NewJob("job", data or n, JobOptions(**options)) for n in numbers])


async def records_of(settings, longest_pause_ms=2000, report=None):
    async with opened(settings) as backend:
        return [each async for each in backend.backups.back_up(report or BackupReport(), longest_pause_ms)]


async def restore(server, records, *, meanwhile=None, replace=False):
    """`meanwhile` runs after the last record, when all is staged."""

    async def each():
        for record in records:
            yield record
        if meanwhile:
            await meanwhile()

    async with opened(server.settings()) as backend:
        return await backend.backups.restore(each(), replace=replace)


@pytest.mark.parametrize("program", ["redis-server", "valkey-server"])
def test_node_finds_jobs_of_every_state_with_flows_schedules_and_expiries(source, file, program):
    with Peer(source.peer_config()) as node:
        node.work("mail", "await job.log('tried'); if (job.data.bad) throw new Error('no'); return 'sent'")
        ids = [node.add("mail"), node.add("mail", {"bad": True})]
        wait_until(lambda: node.counts("mail")["failed"])
        node.run("await reset()")
        ids += [
            node.add("mail", {"text": "\0é😀"}, deduplication={"id": "once", "ttl": 600_000}),
            node.add("mail", priority=2_097_151),
            node.add("mail", delay=3_600_000),
        ]
        node.run("await queue('mail').upsertJobScheduler('digest', {pattern: '0 0 1 1 *', tz: 'Asia/Tokyo'})")
        node.run("await queue('mail').setGlobalConcurrency(3)")
        pages = [{"name": "page", "queueName": "pages", "data": {"n": n}} for n in range(3)]
        node.run("await flows().add({name: 'merge', queueName: 'reports', children})", children=pages)
        node.add("held")
        node.pause("held")
        jobs = [node.job("mail", each) for each in ids]
        schedules = node.run("return queue('mail').getJobSchedulers()")
    assert [job["state"] for job in jobs] == ["completed", "failed", "waiting", "prioritized", "delayed"]
    source.call("SET", "another:application", "stays out")

    taken = succeeds(source, "backup", "--file", file)
    assert taken.stderr.startswith("Read 11 jobs in 4 queues")
    assert "waited" not in taken.stderr
    assert file.stat().st_mode & 0o777 == 0o600
    assert "whole: 11 jobs in 4 queues" in oxherd("restore", "--check", "--file", file).stdout
    source.call("DEL", "another:application")
    with RedisServer(program=program) as target, Peer(target.peer_config()) as node:
        assert "restored 11 jobs" in succeeds(target, "restore", "--file", file).stdout
        assert contents(target) == contents(source)
        ends = [server.call("PEXPIRETIME", "bull:mail:de:once") for server in (source, target)]
        assert ends[1] == pytest.approx(ends[0], abs=2000)
        assert [node.job("mail", each) for each in ids] == jobs
        assert node.run("return queue('mail').getJobSchedulers()") == schedules
        assert node.run("return (await queue('mail').getJobLogs(id)).logs", id=ids[1]) == ["tried"]
        assert node.run("return queue('held').isPaused()")
        assert node.add("mail", deduplication={"id": "once"}) == ids[2]
        assert node.add("mail") not in ids
        node.work("pages", "return job.data.n")
        node.work("reports", "return Object.values(await job.getChildrenValues()).sort()")
        merged = "return (await queue('reports').getCompleted()).map((job) => job.returnvalue)"
        assert wait_until(lambda: node.run(merged)) == [[0, 1, 2]]


async def test_a_paused_group_stays_held_and_a_running_job_starts_again_in_a_waiting_worker(source, target):
    policy = QueuePolicy(groups=GroupPolicy(concurrency=1))
    async with opened(target.settings()) as backend:
        await backend.provision("q", policy)
    async with opened(source.settings()) as backend:
        await backend.provision("q", policy)
        await backend.controls.set_paused("q", True, "c")
        for group in "abc":
            await add(source, "q", 3, group=group)
        async with working(source.settings(), "q", hang):
            await counts_are(backend, "q", active=1)
            records = await records_of(source.settings())
    seen, handle = recorder()
    async with working(target.settings(), "q", handle) as worker, opened(target.settings()) as backend:
        await eventually(worker.is_ready)
        assert (await restore(target, records)).interrupted == 1
        await counts_are(backend, "q", completed=6, waiting=3, held_back=3)
    assert {job.attempt for job in seen} == {1}
    assert Counter(job.group for job in seen) == {"a": 3, "b": 3}
    assert not target.call("KEYS", "*staged*")


@contextlib.asynccontextmanager
async def busy(server, folder):
    """Flows arrive and finish all the time. Each has a number, which its children return."""
    handler = "async def handle(job): return job.data"

    async def produce():
        async with opened(server.settings()) as backend:
            for n in itertools.count():
                children = [Flow("pages", NewJob(data=[n, page])) for page in range(2)]
                await backend.publish_flow(Flow("reports", NewJob(data=n), children))
                await asyncio.sleep(0.002)  # a pace, which keeps the backup small

    producer = asyncio.create_task(produce())
    try:
        with WorkerProcess(folder, server.settings(), "pages", handler, "reports", "--concurrency=8"):
            await eventually(lambda: server.call("ZCARD", "bull:reports:completed") > 50)
            yield
    finally:
        producer.cancel()
        await asyncio.gather(producer, return_exceptions=True)


async def test_a_busy_server_is_copied_as_it_was_at_one_moment(source, target, file, tmp_path):
    await add(source, "backlog", 2000)
    async with busy(source, tmp_path):
        before = int(source.call("ZCARD", "bull:reports:completed"))
        await asyncio.to_thread(succeeds, source, "backup", "--file", file, "--max-pause", "4s")
    succeeds(target, "restore", "--file", file)

    found = contents(target)
    for queue in (b"bull:pages:", b"bull:reports:"):
        listed = [*found.get(queue + b"wait", [])]
        listed += [
            each for name in (b"completed", b"waiting-children") for each, _ in found.get(queue + name, [])
        ]
        jobs = [key for key, value in found.items() if key.startswith(queue) and b"timestamp" in value]
        assert sorted(queue + each for each in listed) == sorted(jobs)
    flows = len(jobs)
    assert flows >= before

    async def handle(job):
        return job.data

    async with (
        working(target.settings(), {"pages": 1, "reports": 1}, handle, concurrency=8),
        opened(target.settings()) as backend,
    ):
        await counts_are(backend, "reports", completed=flows, waiting_children=0)
        await counts_are(backend, "pages", completed=2 * flows)
    with redis.Redis("127.0.0.1", target.port) as client:
        parents = [client.hgetall(key) for key in client.keys("*:processed")]
    assert sorted(sorted(each.values()) for each in parents) == sorted(
        [b"[%d,0]" % n, b"[%d,1]" % n] for n in range(flows)
    )


async def test_the_pause_is_lifted_before_what_it_read_is_written_out(source, target):
    await add(source, "q", 1)
    report, records = BackupReport(), []
    async with opened(source.settings()) as backend:
        async for record in backend.backups.back_up(report, 60_000):
            records.append(record)
            await add(source, "q", 1)
    assert 0 < report.paused_ms < 60_000
    await restore(target, records)
    ids = target.call("LRANGE", "bull:q:wait", 0, -1)
    assert ids == [str(n) for n in range(report.jobs["q"], 0, -1)]
    assert target.call("EXISTS", *(f"bull:q:{each}" for each in ids)) == len(ids) > 1


@pytest.mark.parametrize(
    ("user", "pause_ms", "message"),
    [
        ("jobs", 2000, "cannot be paused .*NOPERM"),
        ("default", 0, "--max-pause is 0"),
        ("default", 1, "raise"),
    ],
)
async def test_a_copy_that_cannot_be_made_exact_is_refused(source, monkeypatch, user, pause_ms, message):
    monkeypatch.setattr(snapshot, "_MOST_BYTES_KEPT", 0)  # so that this test can outlast a pause
    source.call("ACL", "SETUSER", "jobs", "on", "nopass", *ACL_RULE.split())
    settings = source.settings().model_copy(update={"url": source.url.replace("//", f"//{user}:any@")})
    await add(source, "q", 1)

    async def back_up_while_jobs_arrive():
        async with opened(settings) as backend:
            async for _ in backend.backups.back_up(BackupReport(), pause_ms):
                await add(source, "q", 1)

    with pytest.raises(BackendError, match=message):
        await back_up_while_jobs_arrive()


@pytest.mark.on("redis-tls", "redis-sentinel", "redis-cluster")
async def test_it_works_on_each_topology_and_with_the_documented_acl(server_kind):
    with SERVERS[server_kind]() as server:
        # In a cluster, the queues are spread over the nodes.
        settings = server.settings(options=getattr(server, "options", {}) | {"prefix": "bull"})
        queues = ["{bull}", *(f"{{{name}}}" for name in "abcd")]
        async with opened(settings) as backend:
            for queue in queues:
                await backend.publish(queue, [NewJob()])
            records = await records_of(settings)
            for queue in queues:
                await backend.publish(queue, [NewJob()] * 2)

            async def each():
                for record in records:
                    yield record

            assert (await backend.backups.restore(each(), replace=True)).replaced == 15
            assert [counts.waiting for counts in (await backend.observe(queues)).values()] == [1] * 5


async def test_existing_jobs_are_replaced_only_when_asked_and_settings_stay(source, target, file):
    await add(source, "q", 2)
    await add(source, "other", 1)
    succeeds(source, "backup", "--file", file)
    assert "it exists" in refusal(on(source, "backup", "--file", file))
    await add(target, "q", 5, data="theirs")
    await add(target, "unrelated", 1)
    succeeds(target, "pause", "q")
    before = contents(target)
    assert "queue q is not empty (jobs: 5," in refusal(on(target, "restore", "--file", file))
    assert "needs it to be 'bull'" in refusal(on(target, "restore", "--file", file, "--set", "prefix=x"))
    assert contents(target) == before

    unconfirmed = on(target, "restore", "--file", file, "--replace")
    assert "This will remove 5 jobs and all schedules from q." in unconfirmed.stderr
    assert (unconfirmed.returncode, contents(target)) == (1, before)
    by_hand_in_pod = os.environ | {"OXHERD_QUEUE_SERVER": "jobs"}
    with file.open("rb") as backup:
        command = [OXHERD, "restore", "--file", "-", "--replace", "--url", target.url]
        unasked = await asyncio.to_thread(
            subprocess.run, command, stdin=backup, capture_output=True, env=by_hand_in_pod
        )
    assert (b"--replace needs --yes" in unasked.stderr, contents(target)) == (True, before)

    assert "removed 5 jobs" in succeeds(target, "restore", "--file", file, "--replace", "--yes").stdout
    async with opened(target.settings()) as backend:
        await counts_are(backend, "q", waiting=2, paused=True)
        await counts_are(backend, "unrelated", waiting=1)
        assert await backend.publish("q", [NewJob()]) == ["6"]
    assert not any(b"theirs" in str(value).encode() for value in contents(target).values())


async def test_a_job_that_arrives_during_a_restore_is_kept_and_stops_it(source, target):
    await add(source, "q", 3)
    with pytest.raises(QueueConflict, match="not empty"):
        await restore(
            target, await records_of(source.settings()), meanwhile=lambda: add(target, "q", 1, "new")
        )
    assert set(contents(target)) == {b"bull:q:1", b"bull:q:wait", b"bull:q:id", b"bull:q:meta"}
    assert target.call("HGET", "bull:q:1", "data") == '"new"'


async def test_a_key_that_no_index_lists_is_not_overwritten_either(source, target):
    await add(source, "q", 3)
    target.call("HSET", "bull:q:2", "data", "left over")
    records = await records_of(source.settings())
    with pytest.raises(QueueConflict, match=r"bull:q:2 already exists.*--replace"):
        await restore(target, records)
    assert (target.call("HGET", "bull:q:2", "data"), target.call("LLEN", "bull:q:wait")) == ("left over", 0)
    await restore(target, records, replace=True)
    assert contents(target) == contents(source)


async def test_an_interrupted_restore_shows_nothing_and_the_next_clears_its_remains(source, target):
    await add(source, "q", 3)
    records = await records_of(source.settings())

    async def disconnect():
        target.call("CLIENT", "KILL", "TYPE", "normal")

    with pytest.raises(Unreachable):
        await restore(target, records, meanwhile=disconnect)
    assert contents(target)
    assert all(b":oxherd:staged:" in key for key in contents(target))
    with pytest.raises(BackendError, match="another restore has started"):
        await restore(target, records, meanwhile=lambda: restore(target, records))
    assert contents(target) == contents(source)


async def test_a_full_redis_can_be_backed_up_and_one_that_is_too_small_is_left_empty(source, file):
    await add(source, "q", 100, data="x" * 100_000)
    source.call("CONFIG", "SET", "maxmemory", "4mb")
    succeeds(source, "backup", "--file", file)
    with RedisServer("maxmemory 6mb") as target:
        assert "out of memory" in refusal(on(target, "restore", "--file", file))
        assert target.call("DBSIZE") == 0


async def test_a_flush_during_a_backup_fails_it(source):
    await add(source, "q", 1)
    async with opened(source.settings()) as backend:
        records = backend.backups.back_up(BackupReport(), 2000)
        await anext(records)
        source.call("FLUSHALL")
        with pytest.raises(Unreachable, match="was flushed"):
            await anext(records)


async def test_keys_of_any_size_arrive_whole(source, target):
    members = [f"{n:050}" for n in range(30_000)]
    with source.client() as client:
        client.rpush("bull:q:wait", *members)
        client.zadd("bull:q:prioritized", {each: n - 2**52 for n, each in enumerate(members)})
        client.zadd("bull:q:failed", {"a": float("inf"), "b": 0.1})
        client.sadd("bull:q:1:dependencies", *members)
        client.hset("bull:q:1:processed", mapping=dict.fromkeys(members, "1"))
        client.hset(b"bull:\xff:1", mapping={"name": b"\xfe", "data": "x" * 3_000_000})
    records = await records_of(source.settings(), report=(report := BackupReport()))
    assert report.jobs == {"q": 60_002}
    await restore(target, records)
    assert contents(target) == contents(source)


def peak_megabytes(server, *arguments):
    # A child's peak begins at its parent's size, so the parent must be small.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", measure, OXHERD, *arguments, "--url", server.url]
    return int(subprocess.check_output(command)) / (2**20 if sys.platform == "darwin" else 2**10)


async def test_memory_does_not_grow_with_the_data(source, target, file, tmp_path):
    empty = peak_megabytes(source, "backup", "--file", tmp_path / "empty")
    async with opened(source.settings()) as backend:
        for _ in range(30):
            await backend.publish("q", [NewJob(data="x" * 500_000)] * 10)
    assert peak_megabytes(source, "backup", "--file", file) < empty + 40
    assert peak_megabytes(target, "restore", "--file", file) < empty + 40
    assert target.call("LLEN", "bull:q:wait") == 300


async def test_a_cut_file_is_refused_before_any_write_even_from_a_pipe(source, target, file):
    await add(source, "q", 2000)
    succeeds(source, "backup", "--file", file)
    file.write_bytes(file.read_bytes()[:-1])
    assert "cut short" in refusal(on(target, "restore", "--file", file))
    command = [OXHERD, "restore", "--file", "-", "--url", target.url]
    piped = await asyncio.to_thread(subprocess.run, command, input=file.read_bytes(), capture_output=True)
    assert b"cut short" in piped.stderr
    assert target.call("INFO", "persistence")["rdb_changes_since_last_save"] == 0

    # The scheduler pod cannot read ahead. It gets a cut file if the connection to it breaks.
    in_pod = os.environ | {"OXHERD_QUEUE_SERVER": "jobs"}
    piped = await asyncio.to_thread(
        subprocess.run, command, input=file.read_bytes(), capture_output=True, env=in_pod
    )
    assert (b"cut short" in piped.stderr, target.call("DBSIZE")) == (True, 0)


async def test_with_a_queue_server_the_file_stays_on_this_side_and_is_checked_here(
    source, target, file, tmp_path
):
    await add(source, "q", 3)
    cutting = local_kubectl(tmp_path, source.settings(), output_filter="(head -c 100; cat >/dev/null)")
    assert "cut short" in oxherd("backup", "--server", "jobs", "--file", file, **cutting).stderr
    assert not list(tmp_path.glob("*backup*"))
    taken = oxherd("backup", "--server", "jobs", "--file", file, **local_kubectl(tmp_path, source.settings()))
    assert taken.stdout == f"wrote {file}\n", taken.stderr
    result = oxherd(
        "restore", "--server", "new", "--file", file, **local_kubectl(tmp_path, target.settings())
    )
    assert "restored 3 jobs" in result.stdout, result.stderr
    assert contents(target) == contents(source)


def test_postgres_points_to_pg_dump_and_leaves_no_file(file):
    result = oxherd("backup", "--file", file, "--url", "postgres://127.0.0.1:1/jobs")
    assert "postgres cannot back up or restore its queues" in refusal(result)
    assert "pg_dump" in result.stderr
    assert not list(file.parent.iterdir())
