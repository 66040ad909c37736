"""Delayed messages. Only the first message of a queue can expire, so each delay queue has one fixed TTL.

The TTLs double from one queue to the next, and a message goes through those that add up to its delay,
shortest first. Its routing key lists them. Each but the last is a relay, which dead-letters to a topic
exchange that picks the next. RabbitMQ does all this by itself, with no worker running.

These queues never expire. RabbitMQ deletes an expired queue with its contents, and neither publishing to a
quorum queue nor declaring it again counts as using it.
"""

import contextlib
import itertools
import logging
import math
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

from oxherd_backends.brokers.engine.broker import Queue
from oxherd_backends.brokers.rabbitmq.management import Management
from oxherd_backends.brokers.rabbitmq.properties import DELAY_HEADER, received_of
from oxherd_backends.connections.amqp.link import Link
from oxherd_backends.contract.errors import BackendError, InvalidJob, QueueDenied, QueueMissing
from oxherd_backends.helpers.clock import now_ms

log = logging.getLogger(__name__)

SHORTEST_STEP_MS = 125
TRUSTED_SECONDS = 5
"""For how long what was declared is taken to be there still."""
# Peeking counts as a delivery, and only a queue with a delivery limit requeues at the front.
MANY_DELIVERIES = 2**31 - 1
AFTER_A_FAILURE_MS, AFTER_A_DENIAL_MS = 5000, 60_000
LONGEST_DELAYED_NAME = 255 - len(".delay.2097152000ms.p255.relay")
"""The longest queue name that leaves room for the name of any delay queue."""
# A relay is also an exchange, and the client library takes no exchange name of over 127 characters.
_LONGEST_RELAYED_NAME = LONGEST_DELAYED_NAME - 128
# A delay queue without "ms" in its name was made by an earlier release, and expires.
_SUFFIX = re.compile(r"\.delay\.(\d+)(ms(\.p\d+)?(\.relay)?)?")


def passing_on_to(queue: str) -> dict[str, Any]:
    """Return the arguments of a quorum queue that dead-letters to `queue`.

    It keeps a message until the target has it only if both options in `safely` are set.
    """
    safely = {"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"}
    return {
        "x-queue-type": "quorum",
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": queue,
        **safely,
    }


def steps_of(delay_ms: int) -> list[int]:
    """The TTLs that add up to a delay, shortest first."""
    units = math.ceil(delay_ms / SHORTEST_STEP_MS)
    return [SHORTEST_STEP_MS << bit for bit in range(units.bit_length()) if units >> bit & 1]


def _arguments(queue: str, name: str, length_ms: int) -> dict[str, Any]:
    arguments = passing_on_to(queue) | {"x-message-ttl": length_ms}
    if name.endswith(".relay"):  # the message keeps its routing key
        del arguments["x-dead-letter-routing-key"]
        arguments["x-dead-letter-exchange"] = name
    return arguments


def rounded_delay(delay_ms: int) -> int:
    """Round a delay up to two significant digits, for when each distinct delay needs its own queue."""
    step: int = 10 ** max(2, len(str(delay_ms)) - 2)
    return math.ceil(delay_ms / step) * step


def _length_of(queue: str, listed: Mapping[str, Any]) -> int | None:
    """Return the delay if `listed` is one of this queue's delay queues, by its name and its arguments."""
    name, arguments = listed["name"], listed.get("arguments") or {}
    if not (name.startswith(queue) and (match := _SUFFIX.fullmatch(name, len(queue)))):
        return None
    ours = _arguments(queue, name, int(match[1]))
    return int(match[1]) if all(arguments.get(key) == value for key, value in ours.items()) else None


