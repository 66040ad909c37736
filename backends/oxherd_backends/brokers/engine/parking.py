"""Messages that wait in this worker without using a slot: for a delay, or until the broker takes a copy."""

import asyncio
import logging
from collections.abc import Callable

from oxherd_backends.brokers.engine.messages import BrokerJob, Comeback
from oxherd_backends.brokers.engine.settling import Settler
from oxherd_backends.contract.errors import BackendError
from oxherd_backends.helpers.tasks import wait_at_most

log = logging.getLogger(__name__)

MOST_WITHOUT_A_SLOT = 1000
RETRY_SECONDS = 5


class Parking:
    def __init__(
        self, settler: Settler, on_due: Callable[[BrokerJob], None], on_gone: Callable[[BrokerJob], None]
    ) -> None:
        self._settler = settler
        self._on_due = on_due
        self._on_gone = on_gone
        self._waits: dict[BrokerJob, tuple[asyncio.Task[None], asyncio.Event]] = {}

    @property
    def freed_slots(self) -> int:
        return min(len(self._waits), MOST_WITHOUT_A_SLOT)

    def add(self, job: BrokerJob) -> None:
        job.is_started = job.is_suspect = False
        job.received.was_parked, woken = True, asyncio.Event()
        self._waits[job] = asyncio.create_task(self._keep(job, woken)), woken

    def wake(self, job: BrokerJob) -> None:
        if job in self._waits:
            self._waits[job][1].set()

    async def empty(self) -> None:
        """Call it once the settler is stopping."""
        while self._waits:
            for job in self._waits:
                self.wake(job)
            await asyncio.wait([task for task, _ in self._waits.values()])

    def cancel(self) -> None:
        for task, _ in self._waits.values():
            task.cancel()

    async def _keep(self, job: BrokerJob, woken: asyncio.Event) -> None:
        comeback = None
        try:
            comeback = await self._until_due_or_gone(job, woken)
        except BackendError as error:
            log.warning("lost job %s while it waited: %s", job.id, error)
        finally:
            del self._waits[job]
        if comeback:
            job.come_back(comeback)
        (self._on_due if comeback else self._on_gone)(job)

    async def _until_due_or_gone(self, job: BrokerJob, woken: asyncio.Event) -> Comeback | None:
        while True:
            comeback = job.fate if isinstance(job.fate, Comeback) else None
            seconds = min(comeback.delay_ms / 1000, RETRY_SECONDS) if comeback else RETRY_SECONDS
            await wait_at_most(seconds, woken)
            woken.clear()
            if comeback and not (comeback.delay_ms or job.lost) and self._settler.reruns_here(job, comeback):
                return comeback
            if await self._settler.carry_out(job):
                return None
