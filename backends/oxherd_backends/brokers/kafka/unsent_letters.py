"""Writing dead letters. Those that the topic refuses are retried, and their offsets stay uncommitted."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from oxherd_backends.brokers.engine.broker import Message, Received, store_dead_letter
from oxherd_backends.brokers.kafka.partition import Partition
from oxherd_backends.contract.errors import BackendError, InvalidJob
from oxherd_backends.helpers.backoff import ExponentialBackoff
from oxherd_backends.helpers.tasks import cancel_and_wait

log = logging.getLogger(__name__)

RETRY = ExponentialBackoff(1, 30)


class DeadLetterWriter:
    def __init__(
        self, send: Callable[[Message], Awaitable[object]], offer: Callable[[Partition], None]
    ) -> None:
        self._send = send
        self._offer = offer
        self._lanes: set[Partition] = set()
        self._refusal: BackendError | None = None
        """The topic's last error. While it is set, jobs leave the writing to the retry task."""
        self._retrying: asyncio.Task[None] | None = None

    async def write(self, lane: Partition, received: Received, reason: str) -> None:
        """End the job's run, whether or not its dead letter can be stored now."""
        problem = self._refusal or await self._store(received, reason)
        lane.end_run(offset := received.receipt[1])
        if problem:
            log.error(
                "cannot dead-letter job %s yet, so it stays in the queue: %s", received.message.id, problem
            )
            lane.keep_letter(received, reason)
            self._lanes.add(lane)
            if not self._retrying or self._retrying.done():
                self._retrying = asyncio.create_task(self._retry())
        else:
            lane.offsets.finish(offset)
        self._offer(lane)

    async def _store(self, received: Received, reason: str) -> BackendError | None:
        try:
            await store_dead_letter(self._send, received, reason)
        except BackendError as error:
            self._refusal = None if isinstance(error, InvalidJob) else error
            return error
        self._refusal = None
        return None

    async def _retry(self) -> None:
        failures = 0
        while self._lanes:
            await asyncio.sleep(RETRY.after(failures := failures + 1))
            await self._store_waiting()
            self._lanes = {lane for lane in self._lanes if lane.letters and not lane.is_lost}
        self._refusal = None

    async def _store_waiting(self) -> None:
        for lane in list(self._lanes):
            for offset, (received, reason) in list(lane.letters.items()):
                if lane.is_lost:
                    break
                if not await self._store(received, reason):
                    lane.finish_letter(offset)
                    self._offer(lane)
                elif self._refusal:
                    return

    async def close(self) -> None:
        await cancel_and_wait(self._retrying)
        self._lanes, self._refusal = set(), None
