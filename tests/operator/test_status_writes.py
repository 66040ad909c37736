import pytest

from oxherd_api.conditions import SIDECAR
from oxherd_api.kinds import Key
from oxherd_api.worker import Worker
from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_operator.kube.cache import Cache
from oxherd_operator.sidecar.meter import RateMeter
from oxherd_operator.sidecar.monitor import ReadFailure
from oxherd_operator.sidecar.statuses import worker_status
from oxherd_operator.status import StatusWriter
from tests.support.manifests import worker
from tests.support.objects import NOW, reported, stored
from tests.support.status_api import StatusApi

pytestmark = pytest.mark.unit


def seen(**counts):
    return ServerInfo("8"), [RateMeter(QueueCounts(**counts), 0)]


class Sidecar:
    def __init__(self):
        self.store, self.time = Cache(), 0
        self.store.put(stored(worker(), {"replicas": 1, "conditions": [reported("Ready", True, "Running")]}))
        self.api = StatusApi({Worker.KIND: self.store})
        self.writer = StatusWriter(self.api, SIDECAR, interval=5, clock=lambda: self.time)

    async def sees(self, sight, at):
        self.time = at
        resource = Worker.model_validate(self.store.get(Key("shop", "mailer")))
        return await self.writer.write(resource, worker_status(resource, *sight, 0, NOW), self.store)

    def written(self):
        return [each["status"].get("queue") for each in self.api.writes]


async def test_counts_are_written_only_on_change_and_at_most_once_in_an_interval():
    sidecar = Sidecar()
    waits = [
        await sidecar.sees(seen(waiting=count), at)
        for count, at in [(1, 0), (2, 1), (3, 5), (3, 60), (4, 61)]
    ]
    assert waits == [None, 4, None, None, None]
    assert sidecar.written() == [{"waiting": 1}, {"waiting": 3}, {"waiting": 4}]


async def test_losing_the_backend_is_written_at_once_and_takes_the_counts_away():
    sidecar = Sidecar()
    await sidecar.sees(seen(waiting=0), at=0)
    await sidecar.sees((ReadFailure("Unreachable", "refused"), None), at=1)
    assert sidecar.written() == [{"waiting": 0}, None]


async def test_the_sidecar_writes_only_its_own_share():
    sidecar = Sidecar()
    await sidecar.sees(seen(next_due_at=2**62), at=0)
    (write,) = sidecar.api.writes
    assert write["status"].keys() == {"queue", "conditions"}
    assert [each["type"] for each in write["status"]["conditions"]] == ["BackendReachable", "Consuming"]
    assert write["status"]["queue"] == {"nextDueAt": "9999-12-31T23:59:59Z"}
