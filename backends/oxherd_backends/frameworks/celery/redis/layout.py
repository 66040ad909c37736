"""Where Celery's Redis transport keeps things, and the envelope that it puts around a message."""

import base64
import json
import uuid
from bisect import bisect_right
from typing import Any

from oxherd_backends.frameworks.celery.routes import Route
from oxherd_backends.frameworks.celery.serializers import Body
from oxherd_backends.frameworks.celery.settings import CelerySettings

BINDINGS = "_kombu.binding."
# A body is in base64, and a quote inside a JSON string is escaped. So a plain search finds the header,
# several times faster than decoding the message would.
ETA_OF = b"""
local function eta_of(message)
  local _, last = string.find(message, '"eta":', 1, true)
  return last and string.match(string.sub(message, last + 1, last + 64), '^%s*"([^"]*)"') or ''
end
"""


class Layout:
    def __init__(self, options: CelerySettings, database: int) -> None:
        self.prefix = options.global_keyprefix
        self.sep = options.sep or "\x06\x16"
        self.unacked = self.prefix + options.unacked_key
        self.unacked_index = self.prefix + options.unacked_index_key
        self._steps = sorted(set(options.priority_steps or (0, 3, 6, 9)))
        self.database = database

    def lists(self, queue: str) -> list[str]:
        return [self._list(queue, step) for step in self._steps]

    def list_for(self, queue: str, priority: int) -> str:
        return self._list(queue, self._steps[bisect_right(self._steps, priority) - 1])

    def _list(self, queue: str, step: int) -> str:
        return f"{self.prefix}{queue}{self.sep}{step}" if step else self.prefix + queue

    def bindings(self, exchange: str) -> str:
        return self.prefix + BINDINGS + exchange

    def channels(self, exchange: str) -> list[str]:
        """The usual one, that of kombu before 5.4 behind Sentinels, and that of `fanout_prefix: false`."""
        return [self.prefix + part + exchange for part in (f"/{self.database}.", "/{db}.", "")]


def envelope(body: Body, headers: dict[str, Any], route: Route, **properties: object) -> str:
    return json.dumps(
        {
            "body": base64.b64encode(body.content).decode(),
            "content-encoding": body.content_encoding,
            "content-type": body.content_type,
            "headers": headers,
            "properties": {
                "delivery_mode": 2,
                "delivery_info": {"exchange": route.exchange, "routing_key": route.key},
                "body_encoding": "base64",
                "delivery_tag": str(uuid.uuid4()),
                **properties,
            },
        }
    )
