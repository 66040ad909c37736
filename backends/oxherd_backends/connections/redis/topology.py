"""Whether a Redis URL names one server, Sentinels or cluster nodes.

This module imports no client library, so that settings can use it.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from oxherd_backends.contract.settings import BackendSettings


@dataclass(frozen=True)
class Topology:
    mode: Literal["standalone", "sentinel", "cluster"] = "standalone"
    master_name: str = "mymaster"

    def default_port(self) -> int:
        return 26379 if self.mode == "sentinel" else 6379


STANDALONE = Topology()


class TopologySettings(BackendSettings):
    tls_schemes: ClassVar[tuple[str, ...]] = ("rediss",)

    mode: Literal["standalone", "sentinel", "cluster"] = "standalone"
    """What the URL's hosts are: one server, Sentinels, or nodes of a cluster. Separate hosts with commas."""
    master_name: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """The name under which the Sentinels know the master. Default: `mymaster`."""

    def default_port(self) -> int:
        return self.topology().default_port()

    def topology(self) -> Topology:
        return Topology(self.mode, self.master_name or Topology.master_name)
