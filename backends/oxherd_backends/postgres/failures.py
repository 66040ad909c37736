"""What PostgreSQL's errors mean for a caller.

Only an error's primary message is ever quoted: its detail and context may hold users' data.
"""

import ssl

import asyncpg

from oxherd_backends.bullmq.store import ChildrenInTheWay
from oxherd_backends.errors import (
    AuthenticationFailed,
    BackendError,
    InvalidJob,
    JobLost,
    Unavailable,
    Unreachable,
)

CLIENT_ERRORS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)
_MIXED_UP = "mixes up sessions: a pooler in front of it must be in session mode"


class SchemaMissing(Unavailable):
    reason = "SchemaMissing"


class SchemaTooNew(Unavailable):
    reason = "SchemaTooNew"


class PermissionDenied(Unavailable):
    reason = "PermissionDenied"


class ReadOnly(Unavailable):
    reason = "ReadOnly"


class NoConnectionLeft(Unavailable):
    pass


class Deadlock(Unavailable):
    """The statement was rolled back, and can be sent again at once."""


class Refused(InvalidJob):
    """One of BullMQ's functions refused to add a job, with one of its negative codes."""

    def __init__(self, code: int) -> None:
        super().__init__(f"BullMQ refused the job with code {code}")
        self.code = code


def connect_failure(server: str, error: BaseException) -> BackendError:
    # The server's own words about a login have the username in them.
    if isinstance(error, asyncpg.InvalidAuthorizationSpecificationError):
        return AuthenticationFailed(f"{server} refused the username, password or certificate (pg_hba.conf)")
    if isinstance(error, asyncpg.InvalidCatalogNameError):
        return Unavailable(f"{server} does not have the database that the url names")
    if isinstance(error, asyncpg.TooManyConnectionsError):
        return NoConnectionLeft(
            f"{server} has no connection left: raise its limit, or lower postgres.poolSize"
        )
    if isinstance(error, asyncpg.CannotConnectNowError):
        return Unreachable(f"{server} is starting up or shutting down")
    if isinstance(error, asyncpg.TargetServerAttributeNotMatched):
        return ReadOnly(f"{server} is a standby, or read-only")
    if isinstance(error, asyncpg.InsufficientPrivilegeError):
        return PermissionDenied(f"{server} does not let this role connect to the database")
    if isinstance(error, ssl.SSLError):
        return Unreachable(
            f"TLS with {server} failed: {getattr(error, 'verify_message', None) or error.reason}"
        )
    if isinstance(error, ConnectionRefusedError):
        return Unreachable(f"cannot connect to {server}: connection refused")
    if isinstance(error, OSError):
        cause = "it does not offer TLS" if "rejected SSL" in str(error) else error.strerror
        return Unreachable(f"cannot connect to {server}: {cause or 'it closed the connection'}")
    if isinstance(error, asyncpg.UndefinedTableError | asyncpg.InvalidSQLStatementNameError):
        return Unavailable(f"{server} {_MIXED_UP}")  # in the middle of setting up the session
    if "authentication failed" in str(error):  # PgBouncer has one code for everything
        return AuthenticationFailed(f"{server} refused the username or password")
    return Unreachable(f"{server} refused the connection ({type(error).__name__})")


def statement_failure(server: str, schema: str, error: Exception) -> BackendError:
    code: str = getattr(error, "sqlstate", None) or "08"
    text = f"{server}: {error.args[0] if error.args else code}"
    if code == "BM001":
        return _bullmq_failure(int(getattr(error, "detail", 0)))
    if code.startswith(("08", "57P")):
        return Unreachable(f"{server} closed the connection")
    if code in ("42P01", "42883", "42704", "3F000"):
        return SchemaMissing(
            f"{server} has no BullMQ schema {schema!r} that this role may use: let the scheduler pod "
            "create it (postgres.migrate) or run `oxherd prepare`, and grant USAGE on it"
        )
    if code == "42501":
        return PermissionDenied(text)
    if code == "25006":
        return ReadOnly(f"{server} is a standby, or read-only")
    if code in ("26000", "42P05"):
        return Unavailable(f"{server} {_MIXED_UP}")
    if code.startswith("40"):
        return Deadlock(text)
    if code.startswith(("22", "54")):
        # The client's own refusal of an argument repeats that argument.
        cause = error.args[0] if getattr(error, "severity", None) else "it is out of range, or not valid text"
        return InvalidJob(f"PostgreSQL cannot store a value: {cause}")
    if code == "23503":
        return JobLost("the job was removed")
    # Out of disk or memory, a timeout that the server sets, an I/O error.
    return Unavailable(text) if code.startswith(("53", "55", "57", "58")) else BackendError(text)


def _bullmq_failure(code: int) -> BackendError:
    if code in (-4, -9):
        return ChildrenInTheWay(failed=code == -9)
    if code in (-1, -2, -3, -6):
        return JobLost("the job was removed" if code == -1 else "the job's lock was lost")
    return Refused(code)
