"""Converting jobs to and from rows of BullMQ's `job` table."""

import json
import re
from decimal import Decimal
from functools import lru_cache
from typing import Any

from oxherd_backends.bullmq.engine.entries import Entry
from oxherd_backends.bullmq.engine.jobs import MALFORMED_RULES, Rules
from oxherd_backends.contract import payloads
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.contract.field_paths import first_unfit

# Each string is matched too, so that nothing in it is taken for a number.
_STRING_OR_EXPONENT = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[0-9.]++(e[-+]?[0-9]{1,3}(?![0-9]))?')
_IN_EACH_EXPONENT = b"+" if b"+" in payloads.encode(1e16, "") else b"e"  # by pydantic's version
_MAY_HAVE_EXPONENT = re.compile(rb"e(?<=[0-9]e)\+?[0-9]++(?![^,\]}])")


def _with_a_fraction(match: re.Match[bytes]) -> bytes:
    if not match[1] or "." in (digits := format(Decimal(match[0].decode()), "f")):
        return match[0]
    return f"{digits}.0".encode()


def _nul(text: Any) -> str | None:
    has_nul = isinstance(text, str) and "\0" in text
    return "has the character \\u0000, which PostgreSQL cannot store" if has_nul else None


def jsonb(payload: bytes, field: str) -> str:
    """JSON as a statement's argument.

    jsonb gives 1e16 back as an integer, but keeps a fraction. So such a float is written out, with `.0`.
    """
    # A search for one byte is many times faster than the search that it spares.
    if b"\\" in payload and b"\\u0000" in payload and (unfit := first_unfit(json.loads(payload), _nul)):
        raise InvalidJob(f"{unfit.place(field)} {unfit.cause}")
    if _IN_EACH_EXPONENT in payload and _MAY_HAVE_EXPONENT.search(payload):
        payload = _STRING_OR_EXPONENT.sub(_with_a_fraction, payload)
    return payload.decode()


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
