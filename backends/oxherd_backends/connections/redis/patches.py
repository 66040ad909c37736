"""All use of redis-py's private parts."""

import asyncio
from collections.abc import Mapping
from typing import Any, cast

import redis.asyncio


class Handshake(redis.asyncio.Connection):
    """It connects with our TLS context, logs in, and then gives up its socket."""

    def __init__(self, tls: Mapping[str, Any], **options: Any) -> None:
        super().__init__(**options)
        self._tls = tls

    def _connection_arguments(self) -> Mapping[str, Any]:
        return {**super()._connection_arguments(), **self._tls}

    async def disconnect(self, *arguments: Any, **options: Any) -> None:
        # redis-py calls this when a step fails or is cancelled. An orderly end of TLS waits for the server,
        # and the loop may close before it answers.
        if self._writer:
            self._writer.transport.abort()
        await super().disconnect(*arguments, **options)

    def give_up_writer(self) -> asyncio.StreamWriter:
        writer, self._writer = cast(asyncio.StreamWriter, self._writer), None
        return writer
