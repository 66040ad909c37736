"""The jobs that one Worker has claimed: holding them, and settling them by how their pods ended.

A claim ends only when the operator reports that its pod has. The table then gives the job's fate.
"""

import asyncio
import contextlib
import logging
import re
import secrets
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from oxherd_api.job_pod_states import Fate
from oxherd_api.names import digest
from oxherd_api.pod_per_job import ClaimedJob, JobPod
from oxherd_backends.backend import Backend
from oxherd_backends.contract.consuming import (
    Completed,
    Consumer,
    Delivery,
    Failed,
    HandedBack,
    Outcome,
    Postponed,
)
from oxherd_backends.contract.errors import BackendError, JobLost, Unsupported
from oxherd_backends.reliability.claims import LOCK, ClaimKeeper, renew_locks
from oxherd_operator.manifests.job_pods import job_name

log = logging.getLogger(__name__)

# What a status and an environment variable can hold.
_FITS = re.compile(r"[^\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]{0,255}")
_UNFIT = "the job's {} must be one line of at most 255 characters, to get a pod"
# A pod that was cut off has stopped by now. One that still reaches the backend needs time to see its loss.
_AFTER_A_LOST_NODE_MS = 20_000
_TO_STEP_ASIDE_MS = 5_000
# Looking past blocked jobs goes through the whole queue, so it is slow, and comes to each job seldom.
_PASSED_OVER_MS, _SECONDS_BETWEEN_PASSES = 30_000, 0.02
_MOST_STALLS = 100  # a stall here is the scheduler pod's death, and never the job's fault


def outcome_of(ended: JobPod) -> Outcome:
    match fate := ended.row.fate:
        case Fate.COMPLETE:
            return Completed(b"null")
        case Fate.FAIL_ATTEMPT | Fate.FAIL_FOR_GOOD:
            return Failed(ended.message or "its pod failed", retry=fate is Fate.FAIL_ATTEMPT)
        case Fate.RUN_AGAIN:
            return HandedBack()
        case Fate.STEP_ASIDE:
            return Postponed(_TO_STEP_ASIDE_MS)
        case Fate.AWAIT_FENCING:
            return Postponed(_AFTER_A_LOST_NODE_MS)


def _refusal(delivery: Delivery, has_handler: bool) -> str | None:
    """A handler reads its job's name from the backend. An image gets it through the status."""
    carried = {"id": delivery.id} | ({} if has_handler else {"name": delivery.name})
    unfit = (_UNFIT.format(field) for field, text in carried.items() if not _FITS.fullmatch(text))
    return delivery.refusal or next(unfit, None)


def _abridged(name: str) -> str:
    beginning = _FITS.match(name)
    assert beginning
    return name if beginning[0] == name else f"{beginning[0][:254]}…"


