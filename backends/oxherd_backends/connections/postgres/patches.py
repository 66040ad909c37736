"""All use of asyncpg's private parts: its connection's constructor, which alone is given the socket."""

import asyncio
import socket
from typing import TYPE_CHECKING, Any

import asyncpg

# A connection that only listens would otherwise never learn that its peer is gone.
_KEEPALIVE = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 3}

if TYPE_CHECKING:
    _Base = asyncpg.Connection[asyncpg.Record]
else:
    _Base = asyncpg.Connection


class Connection(_Base):
    server: str
    """The server's name in error messages."""
    process_id: int
    """The session's process id, read from the server. The id that a pooler reports at login is made up."""
    must_write: bool
    """Whether it is of use only on a primary."""
    checked_at: float
    """When it was last known to be on one, on the monotonic clock."""

    def __init__(self, protocol: Any, transport: asyncio.Transport, *others: Any) -> None:
        super().__init__(protocol, transport, *others)
        link = transport.get_extra_info("socket")
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE.items():
            if hasattr(socket, name):
                link.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
