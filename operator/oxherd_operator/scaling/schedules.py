"""The minimum that `autoscaling.schedules` sets at a moment."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import lru_cache

from oxherd_api.conditions import from_millis
from oxherd_api.scaling import ScheduledMinimum
from oxherd_backends.cron import Cron
from oxherd_backends.helpers.durations import millis
from oxherd_operator.scaling.demand import Demand

_cron = lru_cache(maxsize=1024)(Cron)
_LONGEST_CLOCK_CHANGE = timedelta(hours=3)
_MATCHES_WALKED = 8


def scheduled_minimum(schedules: Sequence[ScheduledMinimum], now: datetime) -> Demand:
    replicas, cause, changes = 0, "", []
    for index, schedule in enumerate(schedules):
        opens_at = _first_match_after(_cron(schedule.pattern, schedule.time_zone), now - schedule.duration)
        if opens_at is None:
            continue
        is_open = opens_at <= now
        changes.append(opens_at + schedule.duration if is_open else opens_at)
        if is_open and schedule.min_replicas > replicas:
            replicas = schedule.min_replicas
            cause = (
                f"schedules[{index}] ({schedule.pattern}, {schedule.time_zone}) sets a minimum of {replicas}"
            )
    return Demand(replicas, "Schedule", cause, min(changes, default=None))


def _first_match_after(cron: Cron, moment: datetime) -> datetime | None:
    """Only a search that crosses a clock change makes up for a skipped hour, and passes over a repeated one.

    So this one starts early. A pattern with many matches there needs no such care.
    """
    after = int(moment.timestamp()) * 1000
    match = cron.next_after(after - millis(_LONGEST_CLOCK_CHANGE))
    for _ in range(_MATCHES_WALKED):
        if match is None or match > after:
            return from_millis(match)
        match = cron.next_after(match)
    return from_millis(cron.next_after(after))
