import pytest

from oxherd import Flow, JobOptions, NewJob, WaitForChildren
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.contract.jobs import JobRef
from oxherd_backends.contract.options import JobDefaults
from oxherd_backends.registry import open_backend
from tests.support.queues import counts_are, job_in


def family(**option):
    """A parent with a child that fails and, behind it, one that completes."""
    bad = {"name": "bad", "data": {"failures": 1}, "opts": {"jobId": "bad", **option}}
    good = {"name": "good", "data": {"result": [1]}, "opts": {"jobId": "good"}}
    return {"name": "parent", "data": {"children": True}, "children": [bad, good]}


def by_id(children):
    return {key.rpartition(":")[2]: value for key, value in children.items()}


async def test_a_parent_waits_for_its_whole_tree_and_reads_its_childrens_values(sides):
    middle = {"name": "middle", "data": {"result": {"a": 1}}, "opts": {"jobId": "m"}}
    middle["children"] = [{"name": "leaf", "data": {}}]
    root = await sides.add_flow({"name": "root", "data": {"children": True}, "children": [middle]})
    await sides.ends(root, "waiting-children")
    await sides.work(concurrency=3)
    values, ignored = (await sides.ends(root, "completed"))["returnvalue"]
    assert sides.names() == ["leaf", "middle", "root"]
    assert (values, ignored) == (sides.node.run(CHILDRENS_VALUES, q=sides.queue, id=root), {})
    assert by_id(values) == {"m": {"a": 1}}


CHILDRENS_VALUES = "return (await queue(q).getJob(id)).getChildrenValues()"


async def test_a_parent_goes_on_waiting_for_a_failed_child(sides):
    parent = await sides.add_flow(family())
    await sides.work()
    await counts_are(sides.backend, sides.queue, failed=1, completed=1, active=0)
    await sides.ends(parent, "waiting-children")


async def test_fail_parent_on_failure(sides):
    parent = await sides.add_flow(family(failParentOnFailure=True))
    await sides.work()
    assert "bad failed" in (await sides.ends(parent, "failed"))["failedReason"]
    assert "parent" not in sides.names()


@pytest.mark.parametrize(
    ("option", "ignored"),
    [("ignoreDependencyOnFailure", {"bad": "RuntimeError: failure 1"}), ("removeDependencyOnFailure", {})],
)
async def test_a_parent_can_complete_without_its_failed_child(sides, option, ignored):
    parent = await sides.add_flow(family(**{option: True}))
    await sides.work()
    result = (await sides.ends(parent, "completed"))["returnvalue"]
    assert [by_id(part) for part in result] == [{"good": [1]}, ignored]


async def test_continue_parent_on_failure_starts_the_parent_at_once(sides):
    tree = family(continueParentOnFailure=True)
    tree["children"][1]["opts"]["delay"] = 600_000
    parent = await sides.add_flow(tree)
    await sides.work()
    await sides.ends(parent, "failed")  # it ran, and cannot complete while its other child is pending
    assert sides.names() == ["bad", "parent"]


async def test_the_servers_defaults_reach_every_job_of_a_flow(server, node, queue):
    backend = open_backend(server.settings(defaults=JobDefaults(attempts=4, keep_logs=9)))
    leaf = Flow(queue, NewJob(options=JobOptions(job_id="leaf", attempts=2)))
    middle = Flow(queue, NewJob(options=JobOptions(job_id="middle")), [leaf])
    root = await backend.publish_flow(Flow(queue, NewJob(), [middle]))
    await backend.close()
    options = [node.job(queue, job_id)["opts"] for job_id in (root, "middle", "leaf")]
    assert [(each["attempts"], each["keepLogs"]) for each in options] == [(4, 9), (4, 9), (2, 9)]


async def test_a_handler_adds_children_for_node_and_waits_without_spending_an_attempt(node, queue, work):
    async def handle(job):
        if "split" not in job.data:
            for n in (2, 3):
                await job.producer.add(f"{queue}-parts", n, parent=job)
            await job.update_data({"split": True})
            raise WaitForChildren
        return sum((await job.children()).values.values())

    job_id = node.add(queue)
    await work(handle)
    await job_in(node, queue, job_id, "waiting-children")
    node.work(f"{queue}-parts", "return job.data * 10")
    job = await job_in(node, queue, job_id, "completed")
    assert (job["returnvalue"], job["attemptsMade"]) == (50, 1)


async def test_a_child_of_a_missing_parent_is_refused(backend, queue):
    with pytest.raises(InvalidJob, match="the parent job 'gone' is not in queue"):
        await backend.publish_flow(Flow(queue, NewJob()), JobRef(queue, "gone"))
    await counts_are(backend, queue, waiting=0)
