"""All that tells which framework a trigger's queue belongs to."""

from collections.abc import Collection
from dataclasses import dataclass

from oxherd_cli.keda.programs import Program
from oxherd_cli.keda.workload import Workload


@dataclass(frozen=True)
class Clues:
    keys: list[str]
    """The keys of all of the object's triggers."""
    workload: Workload
    program: Program | None
    flags: Collection[str]
    """What --framework says."""

    def says(self, framework: str) -> bool:
        """Whether a flag or the pod's program names this framework."""
        return framework in self.flags or self.running(framework) is not None

    def running(self, framework: str) -> Program | None:
        return self.program if self.program and self.program.framework == framework else None
