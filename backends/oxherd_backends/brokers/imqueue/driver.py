"""imqueue as a broker: a list and a sorted set of delayed messages, on each of some Redis servers."""

import asyncio
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence

from oxherd_backends.brokers.engine import redis_notes
from oxherd_backends.brokers.engine.broker import Broker, Message, Queue, Reader, Receiver
from oxherd_backends.brokers.imqueue import scripts
from oxherd_backends.brokers.imqueue.dead_letters import DeadLetterReader
from oxherd_backends.brokers.imqueue.node_leases import NodeLeases
from oxherd_backends.brokers.imqueue.packets import pack
from oxherd_backends.brokers.imqueue.receiver import ImqueueReceiver
from oxherd_backends.brokers.imqueue.settings import ImqueueSettings
from oxherd_backends.brokers.imqueue.shards import Servers, Shard
from oxherd_backends.connections.redis import health
from oxherd_backends.connections.redis.wire import Part
from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.reliability.outage import Steadiness


class Imqueue(Broker):
    def __init__(self, settings: ServerSettings, options: ImqueueSettings) -> None:
        self._servers = Servers(settings, options.prefix)
        self._options = options
        # A random start spreads the load of producers that send one message and end.
        self._round_robin: defaultdict[str, int] = defaultdict(lambda: random.randrange(2**16))
        self._node_leases: defaultdict[tuple[str, int], NodeLeases] = defaultdict(NodeLeases)
        self._steady: dict[tuple[str, int], Steadiness] = {}

    async def describe(self) -> ServerInfo:
        slots = [shard.slot for shard in self._servers.shards("")]
        servers = await asyncio.gather(*(health.describe(self._servers, slot) for slot in slots))
        blocked = next((server.blocked for server in servers if server.blocked), None)
        hazards = dict.fromkeys(hazard for server in servers for hazard in server.hazards)
        return ServerInfo(servers[0].version, tuple(hazards), blocked)

    async def delete(self, queue: Queue) -> bool:
        await asyncio.gather(
            *(
                shard.command("UNLINK", *shard.all_keys, shard.notes)
                for shard in self._servers.shards(queue.name)
            )
        )
        return True

    async def notes(self, queue: Queue) -> dict[str, str]:
        """Every server has them, since two QueueServers may share only some."""
        shards = self._servers.shards(queue.name)
        found = await asyncio.gather(*(redis_notes.read(each, each.notes, queue.name) for each in shards))
        return {key: text for notes in found for key, text in notes.items()}

    async def write_notes(self, queue: Queue, changes: Mapping[str, str | None]) -> None:
        shards = self._servers.shards(queue.name)
        await asyncio.gather(*(redis_notes.write(each, each.notes, queue.name, changes) for each in shards))

    async def count(self, queue: Queue) -> QueueCounts:
        """Also promotes due messages: a Node process misses timers that expired before it started."""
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

    def _steadiness(self, shard: Shard, queue: Queue) -> Steadiness:
        if (key := (queue.name, shard.slot)) not in self._steady:
            self._steady[key] = Steadiness.for_leases(queue.visibility_ms / 1000)
        return self._steady[key]

    async def _count(self, shard: Shard, queue: Queue) -> list[int]:
        with_node, steadiness = 0, self._steadiness(shard, queue)
        if self._options.safe_delivery:
            with_node = await self._node_leases[queue.name, shard.slot].look(shard, queue.visibility_ms)
        waiting, active, *others = await shard.call(scripts.COUNT, now_ms(), int(steadiness.is_steady))
        steadiness.note_write()
        return [waiting, active + with_node, *others]

    async def send(self, queue: Queue, messages: Sequence[Message]) -> list[str]:
        packed = [pack(each, gzipped=self._options.gzip) for each in messages]
        shards = self._servers.shards(queue.name)
        shares: defaultdict[Shard, list[Part]] = defaultdict(list)
        for message, (_, packet) in zip(messages, packed, strict=True):
            self._round_robin[queue.name] += 1
            shard = shards[self._round_robin[queue.name] % len(shards)]
            shares[shard] += (packet, shard.new_timer() if message.delay_ms else "", message.delay_ms)
        # Connect to all servers first, so that one that is down cannot leave a batch half sent.
        announces = queue.is_provisioned and any(each.delay_ms for each in messages)
        connect = self._servers.announce_expiries if announces else self._servers.route
        await asyncio.gather(*(connect(shard.slot) for shard in shares))
        with health.publishing():
            await asyncio.gather(
                *(shard.call(scripts.SEND, now_ms(), *share) for shard, share in shares.items())
            )
        return [message_id for message_id, _ in packed]

    def receiver(self, queue: Queue, prefetch: int) -> Receiver:
        return ImqueueReceiver(self._servers, queue, self._options.safe_delivery, self._steadiness)

    def dead_letters(self, queue: Queue, prefetch: int) -> Reader:
        return DeadLetterReader(self._servers, queue.name)

    async def close(self) -> None:
        await self._servers.close()
