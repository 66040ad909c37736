"""Repeatable jobs from before job schedulers, and the producers of BullMQ v4 and Bull."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from hack.waiting import eventually
from oxherd import NewJob
from oxherd_backends.bullmq.engine import schedules
from oxherd_backends.contract.consuming import Completed
from oxherd_backends.contract.counts import ServerInfo
from oxherd_backends.contract.jobs import JobRef
from oxherd_backends.contract.policies import GroupPolicy, QueuePolicy
from oxherd_operator.sidecar.monitor import QueueMonitor
from oxherd_operator.sidecar.statuses import server_status, worker_status
from tests.support.manifests import queue_server, worker
from tests.support.objects import parsed
from tests.support.queues import counts_are, listed_jobs, recorder
from tests.support.watching import signals

pytestmark = pytest.mark.on("redis")
NAMES = {"v4": "BullMQ v4", "bull": "Bull"}
HOUR = 3_600_000
repeaters = pytest.mark.parametrize("client", ["v5", "v4", "bull"])
oldest = pytest.mark.parametrize("client", NAMES)


def cron(client, pattern):
    return {"cron" if client == "bull" else "pattern": pattern}


async def promote_next_run(backend, queue):
    [job] = await listed_jobs(backend, queue, "delayed", 0, 9)
    await backend.job_admin.promote(JobRef(queue, job.id))


async def take_next_run(backend, queue):
    """Take and complete the one delayed job, without waiting for its time."""
    await promote_next_run(backend, queue)
    taker = backend.consumers.consumer(queue, "test")
    taken = await taker.poll()
    await taker.settle(taken, Completed(b"null"), take_next=False)
    return taken


@repeaters
async def test_a_repeatable_runs_to_its_limit_with_its_data(node, backend, queue, work):
    node.add(queue, {"k": 1}, "x", repeat={"every": 100, "limit": 3})
    seen, handle = recorder()
    await work(handle)
    await counts_are(backend, queue, completed=3, waiting=0, delayed=0, active=0)
    assert [(job.name, job.data) for job in seen] == [("x", {"k": 1})] * 3


@repeaters
@pytest.mark.parametrize("extra", ["plain", "dates", "job id"])
async def test_a_pattern_goes_on_until_its_own_client_removes_it(node, client, backend, queue, extra):
    start = datetime(datetime.now(UTC).year + 2, 6, 1, tzinfo=UTC)
    repeat = cron(client, "0 9 * * *") | {"tz": "Asia/Tokyo"}
    if extra == "dates":  # as JSON spells a Date
        repeat |= {"startDate": f"{start:%FT%T}.000Z", "endDate": f"{start + timedelta(9):%FT%T}.000Z"}
    own_id = {"jobId": "mine"} if extra == "job id" else {}
    node.add(queue, {"k": 1}, "a:b", repeat=repeat, attempts=4, **own_id)
    runs = [await take_next_run(backend, queue) for _ in range(3)]
    assert {(job.name, job.body, job.rules.attempts) for job in runs} == {("a:b", b'{"k":1}', 4)}
    assert [b - a for a, b in pairwise(int(job.id.rpartition(":")[2]) for job in runs)] == [24 * HOUR] * 2
    node.run("await queue(q).removeRepeatable('a:b', repeat, repeat.jobId)", q=queue, repeat=repeat | own_id)
    await counts_are(backend, queue, delayed=0, waiting=0, timeout=0)


@repeaters
async def test_a_repeatable_gets_one_next_job_however_often_it_is_advanced(node, backend, queue):
    node.add(queue, {"k": 1}, repeat={"every": HOUR})
    first = await take_next_run(backend, queue)
    await take_next_run(backend, queue)
    before = (
        await listed_jobs(backend, queue, "delayed", 0, 9),
        await backend.native_schedules.schedules(queue),
    )
    await schedules.advance(backend.driver.queue(queue), first, first.schedule_id)
    assert (
        await listed_jobs(backend, queue, "delayed", 0, 9),
        await backend.native_schedules.schedules(queue),
    ) == before


@repeaters
async def test_a_repeatable_that_is_removed_while_its_job_waits_stays_removed(node, backend, queue, work):
    job_id = node.add(queue, repeat={"every": HOUR})
    await backend.job_admin.promote(JobRef(queue, job_id))
    node.run("await queue(q).removeRepeatable('job', {every})", q=queue, every=HOUR)
    await work(recorder()[1])
    await counts_are(backend, queue, completed=1, delayed=0)


@repeaters
async def test_a_repeatable_is_listed_and_can_be_triggered_with_its_data(node, backend, queue):
    node.add(queue, {"k": 1}, "a:b", repeat={"every": HOUR})
    [listed] = await backend.native_schedules.schedules(queue)
    job = await backend.job_admin.job(
        JobRef(queue, await backend.native_schedules.run_schedule(queue, listed.id))
    )
    assert (listed.timing, job.name, job.data, job.state) == ({"every": HOUR}, "a:b", {"k": 1}, "waiting")


@pytest.mark.parametrize("key", [None, "mine", "a:b:c"])
async def test_a_repeatable_that_v5_adds_again_has_its_new_data(peer, backend, queue, key):
    repeat = {"every": HOUR} | ({"key": key} if key else {})
    for data in (1, 2):
        peer("v5").run("await queue(q).drain(true); await queue(q).clean(0, 9)", q=queue)
        peer("v5").add(queue, {"k": data}, repeat=repeat)
        runs = [await take_next_run(backend, queue) for _ in range(2)]
        assert [job.body for job in runs] == [b'{"k":%d}' % data] * 2


async def test_a_repeatable_of_v5_keeps_its_data_when_a_v6_worker_follows_ours(peer, backend, queue):
    peer("v5").add(queue, {"k": 1}, repeat={"every": HOUR, "limit": 3})
    await take_next_run(backend, queue)
    peer("v6").work(queue)
    for completed in (2, 3):
        await promote_next_run(backend, queue)
        await counts_are(backend, queue, completed=completed)
    assert [job["data"] for job in peer("v6").seen(queue)] == [{"k": 1}] * 2


@pytest.mark.parametrize("paused", [False, True])
async def test_a_marker_of_v4_is_not_counted_as_a_job(server, peer, backend, queue, paused):
    await backend.controls.set_paused(queue, paused)
    peer("v4").add(queue, delay=HOUR)
    assert server.call("LLEN", f"bull:{queue}:{'paused' if paused else 'wait'}") == 1
    await counts_are(backend, queue, waiting=0, delayed=1, oldest_waiting_since=None, timeout=0)
    peer("v4").add(queue, lifo=True)
    await counts_are(backend, queue, waiting=1, timeout=0)
    assert sum([count async for count in backend.cleanup.drain(queue, delayed=False)]) == 1


@pytest.mark.parametrize("groups", [None, GroupPolicy()], ids=["plain", "groups"])
async def test_a_marker_of_v4_is_never_run_and_hides_no_job(peer, backend, queue, groups):
    await backend.provision(queue, QueuePolicy(groups=groups))
    v4, taker = peer("v4"), backend.consumers.consumer(queue, "test")
    v4.add(queue, name="first")
    first = await taker.poll()
    # It leaves the marker that promises a prioritized job.
    v4.run("await (await queue(q).add('gone', {}, {priority: 1})).remove()", q=queue)
    v4.add(queue, name="second")
    second = await taker.settle(first, Completed(b"null"), take_next=True)
    assert second.name == "second"
    v4.add(queue, delay=HOUR)
    assert await taker.settle(second, Completed(b"null"), take_next=True) is None
    await counts_are(backend, queue, completed=2, waiting=0, active=0, timeout=0)


@oldest
@pytest.mark.usefixtures("no_safety_check")
async def test_an_idle_worker_notices_the_jobs_and_names_their_client(
    server, node, client, backend, queue, work, caplog
):
    await work(recorder()[1])
    for done, options in enumerate([{}, {"delay": 50}, {"priority": 2}], start=1):
        await eventually(lambda: any(each["cmd"] == "bzpopmin" for each in server.call("CLIENT LIST")))
        node.add(queue, **options)
        await counts_are(backend, queue, completed=done)
    assert caplog.text.count(f"{NAMES[client]} uses queue {queue}") == 1


@pytest.mark.parametrize("client", ["v6", "v5", *NAMES])
async def test_the_condition_names_only_clients_that_are_too_old(node, client, backend, queue, caplog):
    node.add(queue, attempts=2, delay=HOUR, timestamp=1)
    monitor, now = QueueMonitor(lambda: backend, lambda *_: None), datetime.now(UTC)
    monitor.follow({queue})
    await monitor.poll()
    statuses = (
        server_status(parsed(queue_server()), ServerInfo("8"), monitor.meters, now),
        worker_status(parsed(worker(queue=queue)), ServerInfo("8"), [monitor.meters[queue]], 0, now),
    )
    for condition in (status.condition("ClientsSupported") for status in statuses):
        if client not in NAMES:
            assert condition is None
            continue
        assert (condition.holds, condition.reason) == (False, "OlderClient")
        assert condition.message.startswith(f"{NAMES[client]} uses queue {queue}")
        assert condition.message in caplog.text


async def test_bull_is_still_named_after_its_jobs_have_gone(peer, backend, queue, work):
    peer("bull").add(queue, removeOnComplete=True)
    seen, handle = recorder()
    await work(handle)
    await eventually(lambda: seen)
    assert (await counts_are(backend, queue, active=0)).older_client.name == "Bull"


def contents(server, queue):
    with server.client() as client:
        return {key: client.dump(key) for key in client.keys(f"bull:{queue}:*")}


@pytest.mark.parametrize("client", ["v6", "v5", *NAMES])
@pytest.mark.parametrize("paused", [False, True])
async def test_counting_and_watching_write_nothing(server, peer, node, backend, queue, paused):
    node.add(queue)
    node.add(queue, delay=HOUR)
    if paused:
        node.pause(queue)
        peer("v6").add(queue)
    before = contents(server, queue)
    async with signals(backend, queue):
        await backend.describe()
        await counts_are(backend, queue, timeout=0, waiting=1 + paused, delayed=1)
    assert contents(server, queue) == before


async def test_bull_is_still_named_where_it_was_only_counted(server, peer, backend, queue):
    peer("bull").add(queue)
    await backend.observe([queue])
    server.call("DEL", *contents(server, queue))
    assert (await counts_are(backend, queue, waiting=0)).older_client.name == "Bull"


async def test_bulls_jobs_run_after_we_paused_and_v5_resumed(peer, backend, queue, work):
    peer("bull").add(queue)
    await backend.controls.set_paused(queue, True)
    peer("v5").resume(queue)
    peer("bull").add(queue)
    await work(recorder()[1])
    await counts_are(backend, queue, completed=2)


@oldest
@pytest.mark.parametrize("we_pause", [True, False])
async def test_no_job_is_lost_when_one_side_pauses_and_the_other_resumes(
    node, backend, queue, work, we_pause
):
    node.add(queue)
    await backend.controls.set_paused(queue, True) if we_pause else node.pause(queue)
    await backend.publish(queue, [NewJob()])
    node.add(queue)
    node.resume(queue) if we_pause else await backend.controls.set_paused(queue, False)
    node.add(queue)
    await work(recorder()[1])
    await counts_are(backend, queue, completed=4)
