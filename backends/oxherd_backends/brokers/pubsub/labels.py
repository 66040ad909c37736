"""A subscription's labels: the mark on what Oxherd creates, and notes."""

import base64
import contextlib
import re
from collections import defaultdict
from collections.abc import Mapping

from google.pubsub_v1.types import Subscription, Topic

MARK = {"oxherd-created": "true"}
TOPIC_MARK = {"oxherd-created-topic": "true"}
"""On a subscription, for a topic that a release created. To label the topic would need another right."""
_LONGEST_VALUE = 63
_NOTE_PART = re.compile(r"oxherd-declared-by-(\w+)-\d")


def is_marked(resource: Subscription | Topic) -> bool:
    return MARK.keys() <= resource.labels.keys()


def notes_in(labels: Mapping[str, str]) -> dict[str, str]:
    encoded: defaultdict[str, str] = defaultdict(str)
    for name in sorted(labels):
        if match := _NOTE_PART.fullmatch(name):
            encoded[match[1]] += labels[name]
    notes = {}
    for key, text in encoded.items():
        with contextlib.suppress(ValueError):
            notes[key] = base64.b32decode(text + "=" * (-len(text) % 8), casefold=True).decode()
    return notes


def with_notes(labels: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    """A label's value is short and has few kinds of character, so a note is in base32, over several."""
    changed = {
        name: value
        for name, value in labels.items()
        if not ((match := _NOTE_PART.fullmatch(name)) and match[1] in changes)
    }
    for key, text in changes.items():
        encoded = base64.b32encode((text or "").encode()).decode().rstrip("=").lower()
        for number, start in enumerate(range(0, len(encoded), _LONGEST_VALUE)):
            changed[f"oxherd-declared-by-{key}-{number}"] = encoded[start : start + _LONGEST_VALUE]
    return changed
