"""Noticing that the connection's Secrets have changed, which the operator cannot see.

New credentials are announced only once they work, so a mistyped password rolls nobody's pods.
"""

import asyncio
import contextlib
import hashlib
import logging
from collections.abc import Callable
from datetime import UTC, datetime

from oxherd_api.queue_server import Credentials
from oxherd_backends.contract.errors import BackendError
from oxherd_backends.registry import open_backend
from oxherd_operator.server_context import ServerContext

log = logging.getLogger(__name__)
_PERIOD = 2
_ROUNDS = 100_000


class Rotation:
    def __init__(self, context: ServerContext, on_change: Callable[[], None]) -> None:
        self.credentials: Credentials | None = None
        self._context = context
        self._on_change = on_change
        self._accepted: bytes | None = None

    async def run(self) -> None:
        while True:
            try:
                await self.check()
            except BackendError as error:
                log.debug("The changed credentials do not work yet: %s", error)
            await asyncio.sleep(_PERIOD)

    async def check(self) -> None:
        server, content = self._context.server(), self._content()
        if server is None or content == self._accepted or not self._context.settings.secrets:
            return
        known = self.credentials or server.status.credentials
        check = hashlib.pbkdf2_hmac("sha256", content, server.metadata.uid.encode(), _ROUNDS).hex()[:6]
        if known and known.check != check:
            # A new connection is needed, because the open ones logged in with the old credentials.
            backend = open_backend(self._context.settings)
            try:
                await backend.describe()
            finally:
                await backend.close()
            log.info("The credentials have been rotated")
            known = Credentials(check=check, rotated_at=datetime.now(UTC))
        self.credentials, self._accepted = known or Credentials(check=check), content
        self._on_change()

    def _content(self) -> bytes:
        found = {}
        for name, secret in sorted(self._context.settings.secrets.items()):
            with contextlib.suppress(FileNotFoundError):
                found[name] = secret.path.read_bytes()
        return repr(found).encode()
