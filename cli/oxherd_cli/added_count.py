"""Counting the jobs of a file that were new."""

from collections.abc import Mapping

from oxherd_admin.service import Admin
from oxherd_backends.contract.jobs import NewJob
from oxherd_cli.output import plural

_MOST_LINES_NAMED = 10


class CountingPublisher:
    def __init__(self, admin: Admin, queue: str) -> None:
        self.added = 0
        self._admin = admin
        self._queue = queue
        self._may_have_dropped = False
        self._skipped = 0
        self._skipped_lines: list[int] = []

    async def publish(self, jobs: Mapping[int, NewJob]) -> None:
        """Add jobs, which are keyed by their place in the file."""
        were_new = await self._admin.add_new(self._queue, list(jobs.values()))
        if were_new is None:
            self.added += len(jobs)
            if self._admin.traits.deduplication and any(job.options.job_id for job in jobs.values()):
                self._may_have_dropped = True
            return
        for line, was_new in zip(jobs, were_new, strict=True):
            if was_new:
                self.added += 1
            else:
                self._skipped += 1
                if self._skipped <= _MOST_LINES_NAMED:
                    self._skipped_lines.append(line)

    def summary(self, unit: str) -> str:
        if self._may_have_dropped:
            name, span = self._admin.traits.name, self._admin.traits.deduplication
            return f"sent {plural(self.added)}. {name} drops a repeated jobId {span}"
        if not self._skipped:
            return f"added {plural(self.added)}"
        lines = ", ".join(map(str, self._skipped_lines)) + (
            ", …" if self._skipped > _MOST_LINES_NAMED else ""
        )
        return (
            f"added {plural(self.added)}, and skipped {self._skipped:,} whose jobId or deduplication id "
            f"was taken: {unit}{'s' if self._skipped > 1 else ''} {lines}"
        )
