"""What a pod needs to take over the job that the scheduler pod has claimed for it."""

from typing import NamedTuple

from oxherd.runtime.fencing import Address
from oxherd_backends.backend import Backend
from oxherd_backends.contract.consuming import Consumer, Delivery, Failed
from oxherd_backends.contract.errors import InvalidSettings, JobLost, Unsupported
from oxherd_backends.reliability.outage import Outage


class Ticket(NamedTuple):
    text: str
    run: str
    pod: str
    witness: Address | None

    async def take_over(self, backend: Backend, consumer: Consumer) -> tuple[Delivery, Failed | None]:
        """Return the job, and its cancellation if it has one. Waits out an outage, and raises `JobLost`."""

        async def take() -> tuple[Delivery, Failed | None]:
            delivery = await backend.handover.take_over(consumer, self.text, self.run, self.pod)
            [hold] = await backend.handover.hold(delivery.queue, [delivery])
            if hold.loss:
                raise JobLost(hold.loss)
            return delivery, hold.cancellation

        try:
            return await Outage().outlast(
                take, lambda error: not isinstance(error, JobLost | InvalidSettings | Unsupported)
            )
        except JobLost as error:
            raise JobLost(f"cannot take the job over: {error}") from None
