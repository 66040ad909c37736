"""Cron patterns, with the answers that Node's BullMQ gives.

The worker that starts a scheduled job computes the next one, and Node and Python workers share queues, so
a difference of opinion would double or drop a run. The evaluation is ours because neither cronsim nor
croniter can be made to agree. Their syntax could be translated, but they place a skipped time elsewhere, and
around a clock change Node's answer depends on the route of its search, which no option of theirs imitates.
"""

from oxherd_backends.cron.errors import InvalidSchedule
from oxherd_backends.cron.pattern import clean_pattern, parse_pattern
from oxherd_backends.cron.search import next_run
from oxherd_backends.cron.zones import find_zone

__all__ = ["Cron", "InvalidSchedule"]


class Cron:
    """A pattern in a time zone. `pattern` and `time_zone` are clean spellings, fit to hand to Node."""

    def __init__(self, pattern: str, time_zone: str = "UTC") -> None:
        self.pattern = clean_pattern(pattern)
        self._timetable = parse_pattern(self.pattern)
        self.time_zone, self._zone = find_zone(time_zone)

    def next_after(self, after_ms: int) -> int | None:
        """The first run strictly after `after_ms`, in epoch milliseconds, or None where Node finds none."""
        return next_run(self._timetable, self._zone, after_ms)
