"""Listing and replaying a broker's dead letters."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence

from oxherd_backends.brokers.engine.broker import REASON_HEADER, Broker, Message, Queue, Received
from oxherd_backends.brokers.engine.history import NO_HISTORY, SPENT_HEADER
from oxherd_backends.brokers.engine.messages import BrokerJob, copy_of
from oxherd_backends.contract.errors import InvalidJob, Unsupported
from oxherd_backends.contract.parts import DeadLetters
from oxherd_backends.contract.records import JobRecord
from oxherd_backends.helpers.clock import now_ms

MOST_LISTED = 1001
REPLAY_STEP = 100
_BYTES_AT_ONCE = 2**20


class BrokerDeadLetters(DeadLetters):
    def __init__(
        self, name: str, broker: Broker, queue: Callable[[str], Queue], counts_are_late: bool
    ) -> None:
        self._counts_are_late = counts_are_late
        self._name = name
        self._broker = broker
        self._queue = queue

    async def _dead_letter_count(self, queue: Queue) -> int | None:
        return None if self._counts_are_late else (await self._broker.count(queue)).dead_lettered

    def _source(self, name: str) -> Queue:
        queue = self._queue(name)
        if len(name) > self._broker.longest_provisioned_name:
            raise Unsupported(f"the name of queue {name} leaves no room for a dead-letter queue of Oxherd's")
        return queue

    async def each_failed(self, queue: str, offset: int, limit: int) -> AsyncGenerator[JobRecord, None]:
        if (wanted := offset + limit) > MOST_LISTED:
            raise Unsupported(f"{self._name} can list only the first 1,000 dead letters")
        known = await self._dead_letter_count(source := self._source(queue))
        held: list[Received] = []  # released any sooner, they would be received again
        step = 1
        async with self._broker.dead_letters(source, wanted) as reader:
            try:
                while len(held) < min(wanted, known or wanted) and (
                    more := await reader.receive(min(step, wanted - len(held)))
                ):
                    first, step = len(held), _next_step(step, more)
                    held += more
                    for place, letter in enumerate(more, start=first):
                        if place >= offset:
                            yield _record(BrokerJob.of(queue, letter, now_ms()))
                        letter.message.body = b""
            finally:
                await asyncio.gather(*map(reader.release, held))

    async def retry_failed(self, queue: str) -> AsyncIterator[int]:
        began, target = now_ms(), self._source(queue)
        if others := await self._broker.other_readers(target):
            raise Unsupported(f"{self._name} cannot replay to {queue} alone: {others} would get the jobs too")
        left = await self._dead_letter_count(target) or float("inf")
        # Jobs that fail again during the replay are held aside, since older dead letters may follow them.
        new: list[Received] = []
        async with self._broker.dead_letters(target, REPLAY_STEP) as reader:
            try:
                while (
                    left > 0
                    and len(new) < MOST_LISTED
                    and (found := await reader.receive(int(min(left, REPLAY_STEP))))
                ):
                    # Without a count, only the timestamp shows that a job has failed again during this
                    # replay.
                    old = [each for each in found if left < float("inf") or (each.sent_at or 0) <= began]
                    new += [each for each in found if each not in old]
                    await self._send_back(target, old)
                    await asyncio.gather(*map(reader.ack, old))
                    left -= len(old)
                    yield len(old)
            finally:
                await asyncio.gather(*map(reader.release, new), return_exceptions=True)

    async def _send_back(self, queue: Queue, letters: Sequence[Received]) -> None:
        try:
            await self._broker.send(
                queue, [_afresh(copy_of(each.message, NO_HISTORY, 0)) for each in letters]
            )
        except InvalidJob:  # one has no room for the header with its id
            await self._broker.send(queue, [_afresh(each.message) for each in letters])


def _next_step(step: int, letters: Sequence[Received]) -> int:
    """Return how many dead letters to request next. The number doubles while they are small."""
    largest = max(len(letter.message.body) for letter in letters)
    return max(1, min(2 * step, _BYTES_AT_ONCE // (largest + 1)))


def _afresh(letter: Message) -> Message:
    headers = {k: v for k, v in letter.headers.items() if k not in (SPENT_HEADER, REASON_HEADER)}
    return Message(letter.body, headers, group=letter.group, properties=letter.properties)


def _record(job: BrokerJob) -> JobRecord:
    return JobRecord(
        id=job.id,
        name=job.name,
        state="failed",
        data=job.data_as_json(),
        finished_at=job.received.sent_at,
        failed_reason=job.headers.get(REASON_HEADER),
    )
