"""Converting jobs to and from rows of BullMQ's `job` table."""

import json
from functools import lru_cache
from typing import Any

from oxherd_backends.bullmq.engine.entries import Entry
from oxherd_backends.bullmq.engine.jobs import MALFORMED_RULES, Rules
from oxherd_backends.contract import payloads
from oxherd_backends.contract.errors import InvalidJob


def jsonb(payload: bytes, field: str) -> str:
    """JSON as a statement's argument."""
    if b"\\u0000" in payload and b"\\u0000" in payload.replace(b"\\\\", b""):
        raise InvalidJob(f"{field} has the character \\u0000, which PostgreSQL cannot store")
    return payload.decode()


def without_nul(payload: bytes) -> str:
    """As `jsonb`, for a value that is only shown to people, and is not worth refusing."""
    return "\\\\".join(part.replace("\\u0000", "\ufffd") for part in payload.decode().split("\\\\"))


def as_jsonb(value: object, field: str) -> str:
    return jsonb(payloads.encode(value, field), field)


@lru_cache(maxsize=256)
def read_rules(stored: str) -> Rules:
    try:
        return Rules.read(json.loads(stored))
    except (ValueError, RecursionError):
        return MALFORMED_RULES


def job_fields(entry: Entry, now: int) -> dict[str, Any]:
    """An entry of `add_flow`. Up to `lifo`, these are also the arguments of `add_job`, in order."""
    options, parent = entry.options, entry.parent
    if "\0" in entry.name:
        raise InvalidJob("name has the character \\u0000, which PostgreSQL cannot store")
    return {
        "queue": entry.queue,
        "id": entry.id,
        "name": entry.name,
        "data": jsonb(entry.data, "data"),
        "opts": options | {"parent": {"id": parent.id, "queue": parent.queue}} if parent else options,
        "priority": options.get("priority", 0),
        "delay": options.get("delay", 0),
        "timestamp": now,
        "attempts": options["attempts"],
        "parentQueue": parent and parent.queue,
        "parentId": parent and parent.id,
        "parentKey": parent and f"{parent.queue}:{parent.id}",
        "dedupId": options.get("deduplication", {}).get("id"),
        "schedulerId": None,
        "lifo": options.get("lifo", False),
        "addToWaitingChildren": entry.has_children,
    }
