"""All use of aiokafka's private parts: starting and ending its clients, metadata, joining and committing."""

import asyncio
import contextlib
import logging
import random
from collections.abc import AsyncGenerator, Iterable
from typing import Any

from aiokafka import AIOKafkaConsumer  # type: ignore[import-untyped]
from aiokafka.coordinator.assignors.range import RangePartitionAssignor  # type: ignore[import-untyped]
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor  # type: ignore[import-untyped]
from aiokafka.errors import KafkaConnectionError, KafkaError  # type: ignore[import-untyped]
from aiokafka.protocol.admin import DescribeGroupsRequest  # type: ignore[import-untyped]
from aiokafka.protocol.commit import OffsetCommitRequest  # type: ignore[import-untyped]
from aiokafka.protocol.group import JoinGroupRequest  # type: ignore[import-untyped]
from aiokafka.protocol.metadata import MetadataRequest  # type: ignore[import-untyped]
from aiokafka.structs import BrokerMetadata  # type: ignore[import-untyped]

STOP_SECONDS = 0.8
OFFSETS_KEPT_MS = 100 * 365 * 86_400_000
"""Unless a commit says otherwise, Kafka forgets it once the group has been empty for 7 days."""
MEMBER_CLIENT_ID = "oxherd-worker"
# For a group with other members. By default Java's consumer offers range, and aiokafka's round robin.
_ASSIGNORS = {each.name: each for each in (RoundRobinPartitionAssignor, RangePartitionAssignor)}

# Below WARNING, aiokafka logs the username, and each request with its password or token.
logging.getLogger("aiokafka.conn").addFilter(lambda record: record.levelno >= logging.WARNING)


class NoBrokerAnswers(KafkaConnectionError):  # type: ignore[misc]
    pass


async def start(client: Any) -> None:
    """Start a client or a consumer. If that fails, it is closed."""
    is_consumer = isinstance(client, AIOKafkaConsumer)
    _never_create_topics(client._client if is_consumer else client)
    try:
        await (client.start() if is_consumer else client.bootstrap())
    except BaseException:
        await end(client)
        raise


async def _answers(network: Any, request: Any) -> AsyncGenerator[Any, None]:
    """Yield the answer of each broker that responds, starting with the connected brokers."""
    nodes = [each.nodeId for each in network.cluster.brokers()]
    connected = {node for (node, _), connection in network._conns.items() if connection.connected()}
    nodes.sort(key=lambda node: (node not in connected, random.random()))
    for node in nodes:
        # Limit the wait, so that an unresponsive broker leaves time to ask the others.
        seconds = None if node == nodes[-1] else min(network._request_timeout_ms / 4000, 15)
        try:
            async with asyncio.timeout(seconds):
                answer = await network.send(node, request)
        except (KafkaError, OSError):
            continue
        yield answer


async def ask_any(network: Any, request: Any) -> Any:
    async with contextlib.aclosing(_answers(network, request)) as answers:
        async for answer in answers:
            return answer
    raise NoBrokerAnswers


async def metadata_of_each(network: Any, topics: Iterable[str]) -> AsyncGenerator[Any, None]:
    """Yield each broker's metadata, and update the client's broker list. Raises if none answers."""
    request, has_answer = MetadataRequest(list(topics), allow_auto_topic_creation=False), False
    async with contextlib.aclosing(_answers(network, request)) as answers:
        async for answer in answers:
            if answer.brokers:
                has_answer = True
                network.cluster._brokers = {each[0]: BrokerMetadata(*each) for each in answer.brokers}
                yield answer
    if not has_answer:
        raise NoBrokerAnswers


async def metadata(network: Any, topics: Iterable[str] = ()) -> Any:
    async with contextlib.aclosing(metadata_of_each(network, topics)) as answers:
        return await anext(answers)


def _never_create_topics(network: Any) -> None:
    """Stop metadata requests from auto-creating topics. aiokafka has no option for that."""

    async def update(cluster: Any, topics: Iterable[str] | None) -> bool:
        with contextlib.suppress(KafkaError):
            cluster.update_metadata(await metadata(network, topics or ()))
            return True
        return False

    network._metadata_update = update


def offer_assignors(consumer: Any, preferred: Any) -> None:
    """Offer every assignor in one join. aiokafka would join once for each, and cause as many rebalances."""
    coordinator = consumer._coordinator
    send, assignors = coordinator._send_req, {preferred.name: preferred, **_ASSIGNORS}

    async def send_with_all(request: Any) -> Any:
        if isinstance(request, JoinGroupRequest):
            topics = consumer.subscription()
            # Kafka's structs encode themselves through a weak reference, so each must be kept for the call.
            said = {name: each.metadata(topics) for name, each in assignors.items()}
            request._group_protocols = [(name, metadata.encode()) for name, metadata in said.items()]
        return await send(request)

    coordinator._send_req, coordinator._lookup_assignor = send_with_all, assignors.get


def make_commits_last(consumer: Any) -> None:
    """aiokafka has no option for a commit's retention time."""
    coordinator = consumer._coordinator
    send = coordinator._send_req

    async def send_lasting(request: Any) -> Any:
        if isinstance(request, OffsetCommitRequest):
            request._retention_time = OFFSETS_KEPT_MS
        return await send(request)

    coordinator._send_req = send_lasting


async def has_only_our_members(consumer: Any) -> bool:
    """Whether all of the group, with those who are joining it, offer Oxherd's assignor. False if unknown."""
    coordinator = consumer._coordinator
    with contextlib.suppress(KafkaError):
        [(code, _, _, _, _, members, *_)] = (
            await coordinator._send_req(DescribeGroupsRequest([coordinator.group_id]))
        ).groups
        return not code and all(client_id == MEMBER_CLIENT_ID for _, client_id, *_ in members)
    return False


def rejoin(consumer: Any) -> None:
    consumer._coordinator.request_rejoin()


def generation(consumer: Any) -> int:
    """Return the group's generation, which rises by one with each rebalance."""
    return int(consumer._coordinator.generation)


async def committed(consumer: Any, partitions: Iterable[Any]) -> dict[Any, tuple[int, str]]:
    """Offsets with their metadata, which the library's own `committed` drops."""
    found = await consumer._coordinator.fetch_committed_offsets(list(partitions))
    return {partition: (each.offset, each.metadata or "") for partition, each in found.items()}


async def end(client: Any) -> None:
    """Stop a client promptly. aiokafka's `stop` waits for a broker that is down, and leaks tasks when it is
    cancelled.
    """
    is_consumer = isinstance(client, AIOKafkaConsumer)
    if not is_consumer:  # or a call that is under way would open a connection that nobody closes
        client._get_conn = _no_connection
    stopping = asyncio.create_task(client.stop() if is_consumer else client.close())
    try:
        await asyncio.wait([stopping], timeout=STOP_SECONDS)
    finally:
        stopping.cancel()
        if any(await asyncio.gather(stopping, return_exceptions=True)) and is_consumer:
            await _abandon(client)


async def _no_connection(*_: Any, **__: Any) -> None:
    return None


async def _abandon(client: Any) -> None:
    network, fetcher = client._client, client._fetcher
    names = ("_coordination_task", "_heartbeat_task", "_commit_refresh_task")
    tasks = [getattr(client._coordinator, name, None) for name in names]
    tasks += [fetcher._fetch_task, *fetcher._pending_tasks] if fetcher else []
    if running := [task for task in tasks if task and task.cancel()]:
        await asyncio.wait(running, timeout=STOP_SECONDS / 4)
    await asyncio.gather(network.close(), return_exceptions=True)
