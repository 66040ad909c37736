"""What a person must know about a conversion."""

import enum
from collections.abc import Iterator


class Unconvertible(Exception):
    """A trigger or a whole object has no equivalent. The message says why."""


class Unrendered(Unconvertible):
    """A value is still a template's placeholder, so no part of its object can be trusted."""


class Level(enum.StrEnum):
    TO_DO = "to do"
    CHECK = "check"
    DROPPED = "not carried over"


class Notes:
    """Sentences about fields. Fields that get the same sentence share one line."""

    def __init__(self) -> None:
        self._fields: dict[tuple[Level, str], dict[str, None]] = {}

    def add(self, level: Level, field: str, text: str) -> None:
        self._fields.setdefault((level, text), {})[field] = None

    def to_do(self, text: str, *, field: str = "") -> None:
        self.add(Level.TO_DO, field, text)

    def check(self, text: str, *, field: str = "") -> None:
        self.add(Level.CHECK, field, text)

    def dropped(self, field: str, text: str) -> None:
        self.add(Level.DROPPED, field, text)

    def extend(self, other: "Notes") -> None:
        for key, fields in other._fields.items():
            self._fields.setdefault(key, {}).update(fields)

    def only_dropped(self) -> "Notes":
        """An object that gets no Worker has nothing to do or to check."""
        notes = Notes()
        notes._fields = {key: fields for key, fields in self._fields.items() if key[0] is Level.DROPPED}
        return notes

    def lines(self) -> Iterator[str]:
        for wanted in Level:
            for (level, text), fields in self._fields.items():
                if level is wanted:
                    yield ": ".join(filter(None, (level, ", ".join(filter(None, fields)), text)))
