"""Publishing, within Pub/Sub's limits."""

from collections.abc import Iterator, Sequence

from google.pubsub_v1.types import PubsubMessage

from oxherd_backends.brokers.broker import Message
from oxherd_backends.errors import InvalidJob
from oxherd_backends.pubsub.connection import ANSWER_SECONDS, Link

MOST_MESSAGES, MOST_BYTES = 1000, 10_000_000
MOST_ATTRIBUTES, LONGEST_NAME, LONGEST_VALUE = 100, 256, 1024
BATCH_BYTES = 1_000_000
"""Far below the limit, so that a batch is sent in time. A larger message goes alone."""


async def send(link: Link, topic: str, messages: Sequence[Message]) -> list[str]:
    ids: list[str] = []
    for batch, size in _batches([_native(each) for each in messages]):
        async with link.asking(topic) as session:
            answer = await session.publisher.publish(
                topic=session.topic(topic),
                messages=batch,
                retry=None,
                timeout=ANSWER_SECONDS + size // BATCH_BYTES,
            )
        ids += answer.message_ids
    return ids


def _native(message: Message) -> PubsubMessage:
    # Google adds attributes with this prefix, and reserves it.
    headers = {name: value for name, value in message.headers.items() if not name.lower().startswith("goog")}
    if len(headers) > MOST_ATTRIBUTES:
        raise InvalidJob(f"pubsub cannot take more than {MOST_ATTRIBUTES} headers")
    for name, value in headers.items():
        if not 0 < len(name.encode()) <= LONGEST_NAME or len(value.encode()) > LONGEST_VALUE:
            raise InvalidJob(
                f"pubsub cannot take the header {name[:50]!r}: "
                f"a name has 1 to {LONGEST_NAME} bytes, and a value up to {LONGEST_VALUE:,}"
            )
    native = PubsubMessage(data=message.body, attributes=headers)
    if (size := _size(native)) > MOST_BYTES:
        raise InvalidJob(
            f"data and headers take {size:,} bytes, and pubsub cannot take more than {MOST_BYTES:,}"
        )
    return native


def _size(message: PubsubMessage) -> int:
    return int(PubsubMessage.pb(message).ByteSize())


def _batches(messages: Sequence[PubsubMessage]) -> Iterator[tuple[list[PubsubMessage], int]]:
    batch: list[PubsubMessage] = []
    total = 0
    for message in messages:
        size = _size(message)
        if batch and (len(batch) == MOST_MESSAGES or total + size > BATCH_BYTES):
            yield batch, total
            batch, total = [], 0
        batch.append(message)
        total += size
    if batch:
        yield batch, total
