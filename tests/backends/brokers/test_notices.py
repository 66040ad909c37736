"""The notice of a failed job, which a broker's worker sends itself."""

import pytest

from hack.waiting import eventually
from oxherd import Unrecoverable
from tests.support.queues import counts_are
from tests.support.workers import working

pytestmark = pytest.mark.on("nats")


async def test_a_notice_waits_for_its_queue_to_be_provisioned(server, set_up, queue, caplog, monkeypatch):
    monkeypatch.setattr("oxherd_backends.brokers.engine.parking.RETRY_SECONDS", 0.05)
    line = await set_up()

    async def handle(job):
        raise Unrecoverable("never")

    await line.add({})
    async with working(server.settings(failure_queue=f"{queue}-failures"), queue, handle):
        await eventually(lambda: "cannot dead-letter job" in caplog.text)
        failures = await set_up(f"{queue}-failures")
        await line.dead_letters(1)
    await counts_are(failures.backend, failures.queue, waiting=1)
