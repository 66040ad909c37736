"""What a container said as it ended: its termination message, or else the end of its log."""

import json
from typing import NamedTuple

_MOST_LINES = 5
_MOST_CHARACTERS = 700  # with the pod's name, it fits a condition


class LastWords(NamedTuple):
    text: str
    is_log: bool
    """Whether it has lines of Oxherd's own log."""


def last_words(message: str) -> LastWords:
    lines = [line for line in message.splitlines() if line.strip()]
    entries = [_log_entry(line) for line in lines]
    last = [entry or line for entry, line in zip(entries, lines, strict=True)][-_MOST_LINES:]
    text = " | ".join(line.strip() for line in last)[-_MOST_CHARACTERS:]
    return LastWords(printable(text), any(entries))


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)


def _log_entry(line: str) -> str | None:
    try:
        entry = json.loads(line)
        return f"{entry['level']} {entry['message']}"
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
