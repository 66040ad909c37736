"""The ways in which a server can fail, whatever it stores."""

import asyncio
import time

from oxherd_backends.contract.errors import NotConnected, Unavailable, Unreachable
from tests.support.simulation.virtual_time import PROCESS

PATIENCE_SECONDS = 5


class Server:
    """`fault` is None, or one of:

    - down: connections are refused.
    - frozen: it runs what it was sent when it wakes, although the caller has given up by then.
    - read-only: writes are refused.
    - locked: writes wait.
    - lossy: some calls run, and their replies are lost.
    """

    def __init__(self, chance):
        self.chance, self.fault, self._fault_ended = chance, None, asyncio.Event()
        self._frozen_calls = []
        self.doubled = set()
        """The jobs that the server itself may have handed out twice."""

    async def suffer(self, fault, seconds):
        self.fault, self._fault_ended = fault, asyncio.Event()
        await asyncio.sleep(seconds)
        self.fault, calls, self._frozen_calls = None, self._frozen_calls, []
        for call in calls:
            try:
                call()
            except Exception:  # nobody is waiting for the reply
                continue
        self._fault_ended.set()

    async def call(self, step, *, writes=True):
        """Run `step`, as one atomic command of the calling process."""
        was_frozen = self.fault == "frozen"
        await asyncio.sleep(self.chance.uniform(0.001, 0.05))
        if self.fault == "locked" and writes:
            await self._fault_ended.wait()
        if (process := PROCESS.get()) and process.is_dead:
            raise asyncio.CancelledError
        if self.fault == "down":
            raise NotConnected("connection refused")
        if self.fault == "frozen":
            if not (was_frozen and process.has_given_up_at > time.monotonic() - 2 * PATIENCE_SECONDS):
                self._frozen_calls.append(step)  # its connection was open
            await asyncio.sleep(PATIENCE_SECONDS)
            process.has_given_up_at = time.monotonic()
            raise Unreachable("it stopped answering")
        if self.fault == "read-only" and writes:
            raise Unavailable("it is read-only")
        answer = step()
        if self.fault == "lossy" and self.chance.random() < 0.2:
            raise Unreachable("it closed the connection")
        return answer
