"""How far a partition can be committed while its jobs finish in any order."""


class Offsets:
    """Offsets begin in rising order, and may have gaps. Only the unfinished ones take memory."""

    def __init__(self) -> None:
        self.unfinished: dict[int, None] = {}
        self.highest_finished = -1
        self._next: int | None = None

    def begin(self, offset: int) -> None:
        self.unfinished[offset] = None
        self._next = offset + 1

    def finish(self, offset: int) -> None:
        self.unfinished.pop(offset, None)
        self.highest_finished = max(self.highest_finished, offset)

    def committable(self) -> int | None:
        """Where the next reader would start: everything before it has finished."""
        return next(iter(self.unfinished), self._next)
