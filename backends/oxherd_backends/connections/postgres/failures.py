"""What PostgreSQL's errors mean for a caller.

Only an error's primary message is ever quoted: its detail and context may hold users' data.
"""

import ssl

import asyncpg

from oxherd_backends.contract.errors import (
    AuthenticationFailed,
    BackendError,
    HeldUp,
    InvalidJob,
    InvalidSettings,
    Unavailable,
    Unreachable,
)

CLIENT_ERRORS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)
_BAD_OPTIONS = (asyncpg.UndefinedObjectError, asyncpg.InvalidParameterValueError, asyncpg.PostgresSyntaxError)


class PermissionDenied(Unavailable):
    reason = "PermissionDenied"


class ReadOnly(Unavailable):
    reason = "ReadOnly"

    @classmethod
    def at(cls, server: str) -> "ReadOnly":
        return cls(f"{server} is a standby, or read-only")


class NoConnectionLeft(Unavailable):
    pass


class SharedSessions(Unavailable):
    """Someone has to act, but workers keep trying: the pooler or the URL's Secret can change without them."""

    reason = InvalidSettings.reason

    def __init__(self, server: str) -> None:
        super().__init__(
            f"{server} is a pooler in transaction mode, where Oxherd's session settings would reach other "
            "clients: point the connection's url at the server itself, or at a pool in session mode"
        )


class Deadlock(Unavailable):
    """The statement was rolled back, and can be sent again at once."""


def connect_failure(server: str, error: BaseException, *, sent_options: bool = False) -> BackendError:
    # The server's message is not quoted, because it contains the username.
    if isinstance(error, asyncpg.InvalidAuthorizationSpecificationError):
        return AuthenticationFailed(f"{server} refused the username, password or certificate (pg_hba.conf)")
    if isinstance(error, asyncpg.InvalidCatalogNameError):
        return Unavailable(f"{server} does not have the database that the url names")
    if isinstance(error, asyncpg.TooManyConnectionsError):
        return NoConnectionLeft(
            f"{server} has no connection left ({error}): raise its limit, or lower postgres.poolSize"
        )
    if isinstance(error, asyncpg.CannotConnectNowError):
        return Unreachable(f"{server} is starting up or shutting down")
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
        return SharedSessions(server)  # in the middle of setting up the session
    if sent_options and "unsupported startup parameter" in str(error):
        return InvalidSettings(f"{server} is a pooler that refuses the url's options: remove them")
    if sent_options and isinstance(error, _BAD_OPTIONS):
        return InvalidSettings(f"{server} refused a setting in the url's options ({type(error).__name__})")
    if "no more connections allowed" in str(error):
        return NoConnectionLeft(f"{server} has no connection left: raise the pooler's max_client_conn")
    if "authentication failed" in str(error):  # PgBouncer has one code for everything
        return AuthenticationFailed(f"{server} refused the username or password")
    return Unreachable(f"{server} refused the connection ({type(error).__name__})")


def statement_failure(server: str, error: Exception) -> BackendError:
    code: str = getattr(error, "sqlstate", None) or "08"
    text = f"{server}: {error.args[0] if error.args else code}"
    if code.startswith(("08", "57P")):
        return Unreachable(f"{server} closed the connection")
    if code == "42501":
        return PermissionDenied(text)
    if code == "25006":
        return ReadOnly.at(server)
    if code in ("26000", "42P05"):
        return SharedSessions(server)
    if code == "55P03":
        return HeldUp(f"{server}: another session holds a lock on the job, such as an open transaction")
    if code.startswith("40"):
        return Deadlock(text)
    if code.startswith(("22", "54")):
        # An error raised by asyncpg itself is not quoted, because it contains the rejected value.
        cause = error.args[0] if getattr(error, "severity", None) else "it is out of range, or not valid text"
        return InvalidJob(f"PostgreSQL cannot store a value: {cause}")
    # Out of disk or memory, a timeout that the server sets, an I/O error.
    return Unavailable(text) if code.startswith(("53", "55", "57", "58")) else BackendError(text)
