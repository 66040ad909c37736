"""Writing one author's part of a status: only on change, and changed figures at most once in an interval."""

import time
from collections.abc import Callable

from oxherd_api.conditions import Author
from oxherd_api.kinds import Json
from oxherd_api.queue_server import QueueServer
from oxherd_api.resource import AnyResource, Status
from oxherd_api.worker import Worker, queue_names
from oxherd_operator.kube.cache import Cache
from oxherd_operator.kube.client import Client

STEADY_INTERVAL = 5.0


def owned_part(status: Status, author: Author) -> Json:
    """The fields and conditions of a status that one author owns."""
    fields = status.model_dump(mode="json", exclude_none=True, include=set(author.fields))
    own = sorted((c for c in status.conditions if c.type in author.conditions), key=lambda c: c.type)
    return fields | {"conditions": [condition.to_json() for condition in own]}


def awaits_provisioning(server: QueueServer, worker: Worker) -> bool:
    """No job of a declared queue may start before the queue's pause or limits are in place."""
    declared = {queue.name for queue in server.spec.queues or ()} & set(queue_names(worker.raw_spec))
    return not declared <= set(server.status.provisioned_queues or ())


class StatusWriter:
    def __init__(
        self, client: Client, author: Author, interval: float = 0, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._client = client
        self._author = author
        self._interval = interval
        self._clock = clock
        self._quiet_until: dict[str, float] = {}  # by UID, soonest first

    def is_quiet(self, resource: AnyResource) -> bool:
        """Whether a write that is not urgent would have to wait."""
        return self._quiet_until.get(resource.metadata.uid, 0) > self._clock()

    async def write(
        self,
        resource: AnyResource,
        status: Status,
        cache: Cache,
        *,
        guarded: bool = False,
        urgent: bool = False,
    ) -> float | None:
        """Returns the seconds to wait if the write is rate-limited, and otherwise None.

        An `urgent` write, or one that changes a condition, is never rate-limited.

        A `guarded` write goes out at once, and is refused if the resource has changed since it was read.
        """
        before, after = owned_part(resource.status, self._author), owned_part(status, self._author)
        if before == after:
            return None
        wait = self._quiet_until.get(resource.metadata.uid, 0) - self._clock()
        if wait > 0 and not (guarded or urgent) and before["conditions"] == after["conditions"]:
            return wait
        guard = {"resourceVersion": resource.metadata.resource_version} if guarded else {}
        body = resource.KIND.body(resource.key, metadata=guard, status=after)
        cache.refresh(await self._client.apply(body, "status"))
        self._note_write(resource.metadata.uid)
        return None

    def _note_write(self, uid: str) -> None:
        now = self._clock()
        self._quiet_until.pop(uid, None)
        self._quiet_until[uid] = now + self._interval
        while (first := next(iter(self._quiet_until), None)) and self._quiet_until[first] <= now:
            del self._quiet_until[first]
