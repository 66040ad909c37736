"""The text with which a pod takes over a job."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oxherd_backends.bullmq.engine.tickets import Ticket
from oxherd_backends.contract.errors import JobLost

pytestmark = pytest.mark.unit


@given(st.text(st.characters(codec="utf-8")), st.integers(0, 200))
def test_a_ticket_is_url_safe_and_keeps_any_id(job_id, starts):
    ticket = Ticket(job_id, "oxherd:0123:4", starts)
    assert re.fullmatch(r"\w[\w-]*", str(ticket), re.ASCII)
    assert Ticket.read(str(ticket)) == ticket


@pytest.mark.parametrize("text", ["", "x", "é", "b3hoZXJk", "____"])
def test_a_malformed_ticket_is_refused(text):
    with pytest.raises(JobLost, match="malformed"):
        Ticket.read(text)
