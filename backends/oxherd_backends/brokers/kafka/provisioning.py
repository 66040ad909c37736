"""Creating a queue's topics within a service's limits, and deleting only those that Oxherd created."""

import logging
import time
from collections.abc import Mapping, Sequence

from aiokafka import errors  # type: ignore[import-untyped]

from oxherd_backends.brokers.engine import notes, ownership
from oxherd_backends.brokers.engine.broker import Broker, Queue
from oxherd_backends.brokers.kafka import retention, topics
from oxherd_backends.brokers.kafka.connection import Link
from oxherd_backends.brokers.kafka.refusals import Refused
from oxherd_backends.brokers.kafka.settings import KafkaSettings
from oxherd_backends.contract.errors import BackendError, QueueConflict, QueueMissing, Unavailable

log = logging.getLogger(__name__)

# Topics have no labels. This setting has no effect without compaction, so an odd value of it marks ours.
MARK, QUEUE_MARK, DEAD_LETTER_MARK = "delete.retention.ms", "86400071", "86400072"
_PLAIN = {"cleanup.policy": "delete"}
# A dead letter is larger than its message was, much so if that was compressed. Confluent Cloud allows 8 MiB.
_LARGE, _MEDIUM = ({"max.message.bytes": str(size)} for size in (2**25, 2**23))
_QUEUE_CONFIGS = (_PLAIN | {MARK: QUEUE_MARK}, _PLAIN)
_DEAD_LETTER_CONFIGS = tuple(
    _PLAIN | kept | mark | size
    for kept in (retention.FOR_EVER, {})
    for mark in ({MARK: DEAD_LETTER_MARK}, {})
    for size in (_LARGE, _MEDIUM, {})
)
LIFT_RETRY_SECONDS = 300
# It leaves the group of the notes without a lag, which a monitor would report.
_NO_OFFSET = -1
_CONFIG_REFUSALS = (
    errors.PolicyViolationError.errno,
    errors.InvalidConfigurationError.errno,
    errors.InvalidRequestError.errno,
)
USUAL_REPLICAS = 3


def dead(name: str) -> str:
    return f"{name}.dlq"


def _group_of_notes(queue: Queue) -> str:
    """Not the workers' group, which can differ between two QueueServers that declare one topic."""
    return f"{queue.name}.oxherd"


def has_mark(config: topics.Config | None, mark: str) -> bool:
    return config is not None and config.own.get(MARK) == mark


def _is_as_released(found: topics.Config, own: Mapping[str, str], partitions: int) -> bool:
    return ownership.was_made_by_release(found._asdict(), {"own": own, "partitions": partitions})


def _is_ours_and_expires(jobs: topics.Config) -> bool:
    return has_mark(jobs, QUEUE_MARK) and retention.do_jobs_expire(jobs)


