"""The repeatable jobs of Bull and of BullMQ before job schedulers.

One is a member of the set `repeat`, named `name:jobId:endDate:tz:pattern`, and its newest job. That job's id
has a digest in place of the member's name, and only the job has the data and the options.
"""

import hashlib
from typing import Any

from oxherd_backends.bullmq.engine.jobs import BullJob
from oxherd_backends.bullmq.engine.schedules import timing_of
from oxherd_backends.bullmq.engine.store import StoredSchedule, Template
from oxherd_backends.bullmq.redis.encoding import pack_options, packb, read_options
from oxherd_backends.bullmq.redis.scripts import script
from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.helpers.text import text_of

_OF_ONE_RUN = ("jobId", "delay", "timestamp", "prevMillis", "repeatJobKey", "repeat")
_TIMING = ("pattern", "tz", "every", "limit", "startDate", "endDate")


def is_repeatable(job: BullJob, schedule_id: str) -> bool:
    return job.id.rpartition(":")[0] != f"repeat:{schedule_id}"


async def advance(space: Keyspace, job: BullJob, key: str, job_options: dict[str, Any]) -> None:
    stem, _, started = job.id.rpartition(":")
    due_at, now, repeat = job_options["prevMillis"], job_options["timestamp"], job_options["repeat"]
    # With `immediately`, the ids are on round times and the runs keep the phase of the first.
    delay = max(0, due_at + int(repeat.get("offset") or 0) - now)
    options = job_options | {"jobId": f"{stem}:{due_at}", "delay": delay}
    del options["repeatJobKey"]
    # Bull's jobs name their repeatable in the options, and BullMQ's in a field.
    is_bulls = key == repeat.get("key") and key.endswith(f":{repeat.get('cron') or repeat.get('every')}")
    field = None if is_bulls else key
    header = packb([space.base, options["jobId"], job.name, now, None, None, None, field, None])
    await space.run(
        script("advance_repeatable", around="addDelayedJob-6"),
        space.keys("marker meta id delayed completed events repeat"),
        *(header, job.body, pack_options(options), key, started, due_at),
    )


def _digest(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()


def _stems(key: str) -> list[str]:
    """Return the candidates for the middle of its jobs' ids.

    A name may contain colons, so every split is tried.
    """
    parts, stems = key.split(":"), [key]
    for end in range(1, len(parts) - 1):
        named = ":".join(parts[:end]) + parts[end]
        stems += [_digest(named + separator + _digest(key)) for separator in ("", ":")]  # BullMQ, Bull
    return stems


async def read(space: Keyspace, key: str, due_at: int) -> StoredSchedule | None:
    """Read a repeatable as a schedule. Returns None if its newest job is gone."""
    for stem in _stems(key):
        name, data, stored, added_at, starts = await space.command(
            "HMGET", f"{space.base}repeat:{stem}:{due_at}", "name", "data", "opts", "timestamp", "ats"
        )
        if stored and "repeat" in (options := read_options(stored)):
            timing = timing_of(options["repeat"])
            template = Template(
                text_of(name),
                data or b"{}",
                {option: value for option, value in options.items() if option not in _OF_ONE_RUN},
                {part: timing[part] for part in _TIMING if timing.get(part) is not None},
            )
            return StoredSchedule(template, timing.get("count", 1), due_at, int(added_at), bool(starts))
    return None
