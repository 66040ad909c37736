"""Counting the jobs of a file that were new. A backend drops a job whose id it has, and does not say so."""

import uuid
from collections.abc import Mapping
from dataclasses import replace

from oxherd_backends.backend import Backend
from oxherd_backends.contract.jobs import NewJob
from oxherd_backends.contract.parts import JobAdmin
from oxherd_cli.output import plural

_MOST_LINES_NAMED = 10


class CountingPublisher:
    def __init__(self, backend: Backend, queue: str) -> None:
        self.added = 0
        self._backend = backend
        self._queue = queue
        self._can_look_up = backend.offers(JobAdmin)
        self._may_have_dropped = False
        self._skipped = 0
        self._skipped_lines: list[int] = []

    async def publish(self, jobs: Mapping[int, NewJob]) -> None:
        """Add jobs, which are keyed by their place in the file."""
        if not self._can_look_up:
            self.added += len(await self._backend.publish(self._queue, list(jobs.values())))
            if self._backend.capabilities.deduplication and any(job.options.job_id for job in jobs.values()):
                self._may_have_dropped = True
            return
        named = [job.options.job_id for job in jobs.values() if job.options.job_id]
        taken = await self._backend.job_admin.existing_ids(self._queue, named) if named else set()
        sent = [_recognisable(job) for job in jobs.values()]
        for line, job, job_id in zip(jobs, sent, await self._backend.publish(self._queue, sent), strict=True):
            if job.options.job_id in (None, job_id) and job.options.job_id not in taken:
                self.added += 1
                taken.add(job_id)
            else:
                self._skipped += 1
                if self._skipped <= _MOST_LINES_NAMED:
                    self._skipped_lines.append(line)

    def summary(self, unit: str) -> str:
        if self._may_have_dropped:
            name, span = self._backend.name, self._backend.capabilities.deduplication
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


def _recognisable(job: NewJob) -> NewJob:
    """A duplicate is answered with the id of the job that it repeats. Only an id of its own shows that."""
    if job.options.job_id or not job.options.deduplication:
        return job
    return replace(job, options=job.options.model_copy(update={"job_id": str(uuid.uuid4())}))
