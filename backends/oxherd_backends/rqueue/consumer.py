"""What Rqueue adds to a broker's consumer: refusals, a message's own retry count, and free releases."""

from dataclasses import replace
from typing import cast

from oxherd_backends.brokers.consumer import BrokerConsumer
from oxherd_backends.brokers.messages import BrokerJob
from oxherd_backends.consuming import Delivery, Failed, Outcome
from oxherd_backends.rqueue.envelope import REFUSAL_HEADER
from oxherd_backends.rqueue.inbox import Receipt


def _vetted(delivery: Delivery | None) -> Delivery | None:
    if delivery and REFUSAL_HEADER in delivery.headers:
        delivery.refusal = delivery.headers[REFUSAL_HEADER]
    return delivery


class RqueueConsumer(BrokerConsumer):
    async def poll(self) -> Delivery | None:
        return _vetted(await super().poll())

    async def settle(self, delivery: Delivery, outcome: Outcome, *, take_next: bool) -> Delivery | None:
        receipt: Receipt = cast(BrokerJob, delivery).received.receipt
        if not isinstance(outcome, Failed):
            receipt.spends_attempt = False
        elif receipt.most_attempts is not None and delivery.attempt >= receipt.most_attempts:
            outcome = replace(outcome, retry=False)
        return _vetted(await super().settle(delivery, outcome, take_next=take_next))
