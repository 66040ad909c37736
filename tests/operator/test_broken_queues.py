"""What the QueueServer's status says when one of its queues fails, and when that is over."""

import asyncio

import pytest

from hack.waiting import eventually
from oxherd_api.job_scheduler import JobScheduler
from oxherd_api.kinds import Key
from oxherd_api.queue_server import QueueServer
from oxherd_api.worker import Worker
from oxherd_backends.contract.capabilities import Capabilities
from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_backends.contract.errors import QueueConflict, QueueMissing
from oxherd_operator.controller.job_scheduler.plan import plan_schedule
from oxherd_operator.controller.queue_server.plan import _backend_readiness
from oxherd_operator.controller.worker.plan import WorkerFacts, plan_worker
from oxherd_operator.controller.worker.workloads.deployment import OwnDeployment
from oxherd_operator.kube.cache import Cache
from oxherd_operator.manifests.connection import server_settings
from oxherd_operator.scheduler import provisioner
from oxherd_operator.server_context import ServerContext
from oxherd_operator.sidecar import monitor
from oxherd_operator.sidecar.reporter import Reporter
from tests.support.manifests import job_scheduler, queue_server, worker
from tests.support.objects import IMAGES, NOW, outcome, parsed, reported, stored
from tests.support.status_api import StatusApi

pytestmark = pytest.mark.unit

REACHABLE = reported("BackendReachable", True, "Connected")


class Broker:
    capabilities = Capabilities(queue_names=".+", counts=(), tested_against="")

    def __init__(self, *broken):
        self.broken = set(broken)

    async def describe(self):
        return ServerInfo("1")

    async def observe(self, queues):
        for queue in self.broken.intersection(queues):
            raise QueueMissing(queue)
        return dict.fromkeys(queues, QueueCounts(waiting=0))

    async def prepare(self, groups):
        pass

    async def provision(self, queue, policy):
        if queue in self.broken:
            raise QueueConflict(queue)


async def test_deleting_the_worker_of_a_conflicting_queue_clears_the_server_at_once(monkeypatch):
    monkeypatch.setattr(provisioner, "_PERIOD", 3600)
    manifest, api = queue_server(backend="rabbitmq", connection={"url": "amqp://broker"}), StatusApi()
    scope = ServerContext(
        api, Key("shop", "jobs"), server_settings(parsed(manifest)), _backend=Broker("emails")
    )
    api.by_kind[QueueServer.KIND] = scope.servers
    subject, culprit = provisioner.Provisioner(scope, Cache()), stored(worker())
    scope.servers.put(stored(manifest))
    subject.dependents[Worker.KIND].put(culprit)

    def reasons():
        return [each.reason for each in scope.server().status.conditions]

    running = asyncio.create_task(subject.run())
    try:
        await eventually(lambda: reasons() == ["QueueConflict"])
        subject.dependents[Worker.KIND].remove(culprit)
        await eventually(lambda: reasons() == ["Provisioned"])
    finally:
        running.cancel()
        await asyncio.wait([running])


async def test_a_broken_queue_stalls_only_its_own_worker_and_is_not_owned():
    manifest = queue_server(backend="rabbitmq", connection={"url": "amqp://broker"}, deletionPolicy="Delete")
    api, broker = StatusApi(), Broker("emails")
    scope = ServerContext(api, Key("shop", "jobs"), server_settings(parsed(manifest)), _backend=broker)
    api.by_kind[QueueServer.KIND] = scope.servers
    subject, manifests = provisioner.Provisioner(scope, Cache()), [worker(), worker("b", queue="images")]
    scope.servers.put(stored(manifest))
    for each in manifests:
        subject.dependents[Worker.KIND].put(stored(each))
    await subject.reconcile(scope.key)

    status = scope.servers.get(scope.key)["status"]
    server = parsed(manifest, status=status | {"conditions": [*status["conditions"], REACHABLE]})
    assert server.status.owned_queues == ["images"]
    assert _backend_readiness(server).reason == "Connected"
    workers = [parsed(each, REACHABLE) for each in manifests]
    facts = WorkerFacts(server, OwnDeployment(IMAGES, code_digest="code"))
    assert [outcome(each, plan_worker(each, facts, NOW)) for each in workers] == [
        ("Stalled", "QueueConflict"),
        ("Reconciling", "Progressing"),
    ]


MISSING = reported("BackendReachable", False, "QueueMissing")


@pytest.mark.parametrize(
    ("backend", "report", "own", "pod_runs", "expected"),
    [
        ("rabbitmq", REACHABLE, None, True, ("Ready", "Scheduled")),
        ("redis", REACHABLE, None, False, ("Ready", "Scheduled")),
        ("rabbitmq", REACHABLE, None, False, ("Reconciling", "Progressing")),
        (
            "rabbitmq",
            reported("BackendReachable", False, "Unreachable"),
            None,
            True,
            ("Reconciling", "Unreachable"),
        ),
        (
            "rabbitmq",
            reported("AcceptingJobs", False, "PublishingBlocked"),
            None,
            True,
            ("Reconciling", "PublishingBlocked"),
        ),
        ("rabbitmq", REACHABLE, MISSING, True, ("Reconciling", "QueueMissing")),
    ],
)
def test_a_brokers_schedule_is_ready_only_while_it_can_be_sent(backend, report, own, pod_runs, expected):
    server = parsed(queue_server(backend=backend, connection={"url": "amqp://broker"}), report)
    scheduler = parsed(job_scheduler(), reported("Scheduled", True, "Scheduled"), *filter(None, [own]))
    assert outcome(scheduler, plan_schedule(scheduler, server, NOW, pod_runs)) == expected


async def test_a_brokers_next_tick_is_due_in_its_workers_status():
    manifest, api = queue_server(backend="rabbitmq", connection={"url": "amqp://broker"}), StatusApi()
    subject = Reporter(
        ServerContext(api, Key("shop", "jobs"), server_settings(parsed(manifest)), _backend=Broker())
    )
    workers = api.by_kind[Worker.KIND] = subject.dependents[Worker.KIND]
    workers.put(body := stored(worker()))
    tick = {"position": "digest@1", "nextRunAt": "2031-01-01T00:00:00Z"}
    scheduler = stored(job_scheduler(), tick | {"conditions": [reported("Scheduled", True, "Scheduled")]})
    subject.dependents[JobScheduler.KIND].put(scheduler)
    await subject.monitor.poll()
    await subject.report((Worker.KIND, Key.of(body)))
    assert workers.get(Key.of(body))["status"]["queue"]["nextDueAt"] == tick["nextRunAt"]


async def test_a_queue_that_becomes_unreadable_is_a_change_that_takes_its_counts_away(monkeypatch):
    monkeypatch.setattr(monitor, "_period", lambda *_: 0)
    monkeypatch.setattr(monitor, "_REST_PER_SECOND_OF_POLLING", 0)
    broker, changes = Broker(), []
    subject = monitor.QueueMonitor(lambda: broker, lambda _, changed: changes.append(changed))
    subject.follow({"emails", "images"})
    await subject.poll()
    changes.clear()

    await subject.poll()
    broker.broken.add("emails")
    await subject.poll()
    assert (changes, list(subject.meters)) == ([False, True], ["images"])
