"""Reading keys as pieces, about a megabyte at a time, however large the jobs and the queues are."""

from collections.abc import AsyncIterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from oxherd_backends.bullmq.redis.backups.keys import Prefix
from oxherd_backends.bullmq.redis.backups.records import Piece
from oxherd_backends.connections.redis.pipeline import Command, Pipeline
from oxherd_backends.contract.errors import BackendError
from oxherd_backends.helpers.batches import batches
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.text import text_of

_BYTES_AT_ONCE = 2**20
_KEYS_AT_ONCE = 500
_MOST_IN_A_PAGE = 10_000
_SAMPLES = 64  # more than a job has fields, so that its data is always measured
_WHOLE: dict[bytes, tuple[Any, ...]] = {
    b"none": ("EXISTS",),
    b"string": ("GET",),
    b"hash": ("HGETALL",),
    b"set": ("SMEMBERS",),
    b"list": ("LRANGE", 0, -1),
    b"zset": ("ZRANGE", 0, -1, "WITHSCORES"),
}
_LENGTH = {b"hash": "HLEN", b"set": "SCARD", b"list": "LLEN", b"zset": "ZCARD"}


class _Key(NamedTuple):
    key: bytes
    kind: bytes
    expires_at: int | None
    size: int

    def read(self) -> Command:
        command, *arguments = _WHOLE[self.kind]
        return command, self.key, *arguments


def _values(kind: bytes, reply: Any) -> list[Any]:
    if kind == b"none" or reply is None:
        return []
    if kind == b"string":
        return [reply]
    if kind == b"zset":
        return [part for member, score in reply for part in (score, member)]
    return list(chain.from_iterable(reply.items()) if isinstance(reply, dict) else reply)


class KeyReader:
    """A key that changes while it is read may come out wrong. The caller then reads it again."""

    def __init__(self, pipeline: Pipeline, prefix: Prefix) -> None:
        self._pipeline = pipeline
        self._prefix = prefix

    async def read(self, keys: Sequence[bytes]) -> AsyncIterator[list[Piece]]:
        for some in batches(keys, _KEYS_AT_ONCE):
            batch: list[_Key] = []
            size = 0
            for key in await self._inspect(some):
                if key.size > _BYTES_AT_ONCE and key.kind in _LENGTH:
                    async for piece in self._in_pages(key):
                        yield [piece]
                    continue
                batch.append(key)
                if (size := size + key.size) > _BYTES_AT_ONCE:
                    yield await self._whole(batch)
                    batch, size = [], 0
            if batch:
                yield await self._whole(batch)

    async def _inspect(self, keys: Sequence[bytes]) -> list[_Key]:
        questions: list[Command] = []
        for key in keys:
            questions += [("TYPE", key), ("PTTL", key), ("MEMORY", "USAGE", key, "SAMPLES", _SAMPLES)]
        replies, now = await self._pipeline.run(questions), now_ms()
        found = []
        for key, kind, left, size in zip(keys, replies[::3], replies[1::3], replies[2::3], strict=True):
            if kind not in _WHOLE:
                raise BackendError(f"the key {text_of(key)} is a {text_of(kind)}, which is not BullMQ's")
            found.append(_Key(key, kind, now + left if left >= 0 else None, size or 0))
        return found

    def _piece(self, key: _Key, reply: Any, is_first: bool = True) -> Piece:
        return Piece(
            *self._prefix.split(key.key), key.kind, key.expires_at, is_first, _values(key.kind, reply)
        )

    async def _whole(self, keys: Sequence[_Key]) -> list[Piece]:
        replies = await self._pipeline.run([key.read() for key in keys])
        return [self._piece(key, reply) for key, reply in zip(keys, replies, strict=True)]

    async def _in_pages(self, key: _Key) -> AsyncIterator[Piece]:
        ask = self._pipeline.command
        length = await ask(_LENGTH[key.kind], key.key)
        count = max(1, min(_MOST_IN_A_PAGE, length * _BYTES_AT_ONCE // key.size))
        if key.kind in (b"list", b"zset"):
            command, _, _, *options = _WHOLE[key.kind]
            for start in range(0, length or 1, count):
                yield self._piece(
                    key, await ask(command, key.key, start, start + count - 1, *options), not start
                )
            return
        command, cursor = "HSCAN" if key.kind == b"hash" else "SSCAN", b""
        while cursor != b"0":
            is_first = not cursor
            cursor, page = await ask(command, key.key, cursor or 0, "COUNT", count)
            yield self._piece(key, page, is_first)
