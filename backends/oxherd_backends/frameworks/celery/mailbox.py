"""Celery's remote control, as `celery inspect` uses it: a question is broadcast, and workers reply."""

import asyncio
import secrets
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from time import monotonic
from typing import Any

from oxherd_backends.frameworks.celery.routes import Route
from oxherd_backends.frameworks.celery.serializers import Body, deserialize, serialize
from oxherd_backends.frameworks.celery.settings import CelerySettings

ANSWER_SECONDS = 1.0


@dataclass(frozen=True)
class Reply:
    ticket: object
    body: Body


@dataclass(frozen=True)
class Answers:
    by_name: dict[str, list[Any]]
    """A name has several answers when several workers were started with it."""
    listeners: int | None
    """How many workers got the question, if the broker tells."""


class Mailbox(ABC):
    def __init__(self, options: CelerySettings) -> None:
        self.exchange = f"{options.control_exchange}.pidbox"
        self.inbox = f"oxherd.reply.{secrets.token_hex(8)}"
        self._serializer = options.serializer
        self._turn = asyncio.Lock()  # a broadcast discards the replies to the one before

    @abstractmethod
    def reply_route(self) -> Route: ...

    @abstractmethod
    async def broadcast(self, question: Body) -> int | None:
        """Return how many workers got it, if the broker tells."""

    @abstractmethod
    async def receive(self, seconds: float) -> list[Reply]:
        """Return the replies that have come, after waiting at most so long for one."""

    async def tell(self, name: str, method: str) -> None:
        """Send one worker a command that has no reply."""
        command = {"method": method, "arguments": {}, "destination": [name]}
        async with self._turn:
            await self.broadcast(serialize(command, self._serializer))

    async def ask(self, method: str, names: Collection[str] | None = None, expected: int = 0) -> Answers:
        """Ask all workers, or the `expected` number that have these names."""
        async with self._turn:
            return await self._ask(method, names, expected)

    async def _ask(self, method: str, names: Collection[str] | None, expected: int) -> Answers:
        ticket, route = secrets.token_hex(8), self.reply_route()
        question = {
            "method": method,
            "arguments": {"safe": True} if method == "active" else {},  # without the tasks' arguments
            "destination": names and list(names),
            "ticket": ticket,
            "reply_to": {"exchange": route.exchange, "routing_key": route.key},
        }
        listeners = await self.broadcast(serialize(question, self._serializer))
        awaited = expected if names else listeners
        by_name: dict[str, list[Any]] = defaultdict(list)
        received, deadline = 0, monotonic() + ANSWER_SECONDS
        while (awaited is None or received < awaited) and (left := deadline - monotonic()) > 0:
            for reply in await self.receive(left):
                if reply.ticket == ticket:
                    received += 1
                    if isinstance(answer := deserialize(reply.body), dict):
                        for name, value in answer.items():
                            by_name[str(name)].append(value)
        return Answers(dict(by_name), listeners)
