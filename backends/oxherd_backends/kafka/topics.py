"""Requests about topics and a group's place in them. Each takes the client that `Link.ask` gives."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from aiokafka import errors  # type: ignore[import-untyped]
from aiokafka.client import CoordinationType  # type: ignore[import-untyped]
from aiokafka.protocol.admin import CreateTopicsRequest, DeleteTopicsRequest, DescribeConfigsRequest  # type: ignore[import-untyped]
from aiokafka.protocol.commit import OffsetCommitRequest, OffsetFetchRequest  # type: ignore[import-untyped]
from aiokafka.protocol.metadata import MetadataRequest  # type: ignore[import-untyped]
from aiokafka.protocol.offset import OffsetRequest  # type: ignore[import-untyped]

from oxherd_backends.errors import QueueMissing
from oxherd_backends.kafka.connection import ANSWER_SECONDS, check

_EARLIEST, _LATEST, _READ_COMMITTED, _TOPIC_RESOURCE = -2, -1, 1, 2


class Unread(NamedTuple):
    """The offsets of a partition that a group has still to commit."""

    start: int
    end: int


async def metadata(client: Any, *topics: str) -> Any:
    request = MetadataRequest(list(topics), allow_auto_topic_creation=False)
    return await client.send(client.get_random_node(), request)


async def leaders(client: Any, topic: str) -> dict[int, int]:
    """The broker of each partition."""
    answer = await metadata(client, topic)
    if {each[0] for each in answer.brokers} != {each.nodeId for each in client.cluster.brokers()}:
        await client.force_metadata_update()
    ((error_code, _, _, partitions),) = answer.topics
    if error_code == errors.UnknownTopicOrPartitionError.errno:
        raise QueueMissing(topic)
    check(error_code)
    return {partition: leader for _, partition, leader, *_ in partitions}


async def unread(client: Any, topic: str, group: str) -> dict[int, Unread]:
    brokers = await leaders(client, topic)
    # The ends are read last, so that no commit is beyond them.
    committed = await _committed(client, topic, group, list(brokers))
    starts, ends = [await _offsets(client, topic, brokers, edge) for edge in (_EARLIEST, _LATEST)]
    # A consumer that has no offset, or one outside the log, begins at the earliest.
    return {
        each: Unread(committed[each] if starts[each] <= committed[each] <= end else starts[each], end)
        for each, end in ends.items()
    }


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
            check(error_code)
            found[partition] = offset
    return found


async def _committed(client: Any, topic: str, group: str, partitions: list[int]) -> dict[int, int]:
    coordinator = await client.coordinator_lookup(CoordinationType.GROUP, group)
    answer, found = await client.send(coordinator, OffsetFetchRequest(group, [(topic, partitions)])), {}
    check(getattr(answer, "error_code", 0))
    for partition, offset, _, error_code in answer.topics[0][1]:
        check(error_code)
        found[partition] = offset
    return found


async def commit(client: Any, topic: str, group: str, offsets: Mapping[int, int]) -> None:
    """For a group that has no members."""
    coordinator = await client.coordinator_lookup(CoordinationType.GROUP, group)
    places = [(partition, offset, "") for partition, offset in offsets.items()]
    answer = await client.send(coordinator, OffsetCommitRequest(group, -1, "", -1, [(topic, places)]))
    for _, error_code in answer.topics[0][1]:
        check(error_code)


async def create(client: Any, topic: str, partitions: int, replicas: int | None, **config: str) -> None:
    cluster = await metadata(client)
    wanted = (topic, partitions, replicas or min(3, len(cluster.brokers)), (), list(config.items()))
    request = CreateTopicsRequest([wanted], timeout=ANSWER_SECONDS * 1000, validate_only=False)
    error_code = (await client.send(cluster.controller_id, request)).topic_errors[0][1]
    if error_code != errors.TopicAlreadyExistsError.errno:
        check(error_code)
    try:
        await _offsets(client, topic, await leaders(client, topic), _LATEST)
    except QueueMissing:  # the brokers learn of it a moment after the controller
        raise errors.LeaderNotAvailableError from None


async def cleanup_policy(client: Any, topic: str) -> str:
    request = DescribeConfigsRequest([(_TOPIC_RESOURCE, topic, ["cleanup.policy"])])
    ((error_code, *_, entries),) = (await client.send(client.get_random_node(), request)).resources
    check(error_code)
    return str(entries[0][1])


async def delete(client: Any, topic: str) -> None:
    controller = (await metadata(client)).controller_id
    answer = await client.send(controller, DeleteTopicsRequest([topic], ANSWER_SECONDS * 1000))
    if (error_code := answer.topic_error_codes[0][1]) != errors.UnknownTopicOrPartitionError.errno:
        check(error_code)
