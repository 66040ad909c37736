"""The base of each broker's block in a QueueServer. Its delivery rules are the defaults of all its queues."""

from oxherd_backends.settings import BackendSettings, DeliveryRules


class BrokerSettings(BackendSettings, DeliveryRules):
    def environment(self) -> dict[str, str | None]:
        return {}
