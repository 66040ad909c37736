"""Jobs as messages, with no envelope: the body is the data, and the rest is in headers."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import quote, unquote

from oxherd_backends import payloads
from oxherd_backends.brokers.broker import ID_HEADER as ID_HEADER
from oxherd_backends.brokers.broker import Message, Received
from oxherd_backends.consuming import JSON, Delivery
from oxherd_backends.durations import millis
from oxherd_backends.seam import NewJob

NAME_HEADER = "oxherd-job-name"
SPENT_HEADER = "oxherd-attempts-spent"
"""On a copy: the attempts that were made before it was sent."""


def message_of(job: NewJob) -> Message:
    options = job.options
    body = job.data if isinstance(job.data, bytes) else payloads.encode(job.data, "data")
    headers = {"content-type": "application/octet-stream" if body is job.data else JSON, **job.headers}
    if job.name != "default":
        headers[NAME_HEADER] = quote(job.name)
    if options.job_id:
        headers[ID_HEADER] = quote(options.job_id)
    group = options.group.id if options.group else None
    return Message(body, headers, options.job_id, group, millis(options.delay) if options.delay else 0)


@dataclass(slots=True, eq=False)
class BrokerJob(Delivery):
    received: Received

    @classmethod
    def of(cls, queue: str, received: Received, now: int) -> "BrokerJob":
        message, headers = received.message, received.message.headers
        spent = headers.get(SPENT_HEADER, "")
        return cls(
            queue,
            unquote(headers[ID_HEADER]) if ID_HEADER in headers else message.id or "",
            unquote(headers[NAME_HEADER]) if NAME_HEADER in headers else "default",
            message.body,
            received.deliveries + (int(spent[:9]) if spent.isdecimal() else 0),
            received.sent_at or now,
            None,
            received,
        )

    def copy(self, attempts_spent: int, delay_ms: int) -> Message:
        """It has no id of its own, which could be taken for a duplicate."""
        message = self.received.message
        headers = {**message.headers, ID_HEADER: quote(self.id), SPENT_HEADER: str(attempts_spent)}
        return Message(message.body, headers, None, message.group, delay_ms)

    @property
    def group(self) -> str | None:
        return self.received.message.group

    @property
    def headers(self) -> Mapping[str, str]:
        return self.received.message.headers

    @property
    def content_type(self) -> str:
        return self.headers.get("content-type", "")
