"""Which statuses the sidecar writes after a poll, and when."""

import pytest

from oxherd_api.job_scheduler import JobScheduler
from oxherd_api.kinds import Key
from oxherd_api.queue_server import QueueServer
from oxherd_api.worker import Worker
from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_backends.contract.errors import QueueMissing, Unreachable
from oxherd_operator.manifests.connection import server_settings
from oxherd_operator.server_context import ServerContext
from oxherd_operator.sidecar import monitor, reporter
from oxherd_operator.sidecar.statuses import MOST_QUEUES
from tests.support.manifests import job_scheduler, queue_server, worker
from tests.support.objects import parsed, stored
from tests.support.status_api import StatusApi

pytestmark = pytest.mark.unit

SERVER = queue_server(connection={"url": "redis://one"})


class Sidecar:
    """A `Reporter` with its backend. It is also the work queue, so that a test runs one round at a time."""

    def __init__(self, *workers, server=SERVER, status=None, settings=SERVER):
        self.api, self.waiting, self.failure, self.queued = StatusApi(), {"emails": 0, "images": 0}, None, {}
        context = ServerContext(
            self.api, Key("shop", "jobs"), server_settings(parsed(settings)), _backend=self
        )
        self.reporter = reporter.Reporter(context)
        self.reporter._queue = self
        self.workers = self.reporter.dependents[Worker.KIND]
        self.api.by_kind = {QueueServer.KIND: context.servers, **self.reporter.dependents}
        context.servers.put(stored(server, status))
        for each in workers:
            self.workers.put(stored(each))

    def add(self, *items):
        self.queued |= dict.fromkeys(items)

    async def describe(self):
        return ServerInfo("8")

    async def observe(self, queues):
        if self.failure:
            raise self.failure
        for queue in set(queues) - self.waiting.keys():
            raise QueueMissing(queue)
        return {queue: QueueCounts(waiting=self.waiting[queue], active=0) for queue in queues}

    async def report(self):
        """Returns the statuses that were written, by name."""
        items, self.queued, self.api.writes = self.queued, {}, []
        self.delays = {key.name: await self.reporter.report((kind, key)) for kind, key in items}
        return {body["metadata"]["name"]: body["status"] for body in self.api.writes}

    async def poll(self):
        await self.reporter.monitor.poll()
        return await self.report()


@pytest.fixture(autouse=True)
def every_queue_is_always_due(monkeypatch):
    monkeypatch.setattr(monitor, "_period", lambda *_: 0)
    monkeypatch.setattr(monitor, "_REST_PER_SECOND_OF_POLLING", 0)


@pytest.fixture
def no_rate_limit(monkeypatch):
    monkeypatch.setattr(reporter, "STEADY_INTERVAL", 0)


def reason(status):
    return next(each["reason"] for each in status["conditions"] if each["type"] == "BackendReachable")


async def test_nothing_is_written_before_the_first_poll():
    assert await Sidecar(worker()).report() == {}


@pytest.mark.usefixtures("no_rate_limit")
async def test_only_the_statuses_whose_counts_changed_are_written():
    sidecar = Sidecar(worker(), worker("resizer", queue="images"))
    assert (await sidecar.poll()).keys() == {"jobs", "mailer", "resizer"}
    assert await sidecar.poll() == await sidecar.poll() == {}
    sidecar.waiting["images"] = 3
    written = await sidecar.poll()
    assert written.keys() == {"jobs", "resizer"}
    assert written["resizer"]["queue"]["waiting"] == 3


async def test_counts_that_change_the_replicas_are_written_at_once_and_others_wait():
    sidecar = Sidecar(worker("fixed"), worker("scaled", autoscaling={"maxReplicas": 1}))
    await sidecar.poll()
    sidecar.waiting["emails"] = 1
    assert (await sidecar.poll()).keys() == {"scaled"}
    assert sidecar.delays["fixed"] > 0
    sidecar.waiting["emails"] = 2
    assert await sidecar.poll() == {}


async def test_an_outage_removes_the_counts_and_keeps_the_record_of_the_credentials():
    credentials = {"check": "abcdef", "rotatedAt": "2026-01-01T00:00:00Z"}
    sidecar = Sidecar(worker(), status={"credentials": credentials})
    await sidecar.poll()
    sidecar.failure = Unreachable("refused")
    written = await sidecar.poll()
    assert [reason(each) for each in written.values()] == ["Unreachable"] * 2
    assert written["mailer"].keys() == {"conditions"}
    assert written["jobs"]["credentials"] == credentials
    sidecar.failure = None
    assert (await sidecar.poll())["mailer"]["queue"]["waiting"] == 0


async def test_a_queue_that_cannot_be_read_is_reported_only_on_its_own_worker():
    written = await Sidecar(worker(), worker("lost", queue="gone")).poll()
    assert {name: reason(each) for name, each in written.items()} == {
        "jobs": "Connected",
        "mailer": "Connected",
        "lost": "QueueMissing",
    }


async def test_a_pod_with_outdated_settings_does_not_report_on_the_server():
    sidecar = Sidecar(worker(), server=queue_server(connection={"url": "redis://two"}))
    assert "jobs" not in await sidecar.poll()


@pytest.mark.usefixtures("no_rate_limit")
async def test_a_deleted_workers_queue_leaves_the_servers_status_and_a_declared_one_stays():
    sidecar = Sidecar(worker(), server=SERVER | {"spec": SERVER["spec"] | {"queues": [{"name": "images"}]}})
    assert [each["name"] for each in (await sidecar.poll())["jobs"]["queues"]] == ["emails", "images"]
    sidecar.workers.remove(stored(worker()))
    assert [each["name"] for each in (await sidecar.report())["jobs"]["queues"]] == ["images"]


async def test_every_schedule_of_a_missing_queue_is_told_however_many_there_are():
    sidecar, names = Sidecar(), [f"lost-{number}" for number in range(MOST_QUEUES + 1)]
    for name in names:
        sidecar.reporter.dependents[JobScheduler.KIND].put(stored(job_scheduler(name, queue=name)))
    written = await sidecar.poll()
    assert {reason(written[name]) for name in names} == {"QueueMissing"}
    sidecar.waiting[names[-1]] = 0
    sidecar.reporter.monitor.poll_soon(names[-1:])
    assert (await sidecar.poll())[names[-1]]["conditions"] == []


async def test_a_recount_is_answered_only_with_counts_that_were_read_after_it_was_asked_for():
    sidecar = Sidecar(worker(autoscaling={}))
    await sidecar.poll()
    scaling = {"replicas": 2, "reason": "Recounting", "message": "", "recountAskedAt": "2027-01-01T00:00:00Z"}
    [body] = sidecar.workers.bodies()
    sidecar.workers.put(stored(worker(autoscaling={}), body["status"] | {"scaling": scaling}))
    sidecar.waiting["emails"] = 1
    assert await sidecar.report() == {}
    written = (await sidecar.poll())["mailer"]
    assert (written["podFindings"], written["queue"]["waiting"]) == (
        {"recountedFor": "2027-01-01T00:00:00Z"},
        1,
    )


async def test_on_imqueue_only_a_handlers_running_jobs_are_counted():
    server = queue_server(backend="imqueue", connection={"url": "redis://one"})
    theirs = worker("theirs", handler=None, scaleTargetRef={"name": "app"})
    written = await Sidecar(worker(), theirs, server=server, settings=server).poll()
    assert (written["mailer"]["queue"].get("active"), written["theirs"]["queue"].get("active")) == (0, None)
