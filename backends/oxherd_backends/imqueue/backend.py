"""imqueue as a broker: a list and a sorted set of delayed messages, on each of some Redis servers."""

import asyncio
import random
from collections import defaultdict
from collections.abc import Sequence

from oxherd_backends.brokers.backend import BrokerBackend
from oxherd_backends.brokers.broker import Broker, Inbox, Message, Queue
from oxherd_backends.clock import now_ms
from oxherd_backends.imqueue import scripts
from oxherd_backends.imqueue.dead_letters import DeadLetters
from oxherd_backends.imqueue.inbox import ImqueueInbox
from oxherd_backends.imqueue.node_leases import NodeLeases
from oxherd_backends.imqueue.packets import pack
from oxherd_backends.imqueue.settings import ImqueueSettings
from oxherd_backends.imqueue.shards import Servers, Shard
from oxherd_backends.redis import info
from oxherd_backends.redis.wire import Part
from oxherd_backends.seam import Backend, QueueCounts, ServerInfo
from oxherd_backends.settings import ServerSettings


def open_imqueue(settings: ServerSettings) -> Backend:
    options = settings.backend_options(ImqueueSettings)
    return BrokerBackend(Imqueue(settings, options), settings, options)


class Imqueue(Broker):
    def __init__(self, settings: ServerSettings, options: ImqueueSettings) -> None:
        self._servers = Servers(settings, options.prefix)
        self._options = options
        # A random start spreads the load of producers that send one message and end.
        self._turns: defaultdict[str, int] = defaultdict(lambda: random.randrange(2**16))
        self._node_leases: defaultdict[tuple[str, int], NodeLeases] = defaultdict(NodeLeases)

    async def describe(self) -> ServerInfo:
        servers = await asyncio.gather(*map(info.describe, self._servers.shards("")))
        hazards = dict.fromkeys(hazard for server in servers for hazard in server.hazards)
        return ServerInfo(servers[0].version, tuple(hazards))

    async def provision(self, queue: Queue) -> None:
        """Its keys exist while they hold something."""

    async def delete(self, queue: Queue) -> None:
        await asyncio.gather(
            *(shard.command("UNLINK", *shard.all_keys) for shard in self._servers.shards(queue.name))
        )

    async def count(self, queue: Queue) -> QueueCounts:
        """It promotes what is due: a Node process that starts after a timer has expired never would."""
        rows = await asyncio.gather(*(self._count(each, queue) for each in self._servers.shards(queue.name)))
        waiting, active, delayed, due, dead, due_times = zip(*rows, strict=True)
        return QueueCounts(
            waiting=sum(waiting),
            active=sum(active),
            delayed=sum(delayed),
            due=sum(due),
            dead_lettered=sum(dead),
            next_due_at=min((at for at in due_times if at >= 0), default=None),
        )

    async def _count(self, shard: Shard, queue: Queue) -> list[int]:
        with_node = 0
        if self._options.safe_delivery:
            with_node = await self._node_leases[queue.name, shard.slot].look(shard, queue.visibility_ms)
        waiting, active, *others = await shard.call(scripts.COUNT, now_ms())
        return [waiting, active + with_node, *others]

    async def send(self, queue: Queue, messages: Sequence[Message]) -> list[str]:
        packed = [pack(each, gzipped=self._options.gzip) for each in messages]
        shards = self._servers.shards(queue.name)
        shares: defaultdict[Shard, list[Part]] = defaultdict(list)
        for message, (_, packet) in zip(messages, packed, strict=True):
            self._turns[queue.name] += 1
            shard = shards[self._turns[queue.name] % len(shards)]
            shares[shard] += (packet, shard.new_timer() if message.delay_ms else "", message.delay_ms)
        # Connecting to all of them first keeps a server that is away from leaving half a batch sent.
        announces = queue.is_ours and any(each.delay_ms for each in messages)
        connect = self._servers.announce_expiries if announces else self._servers.route
        await asyncio.gather(*(connect(shard.slot) for shard in shares))
        await asyncio.gather(*(shard.call(scripts.SEND, now_ms(), *share) for shard, share in shares.items()))
        return [message_id for message_id, _ in packed]

    def inbox(self, queue: Queue, prefetch: int) -> Inbox:
        return ImqueueInbox(self._servers, queue, self._options.safe_delivery)

    def dead_letters(self, queue: Queue, prefetch: int) -> Inbox:
        return DeadLetters(self._servers, queue.name)

    async def close(self) -> None:
        await self._servers.close()
