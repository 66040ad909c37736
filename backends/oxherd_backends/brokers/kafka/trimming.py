"""Removing finished jobs and replayed dead letters, and keeping them from coming back meanwhile.

Only a group's offsets say which records are done with. Oxherd's commits last, but Kafka drops other clients'
offsets once their group has been idle for some days.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any

from oxherd_backends.brokers.kafka import retention, topics
from oxherd_backends.brokers.kafka.connection import Link
from oxherd_backends.brokers.kafka.provisioning import DEAD_LETTER_MARK, dead, has_mark
from oxherd_backends.brokers.kafka.refusals import Refused
from oxherd_backends.contract.errors import BackendError, QueueDenied
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.tasks import cancel_and_wait

log = logging.getLogger(__name__)

PERIOD_SECONDS = 3600
KEPT_MS = 7 * 86_400_000
"""For how long from its failure a replayed letter stays, for the topic's other readers."""
# By default offsets last as long as records. Finished jobs go some hours sooner, or they could run again.
_SHARE_OF_RETENTION = 0.98


async def _commit_again(client: Any, topic: str, group: str) -> None:
    """The offsets are read at the last moment, since a replay may be moving them."""
    if offsets := await topics.passed(client, topic, group):
        await topics.commit(client, topic, group, offsets)


class Trimmer:
    def __init__(self, link: Link, topic: str, group: str) -> None:
        self._link = link
        self._topic = topic
        self._group = group
        self._due_at = 0.0
        self._trimming: asyncio.Task[None] | None = None

    def trim_if_due(self) -> None:
        """It works in the background."""
        if time.monotonic() >= self._due_at:
            self._due_at = time.monotonic() + PERIOD_SECONDS
            self._trimming = asyncio.create_task(self._trim_both())

    async def _trim_both(self) -> None:
        await self._trim(self._topic, self._group, self._trim_jobs)
        await self._trim(dead(self._topic), dead(self._group), self._trim_letters)

    async def _trim(self, topic: str, group: str, how: Callable[[dict[int, int]], Awaitable[None]]) -> None:
        try:
            if passed := await self._link.about(topics.passed, topic, group):
                await how(passed)
        except BackendError as error:  # a worker needs no right to see settings or dead letters
            log.debug("cannot look at what to trim from %s: %s", topic, error)

    async def _trim_jobs(self, passed: dict[int, int]) -> None:
        kept_ms = retention.finished_jobs_kept_ms(await self._link.about(topics.config, self._topic))
        if kept_ms is not None:
            try:
                await self._delete(self._topic, passed, int(kept_ms * _SHARE_OF_RETENTION))
            except (QueueDenied, Refused) as error:
                log.warning("cannot remove the finished jobs from topic %s: %s", self._topic, error)

    async def _trim_letters(self, passed: dict[int, int]) -> None:
        topic, denial = dead(self._topic), await self._keep_offsets_of_letters()
        with contextlib.suppress(QueueDenied, Refused):
            if has_mark(await self._link.about(topics.config, topic), DEAD_LETTER_MARK):
                await self._delete(topic, passed, 0 if denial else KEPT_MS)
                return
        if denial:
            log.warning("replayed letters may reappear in %s if its offsets expire: %s", topic, denial)

    async def _keep_offsets_of_letters(self) -> QueueDenied | None:
        try:
            await self._link.about(_commit_again, dead(self._topic), dead(self._group))
        except QueueDenied as denial:
            return denial
        except Refused:  # the group has members, so its offsets stay
            pass
        return None

    async def _delete(self, topic: str, passed: dict[int, int], kept_ms: int) -> None:
        wait_ms = self._link.limits.answer_ms
        await self._link.about(topics.delete_records, topic, passed, now_ms() - kept_ms, wait_ms)

    async def close(self) -> None:
        await cancel_and_wait(self._trimming)
