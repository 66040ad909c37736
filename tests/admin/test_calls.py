"""A call has the same outcome whether it is made directly or served."""

import asyncio
import contextlib
import re

import pytest

import oxherd
from oxherd import Flow, JobOptions, NewJob
from oxherd.client.asynchronous import Client
from oxherd.client.remote import DEFAULT_TIMEOUT, RemoteServers
from oxherd_admin.calls import CALLS
from oxherd_admin.proxy import AdminProxy
from oxherd_admin.service import Admin
from oxherd_admin.wire import describe_error, rebuild_error, shape_of
from oxherd_backends.contract import errors
from oxherd_backends.contract.consuming import Failed
from oxherd_backends.contract.jobs import FlowInDoubt, JobRef, Schedule, ScheduleState
from tests.support.simulation.virtual_time import on_virtual_time

FAR_AHEAD = 2**45


def job(job_id, **options):
    return NewJob(job_id, {"n": 10**30, "é": [0.5]}, JobOptions(job_id=job_id, **options)).encoded()


async def outcome_of(made):
    try:
        return await made if asyncio.iscoroutine(made) else [item async for item in made]
    except errors.BackendError as error:
        return describe_error(error)


async def every_call(admin, backend, queue):
    """Returns each call's name and outcome, without the queue's name and the times."""
    outcomes = []

    async def make(name, *arguments, shown=lambda outcome: outcome):
        outcome = shown(await outcome_of(getattr(admin, name)(*arguments)))
        outcomes.append((name, re.sub(r"\d{13}", "TIME", repr(outcome).replace(queue, "QUEUE"))))

    await make("prepare", [queue], False, False)
    await make("ping")
    await make("now")
    await make("connect", queue)
    await make("add_flows", [Flow(queue, job("parent"), [Flow(queue, job("child"))])])
    consumer = backend.consumers.consumer(queue, "test")
    running = await consumer.poll()
    await consumer.append_log(running, "halfway")
    await make("cancellable", queue)
    await consumer.settle(running, Failed("no disk"), take_next=False)
    await make("add", queue, [job("later", delay="1h", backoff="2s", remove_on_fail={"age": 60}), job("now")])
    await make("add_new", queue, [job("now"), job("next"), job("next")])
    for name in ("job", "details", "tree_size", "obstacle"):
        for job_id in ("parent", "later", "absent"):
            await make(name, queue, job_id)
    await make("ending", queue, "child")
    await make("last_event", queue, shown=lambda event: (event.event, event.details))
    for state in ("waiting", "failed"):
        await make("jobs", queue, state, 0, 10)
    await make("queues", shown=lambda names: queue in names)
    await make("counts", [queue])
    await make("workers", [queue], shown=list)
    await make("survey", [queue], shown=lambda survey: survey.queues[queue].waiting)
    await make("count_finished", queue, "failed", FAR_AHEAD)
    await make("replay", queue)
    await make("change", queue, "later", 3, 1000)
    await make("set_paused", queue, True, None)
    for name in ("retry", "promote", "withdraw", "remove"):
        await make(name, queue, "later")
    await make("cancel", queue, "now", False)
    schedule = Schedule("hourly", NewJob(), "0 * * * *")
    await backend.scheduler.keep_schedule(queue, schedule, ScheduleState())
    await make("schedules", queue)
    await make("run_now", queue, "hourly")
    async with contextlib.aclosing(admin.events(queue)) as pages:
        assert await anext(pages) == []
        await make("set_paused", queue, False, None)
        outcomes.append(("events", (await anext(pages))[0].event))
    await make("clean", queue, "failed", FAR_AHEAD)
    await make("drain", queue, True)
    await make("obliterate", queue)
    return outcomes


async def test_every_call_has_the_same_outcome_direct_and_served(backend, proxy, queue):
    direct = await every_call(Admin(backend), backend, f"{queue}-a")
    assert {name for name, _ in direct} == CALLS.keys()
    assert await every_call(proxy, backend, f"{queue}-b") == direct


@pytest.mark.unit
@pytest.mark.parametrize(
    "error",
    [errors.QueueMissing("a"), errors.NotConnected("down"), FlowInDoubt("lost", JobRef("a", "1"))],
    ids=lambda error: type(error).__name__,
)
def test_an_error_keeps_its_class_and_its_message(error):
    name, arguments, root = describe_error(error)
    rebuilt = rebuild_error(name, arguments, root and vars(root))
    assert (type(rebuilt), str(rebuilt), vars(rebuilt)) == (type(error), str(error), vars(error))


@pytest.mark.unit
def test_the_text_of_an_unexpected_error_stays_in_the_pod():
    assert "s3cret" not in str(rebuild_error(*describe_error(ValueError("redis://:s3cret@host"))))


@pytest.mark.unit
def test_every_call_can_be_described_from_its_annotations():
    streams = {name for name in CALLS if shape_of(name).is_stream}
    assert streams == {"jobs", "events", "replay", "clean", "drain", "obliterate"}


@pytest.mark.on("redis")
async def test_a_client_works_through_the_pod_and_again_after_the_pod_has_restarted(pod, queue, work):
    async def double(job):
        return job.data * 2

    await work(double)
    async with oxherd.connect(server="jobs", namespace="shop", timeout=60) as client:
        ids = await asyncio.gather(*(client.add(queue, n) for n in range(50)))
        assert await asyncio.gather(*(client.result(queue, each, 60) for each in ids)) == [*range(0, 100, 2)]
        assert len(pod.runs("port-forward")) == 1
        with pytest.raises(oxherd.Unsupported, match="transaction"):
            await client.add(queue, 1, transaction=object())
        pod.stop()
        with pytest.raises(oxherd.Unavailable):
            await client.counts(queue)
        with pytest.raises(oxherd.Unavailable, match="The job was not added"):
            await client.add(queue, 1)
        pod.start()
        assert (await client.counts(queue)).completed == 50


@on_virtual_time
async def test_a_slow_kubectl_neither_uses_up_a_clients_timeout_nor_puts_an_add_in_doubt():
    @contextlib.asynccontextmanager
    async def route():
        await asyncio.sleep(2 * DEFAULT_TIMEOUT)
        raise errors.NotConnected("no pod")
        yield

    async with Client(RemoteServers(lambda: AdminProxy("jobs", route), None, DEFAULT_TIMEOUT)) as client:
        with pytest.raises(oxherd.Unavailable, match=r"^no pod\. The job was not added"):
            await client.add("emails", {})


@pytest.mark.on("redis")
def test_a_sync_client_has_the_level_of_its_user(pod, node, queue):
    job_id = node.add(queue)
    pod.grant("forward", "jobs-mend-keys")
    with oxherd.connect_sync(server="jobs", timeout=60) as client:
        with pytest.raises(oxherd.Unavailable, match=r"Lease jobs-admin-keys\. The job was not added"):
            client.add(queue, {})
        assert (client.cancel(queue, job_id), client.job(queue, job_id)) == (True, None)
    for arguments in ({"server": "jobs", "url": "redis://localhost"}, {"namespace": "shop"}):
        with pytest.raises(oxherd.InvalidSettings, match="server"):
            oxherd.connect_sync(**arguments)
