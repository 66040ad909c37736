"""What the autoscaled Workers of each QueueServer have and want, for its `maxPods`."""

import asyncio
import contextlib
from contextlib import AbstractAsyncContextManager
from weakref import WeakValueDictionary

from oxherd_api.kinds import Json, Key
from oxherd_api.queue_server import QueueServer
from oxherd_api.resource import server_key
from oxherd_api.scaling import Scaling
from oxherd_api.worker import Worker
from oxherd_operator.controller.caches import Caches
from oxherd_operator.scaling.budget import Budget, claim_of


def _stake(worker: Json | None) -> Scaling | None:
    """None for a Worker that neither has nor wants any of a budget, so that sleeping ones cost nothing."""
    if not (worker and "autoscaling" in worker["spec"] and "scaling" in worker["status"]):
        return None
    decided = worker["status"]["scaling"]
    scaling = Scaling(replicas=decided["replicas"], reason="", message="", claim=decided.get("claim"))
    return scaling if claim_of(scaling).wanted or claim_of(scaling).pods else None


class Budgets:
    def __init__(self, caches: Caches) -> None:
        self._caches = caches
        self._stakes: dict[Key, dict[str, Scaling]] = {}
        self._locks: WeakValueDictionary[Key, asyncio.Lock] = WeakValueDictionary()
        caches.by_kind[Worker.KIND].listeners.append(self._worker_changed)

    def of(self, worker: Worker, server: QueueServer | None) -> Budget | None:
        if server is None or "maxPods" not in server.raw_spec:
            return None
        others = {
            name: each for name, each in self._stakes.get(server.key, {}).items() if name != worker.name
        }
        return Budget(server.raw_spec["maxPods"], worker.name, others)

    def turn_of(self, worker: Json | None) -> AbstractAsyncContextManager[None]:
        """The Workers of one budget are reconciled one at a time, so that no two take the same room."""
        server = (
            self._caches.server(server_key(worker)) if worker and "autoscaling" in worker["spec"] else None
        )
        if server and server.raw_spec.get("maxPods"):
            return self._locks.setdefault(server.key, asyncio.Lock())
        return contextlib.nullcontext()

    def _worker_changed(self, old: Json | None, new: Json | None) -> None:
        before, after = _stake(old), _stake(new)
        if before == after and not (old and new and server_key(old) != server_key(new)):
            return
        if old and before:
            self._wake_if_short(server := server_key(old))
            del self._stakes[server][Key.of(old).name]
            if not self._stakes[server]:
                del self._stakes[server]
        if new and after:
            self._stakes.setdefault(server := server_key(new), {})[Key.of(new).name] = after
            self._wake_if_short(server)

    def _wake_if_short(self, server: Key) -> None:
        stakes = self._stakes[server]
        if any(claim_of(each).wanted > each.replicas for each in stakes.values()):
            self._caches.wake(Worker.KIND, [Key(server.namespace, name) for name in stakes])
