"""Keeping a worker's rules in line with those of a queue that Oxherd did not create."""

import asyncio
import logging

from oxherd_backends.brokers.engine.broker import Queue, Receiver
from oxherd_backends.contract.errors import BackendError, QueueDenied

log = logging.getLogger(__name__)

ANSWER_SECONDS = 3
PERIOD_SECONDS, AFTER_A_FAILURE_SECONDS, AFTER_A_DENIAL_SECONDS = 300, 5, 3600


class TermsReader:
    """A worker needs no right to read them. Without it, the manifest's rules apply."""

    def __init__(self, queue: Queue, receiver: Receiver) -> None:
        self._queue = queue
        self._receiver = receiver
        self._retry_limit = queue.retry_limit
        self._pause_seconds = 0.0

    async def read(self) -> None:
        queue = self._queue
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                terms = await self._receiver.owners_terms() if queue.is_provisioned else None
        except (BackendError, TimeoutError) as error:
            log.debug("cannot read the settings of queue %s: %s", queue.name, error)
            is_denied = isinstance(error, QueueDenied)
            self._pause_seconds = AFTER_A_DENIAL_SECONDS if is_denied else AFTER_A_FAILURE_SECONDS
            return
        self._pause_seconds = PERIOD_SECONDS
        queue.owners_terms, queue.retry_limit = terms, self._retry_limit
        if terms and terms.most_deliveries and "retry_limit" not in queue.explicit_rules:
            queue.retry_limit = terms.most_deliveries - 1

    async def keep_reading(self) -> None:
        """Until cancelled. It begins after a first `read`."""
        while True:
            await asyncio.sleep(self._pause_seconds or AFTER_A_FAILURE_SECONDS)
            if self._pause_seconds:
                await self.read()
