"""What has happened to a job so far. A broker only counts deliveries, and cannot say why there were several.

So a job that goes back on purpose is replaced by a copy with its history in the headers. Any further delivery
of that copy means that a worker held it and never settled it.
"""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace

from oxherd_backends.reliability.blame import Suspicion

SPENT_HEADER = "oxherd-attempts-spent"
HISTORY_HEADERS = (
    SPENT_HEADER,
    "oxherd-shared-deaths",
    "oxherd-stalls",
    "oxherd-deferrals",
    "oxherd-passed-on",
    "oxherd-interruptions",
)
DUE_HEADER = "oxherd-due-at"
"""The due time of a copy that the broker cannot delay. A worker that gets it early puts it off again."""


@dataclass(frozen=True, slots=True)
class History:
    attempts: int = 0
    """How many attempts have failed."""
    shared_deaths: int = 0
    """How many workers died while holding it among other jobs."""
    stalls: int = 0
    """How many workers died while holding it alone."""
    deferrals: int = 0
    """How often it was passed on because it had to run alone and the worker was busy."""
    passed_on: int = 0
    """How often a worker could not run it."""
    interruptions: int = 0
    """How many deliveries have ended with no outcome since its last run, whoever was to blame."""

    @property
    def suspicion(self) -> Suspicion:
        return Suspicion(self.shared_deaths, self.stalls)

    @property
    def is_suspect(self) -> bool:
        return self.suspicion.must_run_alone

    def after_crashes(self, count: int) -> "History":
        suspicion = self.suspicion.after_crashes(count, alone=self.is_suspect)
        return replace(self, shared_deaths=suspicion.shared, stalls=suspicion.own)

    def after_run(self, *, failed: bool) -> "History":
        """The history after the handler ended without a crash."""
        suspicion = self.suspicion.after_clean_run()
        return History(self.attempts + failed, suspicion.shared, suspicion.own, passed_on=self.passed_on)

    @classmethod
    def read(cls, headers: Mapping[str, str]) -> "History":
        if SPENT_HEADER not in headers:
            return NO_HISTORY
        values = (headers.get(name, "") for name in HISTORY_HEADERS)
        return cls(*(int(value[:9]) if value.isdecimal() else 0 for value in values))

    def written_over(self, headers: Mapping[str, str]) -> dict[str, str]:
        ours = {name: str(value) for name, value in zip(HISTORY_HEADERS, astuple(self), strict=True) if value}
        return {**without_history(headers), SPENT_HEADER: "0", **ours}


NO_HISTORY = History()


def without_history(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name not in (*HISTORY_HEADERS, DUE_HEADER)}


def due_at_in(headers: Mapping[str, str]) -> int:
    """When a delayed copy is due, or 0 for any other message."""
    value = headers.get(DUE_HEADER, "")
    return int(value[:15]) if value.isdecimal() and SPENT_HEADER in headers else 0
