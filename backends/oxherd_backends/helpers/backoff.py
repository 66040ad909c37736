"""Pauses that grow while something keeps failing."""

from dataclasses import dataclass

_MOST_STEPS = 64  # a float would overflow after about a thousand


@dataclass(frozen=True, slots=True)
class ExponentialBackoff:
    first: float
    longest: float
    factor: float = 2

    def after(self, failures: int) -> float:
        """The pause after so many failures in a row, counted from 1."""
        return min(self.first * self.factor ** min(max(0, failures - 1), _MOST_STEPS), self.longest)
