"""Messages between the worker and one of its child processes. Both ends are the same program and user."""

import asyncio
import pickle
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from oxherd_backends.contract.consuming import Delivery


@dataclass(slots=True, eq=False)
class PortableDelivery(Delivery):
    """A delivery that can be sent to a child process, without the backend's handle.

    `index` is its position in the call.
    """

    index: int
    # Without `field()`, the properties that these replace would be their defaults.
    group: str | None = field()
    headers: Mapping[str, str] = field()
    content_type: str = field()

    @classmethod
    def of(cls, job: Delivery, index: int) -> Self:
        stored = (job.queue, job.id, job.name, job.body, job.attempt, job.added_at)
        return cls(*stored, None, index, job.group, job.headers, job.content_type)


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def over(cls, link: socket.socket) -> Self:
        return cls(*await asyncio.open_unix_connection(sock=link))

    def send(self, *message: Any) -> None:
        if not self._writer.is_closing():
            content = pickle.dumps(message)
            self._writer.writelines([len(content).to_bytes(8), content])

    async def receive(self) -> Any:
        """None once the other end has gone."""
        try:
            length = int.from_bytes(await self._reader.readexactly(8))
            return pickle.loads(await self._reader.readexactly(length))
        except (EOFError, OSError):
            return None

    def close(self) -> None:
        self._writer.close()
