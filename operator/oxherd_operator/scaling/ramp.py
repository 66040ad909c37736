"""`autoscaling.scaleUp`: the pods that were added within its period, and how many more may be."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from oxherd_api.scaling import ScaleUp, Step

MOST_STEPS = 10


@dataclass(frozen=True)
class Ramp:
    limit: ScaleUp
    steps: list[Step]

    @classmethod
    def at(cls, now: datetime, limit: ScaleUp, steps: list[Step] | None) -> Self:
        return cls(limit, [step for step in steps or () if step.at + limit.per > now])

    @property
    def room(self) -> int:
        return max(0, self.limit.pods - sum(step.pods for step in self.steps))

    @property
    def widens_at(self) -> datetime | None:
        return self.steps[0].at + self.limit.per if self.steps else None

    def after_adding(self, pods: int, now: datetime) -> Self:
        steps = [*self.steps, *([Step(pods=pods, at=now)] if pods > 0 else [])]
        if len(steps) > MOST_STEPS:  # the two closest become one that counts as long as either
            first = min(range(len(steps) - 1), key=lambda index: steps[index + 1].at - steps[index].at)
            earlier, later = steps[first : first + 2]
            steps[first : first + 2] = [Step(pods=earlier.pods + later.pods, at=later.at)]
        return type(self)(self.limit, steps)
