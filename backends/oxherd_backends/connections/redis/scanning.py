"""Reading a large key of Redis, or its list of keys, a page at a time."""

import re
from collections.abc import AsyncIterator, Sequence
from typing import Any, Protocol

from oxherd_backends.connections.redis.wire import Part
from oxherd_backends.contract.errors import BackendError, Unavailable

KEYS_AT_ONCE = 1000
VALUES_AT_ONCE = 100
"""The page size for users' values, which may be large."""


class Commands(Protocol):
    async def command(self, *parts: Part) -> Any: ...


async def _pages(
    redis: Commands, start: Sequence[Part], options: Sequence[Part]
) -> AsyncIterator[list[bytes]]:
    """An entry that exists throughout a scan is returned at least once."""
    cursor = b""
    while cursor != b"0":
        cursor, page = await redis.command(*start, cursor or 0, *options)
        yield page


def scan(redis: Commands, command: str, key: Part, *options: Part) -> AsyncIterator[list[bytes]]:
    return _pages(redis, (command, key), options)


def keys(
    redis: Commands, start: str, rest: bytes, *options: Part, count: int = KEYS_AT_ONCE
) -> AsyncIterator[list[bytes]]:
    """Pages of the keys that begin with the text `start`, and go on as the pattern `rest`."""
    pattern = re.sub(rb"[][*?\\]", rb"\\\g<0>", start.encode()) + rest
    return _pages(redis, ("SCAN",), ("MATCH", pattern, "COUNT", count, *options))


async def members(space: Commands, command: str, key: Part) -> list[bytes]:
    """Return the members of a set (SSCAN) or sorted set (ZSCAN), or a hash's fields (HSCAN), once each."""

    async def read(stride: int, *options: Part) -> list[bytes]:
        pages = scan(space, command, key, *options)
        return list({member: None async for page in pages for member in page[::stride]})

    if command != "HSCAN":
        return await read(1 if command == "SSCAN" else 2, "COUNT", KEYS_AT_ONCE)
    try:
        return await read(1, "COUNT", KEYS_AT_ONCE, "NOVALUES")
    except Unavailable:
        raise
    except BackendError:  # before Redis 7.4
        return await read(2, "COUNT", VALUES_AT_ONCE)


async def ranges(space: Commands, command: str, key: Part, size: int) -> AsyncIterator[list[bytes]]:
    """A list (LRANGE) or a sorted set (ZRANGE) in order. A change meanwhile can repeat or hide an entry."""
    start = 0
    while page := await space.command(command, key, start, start + size - 1):
        yield page
        if len(page) < size:
            break
        start += size
