"""What the settings of all brokers share."""

from oxherd_backends.contract.parts import (
    ConsumerFactory,
    DeadLetters,
    Declarations,
    Provisioner,
    Publisher,
    QueueCreator,
)
from oxherd_backends.contract.settings import BackendSettings, DeliveryRules

BROKER_PARTS = (Publisher, ConsumerFactory, Provisioner, QueueCreator, DeadLetters, Declarations)


class BrokerSettings(BackendSettings, DeliveryRules):
    """A broker's block in a QueueServer. Its delivery rules are the defaults of all its queues."""
