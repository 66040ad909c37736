"""One pipelined connection to Redis.

redis-py opens it (TCP, TLS, AUTH, SELECT). Its per-command path costs as much CPU as Node's whole
worker does, so from then on commands are packed by the caller and replies go straight to hiredis.
"""

import asyncio
import contextlib
import ssl
import weakref
from collections import deque
from collections.abc import Mapping
from typing import Any, cast

import hiredis
from redis import exceptions

from oxherd_backends.connections.redis.patches import Handshake
from oxherd_backends.connections.urls import Address
from oxherd_backends.contract.errors import AuthenticationFailed, BackendError, Unavailable, Unreachable

CONNECT_SECONDS = 3
SILENT_SECONDS = 5
# uvloop buffers writes until the next loop iteration, or until it has this many bytes. Small flushes let
# Redis work while we prepare more commands. With one large flush, each side would wait for the other.
FLUSH_BYTES = 700
# OpenSSL's codes for a self-signed certificate, a self-signed chain and an issuer that is not found.
_UNKNOWN_CA = (18, 19, 20)

Part = bytes | str | int | float


def pack(*parts: Part) -> bytes:
    command: bytes = hiredis.pack_command(parts)  # type: ignore[arg-type]  # its stub takes one part
    return command


def pack_parts(*parts: Part) -> bytes:
    """A run of a command's arguments, to be joined with others under one header."""
    return pack(*parts).partition(b"\n")[2]


class Wire(asyncio.Protocol):
    def __init__(self, address: Address, writer: asyncio.StreamWriter) -> None:
        self.address = address
        self.broken: Unreachable | None = None
        self.patience = SILENT_SECONDS
        self._writer = writer  # it would close the transport if it were collected
        self._transport = cast(asyncio.Transport, writer.transport)
        self._transport.set_protocol(self)
        self._transport.set_write_buffer_limits(high=FLUSH_BYTES)
        self._loop = asyncio.get_running_loop()
        self._reader = hiredis.Reader()
        self._pending: deque[asyncio.Future[Any]] = deque()
        self._watchdog: asyncio.TimerHandle | None = None
        self._silent_ticks = 0
        self._dependents: weakref.WeakSet[Wire] = weakref.WeakSet()

    def take_down_too(self, blocked: "Wire") -> None:
        """Abort `blocked` when this connection fails.

        A connection in a blocking command expects no reply, so it cannot detect a dead server itself.
        """
        self._dependents.add(blocked)

    def send(self, command: bytes) -> asyncio.Future[Any]:
        """Return a future of the reply. An error reply is not raised: it is a `hiredis.ReplyError` value."""
        if self.broken or self._transport.is_closing():
            self.abort()
            raise Unreachable(str(self.broken))
        reply = self._loop.create_future()
        self._pending.append(reply)
        self._transport.write(command)
        if self._watchdog is None:
            self._silent_ticks = 0
            self._watchdog = self._loop.call_later(1, self._tick)
        return reply

    def data_received(self, data: bytes) -> None:
        self._silent_ticks = 0
        self._reader.feed(data)
        while (value := self._reader.gets()) is not False:
            reply = self._pending.popleft()
            if not reply.cancelled():
                reply.set_result(value)

    def _tick(self) -> None:
        # Count ticks, not seconds, so that a handler that blocks the loop cannot cause a timeout.
        self._silent_ticks += 1
        if not self._pending:
            self._watchdog = None
        elif self._silent_ticks >= self.patience:
            self.abort("stopped answering")
        else:
            self._watchdog = self._loop.call_later(1, self._tick)

    def connection_lost(self, exc: Exception | None) -> None:
        self.abort()

    def abort(self, what: str = "closed the connection") -> None:
        if self.broken:
            return
        self.broken = Unreachable(f"{name_of(self.address)} {what}")
        self._transport.abort()
        for blocked in self._dependents:
            blocked.abort(what)
        if self._watchdog:
            self._watchdog.cancel()
        while self._pending:
            if not (reply := self._pending.popleft()).cancelled():
                reply.set_exception(Unreachable(str(self.broken)))
                reply.exception()  # its caller may have failed on an earlier reply


def name_of(address: Address) -> str:
    return f"Redis at {address[0]}:{address[1]}"


async def open_wire(address: Address, tls: Mapping[str, Any], **login: Any) -> Wire:
    connection = Handshake(tls, host=address[0], port=address[1], protocol=2, driver_info=None, **login)
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            await connection.connect()  # type: ignore[no-untyped-call]
            # The kernel accepts connections for a frozen server, which would run our commands on waking.
            await connection.send_command("PING")
            with contextlib.suppress(exceptions.ResponseError):  # an ACL may lack PING
                await connection.read_response()
    except (TimeoutError, exceptions.RedisError) as error:
        await connection.disconnect(nowait=True)
        raise _connect_error(name_of(address), error) from None
    return Wire(address, connection.give_up_writer())


class PasswordNotNeeded(AuthenticationFailed):
    pass


def _connect_error(server: str, error: Exception) -> BackendError:
    # Replies to AUTH are never quoted: a server that does not know the command repeats its arguments.
    if "without any password configured" in str(error):
        return PasswordNotNeeded(f"{server} has no password, but one was given")
    if "Authentication required" in str(error):
        return AuthenticationFailed(f"{server} needs a password, and none was given")
    if "max number of clients" in str(error):
        return Unreachable(f"{server} has no connection left (maxclients): max number of clients reached")
    if isinstance(error, exceptions.BusyLoadingError):
        return Unavailable(f"{server} is loading its data")
    if isinstance(error, exceptions.AuthenticationError):
        return AuthenticationFailed(f"{server} refused the username or password")
    if isinstance(error, exceptions.ResponseError):
        return Unavailable(f"{server} refused the login or the database number")
    if isinstance(error, TimeoutError | exceptions.TimeoutError):
        return Unreachable(f"{server} did not answer within {CONNECT_SECONDS} s")
    cause = error.__cause__ or error.__context__
    if isinstance(cause, ssl.SSLCertVerificationError) and cause.verify_code in _UNKNOWN_CA:
        return Unreachable(
            f"TLS with {server} failed: {cause.verify_message}. Give its CA in connection.tls.caFrom. If its "
            "provider publishes none, set connection.tls.insecureSkipVerify (--insecure-skip-verify)"
        )
    if isinstance(cause, ssl.SSLError):
        return Unreachable(
            f"TLS with {server} failed: {getattr(cause, 'verify_message', None) or cause.reason}"
        )
    detail = "connection refused" if isinstance(cause, ConnectionRefusedError) else None
    if isinstance(cause, OSError):
        detail = detail or cause.strerror
    return Unreachable(f"cannot connect to {server}: {detail or 'it closed the connection'}")
