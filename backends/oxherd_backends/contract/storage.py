"""How much of a server's memory a queue takes."""

from dataclasses import dataclass
from typing import NamedTuple


class Stored(NamedTuple):
    items: int
    size: int
    """In bytes, estimated from a sample."""


@dataclass(frozen=True)
class Footprint:
    unfinished: Stored
    completed: Stored
    failed: Stored
    events: Stored

    @property
    def history(self) -> int:
        """The bytes that no worker needs, and that nobody has to mend."""
        return self.completed.size + self.events.size

    @property
    def size(self) -> int:
        return self.unfinished.size + self.failed.size + self.history
