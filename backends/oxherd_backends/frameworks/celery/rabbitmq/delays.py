"""Delaying a task for a quorum queue in the broker, with Celery's native delayed delivery.

The worker of such a queue has a fixed prefetch count, so a task that it held until an ETA would take a slot.
"""

import logging
import math
from datetime import timedelta

from aiormq import exceptions

from oxherd_backends.connections.amqp.link import Link
from oxherd_backends.contract.errors import QueueDenied
from oxherd_backends.frameworks.celery.rabbitmq.peeking import Peeker
from oxherd_backends.frameworks.celery.routes import DELAY_BITS, DELAYED_DELIVERY, Route, delayed_key

log = logging.getLogger(__name__)
_ENTRANCE = f"celery_delayed_{DELAY_BITS - 1}"


def delayed_route(queue: str, delay: timedelta) -> Route:
    """The task keeps its ETA, which covers what is left of a delay that has too many bits."""
    seconds = min(math.ceil(delay.total_seconds()), 2**DELAY_BITS - 1)
    return Route(_ENTRANCE, ".".join([*f"{seconds:0{DELAY_BITS}b}", delayed_key(queue)]))


async def prepare_delays(link: Link, peeker: Peeker, queue: str) -> bool:
    """Return whether `delayed_route` leads to the queue.

    It needs a binding of our own: the application's keys are unknown while no worker runs, and a direct
    exchange gets no binding from Celery.
    """
    try:
        if await peeker.can_read(queue):  # a classic queue
            return False
        async with link.channel(queue) as channel:
            try:
                await channel.exchange_declare(_ENTRANCE, passive=True)
            except exceptions.ChannelNotFoundEntity:  # workers declare it from Celery 5.5
                return False
            await channel.queue_bind(queue, DELAYED_DELIVERY, f"#.{delayed_key(queue)}")
    except QueueDenied as denial:
        log.warning("In a quorum queue, a delayed task will take a worker's slot until it is due: %s", denial)
        return False
    return True
