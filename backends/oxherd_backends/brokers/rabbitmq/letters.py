"""Dead letters. Oxherd publishes them itself where it can, since a rejection would leave out the reason."""

from dataclasses import replace

from oxherd_backends.brokers.engine.broker import NoDeadLetters, Queue, Received, as_dead_letter
from oxherd_backends.brokers.rabbitmq.management import Management
from oxherd_backends.brokers.rabbitmq.properties import properties_of
from oxherd_backends.connections.amqp.publisher import Outgoing, Publisher
from oxherd_backends.contract.errors import (
    BackendError,
    InvalidJob,
    PublishingBlocked,
    QueueDenied,
    Unavailable,
)


class Letters:
    def __init__(self, publisher: Publisher, management: Management) -> None:
        self._publisher = publisher
        self._management = management

    async def publish(self, queue: Queue, received: Received, reason: str) -> bool:
        """False if the message must be rejected instead, which is then known not to lose it."""
        exchange, route = (
            ("", f"{queue.name}.dlq") if queue.is_provisioned else await self._route_of(queue, received)
        )
        letter = replace(as_dead_letter(received, reason), id=received.message.id)
        try:
            outgoing = Outgoing(route, letter.body, properties_of(letter, may_expire=False), exchange)
            await self._publisher.send(f"{queue.name}.dlq", [outgoing])
        except (Unavailable, PublishingBlocked):
            raise
        except BackendError as error:
            if not await self._is_safe_to_reject(queue, error):
                raise NoDeadLetters(
                    f"no queue behind its dead-letter exchange {exchange!r} takes it"
                ) from None
            return False
        return True

    async def _is_safe_to_reject(self, queue: Queue, error: BackendError) -> bool:
        is_routable = isinstance(error, QueueDenied | InvalidJob)
        if not queue.is_provisioned:
            return is_routable
        # The queue may be someone else's all the same, which provisioning reports as a conflict.
        if (settings := await self._management.settings_of(queue.name)) is None:
            return is_routable
        # With this strategy, a queue keeps a rejected message until its dead-letter queue has it.
        waits = settings.get("dead-letter-strategy") == "at-least-once"
        return "dead-letter-exchange" in settings and (is_routable or waits)

    async def _route_of(self, queue: Queue, received: Received) -> tuple[str, str]:
        if (settings := await self._management.settings_of(queue.name)) is None:
            cause = self._management.problem or "the management API does not list it"
            raise NoDeadLetters(f"queue {queue.name!r} may have no dead-letter exchange: {cause}")
        if (exchange := settings.get("dead-letter-exchange")) is None:
            raise NoDeadLetters(f"queue {queue.name!r} has no dead-letter exchange")
        return exchange, settings.get("dead-letter-routing-key") or received.receipt.routing_key or ""
