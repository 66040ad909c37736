"""How jobs and their options are laid out in Redis."""

import json
from functools import lru_cache
from typing import Any

import msgpack

from oxherd_backends.bullmq.engine.jobs import MALFORMED_RULES, BullJob, Rules, refusal
from oxherd_backends.bullmq.engine.stalls import StallNote
from oxherd_backends.bullmq.engine.store import STALL_NOTE
from oxherd_backends.contract.records import QueueEvent
from oxherd_backends.helpers.text import text_of

ORDER_FIELD = "oxherd.children"
"""How many parts the record of a job's children has. The fields `oxherd.children.1` and up have them."""
PARENT_FLAGS = {
    "failParentOnFailure": "fpof",
    "continueParentOnFailure": "cpof",
    "ignoreDependencyOnFailure": "idof",
    "removeDependencyOnFailure": "rdof",
}
_SHORT = PARENT_FLAGS | {"deduplication": "de", "keepLogs": "kl"}
_TAKEN_FIELDS = f"ats atm name data opts timestamp stacktrace defa rjk stc {STALL_NOTE}".encode().split()
_LONG = {short: long for long, short in _SHORT.items()}


def packb(value: object) -> bytes:
    # Lua's cmsgpack knows strings alone, not msgpack's binary type.
    return msgpack.packb(value, use_bin_type=False)


def pack_options(options: dict[str, Any]) -> bytes:
    stored = {_SHORT.get(name, name): value for name, value in options.items()}
    if "telemetry" in stored:
        stored["tm"] = stored.pop("telemetry")["metadata"]
    return packb(stored)


def read_options(stored: bytes) -> dict[str, Any]:
    options = {_LONG.get(name, name): value for name, value in json.loads(stored).items()}
    if "tm" in options:
        options["telemetry"] = {"metadata": options.pop("tm")}
    return options


def as_dict(flat: list[bytes]) -> dict[bytes, bytes]:
    items = iter(flat)
    return dict(zip(items, items))  # noqa: B905


def as_text(flat: list[bytes]) -> dict[str, str]:
    return {text_of(name): text_of(value) for name, value in as_dict(flat).items()}


def read_event(cursor: bytes, flat: list[bytes]) -> QueueEvent:
    fields = as_text(flat)
    return QueueEvent(cursor.decode(), int(cursor.partition(b"-")[0]), fields.pop("event", ""), fields)


@lru_cache(maxsize=256)
def _rules(stored: bytes) -> Rules:
    try:
        return Rules.read(read_options(stored))
    except (AttributeError, ValueError, RecursionError):
        return MALFORMED_RULES


def _number(stored: bytes | None) -> int:
    return int(stored) if stored and stored.isdigit() else 0


def read_job(queue: str, job_id: bytes, flat: list[bytes], token: str) -> BullJob:
    return read_taken(queue, [*map(as_dict(flat).get, _TAKEN_FIELDS), job_id], token)


def read_taken(queue: str, values: list[Any], token: str) -> BullJob:
    """A job from its `_TAKEN_FIELDS` and its id, which is how lua/exchange.lua replies."""
    started, made, name, data, options, added_at, traces, deferred, schedule_id, stalls, note, job_id = values
    rules, starts = _rules(b"{}" if options is None else options), _number(started)
    return BullJob(
        queue,
        text_of(job_id),
        text_of(name) if name else "",
        data or b"{}",
        _number(made) + 1 if made else 1,
        _number(added_at),
        refusal(rules, starts - _number(made), text_of(deferred) if deferred else None),
        token,
        rules,
        starts,
        traces,
        text_of(schedule_id) if schedule_id else rules.repeat_key,
        _number(stalls) if stalls else 0,
        StallNote.read(text_of(note)) if note else None,
    )
