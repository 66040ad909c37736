"""Producing to one topic.

The library's producer puts all topics in one request of any size, and waits for it. So a topic that refuses
writes would hold up the others, and Event Hubs would close the connection.
"""

import asyncio
import itertools
import random
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from aiokafka import errors  # type: ignore[import-untyped]
from aiokafka.client import ConnectionGroup  # type: ignore[import-untyped]
from aiokafka.partitioner import murmur2  # type: ignore[import-untyped]
from aiokafka.protocol.produce import ProduceRequest  # type: ignore[import-untyped]
from aiokafka.record.default_records import DefaultRecordBatchBuilder  # type: ignore[import-untyped]

from oxherd_backends.brokers.engine.broker import Message
from oxherd_backends.brokers.kafka import topics
from oxherd_backends.brokers.kafka.connection import Link
from oxherd_backends.brokers.kafka.records import Record, record_of
from oxherd_backends.brokers.kafka.refusals import NO_CONNECTION, check
from oxherd_backends.brokers.kafka.sequences import FORGOTTEN, Sequences
from oxherd_backends.contract.errors import (
    BackendError,
    InvalidJob,
    NotConnected,
    PublishingBlocked,
    Unreachable,
)
from oxherd_backends.helpers.batches import batches
from oxherd_backends.helpers.tasks import cancel_and_wait, gather_to_the_end

REQUEST_BYTES, BATCH_OVERHEAD = 900_000, 80
SENT_AT_ONCE = 500
LEADERS_SECONDS = 30
_ALL_REPLICAS = -1
_TOO_LARGE = (errors.MessageSizeTooLargeError.errno, errors.RecordListTooLargeError.errno)
_NOT_STORED = (errors.NotEnoughReplicasError.errno, errors.UnknownTopicOrPartitionError.errno)
_TOO_FEW_REPLICAS = (errors.NotEnoughReplicasError, errors.NotEnoughReplicasAfterAppendError)


@dataclass(slots=True, eq=False)
class _Entry:
    record: Record
    size: int
    goes_alone: bool = False
    outcome: str | BackendError | None = None