class ClaimedJobs:
    def __init__(
        self,
        worker: str,
        backend: Callable[[], Backend],
        stored: Iterable[ClaimedJob],
        on_change: Callable[[], None],
        has_handler: Callable[[], bool],
    ) -> None:
        self.by_name = {claim.name: claim for claim in stored}
        self._worker = worker
        self._backend = backend
        self._on_change = on_change
        self._has_handler = has_handler
        self._deliveries: dict[str, Delivery] = {}
        self._consumers: dict[str, Consumer] = {}
        self._endings: dict[Delivery, Outcome] = {}  # of the jobs that were lost or cancelled
        self._settling: dict[str, asyncio.Task[None]] = {}
        self.keeper: ClaimKeeper[Delivery] = ClaimKeeper(
            LOCK,
            lambda: {each: 0.0 for each in self._deliveries.values() if each not in self._endings},
            lambda deliveries: renew_locks(backend().handover, deliveries),
            lambda delivery, _: self._end(delivery, HandedBack()),
            self._end,
        )

    def _end(self, delivery: Delivery, outcome: Outcome) -> None:
        if delivery in self._deliveries.values():
            self._endings[delivery] = outcome
            self._on_change()

    def consumer(self, queue: str) -> Consumer:
        if queue not in self._consumers:
            self._consumers[queue] = self._backend().consumers.consumer(queue, self._worker, 2, _MOST_STALLS)
        return self._consumers[queue]

    async def add(self, delivery: Delivery, is_admitted: bool) -> None:
        if refusal := _refusal(delivery, self._has_handler()):
            await self._settle(delivery, Failed(refusal, retry=False))
            return
        if not is_admitted:
            await self._settle(delivery, Postponed(_PASSED_OVER_MS))
            await asyncio.sleep(_SECONDS_BETWEEN_PASSES)
            return
        # A job that is handed back comes again with the same id and attempt.
        suffix = f"{digest([delivery.queue, delivery.id])[:6]}-{delivery.attempt}-{secrets.token_hex(3)}"
        claim = ClaimedJob(
            name=job_name(self._worker, suffix),
            queue=delivery.queue,
            job_id=delivery.id,
            job_name=_abridged(delivery.name),
            attempt=delivery.attempt,
            ticket=self._backend().handover.ticket(delivery),
        )
        self.by_name[claim.name] = claim
        self._on_change()

    async def review(self, reports: Iterable[JobPod]) -> None:
        """Take up new claims, and settle those that have ended. Raises `BackendError`."""
        for claim in list(self.by_name.values()):
            if not (claim.released_at or claim.name in self._deliveries or claim.name in self._settling):
                await self._take_over(claim)
        for name, delivery in list(self._deliveries.items()):
            if outcome := self._endings.get(delivery):
                self._settle_then(name, outcome, self._release)
        for report in reports:
            if report.has_ended and report.name in self._deliveries:
                self._settle_then(report.name, outcome_of(report), self._remove)
            elif report.has_ended and report.name in self.by_name and report.name not in self._settling:
                self._remove(report.name)

    def _settle_then(self, name: str, outcome: Outcome, then: Callable[[str], None]) -> None:
        """In a task of its own, since a lock on one job can hold it up for minutes."""

        async def settle(delivery: Delivery) -> None:
            try:
                await self._settle(delivery, outcome)
            except BackendError as error:  # the next review takes the claim up again
                log.warning("Cannot settle a job of Worker %s: %s", self._worker, error)
            else:
                then(name)
            finally:
                del self._settling[name]

        self._settling[name] = asyncio.create_task(settle(self._deliveries.pop(name)))

    async def hand_back(self, keep: set[str]) -> None:
        for name in self._deliveries.keys() - keep:
            self._settle_then(name, HandedBack(), self._remove)
        await asyncio.gather(*self._settling.values())

    async def _take_over(self, claim: ClaimedJob) -> None:
        try:
            consumer = self.consumer(claim.queue)
            delivery = await self._backend().handover.take_over(consumer, claim.ticket, claim.name)
        except (JobLost, Unsupported):
            self._release(claim.name)
        else:
            delivery.body = b""  # only its pod needs the data
            self._deliveries[claim.name] = delivery

    async def _settle(self, delivery: Delivery, outcome: Outcome) -> None:
        self._endings.pop(delivery, None)
        # JobLost is the usual case with a handler, whose pod has settled the job.
        with contextlib.suppress(JobLost):
            await self.consumer(delivery.queue).settle(delivery, outcome, take_next=False)

    def _remove(self, name: str) -> None:
        del self.by_name[name]
        self._on_change()

    def _release(self, name: str) -> None:
        self._deliveries.pop(name, None)
        self.by_name[name] = self.by_name[name].model_copy(update={"released_at": datetime.now(UTC)})
        self._on_change()

    async def close(self) -> None:
        for task in self._settling.values():
            task.cancel()
        await asyncio.gather(*(consumer.close() for consumer in self._consumers.values()))
