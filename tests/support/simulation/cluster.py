"""The real controller, between stand-ins for the API server, the Deployment controller and the sidecar."""

import asyncio
import contextlib
import copy
import time
from datetime import UTC, datetime
from typing import NamedTuple

from oxherd_api.conditions import OPERATOR
from oxherd_api.kinds import CONFIG_MAP, DEPLOYMENT, EVENT, Key, Kind
from oxherd_api.worker import Worker
from oxherd_operator.controller.controller import Controller
from oxherd_operator.controller.reconciler import Context
from tests.support.kstatus import check_kstatus, conditions
from tests.support.manifests import code, queue_server
from tests.support.objects import IMAGES, next_version, reported, stored

SECONDS_A_WRITE = 0.005
"""The API server makes one write at a time, whoever asks."""
_SECONDS_TO_A_WATCH = 0.002
_SIDECARS_WRITES_AT_ONCE = 4
_REACHABLE = reported("BackendReachable", True, "Connected")


class Write(NamedTuple):
    """One of the operator's."""

    at: float
    what: str
    """A kind, or "status"."""
    name: str
    """For a Worker's Deployment, that of the Worker."""
    body: dict


class Cluster:
    manager = OPERATOR.manager

    def __init__(self, tasks):
        self.objects, self.writes, self._tasks = {}, [], tasks
        self._server, self._sidecar = asyncio.Lock(), asyncio.Semaphore(_SIDECARS_WRITES_AT_ONCE)
        self._statuses = {}
        self._caches, self.run_operator = self._operator()

    def _operator(self):
        context = Context(self, IMAGES)
        return context.caches, Controller(context).run

    async def get(self, kind, key):
        await asyncio.sleep(_SECONDS_TO_A_WATCH)
        return code() if kind == CONFIG_MAP else copy.deepcopy(self.objects.get((kind, key)))

    async def apply(self, body, subresource=None):
        kind, key = Kind.of(body), Key.of(body)
        if subresource:
            check_kstatus(body["status"], self.objects[kind, key]["metadata"]["generation"])
            written = await self.report(kind, key.name, OPERATOR.manager, body["status"])
        else:
            live = self.objects.get((kind, key))
            generation = live["metadata"]["generation"] + 1 if live else 1
            written = await self.store(stored(body, live and live["status"], generation=generation))
            if kind == DEPLOYMENT:
                self._tasks.create_task(self._roll_out(written))
        name = key.name.removesuffix("-worker")
        self.writes.append(Write(time.monotonic(), subresource or kind.name, name, body))
        return written

    async def merge(self, kind, key, patch):
        live = self.objects[kind, key]
        return await self.store(live | {"metadata": live["metadata"] | patch["metadata"]})

    async def create(self, event):
        await self._take_a_turn()
        self.writes.append(Write(time.monotonic(), EVENT.name, event["involvedObject"]["name"], event))

    async def _take_a_turn(self):
        async with self._server:
            await asyncio.sleep(SECONDS_A_WRITE)

    async def store(self, body):
        await self._take_a_turn()
        return self._put(body)

    def _put(self, body):
        kind = Kind.of(body)
        body = body | {"metadata": body["metadata"] | {"resourceVersion": next_version()}}
        self.objects[kind, Key.of(body)] = body
        deliver = self._caches.by_kind[kind].put
        asyncio.get_running_loop().call_later(_SECONDS_TO_A_WATCH, deliver, copy.deepcopy(body))
        return copy.deepcopy(body)

    async def report(self, kind, name, author, status):
        """Replace one author's part of a status."""
        await self._take_a_turn()
        parts = self._statuses.setdefault((kind, name), {})
        parts[author] = status
        whole = {field: value for part in parts.values() for field, value in part.items()}
        whole["conditions"] = [each for part in parts.values() for each in part.get("conditions", ())]
        return self._put(self.objects[kind, Key("shop", name)] | {"status": whole})

    async def _roll_out(self, deployment):
        """Only a scheduler pod ever gets ready."""
        name, replicas = deployment["metadata"]["name"], deployment["spec"]["replicas"]
        counts = ["replicas", "updatedReplicas"]
        counts += ["readyReplicas", "availableReplicas"] if name.endswith("-scheduler") else []
        status = dict.fromkeys(counts, replicas) | {
            "observedGeneration": deployment["metadata"]["generation"]
        }
        await self._take_a_turn()  # for its ReplicaSet
        await self.report(DEPLOYMENT, name, "kubernetes", status)

    async def add(self, manifest):
        await self.store(stored(manifest, creationTimestamp=datetime.now(UTC).isoformat()))

    async def count(self, name, waiting, after=0):
        """As the sidecar does."""
        await asyncio.sleep(after)
        status = {"queue": {"waiting": waiting, "active": 0}, "conditions": [_REACHABLE]}
        async with self._sidecar:
            await self.report(Worker.KIND, name, "sidecar", status)

    def written(self, what):
        return [each for each in self.writes if each.what == what]

    def events(self, name):
        return [each.body["reason"] for each in self.written(EVENT.name) if each.name == name]

    def ready(self, name, kind=Worker.KIND):
        return conditions(self.objects[kind, Key("shop", name)]["status"]).get("Ready", {})


@contextlib.asynccontextmanager
async def cluster_with_a_server(**spec):
    async with asyncio.TaskGroup() as tasks:
        cluster, server = Cluster(tasks), queue_server(connection={"url": "redis://redis"}, **spec)
        operator = tasks.create_task(cluster.run_operator())
        await cluster.add(server)
        reports = [_REACHABLE, reported("Provisioned", True, "Provisioned")]
        await cluster.report(Kind.of(server), "jobs", "scheduler pod", {"conditions": reports})
        await asyncio.sleep(60)
        assert cluster.ready("jobs", Kind.of(server))["status"] == "True"
        cluster.writes.clear()
        yield cluster
        operator.cancel()
