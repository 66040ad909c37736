"""RabbitMQ's `consumer_timeout`, after which it closes the channel of an unacknowledged message.

That takes every job of the channel with it, and a job that needs longer can never end. Queues that Oxherd
creates have no such limit. On any other, the job fails with a reason that names the setting.
"""

import re
import time
from collections import OrderedDict
from collections.abc import Collection

from oxherd_backends.brokers.engine.broker import Received

NO_TIMEOUT_MS = 10 * 365 * 86_400_000
_CLOSED = re.compile(r"delivery acknowledgement on channel \d+ timed out\. Timeout value used: (\d+) ms")
# A job is failed just ahead of the server, so that the channel stays open for the other jobs.
_SHARE_FOR_A_JOB = 0.99
_MOST_REMEMBERED = 1000


class ConsumerTimeout:
    def __init__(self) -> None:
        self.seconds: float | None = None
        """None until the management API, or the closing of a channel, has told."""
        self._outlasted: OrderedDict[str | None, None] = OrderedDict()

    @property
    def reason(self) -> str:
        return (
            f"the job ran for longer than RabbitMQ's consumer_timeout of {self.seconds:g} s:"
            " raise that setting, or give the queue a policy with consumer-timeout"
        )

    def overdue(self, held: Collection[Received]) -> list[Received]:
        if self.seconds is None:
            return []
        return [
            each for each in held if 0 < each.held_since < time.monotonic() - self.seconds * _SHARE_FOR_A_JOB
        ]

    def explain(self, why_closed: str, held: Collection[Received]) -> str:
        """Learn from the closing of a channel, and return its cause in words that name the setting."""
        if not (timed_out := _CLOSED.search(why_closed)):
            return why_closed
        self.seconds = int(timed_out[1]) / 1000
        for received in self.overdue([each for each in held if not each.was_parked]):
            self._outlasted[received.message.id] = None
            if len(self._outlasted) > _MOST_REMEMBERED:
                self._outlasted.popitem(last=False)
        return f"a job ran for longer than its consumer_timeout of {self.seconds:g} s"

    def vet(self, received: Received) -> Received:
        if self._outlasted and received.deliveries > 1 and received.message.id in self._outlasted:
            received.refusal = self.reason
        return received
