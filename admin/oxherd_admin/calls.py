"""The register of the service's calls. The server and its client are both derived from it."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from oxherd_backends.contract.errors import NotConnected

Method = TypeVar("Method", bound=Callable[..., Any])


class Level(enum.IntEnum):
    """What a caller may do. Each level includes those below it."""

    READ = 1
    MEND = 2
    """Retry, cancel and remove jobs."""
    ADMIN = 3


class Denied(NotConnected):
    """The caller lacks a right, so the call was not made."""


class Call(NamedTuple):
    level: Level
    method: Callable[..., Any]


CALLS: dict[str, Call] = {}


def call(level: Level) -> Callable[[Method], Method]:
    """Serve a method of `Admin` to callers of this level. Its annotations say how its values travel."""

    def register(method: Method) -> Method:
        CALLS[method.__name__] = Call(level, method)
        return method

    return register
