"""The ETAs in a queue that has no consumer. AMQP cannot browse, so messages are fetched and put back.

That keeps their order in a classic queue. A quorum queue would count each look as a failed delivery, and
drop the task after 20, so only classic queues are read.
"""

from dataclasses import dataclass
from time import monotonic

from aiormq import exceptions, spec

from oxherd_backends.connections.amqp.link import Link, reason_of
from oxherd_backends.frameworks.celery.etas import Etas, PendingTasks, parse_eta

MOST_PEEKED = 1000
_MOST_BYTES = 32 * 2**20
_TRUSTED_SECONDS = 300


@dataclass(frozen=True)
class _Look:
    etas: Etas
    depth: int
    is_cut_short: bool
    at: float


async def _ignore(_: object) -> None:
    """A message that is not acked goes back when its channel closes."""


class Peeker:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._looks: dict[str, _Look] = {}
        self._is_classic: dict[str, bool] = {}

    def forget(self, queue: str) -> None:
        self._looks.pop(queue, None)

    async def can_read(self, queue: str) -> bool:
        if queue not in self._is_classic:
            self._is_classic[queue] = await self._ask_if_classic(queue)
        return self._is_classic[queue]

    async def _ask_if_classic(self, queue: str) -> bool:
        """AMQP has no question for a queue's type, but RabbitMQ names it in refusing a stream's argument."""
        async with self._link.channel(queue) as channel:
            await channel.basic_qos(prefetch_count=1)
            try:
                await channel.basic_consume(queue, _ignore, arguments={"x-stream-offset": "next"})
            except exceptions.ChannelPreconditionFailed as refusal:
                return "rabbit_classic_queue" in (reason_of(refusal) or "")
        return False

    async def pending(self, queue: str, depth: int, now: int) -> PendingTasks:
        """What could not be read counts as waiting."""
        look = self._looks.get(queue)
        is_current = look and (depth >= look.depth if look.is_cut_short else depth == look.depth)
        if look is None or not is_current or monotonic() - look.at > _TRUSTED_SECONDS:
            if not await self.can_read(queue):
                return PendingTasks(waiting=depth)
            look = self._looks[queue] = await self._look(queue, depth)
        return look.etas.pending(now) + PendingTasks(waiting=max(0, depth - len(look.etas)))

    async def _look(self, queue: str, depth: int) -> _Look:
        """Read up to the first task that has no ETA, since that one needs a pod whatever follows it."""
        etas: list[int | None] = []
        size, last_tag, is_cut_short = 0, None, False
        async with self._link.channel(queue) as channel:
            while len(etas) < depth and not is_cut_short:
                message = await channel.basic_get(queue)
                if not isinstance(message.delivery, spec.Basic.GetOk):
                    break
                headers = message.header.properties.headers or {}
                etas.append(parse_eta(headers.get("eta")))
                size, last_tag = size + len(message.body), message.delivery.delivery_tag
                if "x-delivery-count" in headers:  # it has been declared anew, as a quorum queue
                    self._is_classic[queue] = False
                is_cut_short = (
                    etas[-1] is None
                    or len(etas) >= MOST_PEEKED
                    or size > _MOST_BYTES
                    or not self._is_classic[queue]
                )
            if last_tag:
                await channel.basic_nack(last_tag, multiple=True, requeue=True)
                await channel.queue_declare(queue, passive=True)  # its answer follows their return
        return _Look(Etas(etas), depth if is_cut_short else len(etas), is_cut_short, monotonic())
