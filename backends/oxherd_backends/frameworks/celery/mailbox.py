"""Celery's remote control, as `celery inspect` uses it: a question is broadcast, and workers reply."""

import asyncio
import secrets
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any, NamedTuple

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


class Audience(NamedTuple):
    """The workers that got a question on one channel."""

    size: int | None = None
    """None if the broker does not tell."""
    has_outsiders: bool = False
    """Whether some of them may belong to another application, and so cannot reply to us."""


class Mailbox(ABC):
    channels = 1
    """On how many channels workers may listen. One worker can listen on several."""

    def __init__(self, options: CelerySettings) -> None:
        self.exchange = f"{options.control_exchange}.pidbox"
        self.inbox = f"oxherd.reply.{secrets.token_hex(8)}"
        self.reply_to = {"exchange": "", "routing_key": self.inbox}
        self._serializer = options.serializer
        self._turn = asyncio.Lock()  # a broadcast discards the replies to the one before

    @abstractmethod
    async def broadcast(self, questions: Sequence[Body]) -> list[Audience]:
        """Send one question on each channel."""

    @abstractmethod
    async def receive(self, seconds: float) -> list[Reply]:
        """Return the replies that have come, after waiting at most so long for one."""

    async def tell(self, name: str, method: str) -> None:
        """Send one worker a command that has no reply."""
        command = {"method": method, "arguments": {}, "destination": [name]}
        async with self._turn:
            await self.broadcast([serialize(command, self._serializer)] * self.channels)

    async def ask(self, method: str, names: Collection[str] | None = None, expected: int = 0) -> Answers:
        """Ask all workers, or the `expected` number that have these names."""
        question = {
            "method": method,
            "arguments": {"safe": True} if method == "active" else {},  # without the tasks' arguments
            "destination": names and list(names),
            "reply_to": self.reply_to,
        }
        tickets = [secrets.token_hex(8) for _ in range(self.channels)]
        questions = [serialize(question | {"ticket": ticket}, self._serializer) for ticket in tickets]
        async with self._turn:
            replies = _Replies(tickets, await self.broadcast(questions))
            deadline = monotonic() + ANSWER_SECONDS
            while (left := deadline - monotonic()) > 0:
                if replies.workers >= expected if names else replies.are_complete:
                    break
                for reply in await self.receive(left):
                    replies.add(reply)
        return replies.answers()


class _Replies:
    """The replies to one question. Its ticket tells on which channel a worker got it."""

    def __init__(self, tickets: list[str], audiences: list[Audience]) -> None:
        self._tickets = tickets
        self._audiences = audiences
        self._received = [0] * len(tickets)
        self._by_channel: list[dict[str, list[Any]]] = [defaultdict(list) for _ in tickets]
        self._by_name: dict[str, list[Any]] = {}
        self._repeats = 0

    @property
    def workers(self) -> int:
        return sum(self._received) - self._repeats

    @property
    def are_complete(self) -> bool:
        pairs = zip(self._audiences, self._received, strict=True)
        return all(audience.size is not None and received >= audience.size for audience, received in pairs)

    def add(self, reply: Reply) -> None:
        if reply.ticket not in self._tickets:
            return
        channel = self._tickets.index(reply.ticket)
        self._received[channel] += 1
        answer = deserialize(reply.body)
        for name, value in answer.items() if isinstance(answer, dict) else ():
            (values := self._by_channel[channel][str(name)]).append(value)
            if len(values) > len(self._by_name.get(str(name), ())):
                self._by_name[str(name)] = list(values)
            else:
                self._repeats += 1

    def answers(self) -> Answers:
        listeners = -self._repeats
        for audience, received in zip(self._audiences, self._received, strict=True):
            if audience.size is None:
                return Answers(self._by_name, None)
            listeners += received if audience.has_outsiders else audience.size
        return Answers(self._by_name, listeners)
