"""Storing a job's part in the deaths of workers.

BullMQ counts a stall for every job that a dead worker held. Beside that count, a job that has stalled or
whose worker is stopping carries a note of how it is being run, so that the next worker can tell whether the
stall counts against it.
"""

import enum
from dataclasses import dataclass, field, replace

from oxherd_backends.contract.consuming import DEFAULT_MAX_STALLS
from oxherd_backends.contract.crashes import ReadCrashes
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.reliability.blame import Suspicion, crashes_among

STALLED_TOO_OFTEN = "job stalled more than allowable limit"
"""The same text as BullMQ's, so that users can search for it."""


class Run(enum.StrEnum):
    SHARED = "shared"
    ALONE = "alone"
    STOPPING = "stopping"


@dataclass(frozen=True, slots=True)
class StallNote:
    judged: int = 0
    """BullMQ's count of stalls when this was written."""
    suspicion: Suspicion = field(default_factory=Suspicion)
    start: int = 0
    """Which of the job's starts `run`, `began_at` and `pod` describe."""
    run: Run = Run.SHARED
    passed_on: int = 0
    began_at: int = 0
    pod: str = ""

    @classmethod
    def read(cls, stored: object) -> "StallNote | None":
        try:
            judged, shared, own, start, run, *rest = str(stored).split(" ", 7)
            passed_on, began_at, pod = rest or ("0", "0", "")
            suspicion = Suspicion(int(shared), int(own))
            return cls(int(judged), suspicion, int(start), Run(run), int(passed_on), int(began_at), pod)
        except ValueError:
            return None

    def __str__(self) -> str:
        counts = f"{self.judged} {self.suspicion.shared} {self.suspicion.own}"
        return f"{counts} {self.start} {self.run} {self.passed_on} {self.began_at} {self.pod}"


class StallNotes:
    def __init__(self, pod: str, concurrency: int, max_stalls: int | None, read_crashes: ReadCrashes) -> None:
        self._pod = pod
        self._max_stalls = DEFAULT_MAX_STALLS if max_stalls is None else max_stalls
        # Such a worker has asked that a job never run again after a crash, and has no other job to blame.
        self._usual = Run.ALONE if (concurrency, max_stalls) == (1, 0) else Run.SHARED
        self._read_crashes = read_crashes

    def at_start(
        self, stored: StallNote | None, stalls: int, start: int, added_at: int, refusal: str | None
    ) -> tuple[StallNote, str | None]:
        """Return the note for a job that was just taken, and the reason if it must fail without running."""
        if stored and refusal == STALLED_TOO_OFTEN:
            refusal = None  # another client's verdict, on deaths that we know more about
        note = stored if stored and stored.judged <= stalls else StallNote()  # BullMQ can reset its count
        suspicion = self._after_deaths(note, stalls - note.judged, start, note.began_at or added_at)
        if suspicion.is_guilty(self._max_stalls):
            refusal = refusal or STALLED_TOO_OFTEN
        note = StallNote(stalls, suspicion, start, self._usual, note.passed_on, now_ms(), self._pod)
        # Reset the counts of a failing job, so that a manual retry starts from zero.
        return replace(note, suspicion=Suspicion(), passed_on=0) if refusal else note, refusal

    def _after_deaths(self, note: StallNote, deaths: int, start: int, since: int) -> Suspicion:
        suspicion = note.suspicion
        if not deaths:
            return suspicion.after_clean_run() if note.run is Run.ALONE else suspicion
        log = self._read_crashes()
        if note.start and start - note.start == deaths:  # the first of them ended the run that was noted
            deaths -= 1
            if note.run is not Run.STOPPING:
                crashes = crashes_among(1, log, since, note.pod)
                suspicion = suspicion.after_crashes(crashes, alone=note.run is Run.ALONE)
        return suspicion.after_crashes(crashes_among(deaths, log, since), alone=self._usual is Run.ALONE)
