"""What the QueueServer's status says when one of its queues fails, and when that is over."""

import asyncio

from oxherd_backends.errors import QueueConflict, QueueMissing
from oxherd_backends.seam import QueueCounts, ServerInfo
from oxherd_operator.api.queue_server import QueueServer
from oxherd_operator.api.worker import Worker
from oxherd_operator.kube.kinds import Key
from oxherd_operator.kube.store import Store
from oxherd_operator.manifests.connection import server_settings
from oxherd_operator.scheduler import provisioner
from oxherd_operator.scope import Scope
from oxherd_operator.sidecar import lookout
from tests.support.manifests import queue_server, worker
from tests.support.objects import parsed, stored
from tests.support.status_api import StatusApi
from tests.support.waiting import eventually


class Broker:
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
    scope = Scope(api, Key("shop", "jobs"), server_settings(parsed(manifest)), _backend=Broker("emails"))
    api.stores[QueueServer.KIND] = scope.servers
    subject, culprit = provisioner.Provisioner(scope, Store()), stored(worker())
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


async def test_a_queue_that_becomes_unreadable_is_a_change_that_takes_its_counts_away(monkeypatch):
    monkeypatch.setattr(lookout, "_period", lambda *_: 0)
    monkeypatch.setattr(lookout, "_REST_PER_SECOND_OF_LOOKING", 0)
    broker, changes = Broker(), []
    subject = lookout.Lookout(lambda: broker, lambda _, changed: changes.append(changed))
    subject.follow({"emails", "images"})
    await subject.look()
    changes.clear()

    await subject.look()
    broker.broken.add("emails")
    await subject.look()
    assert (changes, list(subject.meters)) == ([False, True], ["images"])