class Sender:
    """Writes to one topic. Calls that arrive during a write are batched into the next one."""

    def __init__(self, link: Link, topic: str) -> None:
        self._link = link
        self._topic = topic
        # From a random start, or each short-lived producer would fill the first partition.
        self._round_robin = itertools.count(random.getrandbits(16))
        self._waiting: list[tuple[Sequence[_Entry], asyncio.Future[None]]] = []
        self._writing: asyncio.Task[None] | None = None
        self._leaders: dict[int, int] = {}
        self._leaders_until = 0.0
        self._silent: set[int] = set()
        self._lacks_replicas = False
        self._sequences = Sequences()
        self._is_forgotten = False
        # By partition, the batch that may have been stored. Only the same batch is known as a repeat.
        self._in_doubt: dict[int, list[_Entry]] = {}

    async def send(self, messages: Sequence[Message]) -> list[str]:
        entries = [_Entry(record, record.size()) for record in map(record_of, messages)]
        try:
            for some in batches(entries, SENT_AT_ONCE):
                await self._store(some)
        except NotConnected as error:
            # That error promises that nothing was stored.
            raise (Unreachable(str(error)) if any(entry.outcome for entry in entries) else error) from None
        return [str(entry.outcome) for entry in entries]

    async def _store(self, entries: Sequence[_Entry]) -> None:
        self._waiting.append((entries, done := asyncio.get_running_loop().create_future()))
        if not self._writing or self._writing.done():
            self._writing = asyncio.create_task(self._keep_writing())
        await done
        for entry in entries:
            if isinstance(entry.outcome, BackendError):
                raise entry.outcome

    async def _keep_writing(self) -> None:
        while self._waiting:
            calls, self._waiting = self._waiting, []
            problem: Exception = Unreachable("the connection to Kafka was closed")
            try:
                await self._write([entry for entries, done in calls if not done.done() for entry in entries])
            except Exception as error:  # its callers raise it
                problem = error
            finally:
                if self._in_doubt:  # another batch with its numbers would be dropped as a repeat
                    self._start_afresh()
                for entries, done in calls:
                    if done.done():
                        continue
                    if all(entry.outcome for entry in entries):
                        done.set_result(None)
                    else:
                        done.set_exception(problem)

    def _start_afresh(self) -> None:
        self._in_doubt.clear()
        self._sequences.reset()

    async def _write(self, entries: list[_Entry]) -> None:
        while entries:
            self._lacks_replicas = False
            try:
                await self._link.ask(self._topic, lambda client: self._try(client, entries))  # noqa: B023
            except BackendError as error:
                if self._lacks_replicas and type(error) is BackendError:
                    raise PublishingBlocked(
                        f"topic {self._topic} has fewer replicas in sync than its min.insync.replicas"
                    ) from None
                raise
            entries = [entry for entry in entries if not entry.outcome]

    async def _try(self, client: Any, entries: list[_Entry]) -> None:
        """Send one request to each broker, with as many records as fit."""
        if (now := asyncio.get_running_loop().time()) >= self._leaders_until:
            self._leaders = await topics.leaders(client, self._topic, "Write")
            self._leaders_until = now + LEADERS_SECONDS
        if self._is_forgotten or not self._in_doubt.keys() <= self._leaders.keys():
            self._is_forgotten = False
            self._start_afresh()
        if not self._in_doubt:
            await self._sequences.prepare(client)
        requests, until, self._leaders_until = self._share_out(entries), self._leaders_until, 0
        self._silent.clear()
        writes = [self._produce(client, broker, sent) for broker, sent in requests.items()]
        await gather_to_the_end(writes)
        self._leaders_until = until  # any failure has them looked up again

    def _share_out(self, entries: list[_Entry]) -> dict[int, dict[int, list[_Entry]]]:
        leaders = self._leaders
        requests: defaultdict[int, dict[int, list[_Entry]]] = defaultdict(dict)
        if self._in_doubt:
            for partition, batch in self._in_doubt.items():
                requests[leaders[partition]][partition] = batch
            return requests
        # A record without a key need not wait for an election.
        healthy = [n for n, broker in sorted(leaders.items()) if broker >= 0 and broker not in self._silent]
        healthy = healthy or list(leaders)
        lines: defaultdict[int, deque[_Entry]] = defaultdict(deque)
        for entry in entries:
            if not entry.outcome and entry.size > self._link.limits.largest_record:
                entry.outcome = self._too_large()
            if entry.outcome:
                continue
            if (key := entry.record.key) is None:
                lines[healthy[next(self._round_robin) % len(healthy)]].append(entry)
            else:  # as Java's producer does
                lines[(murmur2(key) & 0x7FFFFFFF) % len(leaders)].append(entry)
        sizes: defaultdict[int, int] = defaultdict(int)
        for partition, line in lines.items():
            broker = leaders[partition]
            while line and (not sizes[broker] or sizes[broker] + line[0].size < REQUEST_BYTES):
                batch = requests[broker].setdefault(partition, [])
                if batch and (line[0].goes_alone or batch[0].goes_alone):
                    break
                sizes[broker] += line[0].size + (0 if batch else BATCH_OVERHEAD)
                batch.append(line.popleft())
        return requests

    async def _produce(self, client: Any, broker: int, sent: dict[int, list[_Entry]]) -> None:
        if broker < 0:
            raise errors.LeaderNotAvailableError
        # Shorter than our own wait, so that the broker says why before we give up.
        wait_ms = int(self._link.limits.answer_seconds * 600)
        data = [(self._topic, [(n, _packed(batch, self._sequences.stamp(n))) for n, batch in sent.items()])]
        first_tries = sent.keys() - self._in_doubt.keys()
        self._in_doubt |= sent
        try:
            # Use a second connection, so that other requests do not queue behind a write that waits for
            # replicas.
            answer = await client.send(
                broker, ProduceRequest(None, _ALL_REPLICAS, wait_ms, data), group=ConnectionGroup.COORDINATION
            )
        except NO_CONNECTION as error:
            self._silent.add(broker)
            if isinstance(error, errors.NodeNotReadyError):  # nothing was sent
                for partition in first_tries:
                    del self._in_doubt[partition]
            raise
        failures = []
        for partition, error_code, offset, *_ in answer.topics[0][1]:
            batch = sent[partition]
            if error_code in (0, *_TOO_LARGE) or (error_code in _NOT_STORED and partition in first_tries):
                del self._in_doubt[partition]
            if not error_code:
                self._sequences.note_stored(partition, len(batch))
                for place, entry in enumerate(batch, offset):
                    entry.outcome = f"{partition}-{place}"
            elif error_code in FORGOTTEN and self._sequences.has_written(partition):
                self._is_forgotten = True
            elif error_code not in _TOO_LARGE:
                failures.append(error_code)
            elif len(batch) == 1:
                batch[0].outcome = self._too_large()
            else:  # the topic's limit is for a whole batch
                for entry in batch:
                    entry.goes_alone = True
        for error_code in failures:
            self._lacks_replicas = errors.for_code(error_code) in _TOO_FEW_REPLICAS
            check(error_code, "Write", self._topic)

    def _too_large(self) -> InvalidJob:
        return InvalidJob(f"the message is larger than topic {self._topic} takes")

    async def close(self) -> None:
        waiting, self._waiting = self._waiting, []
        for _, done in waiting:
            if not done.done():
                done.set_exception(Unreachable("the connection to Kafka was closed"))
        await cancel_and_wait(self._writing)


def _packed(batch: list[_Entry], stamp: dict[str, int]) -> bytes:
    builder = DefaultRecordBatchBuilder(
        magic=2, compression_type=0, is_transactional=0, batch_size=2**30, **stamp
    )
    for offset, entry in enumerate(batch):
        key, value, headers = entry.record
        builder.append(offset, None, key, value, list(headers))
    return bytes(builder.build())
