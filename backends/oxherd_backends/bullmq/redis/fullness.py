"""Whether Redis is out of memory, for a worker that goes on all the same."""

import math
import time

from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.contract.errors import BackendError, OutOfMemory

_ANSWER_LASTS = 0.1


class Fullness:
    def __init__(self, space: Keyspace) -> None:
        self._space = space
        self._is_full = False
        self._asked_at = -math.inf

    async def is_full(self) -> bool:
        if (now := time.monotonic()) - self._asked_at > _ANSWER_LASTS:
            self._asked_at = now
            try:
                # It writes nothing, but a full Redis refuses it. Unlike INFO, it needs no further right.
                await self._space.command("SETRANGE", self._space.base + "oxherd-nothing", 0, "")
                self._is_full = False
            except BackendError as error:  # the caller's own command will meet any other
                self._is_full = isinstance(error, OutOfMemory)
        return self._is_full
