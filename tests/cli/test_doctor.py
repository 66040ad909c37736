"""`oxherd doctor` against real backends and Node workers. Only the resources are made up."""

import pytest

from hack.waiting import eventually
from oxherd_admin.survey import take_survey
from tests.support.kubectl import local_kubectl
from tests.support.manifests import queue_server, worker
from tests.support.objects import reported, stored
from tests.support.workers import oxherd


def doctor(folder, settings, queue, **options):
    status = {
        "observedGeneration": 1,
        "conditions": [reported("Ready", True, "ScaledToZero")],
        "queue": {"waiting": 0, "active": 0},
        "revision": {"hash": "a", "state": "Started"},
    }
    resources = {"worker": stored(worker(queue=queue), status), "server": stored(queue_server())}
    return oxherd("doctor", "mailer", "-n", "shop", **local_kubectl(folder, settings, **resources, **options))


def test_it_finds_the_queue_where_the_jobs_pile_up(server, node, queue, tmp_path):
    node.add_many(f"{queue}\x1b", 3)
    result = doctor(tmp_path, server.settings(), queue)
    assert result.returncode == 1, result
    assert f"while {queue}\\x1b has 3 jobs and no Worker" in result.stdout


@pytest.mark.on("redis")
def test_it_notices_a_status_that_does_not_follow_the_backend(server, node, queue, tmp_path):
    node.add_many(queue, 20)
    result = doctor(tmp_path, server.settings(), queue)
    assert result.returncode == 1, result
    assert "it has shown 0 waiting and 0 active, but the backend has 20 and 0" in result.stdout


@pytest.mark.on("redis")
def test_it_warns_when_the_scheduler_pod_gives_no_answer(server, queue, tmp_path):
    result = doctor(tmp_path, server.settings(), queue, output_filter="tail -c 0")
    assert (result.returncode, "could not be compared with the backend" in result.stdout) == (0, True)
    assert "Nothing keeps it" not in result.stdout


@pytest.mark.parametrize("options", [{}, {"name": "pod-1"}], ids=["unnamed", "named"])
async def test_the_survey_has_the_name_of_a_node_worker_idle_or_busy(backend, node, queue, options):
    async def shows(active):
        seen = (await take_survey(backend, [queue])).queues[queue]
        return (seen.active, seen.workers) == (active, list(options.values()))

    node.work(queue, "await new Promise(() => {})", **options)
    await eventually(lambda: shows(active=0))
    node.add(queue)
    await eventually(lambda: shows(active=1))