class KafkaProvisioning(Broker):
    def __init__(self, link: Link, options: KafkaSettings) -> None:
        self._link = link
        self._options = options
        self._next_lift_at: dict[str, float] = {}

    async def provision(self, queue: Queue) -> None:
        letters = await self._provision(dead(queue.name), 1, _DEAD_LETTER_CONFIGS)
        jobs = await self._provision(queue.name, self._options.partitions, _QUEUE_CONFIGS)
        if letters and has_mark(letters, DEAD_LETTER_MARK) and retention.do_letters_expire(letters):
            await self._lift_retention(dead(queue.name), retention.FOR_EVER | letters.own)
        if jobs and _is_ours_and_expires(jobs):
            await self._lift_retention(queue.name, retention.lifted(jobs) | jobs.own, needs_trimming=True)

    async def _lift_retention(self, topic: str, own: dict[str, str], *, needs_trimming: bool = False) -> None:
        if time.monotonic() < self._next_lift_at.get(topic, 0):
            return
        try:
            if needs_trimming:  # or the topic would fill the disk. This deletes nothing.
                await self._link.about(topics.delete_records, topic, {0: 0}, 0, self._link.limits.answer_ms)
            await self._link.about(topics.configure, topic, own)
        except Unavailable:
            raise
        except BackendError as error:
            log.warning("the records in topic %s expire: %s", topic, error)
            self._next_lift_at[topic] = time.monotonic() + LIFT_RETRY_SECONDS

    async def _do_jobs_expire(self, queue: Queue) -> bool:
        jobs = await self._config(queue.name)
        return jobs is not None and _is_ours_and_expires(jobs)

    async def _do_dead_letters_expire(self, queue: Queue) -> bool:
        letters = await self._config(dead(queue.name))
        return letters is not None and retention.do_letters_expire(letters)

    async def mark_released(self, queue: Queue, since: int) -> None:
        """Only the first release set no marks. Kafka tells no time of creation."""
        jobs, letters = await self._config(queue.name), await self._config(dead(queue.name))
        if not (letters and _is_as_released(letters, _PLAIN | _LARGE, 1)):
            return
        if jobs and _is_as_released(jobs, _PLAIN, self._options.partitions):
            await self._link.about(topics.configure, queue.name, jobs.own | {MARK: QUEUE_MARK})
        # This comes last, so that after an interruption it still shows who made the pair.
        marked = letters.own | {MARK: DEAD_LETTER_MARK}
        try:
            await self._link.about(topics.configure, dead(queue.name), marked | retention.FOR_EVER)
        except Refused:  # the service limits retention
            await self._link.about(topics.configure, dead(queue.name), marked)

    async def _packed_notes(self, queue: Queue) -> str:
        return await self._link.about(topics.first_metadata, queue.name, _group_of_notes(queue))

    async def notes(self, queue: Queue) -> dict[str, str]:
        return notes.unpack(await self._packed_notes(queue))

    async def write_notes(self, queue: Queue, changes: Mapping[str, str | None]) -> None:
        if not (jobs := await self._config(queue.name)):
            return
        if has_mark(jobs, QUEUE_MARK) or has_mark(await self._config(dead(queue.name)), DEAD_LETTER_MARK):
            packed, group = notes.repack(await self._packed_notes(queue), changes), _group_of_notes(queue)
            await self._link.about(topics.commit, queue.name, group, {0: _NO_OFFSET}, packed)

    async def _config(self, topic: str) -> topics.Config | None:
        try:
            return await self._link.about(topics.config, topic)
        except QueueMissing:
            return None

    async def _provision(
        self, topic: str, partitions: int, configs: Sequence[dict[str, str]]
    ) -> topics.Config | None:
        """Return the topic's settings, or None if it is so new that a broker does not know it."""
        if not (found := await self._config(topic)):
            await self._create(topic, partitions, configs)
            return await self._config(topic)
        if "compact" in (policy := found.values.get("cleanup.policy") or ""):
            raise QueueConflict(
                f"topic {topic} has cleanup.policy {policy}, which drops jobs that share a key: "
                "set provision: false to use it as it is"
            )
        if configs is _DEAD_LETTER_CONFIGS and has_mark(found, QUEUE_MARK):
            raise QueueConflict(
                f"topic {topic} is the queue of that name, so it cannot hold dead letters: rename one queue"
            )
        return found

    async def _create(self, topic: str, partitions: int, configs: Sequence[dict[str, str]]) -> None:
        """Create the topic with the first of the configs that the service accepts."""
        replicas, (config, *others) = self._options.replication_factor or USUAL_REPLICAS, configs
        wait_ms = self._link.limits.answer_ms
        while True:
            try:
                return await self._link.about(topics.create, topic, partitions, replicas, config, wait_ms)
            except Refused as refusal:
                if refusal.code in _CONFIG_REFUSALS and others:
                    log.info("trying other settings: %s", refusal)
                    config, *others = others
                elif await self._is_cluster_too_small(refusal, replicas):
                    replicas -= 1
                else:
                    raise

    async def _is_cluster_too_small(self, refusal: Refused, replicas: int) -> bool:
        """Whether the cluster has fewer brokers than `replicas`.

        The error alone does not show that: ZooKeeper also returns it while a broker is down, and KRaft while
        one shuts down.
        """
        if refusal.code != errors.InvalidReplicationFactorError.errno or self._options.replication_factor:
            return False
        return len(await self._link.ask("", topics.known_brokers)) < replicas

    async def delete(self, queue: Queue) -> bool:
        is_gone = await self._delete(queue.name, QUEUE_MARK)
        await self._delete(dead(queue.name), DEAD_LETTER_MARK)
        return is_gone

    async def _delete(self, topic: str, mark: str) -> bool:
        if found := await self._config(topic):
            if not ownership.may_delete(f"topic {topic}", is_marked=has_mark(found, mark)):
                return False
            await self._link.about(topics.delete, topic, self._link.limits.answer_ms)
        return True
