"""The one error of the package, apart so that patterns and zones can both raise it."""

from typing import Literal


class InvalidSchedule(ValueError):
    """A pattern or time zone that cannot be used. The message is the cause; `field` says where it lies."""

    def __init__(self, field: Literal["pattern", "timeZone"], cause: str) -> None:
        super().__init__(cause)
        self.field = field
