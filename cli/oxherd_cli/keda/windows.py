"""From a cron trigger's start and end to schedules, which have a start and a duration.

KEDA keeps no state: a trigger is active whenever its next end comes no later than its next start. So the
time between two neighbouring matches is a window if the later one is an end.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import groupby, pairwise

from oxherd_backends.cron import Cron, InvalidSchedule
from oxherd_backends.cron.pattern import Timetable, clean_pattern, parse_pattern
from oxherd_backends.cron.zones import find_zone
from oxherd_backends.helpers.durations import format_duration
from oxherd_cli.keda.fields import Fields, Json
from oxherd_cli.keda.notes import Notes, Unconvertible

# Dates and weekdays repeat after 28 years. Times are wall-clock times, with no zone.
_FIRST_DAY = datetime(2001, 1, 1)  # noqa: DTZ001
_HOUR, _WEEK, _CALENDAR = timedelta(hours=1), timedelta(days=7), timedelta(days=10_227)
_MAX_MATCHES = 100_000
_FIELD_VALUES = (range(60), range(24), range(1, 32), range(1, 13), range(7))

Start = tuple[frozenset[int], ...]
"""The values of a pattern's five fields."""


def schedules_of(metadata: Fields, notes: Notes) -> list[Json]:
    (pattern, start), (end_pattern, end) = _timetable(metadata, "start"), _timetable(metadata, "end")
    try:
        zone, rules = find_zone(metadata.required("timezone"))
    except InvalidSchedule as error:
        raise Unconvertible(f"{metadata.at('timezone')}: {error}") from None
    if not (replicas := metadata.count("desiredReplicas")):
        raise Unconvertible(f"{metadata.at('desiredReplicas')} must be at least 1")
    if start == end:
        raise Unconvertible("its start and end are the same")
    windows = _windows(pattern, start, end, metadata.path, notes)
    if _is_active_at_a_clock_change(pattern, end_pattern, rules):
        notes.check(
            "a window that spans a clock change keeps its length, so its end moves", field=metadata.path
        )
    return [
        {"pattern": each, "timeZone": zone, "duration": format_duration(duration), "minReplicas": replicas}
        for each, duration in windows
    ]


def _timetable(metadata: Fields, name: str) -> tuple[str, Timetable]:
    try:
        pattern = clean_pattern(metadata.required(name))
        if len(pattern.split()) != 5 or re.search(r"#|(?<!JU)L", pattern.upper()):
            raise Unconvertible(f"{metadata.at(name)} must have five fields, with no L or #, as in KEDA")
        return pattern, parse_pattern(pattern)
    except InvalidSchedule as error:
        raise Unconvertible(f"{metadata.at(name)}: {error}") from None


def _is_active_at_a_clock_change(start: str, end: str, zone: tzinfo) -> bool:
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)

    def changes_within(moment: datetime, span: timedelta) -> bool:
        return moment.astimezone(zone).utcoffset() != (moment + span).astimezone(zone).utcoffset()

    days = (today + timedelta(days=offset) for offset in range(366))
    hours = (day + _HOUR * offset for day in days if changes_within(day, 24 * _HOUR) for offset in range(24))
    for hour in (hour for hour in hours if changes_within(hour, _HOUR)):
        wall_ms = int((hour.astimezone(zone).replace(tzinfo=UTC) + _HOUR / 2).timestamp()) * 1000
        if (Cron(end).next_after(wall_ms) or 0) <= (Cron(start).next_after(wall_ms) or 0):
            return True
    return False


def _windows(
    pattern: str, start: Timetable, end: Timetable, path: str, notes: Notes
) -> list[tuple[str, timedelta]]:
    by_date = any(each.days is not None or len(each.months) < 12 for each in (start, end))
    by_weekday = any(each.weekdays is not None for each in (start, end))
    cycle = _CALENDAR if by_date else _WEEK
    starts, ends = _matches(start, cycle), _matches(end, cycle)
    moments = sorted(starts | ends)
    lengths = {
        begin: finish - begin
        for begin, finish in pairwise([*moments, moments[0] + cycle])
        if (finish if finish < _FIRST_DAY + cycle else moments[0]) in ends
    }
    if lengths.keys() != starts:
        notes.check(
            "start and end do not alternate. The schedules cover the times when KEDA is active, which is "
            "whenever the next end comes before the next start",
            field=path,
        )
    elif len(set(lengths.values())) == 1:
        return [(pattern, lengths[min(starts)])]
    longest: dict[Start, timedelta] = {}
    for begin, length in lengths.items():
        key = _start_at(begin, by_date)
        longest[key] = max(length, longest.get(key, length))
    if by_date and by_weekday:
        if lengths.keys() != starts:
            raise Unconvertible(
                "its windows depend on both the date and the weekday, and no pattern fits them"
            )
        notes.check("its windows differ in length, and each gets the longest", field=path)
        return [(pattern, max(lengths.values()))]
    if any(longest[_start_at(begin, by_date)] != length for begin, length in lengths.items()):
        notes.check("a window at the end of February gets its longest length in every year", field=path)
    return [
        (_pattern_of(merged), length)
        for length in sorted(set(longest.values()))
        for merged in _merged(key for key in longest if longest[key] == length)
    ]


def _matches(timetable: Timetable, cycle: timedelta) -> set[datetime]:
    days = (_FIRST_DAY + timedelta(days=offset) for offset in range(cycle.days))
    days_on = [day for day in days if day.month in timetable.months and timetable.includes_day(day)]
    if len(days_on) * len(timetable.hours) * len(timetable.minutes) > _MAX_MATCHES:
        raise Unconvertible("its patterns match too often to be turned into windows")
    times = [
        timedelta(hours=hour, minutes=minute) for hour in timetable.hours for minute in timetable.minutes
    ]
    return {day + time for day in days_on for time in times}


def _start_at(moment: datetime, by_date: bool) -> Start:
    day = (moment.day, moment.month, None) if by_date else (None, None, moment.isoweekday() % 7)
    return tuple(
        frozenset(every if value is None else [value])
        for value, every in zip((moment.minute, moment.hour, *day), _FIELD_VALUES, strict=True)
    )


def _merged(starts: Iterable[Start]) -> list[Start]:
    """Join the starts that differ in one field only, for each field in turn."""
    merged = list(starts)
    for index in (4, 3, 2, 1, 0):
        values: dict[Start, frozenset[int]] = defaultdict(frozenset)
        for start in merged:
            values[start[:index] + start[index + 1 :]] |= start[index]
        merged = [(*rest[:index], joined, *rest[index:]) for rest, joined in values.items()]
    return merged


def _pattern_of(start: Start) -> str:
    return " ".join(
        "*" if len(values) == len(every) else ",".join(_ranges(values))
        for values, every in zip(start, _FIELD_VALUES, strict=True)
    )


def _ranges(values: frozenset[int]) -> Iterator[str]:
    for _, run in groupby(enumerate(sorted(values)), lambda pair: pair[1] - pair[0]):
        first, *rest = (value for _, value in run)
        yield f"{first}-{rest[-1]}" if rest else str(first)
