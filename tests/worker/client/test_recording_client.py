from dataclasses import dataclass
from datetime import date, timedelta

import pytest

import oxherd
from oxherd import Flow, NewJob
from oxherd.testing import RecordingClient, RecordingSyncClient

pytestmark = pytest.mark.unit


@dataclass
class Order:
    day: date


async def test_it_records_jobs_as_they_would_be_stored_and_refuses_what_a_server_would():
    client, session = RecordingClient(), object()
    await client.add("emails", Order(date(2026, 1, 2)), name="order", delay="5s", transaction=session)
    root = await client.add_flow(Flow("reports", NewJob(), [Flow("pages", NewJob())]))
    assert [await client.add("emails", n, job_id="once") for n in (1, 2)] == ["once", "once"]
    with pytest.raises(oxherd.InvalidJob, match="data"):
        await client.add("emails", object())
    order, _, page, once = client.added
    assert (order.name, order.data, order.transaction) == ("order", {"day": "2026-01-02"}, session)
    assert (order.options.delay, page.parent.id, once.data) == (timedelta(seconds=5), root, 1)
    counts = await client.counts("emails")
    assert (counts.waiting, counts.delayed, isinstance(client, oxherd.Client)) == (1, 1, True)


def test_a_test_says_how_jobs_end():
    with RecordingSyncClient() as client:
        job_id = client.add("orders", 1)
        with pytest.raises(AssertionError, match="first call completes"):
            client.result("orders", job_id)
        client.completes("orders", {"day": "2026-01-02"})
        assert client.result("orders", job_id, returns=Order) == Order(date(2026, 1, 2))
        client.fails("orders", "out of stock")
        with pytest.raises(oxherd.JobFailed, match="out of stock"):
            client.result("orders", job_id)
        assert [event.details["jobId"] for event in client.events("orders")] == [job_id]
