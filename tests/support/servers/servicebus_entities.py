"""The queues, topics and subscriptions of the Service Bus stand-in, and its keys."""

import base64
import hmac
import itertools
import time
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import parse_qsl, quote_plus

from azure.servicebus._pyamqp.message import Message
from isodate import parse_duration

RIGHTS = {
    "owner": {"Manage", "Send", "Listen"},
    "guest": {"Send", "Listen"},
    "listener": {"Listen"},
    "sender": {"Send"},
    "local": {"Manage", "Send", "Listen"},
}
"""By key. `local` is a key of the queues whose names end in `-local`, and unknown to the others."""
KEYS = {name: base64.b64encode(f"{name}'s key".encode()).decode() for name in RIGHTS}
DEFAULTS = {"LockDuration": "PT1M", "MaxDeliveryCount": "10"}
_sequence = itertools.count(1)


def signer(token):
    """The name of the key that signed this token, if one did."""
    parts = dict(parse_qsl(token.removeprefix("SharedAccessSignature ")))
    if (name := parts.get("skn")) not in KEYS or (name == "local" and "-local" not in parts["sr"]):
        return None
    digest = hmac.digest(KEYS[name].encode(), f"{quote_plus(parts['sr'])}\n{parts['se']}".encode(), "sha256")
    return name if base64.b64encode(digest).decode() == parts["sig"] else None


@dataclass(eq=False)
class Stored:
    message: Message
    due_at: float
    sequence: int
    failures: int = 0
    lock: uuid.UUID | None = None
    locked_until: float = 0
    holder: object = None
    """The connection that has the lock."""


class Entity:
    def __init__(self, kind, description):
        self.kind = kind
        self.description = DEFAULTS | description
        self.created_at = datetime.now(UTC)
        self.messages = []
        self.subscriptions = {}
        self.is_deleted = False
        self.dead_letters = None if kind == "DeadLetters" else Entity("DeadLetters", description)
        self.is_full = False
        self.explanation = "No."
        """What a refused send is told."""
        self.faults = {"send": [], "settle": [], "renew": []}
        """The error conditions with which the next such calls are refused."""
        self._seen_ids = set()

    def next_fault(self, call):
        return self.faults[call].pop(0) if self.faults[call] else None

    def refusal_of(self, messages):
        if self.is_full:
            return b"amqp:resource-limit-exceeded"
        is_partitioned = self.description.get("EnablePartitioning") == "true"
        if is_partitioned and len({self._partition_key(each) for each in messages}) > 1:
            return b"amqp:not-allowed"
        return self.next_fault("send")

    def _partition_key(self, message):
        properties, deduplicates = message.properties, self.description.get("RequiresDuplicateDetection")
        return (
            (properties and properties.group_id)
            or (message.message_annotations or {}).get(b"x-opt-partition-key")
            or (properties and deduplicates == "true" and properties.message_id)
        )

    def put(self, message):
        message_id = message.properties and message.properties.message_id
        if message_id and self.description.get("RequiresDuplicateDetection") == "true":
            if message_id in self._seen_ids:
                return
            self._seen_ids.add(message_id)
        due_at = (message.message_annotations or {}).get(b"x-opt-scheduled-enqueue-time", 0) / 1000
        for entity in self.subscriptions.values() if self.kind == "Topic" else [self]:
            entity.messages.append(Stored(message, max(due_at, time.time()), next(_sequence)))

    def lock_next(self, holder):
        for stored in self.messages:
            if not stored.lock and stored.due_at <= time.time():
                stored.lock, stored.holder = uuid.uuid4(), holder
                self.renew(stored)
                return stored
        return None

    def renew(self, stored):
        stored.locked_until = time.time() + parse_duration(self.description["LockDuration"]).total_seconds()

    def locked_by(self, lock, holder):
        """A lock is of no use on another connection."""
        return next((each for each in self.messages if each.lock == lock and each.holder is holder), None)

    def expire_locks(self):
        for stored in [each for each in self.messages if each.lock and each.locked_until < time.time()]:
            self.abandon(stored)

    def abandon(self, stored):
        stored.lock, stored.failures = None, stored.failures + 1
        if self.dead_letters and stored.failures >= int(self.description["MaxDeliveryCount"]):
            self.dead_letter(stored, "MaxDeliveryCountExceeded", "Message could not be consumed.")

    def dead_letter(self, stored, reason, description):
        self.messages.remove(stored)
        why = {b"DeadLetterReason": reason, b"DeadLetterErrorDescription": description}
        properties = (stored.message.application_properties or {}) | why
        stored.message, stored.lock = stored.message._replace(application_properties=properties), None
        self.dead_letters.messages.append(stored)

    def counts(self):
        scheduled = sum(stored.due_at > time.time() for stored in self.messages)
        return {
            "ActiveMessageCount": len(self.messages) - scheduled,
            "DeadLetterMessageCount": len(self.dead_letters.messages),
            "ScheduledMessageCount": scheduled,
        }


class Entities:
    def __init__(self):
        self._top = {}

    def place(self, path):
        """The dictionary that holds the entity at this path, if there is one, and its name there."""
        name, _, subscription = path.lower().strip("/").partition("/subscriptions/")
        if not subscription:
            return self._top, name
        return (self._top[name].subscriptions if name in self._top else None), subscription

    def find(self, path):
        parent, is_dead_letters, _ = path.lower().partition("/$deadletterqueue")
        holder, name = self.place(parent)
        entity = (holder or {}).get(name)
        return entity.dead_letters if entity and is_dead_letters else entity
