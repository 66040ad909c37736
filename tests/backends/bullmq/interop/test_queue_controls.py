import pytest

from hack.waiting import eventually
from oxherd_backends.contract.policies import QueuePolicy
from tests.support.queues import counts_are, job_in, recorder


async def test_a_declared_pause_holds_jobs_until_it_is_lifted(sides):
    await sides.backend.provision(sides.queue, QueuePolicy(paused=True))
    job_id = await sides.add()
    await sides.work()
    assert sides.node.run("return queue(q).isPaused()", q=sides.queue)
    await counts_are(sides.backend, sides.queue, waiting=1, paused=True)
    assert sides.runs() == []
    await sides.backend.provision(sides.queue, QueuePolicy(paused=False))
    await sides.ends(job_id, "completed")


@pytest.mark.usefixtures("no_safety_check")
async def test_our_worker_obeys_a_pause_and_a_resume_by_node(node, backend, queue, work):
    node.run("await queue(q).pause()", q=queue)
    job_id = node.add(queue)
    await eventually((await work(recorder()[1])).is_ready)
    await counts_are(backend, queue, waiting=1, paused=True)
    node.run("await queue(q).resume()", q=queue)
    await job_in(node, queue, job_id, "completed")


@pytest.mark.usefixtures("no_safety_check")
async def test_a_global_concurrency_is_reached_and_not_passed(sides):
    await sides.backend.provision(sides.queue, QueuePolicy(concurrency=2))
    for _ in range(12):
        await sides.add(data={"sleep": 60})
    await sides.work(concurrency=8)
    await counts_are(sides.backend, sides.queue, completed=12)
    assert max(run["beside"] for run in sides.runs()) == 2


@pytest.mark.usefixtures("no_safety_check")
async def test_a_global_rate_limit_spaces_jobs_and_starves_none(sides):
    await sides.backend.provision(sides.queue, QueuePolicy(rate_limit=(3, 400)))
    ids = [await sides.add() for _ in range(10)]
    await sides.work(concurrency=8)
    await counts_are(sides.backend, sides.queue, completed=10)
    starts = [sides.node.job(sides.queue, job_id)["processedOn"] for job_id in ids]
    assert max(starts) - min(starts) >= 3 * 400 - 50


async def test_a_policy_undoes_its_own_limits_and_leaves_those_of_others(node, backend, queue):
    limits = "return [await queue(q).getGlobalConcurrency(), await queue(q).getGlobalRateLimit()]"
    node.run("await queue(q).setGlobalConcurrency(7)", q=queue)
    await backend.provision(queue, QueuePolicy(rate_limit=(5, 1000)))
    assert node.run(limits, q=queue) == [7, {"max": 5, "duration": 1000}]
    await backend.provision(queue, QueuePolicy())
    assert node.run(limits, q=queue) == [7, None]


async def test_progress_and_logs_are_stored_with_the_job(sides):
    job_id = await sides.add(data={"progress": {"done": 3}, "log": ["one", "two", "three"]}, keepLogs=2)
    await sides.work()
    assert (await sides.ends(job_id, "completed"))["progress"] == {"done": 3}
    logs = sides.node.run("return queue(q).getJobLogs(id)", q=sides.queue, id=job_id)
    assert logs["logs"] == ["two", "three"]


async def test_node_hears_the_events_of_a_job(sides):
    sides.node.run(
        """const heard = (state.heard = []), listener = events(q, {lastEventId: '0'});
        for (const name of ['added', 'waiting', 'active', 'progress', 'completed', 'failed'])
          listener.on(name, (e) => heard.push([name, e.returnvalue ?? e.failedReason ?? e.data]));
        await listener.waitUntilReady();""",
        q=sides.queue,
    )
    await sides.add(data={"progress": 50, "result": {"ok": True}})
    await sides.add(data={"failures": 1})
    await sides.work()
    heard = await eventually(
        lambda: sides.node.run("return state.heard.at(-1)?.[0] == 'failed' && state.heard")
    )
    assert heard == [
        *[["added", None], ["waiting", None]] * 2,
        *(["active", None], ["progress", 50], ["completed", {"ok": True}]),
        *(["active", None], ["failed", "RuntimeError: failure 1"]),
    ]


async def test_node_sees_our_worker_its_name_on_jobs_and_its_metrics(node, queue, work):
    await work(recorder()[1], name="pod-1")
    job = await job_in(node, queue, node.add(queue), "completed")
    assert job["processedBy"] == "pod-1"
    await eventually(lambda: node.run("return queue(q).getWorkersCount()", q=queue) == 1)
    await eventually(
        lambda: node.run("return queue(q).getMetrics('completed')", q=queue)["meta"]["count"] == 1
    )
