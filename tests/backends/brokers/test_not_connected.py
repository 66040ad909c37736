"""`NotConnected` promises a caller that nothing was stored."""

import socket

import pytest

from oxherd_backends.brokers.engine.broker import Message
from oxherd_backends.brokers.kafka import sending
from oxherd_backends.contract.errors import NotConnected, Unreachable
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.registry import open_backend

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    ("backend", "start", "options"),
    [
        ("kafka", "kafka://", {}),
        ("nats", "nats://", {}),
        ("rabbitmq", "amqp://", {}),
        ("servicebus", "servicebus://name:key@", {"emulator": True}),
    ],
)
async def test_a_broker_that_refuses_the_connection_was_sent_nothing(backend, start, options):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        opened = open_backend(ServerSettings(backend=backend, url=start + address, options=options))
        with pytest.raises(NotConnected, match=f"cannot connect to .* at {address}"):
            await opened.describe()
        await opened.close()


@pytest.mark.parametrize(("stored", "expected"), [(0, NotConnected), (1, Unreachable)])
async def test_a_kafka_add_that_has_stored_some_jobs_does_not_claim_to_have_sent_none(stored, expected):
    class CutOff(sending.Sender):
        writes_left = stored

        async def _write(self, entries):
            if not self.writes_left:
                raise NotConnected("cannot connect")
            self.writes_left -= 1
            for entry in entries:
                entry.outcome = "0-0"

    with pytest.raises(Unreachable) as raised:
        await CutOff(None, "topic").send([Message(b"{}")] * (sending.SENT_AT_ONCE + 1))
    assert type(raised.value) is expected
