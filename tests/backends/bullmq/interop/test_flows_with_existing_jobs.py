"""Flows that name jobs which exist already. Each is added by Node in one queue and by Oxherd in another."""

import pytest

from oxherd import Flow, JobOptions, NewJob
from oxherd_backends.contract.consuming import WaitsForChildren
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.contract.jobs import JobRef
from tests.support.queues import counts_are

# Node's latest is the reference, and on PostgreSQL that needs its own migrations.
pytestmark = pytest.mark.on("redis", "postgres", "postgres-made-by-node")

READ = """
    const found = {}, short = (keys) => keys.map((key) => key.split(':').pop()).sort();
    for (const id of ids) {
        const job = await queue(q).getJob(id), {processed, unprocessed} = await job.getDependencies();
        const parent = job.parentKey?.split(':').pop();
        found[id] = [await job.getState(), parent, short(Object.keys(processed)), short(unprocessed)];
    }
    return found;
"""


@pytest.fixture
def client():
    return "v6"


def tree(job_id, *children, **options):
    return {"name": job_id, "opts": {"jobId": job_id, **options}, "children": list(children)}


def flow(queue, node):
    job = NewJob(node["name"], {}, JobOptions.model_validate(node["opts"]))
    return Flow(queue, job, [flow(queue, child) for child in node["children"]])


def for_node(queue, node):
    return node | {
        "queueName": queue,
        "data": {},
        "children": [for_node(queue, each) for each in node["children"]],
    }


def ids(node):
    return [node["name"], *(each for child in node["children"] for each in ids(child))]


async def name_or_fail(job):
    if job.name == "bad":
        raise ValueError("no")
    return job.name


@pytest.fixture
def run(backend, work):
    async def to_its_end(queue, node):
        await backend.publish_flow(flow(queue, node))
        worker = await work(name_or_fail, on=queue)
        await counts_are(backend, queue, waiting=0, active=0, waiting_children=0)
        worker.stop()
        await worker.finished

    return to_its_end


@pytest.mark.parametrize(
    ("added", "state"),
    [
        (tree("root", tree("a"), tree("new")), "waiting-children"),
        (tree("root", tree("a"), tree("b")), "waiting"),
        (tree("root", tree("middle", tree("a"), tree("new")), tree("b")), "waiting-children"),
    ],
    ids=["completed-first", "all-completed", "nested"],
)
async def test_completed_children_of_a_parent_that_is_gone_are_attached_as_by_node(
    server_kind, backend, node, queue, run, added, state
):
    earlier = tree("earlier", tree("a"), tree("b"), removeOnComplete=True)
    await run(queue, earlier)
    await backend.publish_flow(flow(queue, added))
    ours = node.run(READ, q=queue, ids=ids(added))
    assert (ours["root"][0], ours.get("middle", [state])[0]) == (state, state)
    if server_kind != "postgres":
        await run(theirs := f"{queue}-node", earlier)
        node.run("await flows().add(tree)", tree=for_node(theirs, added))
        assert ours == node.run(READ, q=theirs, ids=ids(added))


@pytest.mark.parametrize("option", ["ignoreDependencyOnFailure", "removeDependencyOnFailure"])
async def test_a_child_that_has_failed_already_is_treated_as_its_options_say(backend, queue, run, option):
    same = tree("root", tree("bad", **{option: True}), tree("a"), removeOnComplete=True)
    await run(queue, same)
    await backend.publish_flow(flow(queue, same))
    await counts_are(backend, queue, waiting=1, waiting_children=0, failed=1, timeout=1)


async def test_a_flow_with_another_jobs_child_is_refused_whole(backend, node, queue):
    node.run("await flows().add(tree)", tree=for_node(queue, tree("theirs", tree("taken"))))
    with pytest.raises(InvalidJob, match="'taken' exists already, as the child of another job, 'theirs'"):
        await backend.publish_flow(flow(queue, tree("root", tree("new"), tree("taken"))))
    assert [await backend.job_admin.job(JobRef(queue, each)) for each in ("root", "new")] == [None, None]


@pytest.mark.on("redis", "postgres")
async def test_the_children_of_a_flow_that_node_added_are_in_order(backend, node, queue):
    pages = [tree(f"page-{n}") for n in range(12)]
    unnamed = [{"name": "page", "opts": {}, "children": []}] * 12
    for name, children in (("named", pages), ("unnamed", unnamed)):
        code = "return (await flows().add(tree)).children.map((child) => child.job.id)"
        added = node.run(code, tree=for_node(queue, tree(name, *children)))
        listed = [each.id for each in await backend.job_admin.job_children(JobRef(queue, name))]
        # Redis has only their times, and several children share a millisecond.
        exact = name == "named" or backend.name == "postgres"
        times = [node.job(queue, each)["timestamp"] for each in listed]
        assert listed == added if exact else (times, set(listed)) == (sorted(times), set(added))


@pytest.mark.on("redis")
async def test_a_parent_that_goes_with_its_deleted_queue_gives_up_its_deduplication_id(
    server, backend, node, queue
):
    parent = JobRef(queue, node.add(queue, deduplication={"id": "once", "ttl": 600_000}))
    running = await (consumer := backend.consumers.consumer(queue, "test")).poll()
    await backend.publish_flow(flow(queue, tree("child")), parent)
    await consumer.settle(running, WaitsForChildren(), take_next=False)
    async for _ in backend.provisioner.delete_queue(queue):
        pass
    assert not server.call("EXISTS", f"bull:{queue}:de:once")
