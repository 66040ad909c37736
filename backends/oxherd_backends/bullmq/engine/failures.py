"""What counting finished jobs, and relaying failures, need from a BullMQ store."""

from dataclasses import dataclass
from typing import Protocol

from oxherd_backends.bullmq.engine.entries import Entry
from oxherd_backends.contract.failures import Tally
from oxherd_backends.contract.records import QueueEvent

STATE_FIELD = "oxherd.onFailure"
"""The field of a queue's metadata that says how far its relay has got."""
MARK = "oxherdRelayed"
"""On a failed job, the `finishedOn` of the failure that was relayed."""
EVENTS_IN_A_STEP = 1000


@dataclass(frozen=True)
class Scan:
    tally: Tally
    failures: list[QueueEvent]
    has_gap: bool
    """Whether the event at the cursor has been trimmed, and so perhaps later ones."""


class Failures(Protocol):
    async def scan_endings(self, after: str, listed: int) -> Scan:
        """Count in the server. With `listed`, list the failures too, and aim for no more than that."""

    async def unmarked(self, since: int, skip: int) -> tuple[list[str], bool]:
        """Those of a page of failed jobs that are not marked, oldest first, and whether more follow."""

    async def is_marked(self, job_id: str) -> bool: ...

    async def advance_relay(
        self, before: str | None, after: str, notice: Entry | None = None, mark: str | None = None
    ) -> bool:
        """In one step, replace the relay's state, add a notice and mark a failed job.

        False, with nothing changed, if the state is not `before`.
        """
