"""Naming the place in a value that is the cause of a refusal."""

from collections.abc import Callable
from typing import Any

_LONGEST_PATH = 200


class Unfit(Exception):
    """A part of a value has no JSON form. Each container that it passes adds its key to `path`."""

    def __init__(self, cause: str, *path: object) -> None:
        self.cause = cause
        self.path = path

    def under(self, key: object) -> "Unfit":
        self.path = (key, *self.path)
        return self

    def place(self, field: str) -> str:
        """Such as `data.items.0.price`."""
        path = ".".join(map(str, (field, *self.path) if field else self.path))
        shown = path[:_LONGEST_PATH].encode(errors="backslashreplace").decode().replace("\0", "\\0")
        return shown if len(path) <= _LONGEST_PATH else f"{shown}…"


def first_unfit(value: Any, cause_of: Callable[[Any], str | None]) -> Unfit | None:
    """Search a JSON value for a key or a scalar of which `cause_of` has something to say."""
    if not isinstance(value, dict | list | tuple):
        return Unfit(cause) if (cause := cause_of(value)) else None
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if unfit := first_unfit(key, cause_of) or first_unfit(item, cause_of):
            return unfit.under(key)
    return None


def half_a_pair(text: object) -> str | None:
    try:
        if isinstance(text, str):
            text.encode()
    except UnicodeEncodeError:
        return "the text is not valid Unicode: it has half of a surrogate pair"
    return None
