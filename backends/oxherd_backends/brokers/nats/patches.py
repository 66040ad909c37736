"""All use of nats-py's private parts: a client with raw headers, whose requests end once they are denied.

NATS reports a denial to the connection, not to the request. Only its subject tells which request it was.
"""

import asyncio
import itertools
import re
import ssl
from collections.abc import Callable
from typing import Any

from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.protocol.command import hpub_cmd, pub_cmd

from oxherd_backends.connections.tls import system_context
from oxherd_backends.helpers.text import text_of

_DENIAL = re.compile(r'permissions violation for (publish|subscription) to "([^"]+)"')
_DOMAIN = re.compile(r"^\$js\.[^.]+\.api\.")


class PublishDenied(Exception):
    pass


class RawHeaders(dict[str, str]):
    def __init__(self, block: bytes) -> None:
        super().__init__(raw="")  # the library drops an empty one
        self.block = block


def block_of(message: Msg) -> bytes:
    return message.headers.block if isinstance(message.headers, RawHeaders) else b""


def status_of(message: Msg) -> tuple[str, str]:
    """Return the status code and description. Both are empty unless the server itself sent the message."""
    first_line = text_of(block_of(message).partition(b"\r\n")[0])
    code, _, description = first_line.removeprefix("NATS/1.0").strip().partition(" ")
    return code, description


def as_denied(subject: str) -> str:
    """Normalise a subject to match a denial: the library lowercases it, and the domain may be removed."""
    return _DOMAIN.sub("$js.api.", subject.lower())


class NatsClient(Client):
    def __init__(self, on_denied: Callable[[str], None]) -> None:
        super().__init__()
        self.denied_subscriptions: set[str] = set()
        self.noted_error: Exception | None = None
        self._on_denied = on_denied
        self._answers_at = ""
        self._numbers = itertools.count()
        self._questions: dict[str, tuple[str, asyncio.Future[Msg]]] = {}

    @property
    def ssl_context(self) -> ssl.SSLContext:
        """A server can demand TLS of a nats:// URL, and the library would then use Python's defaults."""
        return self.options.get("tls") or system_context()

    @property
    def is_standalone(self) -> bool:
        return not self._server_info.get("cluster")

    async def _process_headers(self, headers: Any) -> dict[str, str] | None:
        return RawHeaders(bytes(headers)) if headers else None

    async def _send_ping(self, future: asyncio.Future[Any] | None = None) -> None:
        """Write the buffer before the ping. The library sends the ping first, so `flush` confirms nothing."""
        if self._pending and self._transport:
            self._transport.writelines(self._pending)
            self._pending, self._pending_data_size = [], 0
        await super()._send_ping(future)

    async def note_error(self, error: Exception) -> None:
        if not (denial := _DENIAL.search(str(error))):
            self.noted_error = error
        elif denial[1] == "subscription":
            self.denied_subscriptions.add(denial[2])
        else:
            denied = as_denied(denial[2])
            # The server sends one denial per message, in order, so this one is for the oldest matching
            # request.
            for subject, answer in self._questions.values():
                if not answer.done() and as_denied(subject) == denied:
                    answer.set_exception(PublishDenied())
                    break
            self._on_denied(denied)

    async def note_closed(self) -> None:
        for _, answer in self._questions.values():
            if not answer.done():
                answer.set_exception(errors.ConnectionClosedError())

    async def listen_for_answers(self) -> None:
        self._answers_at = self.new_inbox()
        await self.subscribe(f"{self._answers_at}.*", cb=self._answered)

    async def _answered(self, message: Msg) -> None:
        if (question := self._questions.get(message.subject)) and not question[1].done():
            question[1].set_result(message)

    async def ask(self, subject: str, body: bytes, seconds: float, block: bytes = b"") -> Msg | None:
        """Send a request and return the reply, or None if the subject has no responders."""
        if not self.is_connected:
            raise errors.ConnectionClosedError
        reply, answer = f"{self._answers_at}.{next(self._numbers)}", asyncio.Future[Msg]()
        self._questions[reply] = subject, answer
        try:
            async with asyncio.timeout(seconds):
                await self._send_command(
                    hpub_cmd(subject, reply, block, body) if block else pub_cmd(subject, reply, body)
                )
                if self._flush_queue is not None and self._flush_queue.empty():
                    await self._flush_pending()
                message = await answer
        finally:
            del self._questions[reply]
        return None if status_of(message)[0] == "503" else message
