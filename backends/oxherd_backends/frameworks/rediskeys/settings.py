"""A QueueServer's `spec.rediskeys`, and what the backend can do."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from oxherd_backends.connections.redis.topology import TopologySettings
from oxherd_backends.frameworks.engine.settings import counted_only
from oxherd_backends.helpers.model import Model, with_rules

CAPABILITIES = counted_only(
    counts=("waiting", "active", "delayed", "due", "failed", "next_due_at"),
    tested_against="RQ and Laravel on Redis 8.8",
)
PLACEHOLDER = "{queue}"
Count = Literal["waiting", "active", "delayed", "failed"]

_NEEDS_NAME = "key must contain {queue}, which stands for the queue's name"
_DELAYED = "count: delayed needs type: sortedSet"
_SCORES = "set scores (seconds or milliseconds) with count: delayed, and only there"
_GROUP = "group needs type: stream and no count: its lag is waiting, and its pending entries are active"


class CountedKey(Model):
    model_config = with_rules(
        ("self.key.contains('{queue}')", _NEEDS_NAME),
        ("self.count != 'delayed' || self.type == 'sortedSet'", _DELAYED),
        ("has(self.scores) == (self.count == 'delayed')", _SCORES),
        ("!has(self.group) || (self.type == 'stream' && self.count == 'waiting')", _GROUP),
    )

    key: Annotated[str, Field(min_length=1, max_length=500)]
    """The key's name, with any prefix that the application adds. `{queue}` stands for the queue's name."""
    type: Literal["list", "sortedSet", "stream"] = "list"
    """The key's type in Redis. A key that does not exist counts as empty."""
    count: Count = "waiting"
    """The count that the key's members add to. A `delayed` member's score is the time when it is due."""
    scores: Literal["seconds", "milliseconds"] | None = None
    """The unit of a `delayed` key's scores, counted from the epoch."""
    group: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """A stream's consumer group, which may contain `{queue}`. Its lag is `waiting`, and its pending entries
    are `active`. Without a group, every entry of the stream counts."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if PLACEHOLDER not in self.key:
            raise ValueError(_NEEDS_NAME)
        if self.count == "delayed" and self.type != "sortedSet":
            raise ValueError(_DELAYED)
        if (self.scores is not None) != (self.count == "delayed"):
            raise ValueError(_SCORES)
        if self.group and (self.type, self.count) != ("stream", "waiting"):
            raise ValueError(_GROUP)
        return self


class RedisKeysSettings(TopologySettings):
    """Settings of the `rediskeys` backend."""

    keys: Annotated[list[CountedKey], Field(min_length=1, max_length=32)] | None = None
    """The keys that hold each queue's jobs. Default: one list that is named as the queue."""

    def counted_keys(self) -> list[CountedKey]:
        return self.keys or [CountedKey(key=PLACEHOLDER)]
