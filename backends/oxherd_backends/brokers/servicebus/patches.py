"""All use of azure-servicebus's private parts. They adapt a sender or a receiver for concurrent calls.

In the SDK each call reads the socket for itself, so calls run one at a time, at a round trip each. Here one
task reads, and the SDK's calls wait for it.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from typing import Any, NoReturn

from azure.servicebus import ServiceBusReceivedMessage
from azure.servicebus._pyamqp.constants import LinkState, ManagementLinkState

from oxherd_backends.contract.errors import BackendError, Unreachable
from oxherd_backends.helpers.tasks import wait_at_most

log = logging.getLogger("azure.servicebus")

CLOSE_SECONDS, DRAIN_SECONDS = 1, 1
READ_SECONDS = 0.5
"""Heartbeats and new tokens are sent between reads."""
LONGEST_BURST_SECONDS = 0.005


class Connection:
    def __init__(self, handler: Any, meaning: Callable[[Exception], BackendError]) -> None:
        self.handler = handler
        self.ended: BackendError | None = None
        self.on_end: Callable[[BackendError], None] = lambda error: None
        self.heard_at: float | None = None
        self._meaning = meaning
        self._reader: asyncio.Task[None] | None = None
        self._news = asyncio.Event()
        self._drained = asyncio.Event()
        self._socket: asyncio.Transport | None = None
        handler._handle_exception = self._raise
        self._close_handler, handler._close_handler = handler._close_handler, self._close_promptly

    async def _raise(self, error: Exception) -> NoReturn:
        """Replaces the SDK's error handler, which closes the connection, and so loses every lock."""
        raise self._explain(error)

    def _explain(self, error: Exception) -> BackendError:
        if isinstance(error, BackendError):
            return error
        return self._meaning(self.handler._amqp_transport.create_servicebus_exception(log, error))

    async def open(self) -> None:
        if is_receiving := getattr(self.handler, "_receive_context", None):
            is_receiving.set()  # or the SDK releases each message as it arrives
        await self.handler.__aenter__()
        client = self._client = self.handler._handler
        _stop_keep_alive(client)
        amqp, link = client._connection, client._link
        self._socket = amqp._transport.writer.transport
        self._listen, amqp.listen = amqp.listen, self._wait_for_frames
        amqp._transport.write = self._write
        self.handler._open = self._stay_open
        take_flow = link._incoming_flow

        async def note_flow(frame: Any) -> None:
            await take_flow(frame)
            self._drained.set()

        link._incoming_flow = note_flow
        self._reader = asyncio.create_task(self._read())

    def check(self) -> None:
        if self.ended:
            raise self.ended.with_traceback(None)

    async def _stay_open(self, *_: Any, **__: Any) -> None:
        """Replaces the SDK's `_open`, which would silently reconnect."""
        self.check()

    async def _write(self, frame: bytes) -> None:
        """Write a frame without awaiting, so that the frames of two calls are never interleaved."""
        if self._socket and not self._socket.is_closing():
            self._socket.write(frame)

    async def _wait_for_frames(self, *arguments: Any, **options: Any) -> None:
        if self._reader is None or asyncio.current_task() is self._reader:
            await self._listen(*arguments, **options)
        else:
            await self.transition_event()

    async def transition_event(self) -> None:
        """Return when frames have been read, or after `READ_SECONDS`."""
        self.check()
        await self._news.wait()

    def stir(self) -> None:
        self._news.set()
        self._news.clear()

    async def _read(self) -> None:
        amqp, link, stirred_at = self._client._connection, self._client._link, 0.0
        stream = amqp._transport.reader
        try:
            while link.state == LinkState.ATTACHED and not (stream.at_eof() or amqp._error):
                await self._client.auth_complete_async()
                await self._keep_renewals_possible()
                await self._listen(wait=READ_SECONDS)
                self.heard_at = amqp._last_frame_received_time
                # This wakes every waiting call, so it is done once per burst of frames.
                if not stream._buffer or time.monotonic() > stirred_at + LONGEST_BURST_SECONDS:
                    stirred_at = time.monotonic()
                    self.stir()
                    await asyncio.sleep(0)
            failure = link._error or amqp._error or Unreachable("Service Bus closed the connection")
        except Exception as error:  # the SDK lets its transport's errors through
            failure = error
        self.end(self._explain(failure))

    async def _keep_renewals_possible(self) -> None:
        """Repair the pair of links that renews locks. The SDK would only repair it by reconnecting."""
        for node, operation in list(self._client._mgmt_links.items()):
            pair = operation._mgmt_link
            if pair.state in (ManagementLinkState.ERROR, ManagementLinkState.IDLE):
                del self._client._mgmt_links[node]
                await operation.close()
            elif pair.state == ManagementLinkState.OPEN:
                answers = pair._response_link
                if answers.current_link_credit < answers.link_credit / 2:
                    answers._received_delivery_tags.clear()
                    await answers.flow()

    def end(self, error: BackendError) -> None:
        if self.ended:
            return
        self.ended = error
        if self._reader:
            self._reader.cancel()
        if self._socket:
            self._socket.abort()
        self.stir()
        self.on_end(error)

    async def take(self, limit: int) -> list[ServiceBusReceivedMessage]:
        """Return what has arrived, and ask for the rest of `limit`."""
        self.check()
        arrived, link = self._client._received_messages, self._client._link
        found = [arrived.get_nowait() for _ in range(min(limit, arrived.qsize()))]
        if link.current_link_credit != (credit := limit - len(found)):
            await link.flow(link_credit=credit)
        return [self.handler._build_received_message(each) for each in found]

    async def withdraw_credit(self) -> None:
        """Drain unused credit, for which the service would keep locking messages.

        Releasing the messages that have arrived does not count as a delivery.
        """
        arrived, link = self._client._received_messages, self._client._link
        if link.current_link_credit > 0 and not self.ended:
            self._drained.clear()
            await link.flow(link_credit=0, drain=True)
            await wait_at_most(DRAIN_SECONDS, self._drained)
        while not (arrived.empty() or self.ended):
            frame, _ = arrived.get_nowait()
            await self._client.settle_messages_async(frame[1], frame[2], "released")

    async def close(self) -> None:
        if reader := self._reader:
            reader.cancel()
            await asyncio.wait([reader])
            self._reader = None
        try:
            if not (reader and self.ended):
                await self.handler.close()
        finally:
            self.on_end = lambda error: None
            self.end(Unreachable("the connection to Service Bus is closed"))

    async def _close_promptly(self) -> None:
        """Replaces the SDK's close, which waits a second for its keep-alive task and can leak the socket."""
        client = self.handler._handler
        transport = getattr(getattr(client, "_connection", None), "_transport", None)
        writer = getattr(transport, "writer", None)
        _stop_keep_alive(client)
        try:
            with contextlib.suppress(Exception):
                await asyncio.wait_for(self._close_handler(), CLOSE_SECONDS)
        finally:
            self.handler._handler, self.handler._running = None, False
            if writer:
                writer.transport.abort()


def _stop_keep_alive(client: Any) -> None:
    if keep_alive := getattr(client, "_keep_alive_thread", None):
        keep_alive.cancel()
        client._keep_alive_thread = None


def condition_of(error: Exception) -> tuple[str | None, bool]:
    """An SDK error's AMQP condition, and whether the SDK would try again after it."""
    condition = getattr(error, "_condition", None)
    return getattr(condition, "value", b"").decode() or condition, getattr(error, "_retryable", False)
