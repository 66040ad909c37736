"""How full the backend is, and the warning that it is nearly full."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping

from oxherd_api.queue_server import QueueServer
from oxherd_backends.contract.counts import Hazard, QueueCounts, ServerInfo
from oxherd_backends.contract.errors import BackendError
from oxherd_backends.contract.parts import Storage
from oxherd_backends.contract.storage import Footprint
from oxherd_operator.server_context import ServerContext

NEARLY_FULL = 0.8
_BETWEEN_CHECKS, _BETWEEN_SURVEYS = 5.0, 30.0
_MOST_NAMED, _WORTH_NAMING = 3, 0.2  # the second as a share of the largest
_ADVICE = {
    "unfinished jobs": "run more workers, or use oxherd drain",
    "completed jobs": "set spec.retention.completed, or use oxherd clean",
    "failed jobs": "retry them, or use oxherd clean",
    "events": "return smaller results",
}


def used_shares(server: QueueServer, info: ServerInfo) -> dict[str, float]:
    """By resource. One whose size is not known is left out."""
    usage, shares = info.usage, {}
    if usage.memory_limit:
        shares["memory"] = usage.memory / usage.memory_limit
    if server.status.volume_bytes:
        shares["disk"] = usage.disk / server.status.volume_bytes
    return shares


def capacity_hazards(
    server: QueueServer,
    info: ServerInfo,
    queues: Mapping[str, QueueCounts],
    footprints: Mapping[str, Footprint] | None = None,
) -> list[Hazard]:
    """The messages hold no figure that moves, which would make each poll a write."""
    shares, hazards = used_shares(server, info), []
    if shares.get("memory", 0) >= NEARLY_FULL:
        remedy = (
            "raise maxmemory"
            if "connection" in server.raw_spec
            else "enlarge its PersistentVolumeClaim, and any spec.managed.resources.limits.memory"
        )
        message = (
            f"Redis uses over {NEARLY_FULL:.0%} of its maxmemory of {info.usage.memory_limit >> 20} MiB, "
            f"at which it refuses new jobs: {remedy}{_what_fills_it(queues, footprints)}"
        )
        hazards.append(Hazard("MemoryNearlyFull", message))
    if shares.get("disk", 0) >= NEARLY_FULL:
        message = (
            f"Redis's files need over {NEARLY_FULL:.0%} of its volume, and a full one stops all writes: "
            f"enlarge its PersistentVolumeClaim{'' if hazards else _what_fills_it(queues, footprints)}"
        )
        hazards.append(Hazard("DiskNearlyFull", message))
    return hazards


def _what_fills_it(queues: Mapping[str, QueueCounts], footprints: Mapping[str, Footprint] | None) -> str:
    """By bytes where the backend can tell them, and otherwise by the number of jobs."""
    amounts = {
        name: (each.unfinished.size, each.completed.size, each.failed.size, each.events.size)
        for name, each in (footprints or {}).items()
    } or {
        name: (
            counts.unfinished(),
            counts.completed or 0,
            (counts.failed or 0) + (counts.dead_lettered or 0),
            0,
        )
        for name, counts in queues.items()
    }
    parts = sorted(
        (
            (amount, name, kind)
            for name in amounts
            for kind, amount in zip(_ADVICE, amounts[name], strict=True)
        ),
        reverse=True,
    )[:_MOST_NAMED]
    named = sorted((name, kind) for amount, name, kind in parts if amount > parts[0][0] * _WORTH_NAMING)
    listed = ", and ".join(f"the {kind} of the queue {name} ({_ADVICE[kind]})" for name, kind in named)
    return f". Its queues hold above all {listed}" if listed else ""


class MemorySurvey:
    """While the server is nearly full, measures all its queues, also those that no resource names."""

    def __init__(
        self, context: ServerContext, info: Callable[[], object], on_change: Callable[[], None]
    ) -> None:
        self._context, self._info, self._on_change = context, info, on_change
        self.footprints: dict[str, Footprint] = {}

    async def run(self) -> None:
        while True:
            has_measured = await self.look()
            await asyncio.sleep(_BETWEEN_SURVEYS if has_measured else _BETWEEN_CHECKS)

    async def look(self) -> bool:
        info = self._info()
        if not (isinstance(info, ServerInfo) and self._context.backend().offers(Storage)):
            return False
        server = self._context.server()
        if not server or max(used_shares(server, info).values(), default=0) < NEARLY_FULL:
            self.footprints = {}
            return False
        with contextlib.suppress(BackendError):  # a hosted server may lack SCAN or MEMORY
            backend = self._context.backend()
            self.footprints = await backend.storage.footprints(await backend.discovery.queues())
            self._on_change()
        return True
