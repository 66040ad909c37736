"""Starting and ending aiokafka's clients. All that reaches into the library's private parts is here."""

import asyncio
import contextlib
from collections.abc import Iterable
from typing import Any

from aiokafka import AIOKafkaConsumer  # type: ignore[import-untyped]
from aiokafka.errors import KafkaError  # type: ignore[import-untyped]
from aiokafka.protocol.metadata import MetadataRequest  # type: ignore[import-untyped]

STOP_SECONDS = 0.8


async def start(client: Any) -> None:
    """For a producer or a consumer, which is ended if it cannot start."""
    _never_create_topics(client._client if isinstance(client, AIOKafkaConsumer) else client.client)
    try:
        await client.start()
    except BaseException:
        await end(client)
        raise


def _never_create_topics(network: Any) -> None:
    """The library lets a broker create each topic that it asks about, and has no option against that."""

    async def update(cluster: Any, topics: Iterable[str] | None) -> bool:
        request = MetadataRequest(list(topics or ()), allow_auto_topic_creation=False)
        for broker in network.cluster.brokers():
            with contextlib.suppress(KafkaError):
                if (answer := await network.send(broker.nodeId, request)).brokers:
                    cluster.update_metadata(answer)
                    return True
        return False

    network._metadata_update = update


async def end(client: Any) -> None:
    """`stop` alone waits for a broker that is away, and leaves tasks behind when it is cut short."""
    stopping = asyncio.create_task(client.stop())
    try:
        await asyncio.wait([stopping], timeout=STOP_SECONDS)
    finally:
        stopping.cancel()
        if any(await asyncio.gather(stopping, return_exceptions=True)):
            await _abandon(client)


async def _abandon(client: Any) -> None:
    if isinstance(client, AIOKafkaConsumer):
        network, fetcher = client._client, client._fetcher
        names = ("_coordination_task", "_heartbeat_task", "_commit_refresh_task")
        tasks = [getattr(client._coordinator, name, None) for name in names]
        tasks += [fetcher._fetch_task, *fetcher._pending_tasks] if fetcher else []
    else:
        network, tasks = client.client, [client._sender.sender_task]
    if running := [task for task in tasks if task and task.cancel()]:
        await asyncio.wait(running, timeout=STOP_SECONDS / 4)
    await asyncio.gather(network.close(), return_exceptions=True)
