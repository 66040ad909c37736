"""Oxherd changes and deletes what it created, and of anything else only the fields that a manifest sets."""

import asyncio

import pytest

from hack.waiting import eventually
from oxherd import NewJob
from oxherd_backends.contract.errors import QueueKept
from oxherd_backends.contract.policies import QueuePolicy
from oxherd_backends.helpers.clock import now_ms
from oxherd_operator.controller.queue_server.dependents import shared_queues
from tests.support.objects import next_version
from tests.support.queues import counts_are, opened
from tests.support.scheduler_pod import DELETED, scheduler_pods
from tests.support.servers.catalog import BROKERS
from tests.support.servers.owners import OWNERS

pytestmark = pytest.mark.on(*OWNERS)
WITH_RULES = ("sqs", "pubsub", "servicebus", "nats")
NOTE = "north/" + "jobs.a-" * 20 + " 1700000000000 1700000000000 0123456789ab silent"


@pytest.fixture
def owner(server, server_kind):
    return OWNERS[server_kind](server)


async def delete(backend, queue):
    await anext(backend.provisioner.delete_queue(queue))


async def try_to_delete(backend, queue):
    with pytest.raises(QueueKept, match="did not create it"):
        await delete(backend, queue)


def is_gone(owner, queue):
    async def check():
        return not await owner.settings(queue)

    return eventually(check)


@pytest.mark.usefixtures("updates_labels")
async def test_someone_elses_queue_is_neither_changed_nor_deleted(owner, set_up, queue):
    await owner.make_theirs(queue)
    before = await owner.settings(queue)
    backend = (await set_up()).backend
    await backend.declarations.write_notes(queue, {"a": NOTE})
    await try_to_delete(backend, queue)
    assert await owner.settings(queue) == before


@pytest.mark.on(*WITH_RULES)
async def test_a_manifest_changes_just_the_field_that_it_sets(owner, set_up, queue):
    await owner.make_theirs(queue, deliveries=9)
    before = await owner.settings(queue)
    await try_to_delete((await set_up(visibilityTimeout="20s")).backend, queue)
    after = await owner.settings(queue)
    changed = [after[name] for name in before if after[name] != before[name]]
    assert changed in (["20"], [20], ["PT20S"], [20 * 10**9])


@pytest.mark.on(*WITH_RULES)
async def test_a_failing_job_has_the_owners_attempts_and_goes_to_the_owners_dead_letters(
    owner, set_up, queue
):
    await owner.make_theirs(queue, deliveries=6)
    line, attempts = await set_up(retryDelay="0s"), []

    async def handle(job):
        attempts.append(job.attempt)
        raise ValueError("no")

    await line.add({})
    await line.work(handle)
    await eventually(lambda: owner.has_failed_jobs(queue))
    assert attempts == [1, 2, 3, 4, 5, 6]


@pytest.mark.on("sqs", "pubsub", "nats")
async def test_a_queue_with_no_dead_letters_gets_oxherds_beside_it(owner, set_up, queue):
    await owner.make_theirs(queue)
    before = await owner.settings(queue)
    line, attempts = await set_up(retryDelay="0s"), []

    async def handle(job):
        attempts.append(job.attempt)
        raise ValueError("no")

    await line.add("failing")
    await line.work(handle)
    assert (await line.dead_letters(1))[0].data == "failing"
    assert (attempts, await owner.settings(queue)) == ([1, 2, 3, 4, 5], before)


@pytest.mark.on("nats", "servicebus")
async def test_a_job_that_outlasts_the_owners_shorter_lock_runs_once(server, owner, set_up, queue):
    seconds = getattr(server, "shortest_visibility", 1.5)
    await owner.make_theirs(queue, seconds)
    line, starts, ends = await set_up(), [], []

    async def handle(job):
        starts.append(job.id)
        await asyncio.sleep(seconds + 0.3)
        ends.append(job.id)

    await line.add({})
    await line.work(handle, concurrency=2)
    await eventually(lambda: ends)
    assert len(starts) == 1


