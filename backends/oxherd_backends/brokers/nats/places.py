"""Where a queue's messages are, and whether a consumer reads only those."""

import contextlib
import re
from dataclasses import dataclass
from functools import partial
from typing import Any

from oxherd_backends.brokers.engine.broker import Queue
from oxherd_backends.brokers.nats.connection import Link
from oxherd_backends.brokers.nats.settings import NatsSettings
from oxherd_backends.contract.errors import QueueConflict, QueueDenied

Config = dict[str, Any]


@dataclass(frozen=True)
class Place:
    queue: str
    stream: str
    consumer: str
    subject: str
    is_provisioned: bool
    has_dead_letters: bool = False


def places_of(queue: Queue, options: NatsSettings) -> tuple[Place, Place]:
    """Return the locations of the queue's jobs and of its dead letters."""
    plain = queue.name.replace(".", "_")
    stream, consumer = (each.replace("{queue}", plain) for each in (options.stream, options.consumer))
    subject = options.subject.replace("{queue}", queue.name)
    place = partial(Place, queue.name, consumer=consumer, is_provisioned=queue.is_provisioned)
    letters = place(f"{stream}_dlq", subject=f"{subject}.dlq", has_dead_letters=True)
    return place(stream, subject=subject), letters


def mark_of(place: Place) -> str:
    """The first line of the description of what Oxherd creates. NATS 2.9 has no metadata."""
    return "Oxherd: dead letters" if place.has_dead_letters else "Oxherd: jobs"


def is_marked(config: Config, place: Place) -> bool:
    return bool(config.get("description", "").partition("\n")[0] == mark_of(place))


def takes(stream: Config, subject: str) -> bool:
    """Whether the stream takes this subject. Its name is not enough: queues `a.b` and `a_b` share one."""
    patterns = (re.escape(each).replace(r"\*", "[^.]+") for each in stream.get("subjects", ()))
    return any(re.fullmatch(re.sub(">$", ".+", each), subject) for each in patterns)


def filters_of(consumer: Config) -> list[str]:
    return [one] if (one := consumer.get("filter_subject")) else consumer.get("filter_subjects") or []


def reads_others(place: Place, subjects: list[str]) -> QueueConflict:
    return QueueConflict(
        f"consumer {place.consumer} of stream {place.stream} reads {', '.join(subjects) or 'everything'},"
        f" not just the subject {place.subject}: set another nats.consumer, or provision: false to use it"
    )


async def consumer_info(link: Link, place: Place) -> dict[str, Any]:
    return await link.api(place.queue, f"CONSUMER.INFO.{place.stream}.{place.consumer}")


async def checked_consumer_info(link: Link, place: Place) -> dict[str, Any]:
    """Return the consumer's info. Raises `QueueConflict` if it would deliver another queue's messages."""
    info = await consumer_info(link, place)
    if place.is_provisioned:
        subjects = filters_of(info["config"])
        if not subjects:
            subjects = [place.subject]
            with contextlib.suppress(QueueDenied):  # a worker need not have this right
                stream = await link.api(place.queue, f"STREAM.INFO.{place.stream}")
                subjects = stream["config"].get("subjects", [])
        if subjects != [place.subject]:
            raise reads_others(place, subjects)
    return info
