"""What NATS refuses: pulls beyond a consumer's limits, and messages beyond a stream's or an account's."""

import pytest

from hack.waiting import eventually
from oxherd import NewJob
from oxherd_backends.contract.errors import InvalidJob, PublishingBlocked, QueueConflict
from oxherd_backends.contract.policies import QueuePolicy
from tests.support.queues import counts_are, hang, opened
from tests.support.servers.nats import ADMIN, NatsServer, jobs_user, user
from tests.support.workers import working

pytestmark = pytest.mark.on("nats")


@pytest.fixture
def theirs(server, set_up, queue):
    """`await theirs(max_batch=2)` is someone else's queue, whose consumer has these settings."""

    async def make(**consumer):
        await server.add_stream(queue, queue)
        await server.add_consumer(queue, queue, **consumer)
        return await set_up(provision=False)

    return make


async def fill(backend, queue):
    """Returns how many jobs went in, and the refusal."""
    for count in range(1000):
        try:
            await backend.publish(queue, [NewJob(data="x" * 300)])
        except PublishingBlocked as error:
            return count, str(error)
    raise AssertionError("it never filled")


def failing_once():
    runs = []

    async def handle(job):
        runs.append(job.id)
        if runs.count(job.id) == 1:
            raise ValueError("once")

    return runs, handle


@pytest.mark.parametrize("is_edit", [False, True])
async def test_a_worker_fills_its_slots_within_max_batch_and_max_expires(server, theirs, queue, is_edit):
    limits, started = {"max_batch": 2, "max_expires": 5 * 10**8}, []
    line = await theirs(**{} if is_edit else limits)

    async def handle(job):
        started.append(job)
        if job.data != "first":
            await hang(job)

    await line.add("first")
    await line.work(handle, concurrency=9)
    await eventually(lambda: started)
    await server.add_consumer(queue, queue, **limits)
    await line.add(*range(20))
    await eventually(lambda: len(started) == 10)


@pytest.mark.parametrize(
    ("consumer", "reason"),
    [
        ({"max_ack_pending": 1}, "max_ack_pending of 1"),
        ({"pause_until": "2100-01-01T00:00:00Z"}, "paused until 2100"),
        ({"deliver_subject": "pushed.elsewhere"}, "push based"),
        ({"priority_groups": ["a"], "priority_policy": "overflow"}, "Priority Group missing"),
    ],
)
async def test_a_worker_says_why_its_consumer_gives_it_nothing(theirs, caplog, consumer, reason):
    line = await theirs(**consumer)
    await line.add(1, 2)
    await line.work(hang, concurrency=2)
    await eventually(lambda: reason in caplog.text)


async def test_a_worker_beyond_max_waiting_says_so(theirs, caplog):
    line = await theirs(max_waiting=1)
    for _ in range(2):
        await line.work(hang)
    await eventually(lambda: "Exceeded MaxWaiting" in caplog.text)


async def test_a_full_stream_refuses_jobs_and_is_worked_off(set_up):
    line, (runs, handle) = await set_up(options={"maxBytes": 4000}), failing_once()
    count, refusal = await fill(line.backend, line.queue)
    assert "maximum bytes exceeded" in refusal
    await line.work(handle, concurrency=20)
    await eventually(lambda: len(runs) == 2 * count)
    await counts_are(line.backend, line.queue, waiting=0, active=0, dead_lettered=0)


async def test_max_bytes_can_be_edited_but_not_so_as_to_drop_jobs(set_up):
    line = await set_up(options={"maxBytes": 4000})
    count, _ = await fill(line.backend, line.queue)
    with pytest.raises(QueueConflict, match="would drop messages"):
        await set_up(options={"maxBytes": 1000})
    await (await set_up(options={"maxBytes": 8000})).add("x" * 300)
    await counts_are(line.backend, line.queue, waiting=count + 1)


async def test_a_streams_own_refusals_have_its_reason(server, set_up, queue):
    await server.add_stream(queue, queue, max_msg_size=200)
    with pytest.raises(InvalidJob, match="size exceeds maximum"):
        await (await set_up()).add("x" * 300)
    with pytest.raises(QueueConflict, match="not supported in non-clustered mode"):
        await set_up(f"{queue}-2", {"replicas": 3})


def with_account(**limits):
    jobs = user("jobs", [*jobs_user()["permissions"]["publish"], "$JS.API.INFO"])
    return NatsServer(accounts={"A": {"jetstream": limits, "users": [jobs, ADMIN]}})


async def test_a_full_account_is_reported_and_worked_off(server_kind, queue):
    with with_account(max_file=8000) as server:
        async with opened(server.settings()) as backend:
            await backend.provision(queue, QueuePolicy())
            count, refusal = await fill(backend, queue)
            assert "resource limits exceeded for account" in refusal
            assert "8,000 bytes" in (await backend.describe()).blocked
            runs, handle = failing_once()
            async with working(server.settings(), queue, handle, concurrency=30):
                await eventually(lambda: len(runs) == 2 * count)
                await counts_are(backend, queue, waiting=0, active=0)
            assert (await backend.describe()).blocked is None


async def test_an_account_that_requires_max_bytes_names_the_field(server_kind, queue):
    with with_account(max_bytes_required=True, max_ack_pending=50) as server:
        async with opened(server.settings()) as backend:
            with pytest.raises(QueueConflict, match=r"set nats\.maxBytes"):
                await backend.provision(queue, QueuePolicy())
        async with opened(server.settings(options={"maxBytes": 10**6})) as backend:
            await backend.provision(queue, QueuePolicy())
