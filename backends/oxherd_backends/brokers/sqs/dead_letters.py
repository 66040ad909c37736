"""Dead letters that SQS can redrive to their source.

SQS records a source only when its redrive policy moves a message, and no call triggers that move. So the
letter is sent to its own queue with a mark, and workers release it unrun until the policy moves it.

A redrive brings it back with the same attributes and a new SentTimestamp. The mark therefore holds the time
of sending, and counts only on a message that was sent at about that time.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from oxherd_backends.brokers.engine.broker import REASON_HEADER, Message, Queue, Received, as_dead_letter
from oxherd_backends.brokers.sqs.messages import is_fifo

MARK_HEADER = "oxherd-dead-letter"
MARK_LASTS_MS = 30_000
"""Longer than a send can take, with its retries."""


class Redrive(NamedTuple):
    target_arn: str
    most_receives: int

    @property
    def target(self) -> str:
        return self.target_arn.rpartition(":")[2]

    def as_attribute(self) -> str:
        return json.dumps({"deadLetterTargetArn": self.target_arn, "maxReceiveCount": self.most_receives})


def redrive_of(attributes: Mapping[str, str]) -> Redrive | None:
    policy = json.loads(attributes.get("RedrivePolicy") or "{}")
    return Redrive(policy["deadLetterTargetArn"], int(policy["maxReceiveCount"])) if policy else None


def dead_letter_queue(queue: Queue) -> str:
    return f"{queue.name.removesuffix('.fifo')}-dlq.fifo" if is_fifo(queue.name) else f"{queue.name}-dlq"


def marked(queue: Queue, received: Received, reason: str, server_time_ms: int) -> Message:
    letter = as_dead_letter(received, reason)
    return replace(letter, headers={**letter.headers, MARK_HEADER: f"{queue.name} {server_time_ms}"})


def take_mark(queue: Queue, received: Received) -> bool:
    """Remove its mark, and say whether it is still on its way from this queue to the dead letters."""
    headers = received.message.headers = dict(received.message.headers)
    source, _, marked_at = headers.pop(MARK_HEADER, "").partition(" ")
    if source != queue.name or not marked_at.isdecimal():
        return False
    if (received.sent_at or 0) - int(marked_at[:15]) < MARK_LASTS_MS:
        return True
    headers.pop(REASON_HEADER, None)  # it was redriven, and starts afresh
    return False
