"""What the errors of BullMQ's schema and functions mean for a caller."""

import contextlib
from collections.abc import Iterator

from oxherd_backends.bullmq.engine.store import refused_move
from oxherd_backends.contract.errors import BackendError, InvalidJob, JobLost, Unavailable, Unreachable


class SchemaMissing(Unavailable):
    reason = "SchemaMissing"


class SchemaTooNew(Unavailable):
    reason = "SchemaTooNew"


class Refused(InvalidJob):
    """One of BullMQ's functions refused to add a job, with one of its negative codes."""


def schema_failure(server: str, schema: str, error: Exception) -> BackendError | None:
    """None for an error that is not particular to BullMQ."""
    code = getattr(error, "sqlstate", None)
    if code == "BM001":
        number = int(getattr(error, "detail", 0))
        if number in (-1, -2, -3, -4, -6, -9):
            return refused_move(number)
        return Refused(f"BullMQ refused the job with code {number}")
    if code in ("42P01", "42883", "42704", "3F000"):
        return SchemaMissing(
            f"{server} has no BullMQ schema {schema!r} that this role may use: let the scheduler pod "
            "create it (postgres.migrate) or run `oxherd prepare`, and grant USAGE on it"
        )
    return JobLost("the job was removed") if code == "23503" else None


@contextlib.contextmanager
def as_a_lost_reply() -> Iterator[None]:
    """For what follows a statement that has committed. Its jobs have finished, or have been taken."""
    try:
        yield
    except BackendError as error:
        raise Unreachable(str(error)) from None
