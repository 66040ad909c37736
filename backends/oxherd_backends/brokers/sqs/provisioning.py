"""Creating, updating and deleting a queue with its dead-letter queue, and nothing that others use."""

import contextlib
import logging

from oxherd_backends.brokers.engine import ownership
from oxherd_backends.brokers.engine.broker import Queue
from oxherd_backends.brokers.engine.ownership import Setting
from oxherd_backends.brokers.sqs import marks
from oxherd_backends.brokers.sqs.connection import Link
from oxherd_backends.brokers.sqs.dead_letters import Redrive, dead_letter_queue, redrive_of
from oxherd_backends.brokers.sqs.marks import Attributes
from oxherd_backends.brokers.sqs.receiver import visibility_seconds
from oxherd_backends.contract.errors import QueueConflict, QueueDenied, QueueMissing

log = logging.getLogger(__name__)

_AS_RELEASED = {
    "MessageRetentionPeriod": str(marks.LONGEST_RETENTION_SECONDS),
    "DelaySeconds": "0",
    "ReceiveMessageWaitTimeSeconds": "0",
    "Policy": None,
    "KmsMasterKeyId": None,
    "RedriveAllowPolicy": None,
    "tags": None,
}
_DEAD_LETTERS_AS_RELEASED = _AS_RELEASED | {"VisibilityTimeout": "30", "RedrivePolicy": None}


async def provision(link: Link, queue: Queue) -> None:
    visibility, found = str(visibility_seconds(queue)), await _find(link, queue.name)
    redrive = redrive_of(found or {})
    if found and redrive and redrive.target != dead_letter_queue(queue):
        if await marks.is_marked(link, queue.name, found):
            raise QueueConflict(
                f"queue {queue.name} has a redrive policy to {redrive.target}:"
                " set provision: false to use it as it is"
            )
        target_arn = redrive.target_arn
    else:
        target_arn = await _provision_dead_letters(link, queue, is_linked=redrive is not None)
    wanted = {
        "VisibilityTimeout": Setting(visibility, "visibility_timeout"),
        "RedrivePolicy": Setting(Redrive(target_arn, queue.retry_limit + 1).as_attribute(), "retry_limit"),
    }
    if found is None:
        await marks.create(link, queue.name, ownership.values_of(wanted))
        return
    # SQS may spell a policy differently from how it was given.
    current = found | {"RedrivePolicy": redrive.as_attribute() if redrive else ""}
    # The mark is read only if it matters, since an account may make few calls about tags.
    if ownership.changes(queue, current, wanted, is_marked=True):
        is_marked = await marks.is_marked(link, queue.name, found)
        if changes := ownership.changes(queue, current, wanted, is_marked=is_marked):
            await link.call_queue("set_queue_attributes", queue.name, Attributes=changes)


async def _provision_dead_letters(link: Link, queue: Queue, *, is_linked: bool) -> str:
    """Return the dead-letter queue's ARN."""
    name = dead_letter_queue(queue)
    if (letters := await _find(link, name)) is None:
        letters = await marks.create(link, name, {})
    elif not is_linked:
        with contextlib.suppress(QueueDenied):  # the right to ask is optional
            if others := await _other_sources(link, name, queue):
                raise QueueConflict(
                    f"{name} holds the dead letters of {others}: give queue {queue.name} another name"
                )
    return letters["QueueArn"]


async def mark_released(link: Link, queue: Queue, since: int) -> None:
    """Releases created the dead-letter queue first, so a queue that is older than that is not theirs."""
    letters_name = dead_letter_queue(queue)
    found, letters = await _find(link, queue.name), await _find(link, letters_name)
    if not (found and letters and _redrives_to(found, letters_name)):
        return
    for name, attributes, as_released, not_before in (
        (letters_name, letters, _DEAD_LETTERS_AS_RELEASED, since // 1000),
        (queue.name, found, _AS_RELEASED, max(since // 1000, _created_at(letters))),
    ):
        described = {**attributes, "tags": await marks.readable_tags(link, name)}
        if ownership.was_made_by_release(described, as_released, _created_at(attributes), not_before):
            await marks.mark(link, name)


def _created_at(attributes: Attributes) -> float:
    return float(attributes["CreatedTimestamp"])


def _redrives_to(attributes: Attributes, name: str) -> bool:
    redrive = redrive_of(attributes)
    return redrive is not None and redrive.target == name


async def delete(link: Link, queue: Queue) -> bool:
    found = await _find(link, queue.name)
    is_gone = found is None or await _may_delete(link, queue.name, found)
    if found and is_gone:
        with contextlib.suppress(QueueDenied, QueueMissing):
            if others := await _other_sources(link, queue.name, queue):
                raise QueueConflict(f"queue {queue.name} holds the dead letters of {others}, so it is kept")
        with contextlib.suppress(QueueMissing):
            await link.call_queue("delete_queue", queue.name)
    elif found and redrive_of(found):  # the queue that stays needs its target
        return False
    with contextlib.suppress(QueueMissing):
        await _delete_dead_letters(link, queue)
    return is_gone


async def _may_delete(link: Link, name: str, found: Attributes) -> bool:
    return ownership.may_delete(f"queue {name}", is_marked=await marks.is_marked(link, name, found))


async def _delete_dead_letters(link: Link, queue: Queue) -> None:
    name = dead_letter_queue(queue)
    if not await _may_delete(link, name, found := await link.attributes(name, ["All"])):
        return
    if redrive_of(found):
        log.warning("Keeping %s: it has a redrive policy, so it is a queue in its own right", name)
        return
    try:
        others = await _other_sources(link, name, queue)
    except QueueDenied as error:
        log.warning("Keeping %s, since other queues may use it: %s", name, error)
        return
    if others:
        log.warning("Keeping %s: it also holds the dead letters of %s", name, others)
    else:
        await link.call_queue("delete_queue", name)


async def _other_sources(link: Link, name: str, queue: Queue) -> str:
    answer = await link.call_queue("list_dead_letter_source_queues", name)
    sources = {url.rpartition("/")[2] for url in answer.get("queueUrls", ())}
    return ", ".join(sorted(sources - {queue.name})[:3])


async def _find(link: Link, name: str) -> Attributes | None:
    with contextlib.suppress(QueueMissing):
        return await link.attributes(name, ["All"])
    return None