@pytest.mark.usefixtures("updates_labels")
async def test_a_released_queue_is_deleted_only_once_it_has_been_marked(server, owner, queue):
    began = now_ms() - 1
    await owner.make_as_released(queue)
    async with opened(server.settings()) as backend:
        await backend.provision(queue, QueuePolicy())
        await try_to_delete(backend, queue)
        assert await owner.settings(queue)
        for _ in range(2):
            await backend.queue_creator.mark_released_queue(queue, began)
        await delete(backend, queue)
        await backend.queue_creator.mark_released_queue(queue, began)
    for name in (queue, queue + owner.DEAD_LETTERS):
        await is_gone(owner, name)


@pytest.mark.on(*WITH_RULES, "kafka")
@pytest.mark.usefixtures("updates_labels")
async def test_a_queue_that_a_release_only_took_over_stays_unmarked(server, owner, queue):
    await owner.make_theirs(queue)
    await owner.take_over(queue)
    before = await owner.settings(queue)
    async with opened(server.settings()) as backend:
        await backend.queue_creator.mark_released_queue(queue)
        await backend.provision(queue, QueuePolicy())
        await try_to_delete(backend, queue)
    assert await owner.settings(queue) == before


@pytest.mark.on("sqs", "servicebus", "nats")
async def test_a_queue_that_is_older_than_its_queue_server_stays_unmarked(server, owner, queue):
    await owner.make_as_released(queue)
    before = await owner.settings(queue)
    async with opened(server.settings()) as backend:
        await backend.queue_creator.mark_released_queue(queue, since=now_ms() + 2000)
        await try_to_delete(backend, queue)
    assert await owner.settings(queue) == before


@pytest.mark.on(*BROKERS)
@pytest.mark.usefixtures("updates_labels")
async def test_queue_servers_read_each_others_notes_until_the_queue_is_deleted(set_up, queue):
    north, south = (await set_up()).backend, (await set_up(provision=False)).backend
    await north.declarations.write_notes(queue, {"0123456789ab": NOTE, "aaaaaaaaaaaa": "gone"})
    await south.declarations.write_notes(queue, {"ffffffffffff": NOTE})
    await south.declarations.write_notes(queue, {"ffffffffffff": "south/jobs", "aaaaaaaaaaaa": None})
    await north.provision(queue, QueuePolicy())
    await north.declarations.write_notes(absent := f"{queue}-absent", {"0123456789ab": None})
    notes = {"0123456789ab": NOTE, "ffffffffffff": "south/jobs"}
    assert await north.declarations.read_notes([queue, absent]) == {queue: notes, absent: {}}
    assert await north.declarations.doubt(queue) is None
    await delete(north, queue)

    async def has_no_notes():
        return await south.declarations.read_notes([queue]) == {queue: {}}

    await eventually(has_no_notes)


@pytest.mark.on(*BROKERS)
@pytest.mark.usefixtures("updates_labels")
async def test_both_queue_servers_report_a_shared_queue_and_the_first_to_go_leaves_it(server, queue):
    async with scheduler_pods(server.settings()) as start:
        shop, blog = (start(namespace, deletionPolicy="Delete") for namespace in ("shop", "blog"))
        for pod in (shop, blog, shop):
            pod.add_worker(queue)
            await pod.provision()
        for pod, other in ((shop, "blog/jobs"), (blog, "shop/jobs")):
            assert other in shared_queues(pod.context.server())[0].message
        await shop.backend.publish(queue, [NewJob()])
        shop.edit(DELETED)
        assert (await shop.provision()).owned_queues is None
        await counts_are(blog.backend, queue, waiting=1)
        assert (await blog.provision()).shared_queues is None


@pytest.mark.on("nats")
async def test_the_scheduler_pod_marks_only_what_its_predecessor_provisioned(server, owner, queue):
    async with scheduler_pods(server.settings()) as start:
        pod, later = start("shop", deletionPolicy="Delete"), f"{queue}-later"
        await owner.make_as_released(queue)
        pod.edit({"creationTimestamp": "2020-01-01T00:00:00Z"})
        body = pod.context.servers.get(pod.context.key) | {"status": {"provisionedQueues": [queue]}}
        body["metadata"]["resourceVersion"] = next_version()
        pod.context.servers.put(body)
        pod.add_worker(queue)
        await pod.provision()
        await owner.make_as_released(later)
        pod.add_worker(later)
        for _ in range(2):
            await pod.provision()
        pod.edit(DELETED)
        await pod.provision()
    assert (bool(await owner.settings(queue)), bool(await owner.settings(later))) == (False, True)
