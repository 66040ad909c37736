"""Time zones by name, in any letter case, as Node takes them.

The rules come from the `tzdata` package and never from the host, so that the operator, the workers and the
command line agree whatever their images hold.
"""

import re
from datetime import timedelta, timezone, tzinfo
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

from oxherd_backends.cron.errors import InvalidSchedule

_SHOWN_LENGTH = 64
_FIXED_OFFSET = re.compile(r"utc([+-])([01]?[0-9]|2[0-3])(?::([0-5][0-9]))?")


def find_zone(name: str) -> tuple[str, tzinfo]:
    """The zone's proper spelling and its rules."""
    key = name.strip().lower()
    if fixed := _FIXED_OFFSET.fullmatch(key):
        sign, hours, minutes = fixed.groups("0")
        return key.upper(), timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    if spelling := _spellings().get(key):
        return spelling, _rules(spelling)
    raise InvalidSchedule(
        "timeZone", f"unknown time zone {name[:_SHOWN_LENGTH]!r}; use an IANA name such as Europe/Berlin"
    )


@cache
def _spellings() -> dict[str, str]:
    names = files("tzdata").joinpath("zones").read_text(encoding="ascii").split()
    # "Factory" is the database's placeholder for an unset zone, and Node refuses it.
    return {name.lower(): name for name in names if name != "Factory"}


@cache
def _rules(name: str) -> ZoneInfo:
    with files("tzdata.zoneinfo").joinpath(name).open("rb") as file:
        return ZoneInfo.from_file(file, key=name)
