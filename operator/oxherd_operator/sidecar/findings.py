"""Adding to a Worker's status what is known of its single pods."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from oxherd_api.conditions import from_millis
from oxherd_api.worker import WorkerStatus
from oxherd_api.worker_pods import MOST_BUSY_PODS, BusyPod, PodFindings, RetiredPod
from oxherd_backends.contract.counts import ScalingHints
from oxherd_operator.sidecar.pod_poller import PodState

_LONGEST_POD_NAME = 253
_MOST_HEARD = 2000


@dataclass(frozen=True)
class PodFacts:
    states: Mapping[str, PodState] = field(default_factory=dict)
    consuming_after_stop: list[str] = field(default_factory=list)
    recounted_for: datetime | None = None
    waiting_includes_running: bool = False
    """As on Kafka, whose lag has the running jobs in it."""


def with_pods(status: WorkerStatus, hints: ScalingHints, facts: PodFacts) -> WorkerStatus:
    answers = sorted(facts.states.items())
    since = hints.busy | {name: state.busy_since for name, state in answers if state.busy_since}
    busy = sorted((at, name) for name, at in since.items() if len(name) <= _LONGEST_POD_NAME)
    hosts = sorted(each.host[:_LONGEST_POD_NAME] for each in hints.heard or ())
    unreachable = [name for name, state in answers if state.is_unreachable]
    startable = status.queue.startable if status.queue else 0
    findings = PodFindings(
        retired=[RetiredPod(name=name, mark=state.retired) for name, state in answers if state.retired]
        or None,
        unreachable=unreachable or None,
        waiting_includes_running=bool(unreachable and facts.waiting_includes_running) or None,
        heard=None if hints.heard is None else hosts[:_MOST_HEARD],
        waiting_are_prefetched=0 < startable <= hints.prefetched or None,
        consuming_after_stop=facts.consuming_after_stop or None,
        recounted_for=facts.recounted_for,
    )
    load = status.load
    if load and status.queue and status.queue.active is None and not facts.waiting_includes_running:
        load = load.model_copy(update={"uncounted_jobs": sum(state.jobs for _, state in answers) or None})
    busy_pods = [BusyPod(name=name, since=from_millis(at)) for at, name in busy[:MOST_BUSY_PODS]]
    return status.model_copy(
        update={
            "load": load,
            "busy_pods": busy_pods or None,
            "pod_findings": findings if findings != PodFindings() else None,
        }
    )
