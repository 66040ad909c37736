"""Choosing one leader among the operator's replicas, or among a QueueServer's scheduler pods.

No clocks are compared between machines. A standby takes over a Lease that it has itself seen unchanged
for `DURATION`. The leader stops writing `_DEADLINE` after it sent its last renewal, which is sooner.

The processes of one pod can lead together, under one identity. Each then signs its renewals with an
annotation, and the Lease is free once the last of them has released it.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime
from http import HTTPStatus

from oxherd_api.kinds import LEASE, Json, Key
from oxherd_operator.kube.client import ApiError, Client, ignoring

log = logging.getLogger(__name__)
DURATION = 12
RENEWED_BY = "renewed.oxherd.dev/"
"""Followed by a process's field manager, it is the annotation with that process's last renewal."""
_DEADLINE = 9
_RENEW_PERIOD = 2.5
_RETRY_PERIOD = 0.5
_ACQUIRE_PERIOD = 1
_REQUEST_TIMEOUT = 3


class LeaseLost(Exception):
    pass


class Lease:
    def __init__(
        self, client: Client, key: Key, identity: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._client = client
        self._key = key
        self._identity = identity
        self._signature = RENEWED_BY + client.manager
        self._clock = clock
        self._held_until = float("-inf")
        self._seen: tuple[str, float] = ("", 0)  # a resourceVersion, and when it was first seen
        self._has_seen_a_holder = False
        self._has_led = False
        self._was_taken = False
        self._renewed = asyncio.Event()

    def is_held(self) -> bool:
        return self._clock() < self._held_until

    async def acquire(self) -> None:
        while not await self.try_to_hold():  # noqa: ASYNC110
            await asyncio.sleep(_ACQUIRE_PERIOD)
        log.info("Leading")

    async def until_held(self) -> None:
        while not self.is_held():
            self._renewed.clear()
            await self._renewed.wait()

    async def keep(self, *, may_lapse: bool) -> None:
        """Raises `LeaseLost`, on which the process must end.

        With `may_lapse`, that is only once another has held the Lease. Until then, a slow API server or a
        starved process makes `is_held` false for a while, and what the process knows stays true.
        """
        renewed = True
        while not self._was_taken and (may_lapse or self.is_held()):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None if may_lapse else self._held_until - self._clock()):
                    await asyncio.sleep(_RENEW_PERIOD if renewed else _RETRY_PERIOD)
                    renewed = await self.try_to_hold()
        raise LeaseLost(f"Lease {self._key.name} could not be renewed, so another replica may lead")

    async def try_to_hold(self) -> bool:
        try:
            # A leader gives up on a request early, to have time for another.
            async with asyncio.timeout(_REQUEST_TIMEOUT if self.is_held() else _DEADLINE):
                live = await self._client.get(LEASE, self._key)
                self._was_taken |= self._has_led and not self._is_still_ours(live)
                if not self._may_take(live) or self._was_taken:
                    self._held_until = float("-inf")
                    return False
                sent_at = self._clock()
                await self._renew(live)
        except (ApiError, TimeoutError) as error:
            if getattr(error, "status", None) != HTTPStatus.CONFLICT:
                log.warning("Cannot hold Lease %s: %s", self._key.name, str(error) or "timed out")
            return False
        self._held_until, self._has_led = sent_at + _DEADLINE, True
        self._renewed.set()
        return True

    def _is_still_ours(self, live: Json | None) -> bool:
        """Whoever takes a Lease removes the signatures on it."""
        is_signed = live is not None and self._signature in _signatures(live)
        return holder_of(live) in (None, self._identity) and (is_signed or self.is_held())

    def _may_take(self, live: Json | None) -> bool:
        if (version := live["metadata"]["resourceVersion"] if live else "absent") != self._seen[0]:
            self._seen = version, self._clock()
        holder = holder_of(live)
        self._has_seen_a_holder |= bool(holder)
        if holder is None:  # it is new, or it was deleted under a leader that still writes
            free = self.is_held() or not self._has_seen_a_holder
        else:
            free = holder in ("", self._identity)
        return free or self._clock() - self._seen[1] >= DURATION

    async def release(self) -> None:
        """Call it once nothing is being written any more."""
        if not self.is_held():
            return
        self._held_until, self._has_led = float("-inf"), False
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_REQUEST_TIMEOUT):
                while holder_of(live := await self._client.get(LEASE, self._key)) == self._identity and live:
                    spec = {} if _signatures(live) - {self._signature} else {"holderIdentity": ""}
                    with ignoring(HTTPStatus.CONFLICT):  # the pod's other process is stopping too
                        await self._update(live, {self._signature: None}, spec)
                        break

    async def _renew(self, live: Json | None) -> None:
        now = datetime.now(UTC).isoformat(timespec="microseconds")
        spec = {"holderIdentity": self._identity, "leaseDurationSeconds": DURATION, "renewTime": now}
        signed = {self._signature: now}
        if live is None:
            await self._client.create(LEASE.body(self._key, metadata={"annotations": signed}, spec=spec))
        else:
            predecessors = () if holder_of(live) == self._identity else _signatures(live)
            await self._update(live, dict.fromkeys(predecessors) | signed, spec)

    async def _update(self, live: Json, annotations: Json, spec: Json) -> None:
        metadata = {"resourceVersion": live["metadata"]["resourceVersion"], "annotations": annotations}
        await self._client.merge(LEASE, self._key, {"metadata": metadata, "spec": spec})


def holder_of(live: Json | None) -> str | None:
    """Empty after a release, and None if nobody has held it."""
    holder: str | None = (live or {}).get("spec", {}).get("holderIdentity")
    return holder


def _signatures(live: Json) -> set[str]:
    return {name for name in live["metadata"].get("annotations", {}) if name.startswith(RENEWED_BY)}
