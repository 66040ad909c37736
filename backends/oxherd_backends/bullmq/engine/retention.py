"""Removing the oldest finished jobs of a queue, on any store."""

from collections.abc import AsyncIterator

from oxherd_backends.bullmq.engine.records import Records

_END_OF_TIME = 2**53


async def trim(records: Records, state: str, keep: int, before: int, added_since: int) -> AsyncIterator[int]:
    if (newest := await records.finish_time(state, keep)) is None:
        return
    # The time alone is not enough, since many jobs can finish in one millisecond.
    left = await records.count_finished(state, _END_OF_TIME) - keep if keep else _END_OF_TIME
    skip = await records.count_finished(state, added_since - 1) if added_since else 0
    left -= skip
    while left > 0 and any(
        step := await records.remove_oldest(state, min(before, newest), added_since, skip, left)
    ):
        left, skip = left - sum(step), skip + step.kept
        yield step.removed
