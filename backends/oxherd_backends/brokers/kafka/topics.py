"""Requests about topics and a group's offsets. Each takes the client that `Link.ask` gives."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from aiokafka import errors  # type: ignore[import-untyped]
from aiokafka.client import CoordinationType  # type: ignore[import-untyped]
from aiokafka.protocol.admin import (  # type: ignore[import-untyped]
    AlterConfigsRequest,
    CreateTopicsRequest,
    DeleteRecordsRequest,
    DeleteTopicsRequest,
    DescribeConfigsRequest,
)
from aiokafka.protocol.commit import OffsetCommitRequest, OffsetFetchRequest  # type: ignore[import-untyped]
from aiokafka.protocol.coordination import FindCoordinatorRequest  # type: ignore[import-untyped]
from aiokafka.protocol.metadata import MetadataRequest  # type: ignore[import-untyped]
from aiokafka.protocol.offset import OffsetRequest  # type: ignore[import-untyped]

from oxherd_backends.brokers.kafka import patches
from oxherd_backends.brokers.kafka.refusals import OffsetNotAvailable, Refused, check
from oxherd_backends.contract.errors import QueueMissing

_EARLIEST, _LATEST, _READ_COMMITTED, _TOPIC_RESOURCE, _SET_ON_TOPIC = -2, -1, 1, 2, 1
_UNKNOWN_TOPIC = errors.UnknownTopicOrPartitionError.errno
_GROUP_HAS_MEMBERS = (
    errors.UnknownMemberIdError.errno,
    errors.IllegalGenerationError.errno,
    errors.RebalanceInProgressError.errno,
)


class Unread(NamedTuple):
    """The offsets of a partition that a group has still to commit."""

    start: int
    end: int


class Config(NamedTuple):
    values: dict[str, str]
    own: dict[str, str]
    """Those that were set on the topic itself."""
    partitions: int


async def leaders(client: Any, topic: str, right: str = "Describe") -> dict[int, int]:
    """Return each partition's leader, or -1. A denial names `right`, which must include Describe.

    A broker may lag, so a topic is missing only if all say so.
    """
    async with contextlib.aclosing(patches.metadata_of_each(client, [topic])) as answers:
        async for answer in answers:
            ((error_code, _, _, partitions),) = answer.topics
            if error_code != _UNKNOWN_TOPIC:
                check(error_code, right, topic)
                if not partitions:
                    raise errors.LeaderNotAvailableError
                return {partition: leader for _, partition, leader, *_ in partitions}
    raise QueueMissing(topic)


async def known_brokers(client: Any) -> set[int]:
    """Return the brokers that are up, and those that hold a replica of a topic that we may see."""
    answer = await patches.ask_any(client, MetadataRequest(None, allow_auto_topic_creation=False))
    holders = {broker for *_, partitions in answer.topics for each in partitions for broker in each[3]}
    return holders | {each[0] for each in answer.brokers}


async def unread(
    client: Any, topic: str, group: str, start_from: str = "earliest", stores_start: bool = True
) -> dict[int, Unread]:
    brokers = await leaders(client, topic)
    # The ends are read last, so that no commit is beyond them.
    committed = await _committed(client, topic, group, list(brokers))
    starts, ends = [await _offsets(client, topic, brokers, edge) for edge in (_EARLIEST, _LATEST)]
    unstarted = {}
    if start_from == "latest" and not stores_start:
        # Such a partition's messages are skipped unless a consumer is there, so it asks for one.
        unstarted = {each: Unread(end - 1, end) for each, end in ends.items() if committed[each] < 0}
    elif start_from == "latest" and max(committed.values()) < 0:
        await start_at_end(client, topic, group)
        committed = ends
    # A consumer that has no offset, or one outside the log, begins at the earliest.
    return {
        each: Unread(committed[each] if starts[each] <= committed[each] <= end else starts[each], end)
        for each, end in ends.items()
    } | unstarted


async def start_at_end(client: Any, topic: str, group: str) -> bool:
    """Commit the end offsets for a group that has none. Returns False if its members must do that.

    Otherwise the group's start would move with each new job, and a Worker with no pods would never wake.
    """
    brokers = await leaders(client, topic)
    # The ends are read first, so that they are not beyond a start which another process stores meanwhile.
    ends = await _offsets(client, topic, brokers, _LATEST)
    if max((await _committed(client, topic, group, list(brokers))).values()) >= 0:
        return True
    try:
        await commit(client, topic, group, ends)
    except Refused as refusal:
        if refusal.code not in _GROUP_HAS_MEMBERS:
            raise
        return False
    return True


async def _offsets(client: Any, topic: str, brokers: Mapping[int, int], edge: int) -> dict[int, int]:
    wanted: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    found = {}
    for partition, broker in brokers.items():
        if broker < 0:
            raise errors.LeaderNotAvailableError
        wanted[broker].append((partition, edge))
    for broker, partitions in wanted.items():
        answer = await client.send(broker, OffsetRequest(-1, _READ_COMMITTED, [(topic, partitions)]))
        for partition, error_code, _, offset in answer.topics[0][1]:
            if error_code == OffsetNotAvailable.errno:
                raise OffsetNotAvailable
            check(error_code, "Describe", topic)
            found[partition] = offset
    return found


async def _coordinator(client: Any, topic: str, group: str, right: str) -> int:
    answer = await patches.ask_any(client, FindCoordinatorRequest(group, CoordinationType.GROUP))
    check(answer.error_code, right, topic, group)
    return int(answer.coordinator_id)


async def _commits(client: Any, topic: str, group: str, partitions: list[int]) -> dict[int, tuple[int, str]]:
    coordinator = await _coordinator(client, topic, group, "Describe")
    answer, found = await client.send(coordinator, OffsetFetchRequest(group, [(topic, partitions)])), {}
    check(getattr(answer, "error_code", 0), "Describe", topic, group)
    for partition, offset, metadata, error_code in answer.topics[0][1]:
        check(error_code, "Describe", topic, group)
        found[partition] = offset, metadata or ""
    return found


async def _committed(client: Any, topic: str, group: str, partitions: list[int]) -> dict[int, int]:
    return {each: offset for each, (offset, _) in (await _commits(client, topic, group, partitions)).items()}


async def first_metadata(client: Any, topic: str, group: str) -> str:
    """The text that the group has committed in the first partition."""
    return (await _commits(client, topic, group, [0]))[0][1]


async def commit(client: Any, topic: str, group: str, offsets: Mapping[int, int], metadata: str = "") -> None:
    """Commit offsets for a group that has no members."""
    coordinator = await _coordinator(client, topic, group, "Read")
    places = [(partition, offset, metadata) for partition, offset in offsets.items()]
    request = OffsetCommitRequest(group, -1, "", patches.OFFSETS_KEPT_MS, [(topic, places)])
    answer = await client.send(coordinator, request)
    for _, error_code in answer.topics[0][1]:
        check(error_code, "Read", topic, group)


async def create(
    client: Any, topic: str, partitions: int, replicas: int, config: Mapping[str, str], wait_ms: int
) -> None:
    controller = (await patches.metadata(client)).controller_id
    request = CreateTopicsRequest([(topic, partitions, replicas, (), list(config.items()))], wait_ms, False)
    _, error_code, *reason = (await client.send(controller, request)).topic_errors[0]
    if error_code != errors.TopicAlreadyExistsError.errno:
        check(error_code, "Create", topic, "", *reason)
    try:
        await _offsets(client, topic, await leaders(client, topic), _LATEST)
    except QueueMissing:  # the brokers learn of it a moment after the controller
        raise errors.LeaderNotAvailableError from None


async def config(client: Any, topic: str) -> Config:
    partitions = len(await leaders(client, topic))
    answer = await patches.ask_any(client, DescribeConfigsRequest([(_TOPIC_RESOURCE, topic, None)]))
    ((error_code, reason, _, _, entries),) = answer.resources
    check(error_code, "DescribeConfigs", topic, reason=reason)
    # The first version has "is default" in place of the source.
    own = _SET_ON_TOPIC if answer.API_VERSION else False
    return Config(
        {each[0]: each[1] for each in entries},
        {each[0]: each[1] for each in entries if each[3] == own},
        partitions,
    )


async def configure(client: Any, topic: str, own: Mapping[str, str]) -> None:
    """Replace all the settings that the topic itself has."""
    request = AlterConfigsRequest([(_TOPIC_RESOURCE, topic, list(own.items()))])
    ((error_code, reason, _, _),) = (await patches.ask_any(client, request)).resources
    check(error_code, "AlterConfigs", topic, reason=reason)


async def passed(client: Any, topic: str, group: str) -> dict[int, int]:
    """The group's offsets in the partitions that still hold records before them."""
    brokers = await leaders(client, topic)
    starts, ends = [await _offsets(client, topic, brokers, edge) for edge in (_EARLIEST, _LATEST)]
    committed = await _committed(client, topic, group, list(brokers))
    # An offset beyond the end may be of an earlier topic of this name.
    return {each: offset for each, offset in committed.items() if starts[each] < offset <= ends[each]}


async def delete_records(
    client: Any, topic: str, ends: Mapping[int, int], before_ms: int, wait_ms: int
) -> None:
    """Delete the records that come before both these offsets and this time."""
    brokers = await leaders(client, topic)
    first_newer = await _offsets(client, topic, brokers, before_ms)  # -1 if there is none
    for partition, end in ends.items():
        offset = end if first_newer[partition] < 0 else min(end, first_newer[partition])
        request = DeleteRecordsRequest([(topic, [(partition, offset)])], wait_ms)
        _, _, error_code, *_ = (await client.send(brokers[partition], request)).topics[0][1][0]
        check(error_code, "Delete", topic)


async def delete(client: Any, topic: str, wait_ms: int) -> None:
    controller = (await patches.metadata(client)).controller_id
    answer = await client.send(controller, DeleteTopicsRequest([topic], wait_ms))
    if (error_code := answer.topic_error_codes[0][1]) != _UNKNOWN_TOPIC:
        check(error_code, "Delete", topic)
