"""Dead letters: a list on each server, of a line of JSON about the failure and then the packet as it was."""

import json
from collections import Counter
from collections.abc import Sequence

from oxherd_backends.brokers.engine.broker import REASON_HEADER, Message, Reader, Received, short_reason
from oxherd_backends.brokers.imqueue.packets import UNREADABLE, Unreadable, unpack
from oxherd_backends.brokers.imqueue.shards import Servers, Shard
from oxherd_backends.helpers.clock import now_ms


def letter_of(packet: bytes, reason: str) -> bytes:
    return b"%b\n%b" % (json.dumps({"failedAt": now_ms(), "reason": short_reason(reason)}).encode(), packet)


def _read(shard: Shard, letter: bytes) -> Received:
    line, _, packet = letter.partition(b"\n")
    failure = json.loads(line)
    try:
        message, _ = unpack(packet)
    except Unreadable:
        message = Message(packet, {"content-type": UNREADABLE})
    message.headers = {**message.headers, REASON_HEADER: failure["reason"]}
    return Received(message, 1, failure["failedAt"], (shard, letter))


class DeadLetterReader(Reader):
    """Reads dead letters without removing them, so that none is lost if the reader dies."""

    def __init__(self, servers: Servers, queue: str) -> None:
        self._servers = servers
        self._queue = queue
        self._passed: Counter[int] = Counter()

    async def receive(self, limit: int) -> Sequence[Received]:
        for shard in self._servers.shards(self._queue):
            start = self._passed[shard.slot]
            if letters := await shard.command("LRANGE", shard.dead, start, start + limit - 1):
                self._passed[shard.slot] += len(letters)
                return [_read(shard, letter) for letter in letters]
        return []

    async def ack(self, received: Received) -> None:
        shard, letter = received.receipt
        await shard.command("LREM", shard.dead, 1, letter)
        self._passed[shard.slot] -= 1
