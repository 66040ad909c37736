"""The timeouts and sizes that a service needs."""

from dataclasses import dataclass

from oxherd_backends.connections.urls import ServerUrl

# Azure closes an idle connection without notice after 240 s.
IDLE_CONNECTION_MS = 180_000
_EVENT_HUBS_DOMAINS = (
    ".servicebus.windows.net",
    ".servicebus.usgovcloudapi.net",
    ".servicebus.chinacloudapi.cn",
)


@dataclass(frozen=True)
class Limits:
    connect_seconds: float = 3
    answer_seconds: float = 5
    shortest_session_ms: int = 6000
    """By default, brokers refuse a shorter session timeout."""
    heartbeat_ms: int = 1000
    commit_seconds: float = 0.25
    largest_record: int = 2**25

    @property
    def answer_ms(self) -> int:
        return int(self.answer_seconds * 1000)


# Event Hubs throttles commits, and closes the connection on a request of more than 1,046,528 bytes.
EVENT_HUBS = Limits(
    connect_seconds=20,
    answer_seconds=60,
    shortest_session_ms=30_000,
    heartbeat_ms=3000,
    commit_seconds=1,
    largest_record=1_045_000,
)


def limits_of(url: ServerUrl, is_event_hubs: bool | None) -> Limits:
    if is_event_hubs is None:
        is_event_hubs = url.addresses[0][0].lower().endswith(_EVENT_HUBS_DOMAINS)
    return EVENT_HUBS if is_event_hubs else Limits()
