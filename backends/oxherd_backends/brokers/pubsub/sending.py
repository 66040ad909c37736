"""Publishing, within Pub/Sub's limits."""

import asyncio
import itertools
import time
from collections.abc import Iterator, Sequence

from google.api_core.exceptions import InvalidArgument, NotFound, ResourceExhausted
from google.pubsub_v1.types import PubsubMessage

from oxherd_backends.brokers.engine.broker import Message
from oxherd_backends.brokers.pubsub.connection import ANSWER_SECONDS, RETRIED, Link, Session
from oxherd_backends.contract.errors import InvalidJob, PublishingBlocked
from oxherd_backends.helpers.batches import batches_by_size

MOST_MESSAGES, MOST_BYTES = 1000, 10_000_000
MOST_ATTRIBUTES, LONGEST_NAME, LONGEST_VALUE = 100, 256, 1024
BATCH_BYTES = 1_000_000
"""Far below the limit, so that a batch is sent in time. A larger message goes alone."""
PAUSES_SECONDS = (0.1, 0.4, 1.6)
"""The first retry pauses of Google's client. It retries for ten minutes, but we report an outage sooner."""
LAST_TRY_SECONDS = 8


async def send(link: Link, queue: str, messages: Sequence[Message], topic: str | None = None) -> list[str]:
    ids: list[str] = []
    topic = topic or queue
    for batch in _batches([_native(each) for each in messages]):
        async with link.asking(queue, f"pubsub.topics.publish on the topic {topic}") as session:
            try:
                ids += await _publish(session, topic, batch, ANSWER_SECONDS + _size(batch[0]) // BATCH_BYTES)
            except NotFound:
                raise session.topic_missing(queue, topic) from None
            except InvalidArgument as error:  # such as a mismatch with the topic's schema
                raise InvalidJob(
                    f"Pub/Sub stored {len(ids)} of {len(messages)} jobs: {error.message}"
                ) from None
            except ResourceExhausted as error:  # pulls have a quota of their own, and go on
                raise PublishingBlocked(f"Pub/Sub takes no messages for now: {error.message}") from None
    return ids


async def _publish(session: Session, topic: str, batch: list[PubsubMessage], seconds: int) -> Sequence[str]:
    pauses, give_up_at = list(PAUSES_SECONDS), time.monotonic() + LAST_TRY_SECONDS
    while True:
        try:
            answer = await session.publisher.publish(
                topic=session.topic(topic), messages=batch, retry=None, timeout=seconds
            )
            return answer.message_ids
        except RETRIED:
            if not pauses or time.monotonic() + pauses[0] > give_up_at:
                raise
        await asyncio.sleep(pauses.pop(0))


def is_reserved(header: str) -> bool:
    return header.lower().startswith("goog")


def _native(message: Message) -> PubsubMessage:
    # Google adds such attributes to a message, and its copy or dead letter must go without them.
    headers = {name: value for name, value in message.headers.items() if not is_reserved(name)}
    # Its `properties` are the name of the content-type attribute, in the producer's letter case.
    if message.properties and "content-type" in headers:
        headers[message.properties] = headers.pop("content-type")
    if len(headers) > MOST_ATTRIBUTES:
        raise InvalidJob(f"pubsub cannot take more than {MOST_ATTRIBUTES} headers")
    for name, value in headers.items():
        if not 0 < len(name.encode()) <= LONGEST_NAME or len(value.encode()) > LONGEST_VALUE:
            raise InvalidJob(
                f"pubsub cannot take the header {name[:50]!r}: "
                f"a name has 1 to {LONGEST_NAME} bytes, and a value up to {LONGEST_VALUE:,}"
            )
    native = PubsubMessage(data=message.body, attributes=headers, ordering_key=message.group or "")
    if (size := _size(native)) > MOST_BYTES:
        raise InvalidJob(
            f"data and headers take {size:,} bytes, and pubsub cannot take more than {MOST_BYTES:,}"
        )
    return native


def _size(message: PubsubMessage) -> int:
    return int(PubsubMessage.pb(message).ByteSize())


def _batches(messages: Sequence[PubsubMessage]) -> Iterator[list[PubsubMessage]]:
    """All messages of a request must have the same ordering key."""
    for _, alike in itertools.groupby(messages, lambda message: message.ordering_key):
        yield from batches_by_size(alike, MOST_MESSAGES, BATCH_BYTES, _size)
