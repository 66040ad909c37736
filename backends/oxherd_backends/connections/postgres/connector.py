"""Opening one connection, from the URL, credentials and certificates as they are at this moment."""

import asyncio
import ssl
import time
from collections.abc import Awaitable, Callable
from typing import Any, cast

import asyncpg

from oxherd_backends.connections.postgres.failures import CLIENT_ERRORS, connect_failure
from oxherd_backends.connections.postgres.parameters import Parameters, read_parameters
from oxherd_backends.connections.postgres.patches import Connection
from oxherd_backends.connections.postgres.pooler import SessionCheck
from oxherd_backends.connections.urls import Address, ServerUrl, resolve_url
from oxherd_backends.contract.errors import NotConnected, Unreachable
from oxherd_backends.contract.settings import ServerSettings

SCHEMES = ("postgres", "postgresql")


class Connector:
    def __init__(
        self,
        settings: ServerSettings,
        set_up: Callable[[Connection, str], Awaitable[None]],
        *,
        writes: bool = True,
        caches_statements: bool = True,
    ) -> None:
        """`set_up` prepares each new session, given its name, and sets its `process_id`.

        Without `writes`, a standby or a read-only role will do, unless the URL asks for the primary.
        """
        self._writes = writes
        self._caching: dict[str, Any] = {} if caches_statements else {"statement_cache_size": 0}
        self._settings = settings
        self._set_up = set_up
        self._check = SessionCheck()

    async def connect(self, name: str = "oxherd:pool") -> Connection:
        """Connect to the first host that will do. The caller must terminate the connection."""
        url = resolve_url(self._settings, SCHEMES, 5432)
        parameters = read_parameters(self._settings, url.query)
        seconds = parameters.connect_seconds
        # Try all hosts at once, so that a frozen one causes no delay.
        tries = [asyncio.create_task(self._open(address, url, parameters, name)) for address in url.addresses]
        winner = None
        try:
            # Count waits, not seconds, so that a handler that blocks the loop cannot cause a timeout.
            ticks = 0
            while ticks < seconds * 4 and (pending := [each for each in tries if not each.done()]):
                done, _ = await asyncio.wait(pending, timeout=0.25, return_when=asyncio.FIRST_COMPLETED)
                ticks += not (done or self._check.is_running)
                if winner := next((each for each in tries if each.done() and not each.exception()), None):
                    return winner.result()
            errors = [
                each.exception() or Unreachable()
                if each.done()
                else Unreachable(f"{_name_of(address)} did not answer within {seconds} s")
                for address, each in zip(url.addresses, tries, strict=True)
            ]
            error = min(errors, key=lambda error: isinstance(error, Unreachable))
            raise NotConnected(str(error)) if isinstance(error, Unreachable) else error
        finally:
            for each in tries:
                if each is not winner:
                    each.cancel()
                    each.add_done_callback(_discard)
            if winner is None:
                await asyncio.wait(tries)  # so that no attempt outlives a pool that is being closed

    async def _open(self, address: Address, url: ServerUrl, parameters: Parameters, name: str) -> Connection:
        async def log_in() -> Connection:
            opened = await asyncpg.connect(
                host=address[0],
                port=address[1],
                user=url.username,
                password=url.password,
                database=url.path or None,
                timeout=cast(float, None),
                max_cached_statement_lifetime=0,
                connection_class=Connection,
                **parameters.arguments | self._caching,
            )
            opened.server = _name_of(address)
            return opened

        connection = None
        try:
            connection = await log_in()
            login = address, url.username, url.path
            writes = self._writes or url.query.get("target_session_attrs", "any").lower() != "any"
            await self._check.accept(connection, login, log_in, parameters.connect_seconds, writes=writes)
            connection.must_write, connection.checked_at = writes, time.monotonic()
            await self._set_up(connection, name)
        except BaseException as error:
            if connection:
                connection.terminate()
            if not isinstance(error, (*CLIENT_ERRORS, ValueError)):
                raise
            sent_options = connection is None and "options" in url.query
            failure = connect_failure(_name_of(address), error, sent_options=sent_options)
            if isinstance(error, ssl.SSLCertVerificationError) and parameters.tls_advice:
                failure = Unreachable(f"{str(failure).rstrip('.')}. {parameters.tls_advice}")
            raise failure from None
        return connection


def _discard(attempt: asyncio.Task[Connection]) -> None:
    if not attempt.cancelled() and not attempt.exception():
        attempt.result().terminate()


def _name_of(address: Address) -> str:
    return f"PostgreSQL at {address[0]}:{address[1]}"
