"""Sharing out partitions so that one with a running job stays where it is.

As it joins, each worker says which partitions it has, and which of them are busy. A worker that is left with
more than its share starts no new job in the extra ones, and joins again when one of them is free. The rest of
the group keeps working meanwhile.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from aiokafka.coordinator.protocol import (  # type: ignore[import-untyped]
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)


@dataclass(frozen=True)
class Standing:
    """What a member says of itself."""

    generation: int = 0
    busy: Sequence[int] = ()
    """In the order in which it would rather keep them."""
    idle: Sequence[int] = ()
    is_leaving: bool = False


@dataclass
class Assignment:
    kept: list[int] = field(default_factory=list)
    on_loan: list[int] = field(default_factory=list)
    """Busy partitions beyond its share."""


def share_out(partitions: Collection[int], members: Mapping[str, Standing]) -> dict[str, Assignment]:
    free, busy, idle = set(partitions), {}, {}
    # A member that missed a rebalance may claim what another has been given since.
    for name in sorted(members, key=lambda name: -members[name].generation):
        busy[name] = [each for each in dict.fromkeys(members[name].busy) if each in free]
        free -= {*busy[name]}
    for name in sorted(members, key=lambda name: -members[name].generation):
        idle[name] = [each for each in dict.fromkeys(members[name].idle) if each in free]
        free -= {*idle[name]}
    staying = [name for name in members if not members[name].is_leaving] or list(members)
    staying.sort(key=lambda name: (-len(busy[name]), -len(idle[name]), name))
    each_gets, left_over = divmod(len(partitions), len(staying))
    quotas = dict.fromkeys(members, 0) | {name: each_gets + (n < left_over) for n, name in enumerate(staying)}
    shares = {}
    for name, quota in quotas.items():
        shares[name] = Assignment((busy[name] + idle[name])[:quota], busy[name][quota:])
        free |= {*idle[name]} - {*shares[name].kept}
    for partition in sorted(free):
        with_room = [name for name in staying if len(shares[name].kept) < quotas[name]]
        shares[min(with_room, key=lambda name: len(shares[name].kept))].kept.append(partition)
    return shares


class BusyAssignor:
    """One member's side of the protocol, in the shape that aiokafka expects. A member consumes one topic."""

    name = "oxherd-busy"

    def __init__(self) -> None:
        self.standing = Standing()
        self.on_loan: Collection[int] = ()

    def metadata(self, topics: Collection[str]) -> Any:
        return ConsumerProtocolMemberMetadata(0, list(topics), json.dumps(asdict(self.standing)).encode())

    def assign(self, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        by_topic: dict[str, dict[str, Standing]] = {}
        for name, said in members.items():
            by_topic.setdefault(said.subscription[0], {})[name] = Standing(**json.loads(said.user_data))
        return {
            name: ConsumerProtocolMemberAssignment(
                0, [(topic, share.kept + share.on_loan)], json.dumps(share.on_loan).encode()
            )
            for topic, standings in by_topic.items()
            for name, share in share_out(cluster.partitions_for_topic(topic) or (), standings).items()
        }

    def on_assignment(self, assignment: Any) -> None:
        self.on_loan = json.loads(assignment.user_data or b"[]")
