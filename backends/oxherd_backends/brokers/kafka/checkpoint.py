"""What a partition's owner leaves in the metadata of its committed offset, for the next owner to read.

Kafka counts no deliveries, and a commit before every job would be slow. So an owner commits a note that it is
working, and removes the note when it leaves cleanly. An owner that finds such a note commits before each job,
but only for offsets near those that the dead owner had reached.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from oxherd_backends.brokers.engine.history import NO_HISTORY, History
from oxherd_backends.contract.crashes import CrashLog
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.reliability.blame import SHARED_CRASHES, crashes_among

WATCHED_RECORDS = 500
"""How many records past its last commit a dead owner may have started."""
# A broker takes 4,096 bytes of metadata unless it is told otherwise.
MOST_RANGES, MOST_STALLED, MOST_DELAYS, MOST_RETRIED = 30, 20, 30, 10
_PREFIX = "oxherd:"

Ranges = list[tuple[int, int]]
Owner = tuple[int, str]
"""When a worker joined the group, and its name."""
Delay = tuple[int, int, int]
"""A range of offsets, and the time before which its jobs must not run."""


def ranges_of(offsets: Iterable[int]) -> Ranges:
    return _merged((offset, offset + 1) for offset in offsets)


def _merged(ranges: Iterable[tuple[int, int]]) -> Ranges:
    """Merge overlapping ranges. Beyond `MOST_RANGES`, the last range is widened to cover the rest."""
    merged: Ranges = []
    for start, end in sorted(ranges):
        if merged and (start <= merged[-1][1] or len(merged) == MOST_RANGES):
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


@dataclass
class Checkpoint:
    watched_until: int = 0
    """Jobs before this offset may have been running when an owner died."""
    suspects: Ranges = field(default_factory=list)
    stalls: dict[int, int] = field(default_factory=dict)
    due_at: dict[int, int] = field(default_factory=dict)
    """When each job that this owner has delayed may run."""
    earlier_delays: list[Delay] = field(default_factory=list)
    attempts: dict[int, int] = field(default_factory=dict)
    """How many attempts of each unfinished job have failed."""

    def wait_ms(self, offset: int) -> int:
        """What is left of a delay that an earlier owner began."""
        times = [due_at for start, end, due_at in self.earlier_delays if start <= offset < end]
        return max(0, max(times) - now_ms()) if times else 0

    def _delays(self, committed: int) -> list[Delay]:
        """Return the pending delays.

        Those beyond `MOST_DELAYS` are merged into one, so a job may wait longer than asked, but never less.
        """
        now, own = now_ms(), [(offset, offset + 1, due_at) for offset, due_at in self.due_at.items()]
        self.earlier_delays = [each for each in self.earlier_delays if each[1] > committed and each[2] > now]
        delays = sorted(self.earlier_delays + own)
        if rest := delays[MOST_DELAYS:]:
            delays[MOST_DELAYS:] = [
                (rest[0][0], max(each[1] for each in rest), max(each[2] for each in rest))
            ]
        return delays

    def history_of(self, offset: int) -> History:
        attempts = self.attempts.get(offset, 0)
        if offset >= self.watched_until:
            return History(attempts) if attempts else NO_HISTORY
        if any(start <= offset < end for start, end in self.suspects):
            return History(attempts, shared_deaths=SHARED_CRASHES, stalls=self.stalls.get(offset, 0))
        return History(attempts, shared_deaths=1)

    def write(
        self,
        committed: int,
        running: Ranges | None,
        alone: int | None,
        given_to: int,
        owner: Owner | None = None,
    ) -> str:
        """Encode the commit's metadata.

        `running` is None if the owner's death should count against no job.
        """
        state: dict[str, object] = {}
        if self.watched_until > committed:
            stalls = sorted(each for each in self.stalls.items() if each[0] >= committed)[:MOST_STALLED]
            suspects = [each for each in self.suspects if each[1] > committed]
            state |= {"until": self.watched_until, "suspects": suspects, "stalls": stalls}
        if delays := self._delays(committed):
            state["delays"] = delays
        self.attempts = {offset: count for offset, count in self.attempts.items() if offset >= committed}
        if self.attempts:
            state["attempts"] = sorted(self.attempts.items())[:MOST_RETRIED]
        if running is not None:
            state |= {"running": running, "alone": alone, "given": given_to, "owner": owner}
        return _PREFIX + json.dumps(state, separators=(",", ":")) if state else ""

    @classmethod
    def take_over(cls, committed: int, metadata: str, crashes: CrashLog | None = None) -> "Checkpoint":
        """Read the last owner's checkpoint, and count a crash if that owner did not leave cleanly."""
        try:
            state = json.loads(metadata.removeprefix(_PREFIX)) if metadata.startswith(_PREFIX) else {}
            found = cls(
                int(state.get("until", 0)),
                _read_pairs(state.get("suspects", ())),
                dict(_read_pairs(state.get("stalls", ()))),
            )
            found.attempts = dict(_read_pairs(state.get("attempts", ())))
            found.earlier_delays = [
                (int(start), int(end), int(at)) for start, end, at in state.get("delays", ())
            ]
            since, pod = state.get("owner") or (0, None)
            if "running" in state and crashes_among(1, crashes, int(since), pod):
                if (alone := state["alone"]) is not None:
                    found.stalls[int(alone)] = found.stalls.get(int(alone), 0) + 1
                else:
                    until, running = found.watched_until, _read_pairs(state["running"])
                    again = [(start, min(end, until)) for start, end in running if start < until]
                    found.suspects = _merged(found.suspects + again)
                reached = max(committed, int(state["given"]))
                found.watched_until = max(found.watched_until, reached + WATCHED_RECORDS)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
            return cls()
        return found


def _read_pairs(pairs: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    return [(int(first), int(second)) for first, second in pairs]
