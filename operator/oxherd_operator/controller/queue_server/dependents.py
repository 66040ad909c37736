"""What a resource says when a QueueServer elsewhere declares its queue or its schedule too."""

from collections.abc import Container

from oxherd_api.conditions import EXCLUSIVE
from oxherd_api.job_scheduler import JobScheduler
from oxherd_api.queue_server import QueueServer
from oxherd_operator.controller.plan import Caveat, some


def shared_queues(server: QueueServer | None, queues: Container[str] | None = None) -> list[Caveat]:
    """For a Worker or a JobScheduler, `queues` are its own."""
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


def shared_schedule(scheduler: JobScheduler, server: QueueServer | None) -> list[Caveat]:
    if not (scheduler.status.shared_with and (key := scheduler.status.applied)):
        return shared_queues(server, [scheduler.spec.queue])
    message = (
        f"A JobScheduler of QueueServer {some(scheduler.status.shared_with)} also has the id "
        f"{key.scheduler_id} on the queue {key.queue}. Only the one that declared it first runs"
    )
    return [Caveat(EXCLUSIVE, "SharedSchedule", message)]
