"""Copying every queue as it is at one moment, while producers and workers go on.

A plain scan would lose a job that moves from a key not yet read to one already read. So Redis reports each
key that changes, and that key is copied again. The copy is exact once a round ends with no report. Busy
queues never allow that, so the last round runs while Redis holds back writes.
"""

import contextlib
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence

from oxherd_backends.bullmq.redis.backups import records
from oxherd_backends.bullmq.redis.backups.keys import INDEXES, STATES, Prefix, is_backed_up
from oxherd_backends.bullmq.redis.backups.reading import KeyReader
from oxherd_backends.connections.redis.pipeline import Pipeline, each_master
from oxherd_backends.connections.redis.router import Router
from oxherd_backends.contract.backups import BackupReport
from oxherd_backends.contract.errors import BackendError, Unreachable, Unsupported
from oxherd_backends.helpers.text import text_of

_MOST_KEYS_BEHIND = 10_000
_FEW_KEYS = 200
_CATCH_UP_ROUNDS = 10
_TRIES_WITH_A_PAUSE = 2
_TRIES_WITHOUT = 5
# What is read during a pause is kept until it ends, so that a slow file or network does not prolong it.
_MOST_BYTES_KEPT = 32 * 2**20
_ADVICE = "back up while producers are stopped and Workers suspended"


async def back_up(
    router: Router, prefix: str, report: BackupReport, longest_pause_ms: int
) -> AsyncGenerator[bytes, None]:
    async with each_master(router) as masters:
        snapshot = _Snapshot(masters, Prefix(prefix), report)
        await snapshot.track_changes()
        yield records.encode(prefix)
        async with contextlib.aclosing(snapshot.take(longest_pause_ms)) as copying:
            async for record in copying:
                yield record
        report.jobs = snapshot.jobs()


class _Snapshot:
    def __init__(self, masters: Sequence[Pipeline], prefix: Prefix, report: BackupReport) -> None:
        self._masters = masters
        self._prefix = prefix
        self._report = report
        self._lengths: dict[tuple[bytes, bytes], int] = {}  # of the indexes
        self._is_exact = False

    def jobs(self) -> dict[str, int]:
        queues = sorted({queue for (queue, _), length in self._lengths.items() if length})
        return {
            text_of(queue): sum(self._lengths.get((queue, name), 0) for name in STATES) for queue in queues
        }

    async def track_changes(self) -> None:
        for master in self._masters:
            try:
                await master.track(self._prefix.start)
            except Unreachable:
                raise
            except BackendError as error:
                raise Unsupported(f"a backup needs HELLO and CLIENT TRACKING: {error}") from None

    async def take(self, longest_pause_ms: int) -> AsyncGenerator[bytes, None]:
        async for record in self._scan():
            yield record
        refusal = None if longest_pause_ms else "--max-pause is 0"
        pauses = 0
        for attempt in range(_TRIES_WITHOUT):
            async for record in self._catch_up():
                yield record
            # The first attempt has no pause, so a quiet server never gets one.
            if attempt and not refusal:
                refusal = await self._pause(longest_pause_ms)
            is_paused = bool(attempt and not refusal)
            copying = self._copy_paused(longest_pause_ms) if is_paused else self._copy_changed()
            async with contextlib.aclosing(copying):
                async for record in copying:
                    yield record
            if self._is_exact:
                return
            if (pauses := pauses + is_paused) == _TRIES_WITH_A_PAUSE:
                raise BackendError(
                    f"the queues' last changes take more than {longest_pause_ms:,} ms to read: "
                    f"raise --max-pause, or {_ADVICE}"
                )
        raise BackendError(f"the queues keep changing, and writes cannot be paused ({refusal}): {_ADVICE}")

    async def _scan(self) -> AsyncIterator[bytes]:
        """Copy the jobs. The indexes are left for the end, as they would only be copied again."""
        most_behind = _MOST_KEYS_BEHIND
        for master in self._masters:
            async for keys in self._prefix.scan(master):
                master.changed.update(keys)
                async for record in self._copy(master, self._without_indexes(keys)):
                    yield record
                if self._keys_behind() > most_behind:
                    async for record in self._copy_changed_jobs():
                        yield record
                    most_behind = self._keys_behind() + _MOST_KEYS_BEHIND

    def _keys_behind(self) -> int:
        return sum(len(master.changed) for master in self._masters)

    async def _catch_up(self) -> AsyncIterator[bytes]:
        for _ in range(_CATCH_UP_ROUNDS):
            if sum(len(self._without_indexes(master.changed)) for master in self._masters) <= _FEW_KEYS:
                return
            async for record in self._copy_changed_jobs():
                yield record

    async def _copy_changed_jobs(self) -> AsyncIterator[bytes]:
        for master in self._masters:
            async for record in self._copy(master, self._without_indexes(master.changed)):
                yield record

    async def _copy_changed(self) -> AsyncGenerator[bytes, None]:
        """One round over all that has changed. It sets `_is_exact` if nothing changed meanwhile."""
        for master in self._masters:
            await master.await_notices()
            async for record in self._copy(master, list(master.changed)):
                yield record
        self._is_exact = True
        for master in self._masters:
            await master.await_notices()
            if self._wanted(master.changed):
                self._is_exact = False

    async def _pause(self, milliseconds: int) -> str | None:
        """Returns the cause if Redis refuses. It ends the pause by itself, even if this process dies."""
        try:
            for master in self._masters:
                await master.command("CLIENT", "PAUSE", milliseconds, "WRITE")
        except Unreachable:
            raise
        except BackendError as error:
            return str(error)
        return None

    async def _copy_paused(self, longest_pause_ms: int) -> AsyncGenerator[bytes, None]:
        began, size = time.monotonic(), 0
        kept: list[bytes] = []
        try:
            async for record in self._copy_changed():
                kept.append(record)
                if (size := size + len(record)) > _MOST_BYTES_KEPT:
                    size -= len(kept[0])
                    yield kept.pop(0)
        finally:
            for master in self._masters:
                with contextlib.suppress(BackendError):
                    await master.command("CLIENT", "UNPAUSE")
            self._report.paused_ms += min(longest_pause_ms, round((time.monotonic() - began) * 1000) or 1)
        for record in kept:
            yield record

    async def _copy(self, master: Pipeline, keys: Sequence[bytes]) -> AsyncIterator[bytes]:
        master.changed.difference_update(keys)  # before the read, so that no later change is missed
        async for pieces in KeyReader(master, self._prefix).read(self._wanted(keys)):
            for piece in pieces:
                if piece.name in INDEXES:
                    before = 0 if piece.is_first else self._lengths[piece.queue, piece.name]
                    count = len(piece.values) // (2 if piece.kind == b"zset" else 1)
                    self._lengths[piece.queue, piece.name] = before + count
            yield records.encode(pieces)

    def _wanted(self, keys: Iterable[bytes]) -> list[bytes]:
        return [key for key in keys if (name := self._prefix.split(key)[1]) and is_backed_up(name)]

    def _without_indexes(self, keys: Iterable[bytes]) -> list[bytes]:
        return [key for key in keys if self._prefix.split(key)[1] not in INDEXES]
