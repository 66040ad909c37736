"""A relay on loopback that can lose what passes through it, as a network does: with no reset or close."""

import asyncio
import contextlib


class LossyNetwork:
    def __init__(self, server):
        self._server = server
        self._relays = set()
        self._losing = set()
        self.open_connections = 0
        self.lost_bytes = 0

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        self.port = self._listener.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        for relay in self._relays:
            relay.cancel()
        await asyncio.gather(*self._relays, return_exceptions=True)

    def settings(self):
        settings = self._server.settings()
        return settings.model_copy(
            update={"url": settings.url.replace(f":{self._server.port}", f":{self.port}")}
        )

    def lose(self, *directions):
        """Lose "requests" or "replies"; with no arguments, heal. A stream with a hole stays dead."""
        self._losing = set(directions)

    async def _relay(self, client_reader, client_writer):
        self._relays.add(asyncio.current_task())
        self.open_connections += 1
        with contextlib.closing(client_writer), contextlib.suppress(asyncio.CancelledError, OSError):
            server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self._server.port)
            replies = asyncio.create_task(self._carry("replies", server_reader, client_writer))
            try:
                await self._carry("requests", client_reader, server_writer)
            finally:
                replies.cancel()
                server_writer.close()
        self.open_connections -= 1

    async def _carry(self, direction, reader, writer):
        dead = False
        with contextlib.suppress(OSError):
            while data := await reader.read(65536):
                dead |= direction in self._losing
                if dead:
                    self.lost_bytes += len(data)
                elif not writer.is_closing():
                    writer.write(data)
        if not dead:
            writer.close()
