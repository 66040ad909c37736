"""QueueServers of two namespaces on one server."""

import re
from secrets import token_hex
from unittest.mock import AsyncMock

import pytest
import yaml

from hack.tools import ROOT
from oxherd_backends.contract.errors import BackendError, Unreachable
from oxherd_backends.contract.jobs import NewJob
from oxherd_operator.controller.job_scheduler.plan import plan_schedule
from oxherd_operator.controller.queue_server.dependents import shared_queues
from oxherd_operator.scheduler.provisioner import Provisioner
from tests.support.objects import NOW, outcome
from tests.support.queues import counts_are, opened
from tests.support.scheduler_pod import DELETED, scheduler_pods
from tests.support.workers import working

GUIDE = (ROOT / "docs/operations/sharing.md").read_text()


@pytest.fixture
async def start(server):
    async with scheduler_pods(server.settings()) as start:
        yield start


async def test_both_sides_report_a_queue_and_only_the_last_deletes_it(start, backend, queue):
    pods = [start(namespace, deletionPolicy="Delete") for namespace in ("shop", "blog")]
    own = f"{queue}-own"
    pods[1].add_worker(own)
    for pod in pods * 2:
        pod.add_worker(queue)
        await pod.provision()
    for pod, other in zip(pods, ("blog/jobs", "shop/jobs"), strict=True):
        [caveat] = shared_queues(pod.context.server())
        assert f"QueueServer {other} also declares the queue {queue} on" in caveat.message
    assert not [name for name in await backend.discovery.queues() if "oxherd" in name]

    for name in (queue, own):
        await backend.publish(name, [NewJob()])
    pods[1].edit(DELETED)
    status = await pods[1].provision()
    assert (status.owned_queues, status.declared_queues) == (None, None)
    await counts_are(backend, queue, waiting=1)
    await counts_are(backend, own, waiting=0)

    assert (await pods[0].provision()).shared_queues is None
    pods[0].edit(DELETED)
    await pods[0].provision()
    await counts_are(backend, queue, waiting=0)


@pytest.mark.on("redis")
async def test_a_pod_that_starts_during_an_outage_still_withdraws_its_record(start, queue, monkeypatch):
    shop, blog = (start(namespace, queues=[{"name": queue}]) for namespace in ("shop", "blog"))
    await shop.provision()
    shop.provisioner = Provisioner(shop.context, shop.schedules.schedulers)
    monkeypatch.setattr(shop.backend, "prepare", AsyncMock(side_effect=Unreachable("it is away")))
    assert not (await shop.provision()).condition("Provisioned").holds
    shop.edit(DELETED)
    await shop.provision()
    assert (await blog.provision()).shared_queues is None


async def test_the_first_to_declare_a_schedule_keeps_it(start, backend, queue):
    async def intervals():
        return [each.timing["every"] for each in await backend.native_schedules.schedules(queue)]

    shop, blog = start("shop"), start("blog")
    await shop.schedule(queue, every="1h")
    second, first = await blog.schedule(queue, every="2h"), await shop.schedule(queue, every="1h")
    for pod, scheduler, state, other in (
        (shop, first, ("Ready", "Scheduled"), "blog/jobs"),
        (blog, second, ("Stalled", "Conflict"), "shop/jobs"),
    ):
        plan = plan_schedule(scheduler, pod.context.server(), NOW)
        assert outcome(scheduler, plan) == state
        assert other in plan.caveats[0].message
    assert await intervals() == [3_600_000]

    await blog.schedule(queue, every="2h", suspend=True)
    assert await intervals() == [3_600_000]
    assert (await shop.schedule(queue, every="1h")).status.shared_with is None

    await blog.schedule(queue, every="2h")
    await shop.schedule(queue, DELETED, every="1h")
    assert (await blog.schedule(queue, every="2h")).status.condition("Scheduled").holds
    assert await intervals() == [7_200_000]


async def test_neither_undoes_the_settings_of_the_other(start, backend, queue):
    shop = start("shop", queues=[{"name": queue, "paused": True}])
    blog = start("blog", queues=[{"name": queue}])
    await shop.provision()
    assert (await blog.provision()).unprovisioned_queues is None
    await counts_are(backend, queue, paused=True)

    blog.edit(queues=[{"name": queue, "paused": False}])
    [problem] = (await blog.provision()).unprovisioned_queues
    assert (problem.reason, "shop/jobs" in problem.message) == ("QueueConflict", True)
    await counts_are(backend, queue, paused=True)

    blog.edit(queues=[{"name": queue, "paused": True, "shared": True}])
    status = await blog.provision()
    assert (status.unprovisioned_queues, status.shared_queues) == (None, None)


async def test_retention_leaves_a_queue_alone_that_another_declares(start, backend, work, queue):
    async def handle(job):
        pass

    shop, blog = start("shop"), start("blog", retention={"completed": {"count": 0}})
    for pod in (shop, blog):
        pod.add_worker(queue)
        await pod.provision()
    await backend.publish(queue, [NewJob()])
    await work(handle)
    await counts_are(backend, queue, completed=1)
    assert "shop/jobs" in (await blog.trim()).message
    await counts_are(backend, queue, completed=1)

    blog.edit(queues=[{"name": queue, "shared": True}])
    assert await blog.trim() is None
    await counts_are(backend, queue, completed=0)


def team_of_the_guide(server, team):
    """Runs the guide's commands for one team, and returns the settings of its QueueServer."""
    section = GUIDE.split("\n## ")[1 if server.backend == "redis" else 2].replace("shop", team)
    commands, manifest = re.findall(r"(?s)```\w*\n(.*?)```", section)
    for command in commands.splitlines():
        server.call(*(command.split() if server.backend == "redis" else [command]))
    url = re.sub(r"//(.*@)?", f"//{team}:PASSWORD@", server.url)
    options = yaml.safe_load(manifest)["spec"][server.backend]
    return server.settings(options=options).model_copy(update={"url": url})


async def test_teams_that_follow_the_guide_are_kept_apart(server, start):
    async def handle(job):
        pass

    teams = {
        team: team_of_the_guide(server, team) for team in (f"shop_{token_hex(3)}", f"blog_{token_hex(3)}")
    }
    pods = [start(team[:4], on=settings, deletionPolicy="Delete") for team, settings in teams.items()]
    for pod in pods * 2:
        pod.add_worker("emails")
        status = await pod.provision()
        assert (status.declared_queues, status.shared_queues) == (1, None)
        assert (await pod.schedule("emails", pattern="0 0 1 1 *")).status.condition("Scheduled").holds
    for pod in pods:
        await pod.backend.publish("emails", [NewJob()])
    shop, blog = teams.values()
    async with working(shop, "emails", handle):
        await counts_are(pods[0].backend, "emails", completed=1)

    async with opened(shop.model_copy(update={"options": blog.options})) as intruder:
        with pytest.raises(BackendError):
            await intruder.observe(["emails"])
    await pods[0].schedule("emails", DELETED, pattern="0 0 1 1 *")
    pods[0].edit(DELETED)
    await pods[0].provision()
    await counts_are(pods[0].backend, "emails", completed=0, delayed=0)
    await counts_are(pods[1].backend, "emails", waiting=1, delayed=1)
