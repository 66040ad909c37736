"""Keeping a pod's only job in that pod while its application starts, or starts again.

If the job went back to the queue, the next pod's application would be just as cold. That pod would also know
nothing of this one's faults, so a job that crashes the application would never be found out.
"""

import asyncio
import time

from oxherd.handlers.attempt import Attempt
from oxherd.handlers.base import Wrapper
from oxherd_backends.contract.consuming import HandedBack, Outcome, Postponed

LOOK_SECONDS = 0.01


class Resending(Wrapper):
    async def run(self, attempt: Attempt) -> Outcome:
        send_at, may_be_a_fault = 0.0, True
        while not attempt.services.stopping:
            if not self.breaker.available or time.monotonic() < send_at:
                await asyncio.sleep(LOOK_SECONDS)
                continue
            outcome = await self._inner.run(attempt)
            if isinstance(outcome, Postponed) and outcome.is_optional:
                send_at = time.monotonic() + outcome.delay_ms / 1000
            elif not isinstance(outcome, HandedBack):
                return outcome
            elif self.breaker.available:
                # A first fault looks like the application's own request to hand the job back.
                if not may_be_a_fault:
                    return outcome
                may_be_a_fault = False
            if attempt.interruption:
                return attempt.interruption
        return HandedBack()
