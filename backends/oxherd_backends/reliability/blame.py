"""Which job is to blame when a worker, or its application, crashes. Drivers only store the two counts.

Nothing tells which of several jobs caused a crash. So a job that keeps being there is made to run alone, and
only the crashes from then on are its own.
"""

from dataclasses import dataclass

from oxherd_backends.contract.crashes import CrashLog

SHARED_CRASHES = 2
"""A job runs alone once it has been through this many crashes."""
MOST_INTERRUPTIONS = 100
"""A job fails after this many runs that did not end, whatever the cause, so that none goes on for ever."""


@dataclass(frozen=True, slots=True)
class Suspicion:
    shared: int = 0
    """The crashes that may have been another job's."""
    own: int = 0

    @property
    def must_run_alone(self) -> bool:
        return self.shared >= SHARED_CRASHES

    def after_crashes(self, count: int, *, alone: bool) -> "Suspicion":
        if alone:
            return Suspicion(self.shared, self.own + count)
        return Suspicion(min(self.shared + count, SHARED_CRASHES), self.own)

    def after_clean_run(self) -> "Suspicion":
        """The job has ended without a crash, so it may run beside others again."""
        return Suspicion(0, self.own)

    def is_guilty(self, max_stalls: int) -> bool:
        return self.own > max_stalls


def crashes_among(deaths: int, log: CrashLog | None, since: int, where: str | None = None) -> int:
    """How many of the workers that vanished with a job may have crashed. With no log, all of them."""
    return deaths if log is None else int(min(deaths, log.count(since, where)))
