"""Keeping replayed dead letters from coming back.

Only a group's offsets say which have been replayed. Kafka drops those of an idle group after some days, and
the topic keeps its records for good. So the scheduler pod and the workers commit the offsets again.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any

from oxherd_backends.brokers.kafka import topics
from oxherd_backends.brokers.kafka.connection import Link
from oxherd_backends.brokers.kafka.refusals import Refused
from oxherd_backends.contract.errors import BackendError, QueueDenied
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.tasks import cancel_and_wait

log = logging.getLogger(__name__)

PERIOD_SECONDS = 3600
KEPT_MS = 7 * 86_400_000
"""For how long from its failure a replayed letter stays, for the topic's other readers."""


async def _commit_again(client: Any, topic: str, group: str) -> None:
    """The offsets are read at the last moment, since a replay may be moving them."""
    if offsets := await topics.passed(client, topic, group):
        await topics.commit(client, topic, group, offsets)


class ReplayedLetters:
    def __init__(self, link: Link, topic: str, group: str, is_marked: Callable[[], Awaitable[bool]]) -> None:
        self._link = link
        self._topic = topic
        self._group = group
        self._is_marked = is_marked
        self._due_at = 0.0
        self._tending: asyncio.Task[None] | None = None

    def tend_if_due(self) -> None:
        """It works in the background."""
        if time.monotonic() >= self._due_at:
            self._due_at = time.monotonic() + PERIOD_SECONDS
            self._tending = asyncio.create_task(self._tend())

    async def _tend(self) -> None:
        topic, group = self._topic, self._group
        try:
            if not (passed := await self._link.about(topics.passed, topic, group)):
                return
            denial = await self._keep_offsets()
            if not await self._delete(passed, now_ms() - (0 if denial else KEPT_MS)) and denial:
                log.warning("replayed letters will reappear in %s once its offsets expire: %s", topic, denial)
        except BackendError as error:  # a worker needs no right to see the dead letters
            log.debug("cannot look at the replayed letters in %s: %s", topic, error)

    async def _keep_offsets(self) -> QueueDenied | None:
        try:
            await self._link.about(_commit_again, self._topic, self._group)
        except QueueDenied as denial:
            return denial
        except Refused:  # the group has members, so its offsets stay
            pass
        return None

    async def _delete(self, passed: dict[int, int], failed_before: int) -> bool:
        topic, wait_ms = self._topic, self._link.limits.answer_ms
        with contextlib.suppress(QueueDenied, Refused):
            if await self._is_marked():
                await self._link.about(topics.delete_records, topic, passed, failed_before, wait_ms)
                return True
        return False

    async def close(self) -> None:
        await cancel_and_wait(self._tending)
