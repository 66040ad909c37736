"""Remote control on Redis: a question is published on a channel, and replies are pushed on a list."""

import asyncio
import base64
import contextlib
import json
from collections.abc import Sequence
from itertools import chain

from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.contract.errors import BackendError
from oxherd_backends.frameworks.celery.mailbox import Audience, Mailbox, Reply
from oxherd_backends.frameworks.celery.redis.layout import Layout, envelope
from oxherd_backends.frameworks.celery.routes import Route
from oxherd_backends.frameworks.celery.serializers import Body
from oxherd_backends.frameworks.celery.settings import CelerySettings
from oxherd_backends.frameworks.engine.scripts import load_script

_POLL_SECONDS, _KEPT_SECONDS, _REPLIES_A_POLL = 0.02, 60, 1000
_BROADCAST = load_script(__file__, "broadcast")


class RedisMailbox(Mailbox):
    def __init__(self, redis: Keyspace, layout: Layout, options: CelerySettings) -> None:
        super().__init__(options)
        self.reply_to["exchange"] = self.inbox
        self._redis = redis
        self._layout = layout
        self._list = layout.list_for(self.inbox, 0)
        self._keys = [layout.bindings(self.inbox), self._list]
        self._has_keys = False
        self._channels = layout.channels(self.exchange)
        self.channels = len(self._channels)

    async def broadcast(self, questions: Sequence[Body]) -> list[Audience]:
        headers, route = {"clock": 1, "expires": 0}, Route(self.exchange, "")
        messages = (envelope(question, headers, route, priority=0) for question in questions)
        sizes, has_outsiders = await self._redis.run(
            _BROADCAST,
            [*self._keys, self._layout.bindings(self.exchange)],
            *(self._layout.sep.join([self.inbox, "", self.inbox]), _KEPT_SECONDS, self._layout.database),
            *chain.from_iterable(zip(self._channels, messages, strict=True)),
        )
        self._has_keys |= any(sizes)
        return [Audience(sizes[0]), *(Audience(size, bool(has_outsiders)) for size in sizes[1:])]

    async def receive(self, seconds: float) -> list[Reply]:
        await asyncio.sleep(min(seconds, _POLL_SECONDS))  # a blocking pop would need its own connection
        replies = []
        for stored in await self._redis.command("RPOP", self._list, _REPLIES_A_POLL) or ():
            with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
                message = json.loads(stored)
                body = Body(base64.b64decode(message["body"]), message["content-type"])
                replies.append(Reply(message["headers"]["ticket"], body))
        return replies

    async def close(self) -> None:
        if self._has_keys:
            with contextlib.suppress(BackendError, TimeoutError):
                await asyncio.wait_for(self._redis.command("DEL", *self._keys), 1)
