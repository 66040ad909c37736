"""Keeping the claims on jobs, which are BullMQ's locks and the brokers' leases, and noticing a lost one."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from oxherd_backends.contract.consuming import Delivery, Failed
from oxherd_backends.contract.errors import BackendError, JobLost, Unavailable
from oxherd_backends.contract.parts import Handover
from oxherd_backends.helpers.tasks import wait_at_most
from oxherd_backends.reliability.outage import Outage

log = logging.getLogger(__name__)
ClaimT = TypeVar("ClaimT", bound=Hashable)
Setback = BackendError | Failed
"""Why a claim was not simply renewed: `JobLost`, an error that may pass, or how its job must end now."""

_UNCONFIRMED = "the broker did not confirm an extension in time"
_NEVER_ASKED = "the worker's process was frozen"


@dataclass(frozen=True)
class Lease:
    """The terms of a claim, in seconds."""

    renew_after: float
    check_every: float
    expires_after: float | None = None
    """Set only for a server that does not say when a claim has expired."""


LOCK = Lease(renew_after=1, check_every=2)


class ClaimKeeper(Generic[ClaimT]):
    def __init__(
        self,
        lease: Lease,
        held: Callable[[], Mapping[ClaimT, float]],
        renew: Callable[[Sequence[ClaimT]], Awaitable[Mapping[ClaimT, Setback]]],
        on_lost: Callable[[ClaimT, str], None],
        on_cancelled: Callable[[ClaimT, Failed], None],
        outage: Outage | None = None,
    ) -> None:
        """`held` gives the claims to keep, each with the monotonic time at which it began."""
        self.renewed_at = 0.0
        """When the last renewal that succeeded was sent, on the monotonic clock."""
        self.problem: BackendError | None = None
        """Why the last renewal failed."""
        self._lease = lease
        self._held = held
        self._renew = renew
        self._on_lost = on_lost
        self._on_cancelled = on_cancelled
        self._outage = outage
        self._renewed: dict[ClaimT, float] = {}
        self._is_renewing = False
        self._hurried = asyncio.Event()

    @property
    def is_cut_off(self) -> bool:
        """Whether the last renewal met an outage. Any thread may ask."""
        return isinstance(self.problem, Unavailable)

    def hurry(self) -> None:
        """Renew every claim at once, since what a renewal stores has changed."""
        self._hurried.set()

    def change_lease(self, lease: Lease) -> None:
        if lease != self._lease:
            self._lease = lease
            self.hurry()

    async def keep(self) -> None:
        """Until cancelled."""
        while True:
            await wait_at_most(self._lease.check_every, self._hurried)
            if due := self._due():
                await self._renew_all(due)
            elif not self._renewed:
                self.problem = None
                if self._outage:
                    self._outage.abandoned(self)

    def _due(self) -> list[ClaimT]:
        cutoff = time.monotonic() - (0 if self._hurried.is_set() else self._lease.renew_after)
        self._hurried.clear()
        self._renewed = {claim: self._renewed.get(claim, began) for claim, began in self._held().items()}
        return [claim for claim, at in self._renewed.items() if at <= cutoff and self.check(claim, at)]

    def check(self, claim: ClaimT, began: float) -> bool:
        """False, and the claim is reported as lost, if it has expired with no word from the server."""
        seconds = self._lease.expires_after
        if seconds is None or time.monotonic() - self._renewed.get(claim, began) <= seconds:
            return True
        cause = self.problem or (_UNCONFIRMED if self._is_renewing else _NEVER_ASKED)
        self._on_lost(claim, f"its visibility timeout ran out: {cause}")
        return False

    async def _renew_all(self, claims: list[ClaimT]) -> None:
        began, self._is_renewing = time.monotonic(), True
        setbacks: Mapping[ClaimT, Setback]
        try:
            setbacks = await self._renew(claims)
        except BackendError as error:
            setbacks = dict.fromkeys(claims, error)
        except Exception:  # such as a library's reaction to a lack of files, which must not cost every job
            log.exception("cannot renew the claims on running jobs")
            setbacks = dict.fromkeys(claims, BackendError("an unexpected error, which the log has"))
        self._is_renewing = False
        after, self.problem = f", after renewing had failed: {self.problem}" if self.problem else "", None
        for claim in claims:
            setback = setbacks.get(claim)
            if isinstance(setback, JobLost):
                self._on_lost(claim, f"{setback}{after}")
            elif isinstance(setback, BackendError):
                self.problem = setback
                self.check(claim, began)
            else:
                self.renewed_at = self._renewed[claim] = began
                if setback:
                    self._on_cancelled(claim, setback)
        if self._outage and self.problem:
            self._outage.failed(self, self.problem)
        elif self._outage:
            self._outage.succeeded(self)


async def renew_locks(handover: Handover, deliveries: Sequence[Delivery]) -> dict[Delivery, Setback]:
    """A keeper's `renew`, for a backend whose claims any connection can hold."""
    by_queue: dict[str, list[Delivery]] = {}
    for delivery in deliveries:
        by_queue.setdefault(delivery.queue, []).append(delivery)
    setbacks: dict[Delivery, Setback] = {}
    for queue, held in by_queue.items():
        try:
            holds = await handover.hold(queue, held)
        except BackendError as error:
            setbacks |= dict.fromkeys(held, error)
            continue
        for delivery, hold in zip(held, holds, strict=True):
            if setback := JobLost(hold.loss) if hold.loss else hold.cancellation:
                setbacks[delivery] = setback
    return setbacks
