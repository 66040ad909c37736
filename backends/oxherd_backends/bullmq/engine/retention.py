"""Removing the oldest finished jobs of a queue, on any store."""

from collections.abc import AsyncIterator
from typing import NamedTuple, Protocol

from oxherd_backends.bullmq.engine.records import Records

_END_OF_TIME = 2**53


class Step(NamedTuple):
    removed: int
    kept: int


class FinishedJobs(Protocol):
    """The completed jobs of one queue, or its failed ones."""

    async def finish_time(self, newer: int) -> int | None:
        """When the job finished that has so many newer ones, or None if there are not that many."""

    async def remove_oldest(self, before: int, added_since: int, skip: int, most: int) -> Step:
        """Pass over `skip` jobs, and then deal with as many as one short step allows, up to `most`.

        A job is kept if it was added before `added_since`, or if it has failed and its parent still needs it.
        Its parent and its deduplication id are left as they are.
        """


async def trim(
    jobs: FinishedJobs, records: Records, state: str, keep: int, before: int, added_since: int
) -> AsyncIterator[int]:
    if (newest := await jobs.finish_time(keep)) is None:
        return
    # The time alone is not enough, since many jobs can finish in one millisecond.
    left = await records.count_finished(state, _END_OF_TIME) - keep if keep else _END_OF_TIME
    skip = await records.count_finished(state, added_since - 1) if added_since else 0
    left -= skip
    while left > 0 and any(step := await jobs.remove_oldest(min(before, newest), added_since, skip, left)):
        left, skip = left - sum(step), skip + step.kept
        yield step.removed
