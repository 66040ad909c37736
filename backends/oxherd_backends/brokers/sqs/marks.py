"""A queue's tags: the mark on what Oxherd creates, and notes.

Tags need rights of their own. For a role without them, the mark is a retention period that nobody else would
choose.
"""

import contextlib
from collections.abc import Mapping

from oxherd_backends.brokers.engine.broker import Queue
from oxherd_backends.brokers.sqs.connection import Link
from oxherd_backends.brokers.sqs.dead_letters import dead_letter_queue
from oxherd_backends.brokers.sqs.messages import is_fifo
from oxherd_backends.contract.errors import QueueDenied

LONGEST_RETENTION_SECONDS = 14 * 86400
MARK_TAG, NOTE_TAG = "oxherd.dev/created", "oxherd.dev/declared-by/"
_MARK = {MARK_TAG: "true"}
_MARK_WITHOUT_TAGS = {"MessageRetentionPeriod": str(LONGEST_RETENTION_SECONDS - 71)}

Attributes = dict[str, str]


async def _tags(link: Link, name: str) -> dict[str, str]:
    return dict((await link.call_queue("list_queue_tags", name)).get("Tags", {}))


async def readable_tags(link: Link, name: str) -> dict[str, str]:
    with contextlib.suppress(QueueDenied):
        return await _tags(link, name)
    return {}


async def is_marked(link: Link, name: str, found: Attributes) -> bool:
    return _MARK_WITHOUT_TAGS.items() <= found.items() or MARK_TAG in await readable_tags(link, name)


async def create(link: Link, name: str, attributes: Attributes) -> Attributes:
    initial = {"MessageRetentionPeriod": str(LONGEST_RETENTION_SECONDS), **attributes}
    if is_fifo(name):
        initial["FifoQueue"] = "true"
    try:
        await link.call("create_queue", name, QueueName=name, Attributes=initial, tags=_MARK)
    except QueueDenied:
        await link.call("create_queue", name, QueueName=name, Attributes=initial | _MARK_WITHOUT_TAGS)
    else:
        await _check_tag_is_readable(link, name)
    return await link.attributes(name, ["All"])


async def mark(link: Link, name: str) -> None:
    try:
        await link.call_queue("tag_queue", name, Tags=_MARK)
    except QueueDenied:
        await _mark_without_tags(link, name)
    else:
        await _check_tag_is_readable(link, name)


async def _check_tag_is_readable(link: Link, name: str) -> None:
    try:
        await _tags(link, name)
    except QueueDenied:
        await _mark_without_tags(link, name)


async def _mark_without_tags(link: Link, name: str) -> None:
    await link.call_queue("set_queue_attributes", name, Attributes=_MARK_WITHOUT_TAGS)


async def _holder_of_notes(link: Link, queue: Queue) -> tuple[str | None, dict[str, str]]:
    """The first of the queue and its dead-letter queue that Oxherd created, with its tags."""
    for name in (queue.name, dead_letter_queue(queue)):
        tags = await _tags(link, name)
        if MARK_TAG in tags or _MARK_WITHOUT_TAGS.items() <= (await link.attributes(name, ["All"])).items():
            return name, tags
    return None, {}


async def notes(link: Link, queue: Queue) -> dict[str, str]:
    _, tags = await _holder_of_notes(link, queue)
    return {key.removeprefix(NOTE_TAG): text for key, text in tags.items() if key.startswith(NOTE_TAG)}


async def write_notes(link: Link, queue: Queue, changes: Mapping[str, str | None]) -> None:
    holder, _ = await _holder_of_notes(link, queue)
    if holder and (tags := {NOTE_TAG + key: text for key, text in changes.items() if text is not None}):
        await link.call_queue("tag_queue", holder, Tags=tags)
    if holder and (keys := [NOTE_TAG + key for key, text in changes.items() if text is None]):
        await link.call_queue("untag_queue", holder, TagKeys=keys)
