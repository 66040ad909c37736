"""What the state of a QueueServer means for its Workers and JobSchedulers."""

from collections.abc import Collection, Container

from oxherd_api.conditions import COUNTS_CURRENT, EXCLUSIVE, READY
from oxherd_api.errors import NotReady, TransientError
from oxherd_api.queue_server import QueueServer
from oxherd_operator.controller.plan import DELETING, Caveat, progressing, reported_problem, some


def server_absence(name: str, server: QueueServer | None) -> NotReady | None:
    """Whether its QueueServer is missing, or about to be."""
    if server is None:
        return TransientError("ServerNotFound", f"QueueServer {name} does not exist (spec.serverRef.name)")
    if server.deleting:
        return TransientError("ServerNotFound", f"QueueServer {name} is being deleted (spec.serverRef.name)")
    return None


def awaiting_report(server: QueueServer) -> NotReady:
    """The likely cause, if the scheduler pod has not reported on a resource."""
    ready = server.status.condition(READY)
    if ready is None or ready.holds or ready.reason == DELETING:
        return progressing(f"Waiting for the scheduler pod of QueueServer {server.name}")
    return TransientError(ready.reason, f"QueueServer {server.name} is not ready: {ready.message}")


def provisioning_problem(server: QueueServer, queues: Collection[str]) -> NotReady | None:
    """Why one of its own queues cannot be set up."""
    problems = (each for each in server.status.unprovisioned_queues or () if each.name in queues)
    return next(map(reported_problem, problems), None)


def stale_counts(server: QueueServer | None, is_silent: bool) -> list[Caveat]:
    if not (server and is_silent):
        return []
    message = (
        f"No scheduler pod of QueueServer {server.name} renews its Lease, so the counts are old "
        "and wake no Worker. Check the pod, its node, and that it can reach the Kubernetes API"
    )
    return [Caveat(COUNTS_CURRENT, "SchedulerSilent", message)]


def shared_queues(server: QueueServer | None, queues: Container[str] | None = None) -> list[Caveat]:
    """Those of `queues`, or of all, that a QueueServer elsewhere declares too."""
    listed = server.status.shared_queues if server else None
    if not (shared := [each for each in listed or () if queues is None or each.name in queues]):
        return []
    others = sorted({name for each in shared for name in each.servers})
    message = (
        f"QueueServer {some(others)} also declares the queue {some([each.name for each in shared])} on this "
        "server, so the Workers of each take the other's jobs. Give each its own prefix, schema or queue "
        "names, or set queues[].shared if this is intended"
    )
    return [Caveat(EXCLUSIVE, "SharedQueue", message)]
