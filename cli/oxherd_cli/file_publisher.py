"""Adding the jobs of a file in batches, and telling exactly which were added."""

from collections.abc import AsyncIterator
from typing import NoReturn

from oxherd_admin.service import Admin
from oxherd_backends.contract.errors import BackendError, InvalidJob, Unreachable
from oxherd_backends.contract.jobs import NewJob
from oxherd_cli.common import fail
from oxherd_cli.job_file import JobFile
from oxherd_cli.output import plural, with_progress

_BATCH_JOBS, _BATCH_CHARACTERS = 500, 2**20
_MOST_LINES_NAMED = 10

Batch = dict[int, NewJob]
"""Jobs by their place in the file."""


class FilePublisher:
    def __init__(self, admin: Admin, queue: str, file: JobFile) -> None:
        self._admin = admin
        self._queue = queue
        self._file = file
        self._added = 0
        self._may_have_dropped = False
        self._skipped = 0
        self._skipped_lines: list[int] = []

    async def run(self) -> str:
        """Returns the summary."""
        await self._admin.ping()  # so that an unreachable server is not reported as an unknown outcome
        await with_progress(self._steps(), None, "Adding")
        return self._summary()

    async def _steps(self) -> AsyncIterator[int]:
        """Add every job before the first bad line, so that an error can say exactly where to go on."""
        batch: Batch = {}
        size = 0
        try:
            for number, job, length in self._file:
                batch[number], size = job, size + length
                if len(batch) == _BATCH_JOBS or size >= _BATCH_CHARACTERS:
                    await self._publish(batch)
                    yield len(batch)
                    batch, size = {}, 0
        except InvalidJob as error:
            await self._publish(batch)
            self._stop_at(str(error))
        await self._publish(batch)
        yield len(batch)

    def _stop_at(self, bad_line: str) -> NoReturn:
        fail(f"{bad_line}. Added the {plural(self._added)} before it, and none after")

    async def _publish(self, batch: Batch) -> None:
        if not batch:
            return
        try:
            self._count(batch, await self._admin.add_new(self._queue, list(batch.values())))
        except BackendError as error:
            unit, first = self._file.unit, min(batch)
            if isinstance(error, InvalidJob) and len(batch) == 1:
                self._stop_at(f"{unit} {first}: {error}")
            if not (isinstance(error, InvalidJob) and self._admin.traits.adds_batches_atomically):
                in_doubt = isinstance(error, Unreachable | InvalidJob)
                doubt = f"; {unit}s {first} to {max(batch)} may have been" if in_doubt else ""
                if isinstance(error, Unreachable):
                    doubt += ". Their outcome is unknown: adding them again may run them twice"
                fail(f"{error}. Added {plural(self._added)} before {unit} {first}{doubt}")
            for number, job in batch.items():  # none was added, and the store does not say which it refused
                await self._publish({number: job})

    def _count(self, batch: Batch, were_new: list[bool] | None) -> None:
        if were_new is None:
            self._added += len(batch)
            if self._admin.traits.deduplication and any(job.options.job_id for job in batch.values()):
                self._may_have_dropped = True
            return
        for line, was_new in zip(batch, were_new, strict=True):
            if was_new:
                self._added += 1
            else:
                self._skipped += 1
                if self._skipped <= _MOST_LINES_NAMED:
                    self._skipped_lines.append(line)

    def _summary(self) -> str:
        if self._may_have_dropped:
            name, span = self._admin.traits.name, self._admin.traits.deduplication
            return f"sent {plural(self._added)}. {name} drops a repeated jobId {span}"
        if not self._skipped:
            return f"added {plural(self._added)}"
        more = ", …" if self._skipped > _MOST_LINES_NAMED else ""
        lines = ", ".join(map(str, self._skipped_lines)) + more
        return (
            f"added {plural(self._added)}, and skipped {self._skipped:,} whose jobId or deduplication id "
            f"was taken: {self._file.unit}{'s' if self._skipped > 1 else ''} {lines}"
        )
