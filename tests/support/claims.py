"""Claiming a job as the scheduler pod does, and what happens to its lock when nobody renews it."""

from hack.waiting import eventually
from tests.support.servers.postgres import PostgresServer

RUN = "video-1a2b3c-1-4d5e6f"
POD, OTHER_POD = f"{RUN}-x7k2p", f"{RUN}-q9w4z"


async def claim_next(backend, queue):
    """The ticket of the queue's next job, which is recorded as `RUN`'s."""
    consumer = backend.consumers.consumer(queue, "video", 2, 100)
    ticket = backend.handover.ticket(await eventually(consumer.poll))
    await backend.handover.take_over(consumer, ticket, RUN)
    return ticket


def expire_locks(server, queue):
    if isinstance(server, PostgresServer):
        server.call("UPDATE job SET locked_until_ms = 0 WHERE queue = $1 AND state = 'active'", queue)
    else:
        server.call("DEL", *server.call("KEYS", f"bull:{queue}:*:lock"))


def locked_until(server, queue, job_id):
    """In milliseconds, or 0 if the job has no lock."""
    if isinstance(server, PostgresServer):
        [(until,)] = server.call(
            "SELECT locked_until_ms FROM job WHERE queue = $1 AND id = $2", queue, job_id
        )
        return until or 0
    return max(0, server.call("PEXPIRETIME", f"bull:{queue}:{job_id}:lock"))