class Delays:
    def __init__(self, link: Link, management: Management) -> None:
        self._link = link
        # Peeking has its own connection, which RabbitMQ closes if the queue has no leader.
        self._looking = Link(link.settings)
        self._management = management
        # For each delay queue: when to look at it again, and when its first message is due.
        self._heads: dict[str, tuple[int, int | None]] = {}
        self._counted: set[str] = set()
        self._declared: dict[object, float] = {}
        self._without_relays: dict[str, float] = {}

    async def route(self, queue: str, delay_ms: int, priority: int | None) -> tuple[str, str]:
        """Declare what a delay needs, and return the exchange and the routing key to publish with."""
        if not delay_ms:
            return "", queue
        if len(queue) > LONGEST_DELAYED_NAME:
            raise InvalidJob(f"the name of queue {queue} leaves no room for the names of its delay queues")
        may_relay = len(queue) <= _LONGEST_RELAYED_NAME and time.monotonic() > self._without_relays.get(
            queue, 0
        )
        if len(steps := steps_of(delay_ms)) > 1 and may_relay:
            try:
                return await self._lay_out(queue, steps, priority)
            except QueueDenied as denial:
                if queue not in self._without_relays:
                    log.warning("delays are rounded up by as much as a tenth, since %s", denial)
                self._without_relays[queue] = time.monotonic() + AFTER_A_DENIAL_MS / 1000
        return await self._lay_out(queue, steps if len(steps) == 1 else [rounded_delay(delay_ms)], priority)

    def forget(self) -> None:
        self._declared.clear()

    async def _lay_out(self, queue: str, steps: list[int], priority: int | None) -> tuple[str, str]:
        # A message of a higher priority would overtake the others, so each priority has its own queues.
        lane = f".p{priority}" if priority else ""
        names = [f"{queue}.delay.{step}ms{lane}.relay" for step in steps]
        names[-1] = names[-1].removesuffix(".relay")
        if len(steps) == 1:
            await self._declare(queue, [(names[0], steps[0], None)])
            return "", names[0]
        words = ["start", *map(str, steps[:-1]), f"last{steps[-1]}"]
        entrance = f"{queue}.delay.start{lane}"
        patterns = [f"#.{before}.{word}.#" for before, word in itertools.pairwise(words)]
        bindings = zip([entrance, *names[:-1]], patterns, strict=True)
        await self._declare(queue, list(zip(names, steps, bindings, strict=True)))
        return entrance, ".".join(words)

    async def _declare(self, queue: str, stages: Sequence[tuple[str, int, tuple[str, str] | None]]) -> None:
        """Each stage is a delay queue's name and TTL, and the exchange and the pattern that lead to it."""
        now = time.monotonic()
        if not (new := [stage for stage in stages if now > self._declared.get(stage, 0)]):
            return
        async with self._link.channel(queue) as channel:
            await channel.queue_declare(queue, passive=True)
            for name, length_ms, binding in new:
                arguments = _arguments(queue, name, length_ms) | {"x-delivery-limit": MANY_DELIVERIES}
                await channel.queue_declare(name, durable=True, arguments=arguments)
                if binding:  # the exchange goes when the last queue behind it is deleted
                    await channel.exchange_declare(
                        binding[0], exchange_type="topic", durable=True, auto_delete=True
                    )
                    await channel.queue_bind(name, *binding)
        self._declared |= dict.fromkeys(new, time.monotonic() + TRUSTED_SECONDS)

    async def names(self, queue: str) -> list[str]:
        listing = await self._management.delay_queues(fresh=True)
        return [each["name"] for each in listing or () if _length_of(queue, each)]

    async def keep(self, queue: Queue) -> None:
        """Keep an earlier release's delay queues from expiring, by peeking at them as counting does."""
        self._counted.add(queue.name)
        await self.count(queue)

    async def count(self, queue: Queue) -> tuple[int | None, int | None]:
        """How many are delayed, and when the first is due."""
        # An earlier release's delay queue forwards a message after 20 peeks, so a one-off count does not
        # peek.
        is_watched = queue.name in self._counted
        self._counted.add(queue.name)
        if (listing := await self._management.delay_queues()) is None:
            if is_watched and queue.is_provisioned and queue.retry_delay_ms:
                length = rounded_delay(queue.retry_delay_ms)  # the only one that is known without a listing
                await self._first_due_at(f"{queue.name}.delay.{length}", length, rest_ms=length + 300_000)
            return None, None
        delayed, times = 0, []
        for each in listing:
            if each.get("messages") and (length_ms := _length_of(queue.name, each)):
                delayed += each["messages"]
                if is_watched or "x-expires" not in each["arguments"]:
                    times.append(await self._first_due_at(each["name"], length_ms))
        return delayed, min(filter(None, times), default=None)

    async def _first_due_at(self, name: str, length_ms: int, rest_ms: int = 0) -> int | None:
        """Peek for the first message's due time.

        A peek also restarts the queue's `x-expires`, which is longer than the delay of any message in it.
        """
        look_at, due_at = self._heads.get(name, (0, None))
        if (now := now_ms()) < look_at:
            return due_at
        try:
            due_at = await self._peek(name, length_ms)
            self._heads[name] = min(due_at, now + length_ms) if due_at else now + rest_ms, due_at
        except BackendError as error:  # the count stands without it
            pause_ms = AFTER_A_DENIAL_MS if isinstance(error, QueueDenied) else AFTER_A_FAILURE_MS
            self._heads[name] = now_ms() + pause_ms, None
        return self._heads[name][1]

    async def _peek(self, name: str, length_ms: int) -> int | None:
        with contextlib.suppress(QueueMissing):
            async with self._looking.channel(name) as channel:
                first = await channel.basic_get(name)
                if first.delivery_tag:
                    await channel.basic_reject(first.delivery_tag, requeue=True)
                    delay_ms = (first.header.properties.headers or {}).get(DELAY_HEADER)
                    whole = delay_ms if isinstance(delay_ms, int) else length_ms
                    return (received_of(first).sent_at or now_ms()) + whole
        return None

    async def close(self) -> None:
        await self._looking.close()
