"""Messages in flight, which AMQP does not count and the management API does, some seconds late."""

import time
from base64 import b64encode
from http import HTTPStatus
from urllib.parse import quote

import aiohttp
from yarl import URL

from oxherd_backends.rabbitmq.connection import CONNECT_SECONDS, Link
from oxherd_backends.urls import tls_context


class Management:
    def __init__(self, link: Link, address: str | None) -> None:
        self.problem: str | None = None
        self._link = link
        self._address = address
        self._session: aiohttp.ClientSession | None = None
        self._ask_again_at = 0.0

    async def unacknowledged(self, queue: str) -> int | None:
        if time.monotonic() < self._ask_again_at:
            return None
        url, is_secure = self._link.url()
        default = URL.build(
            scheme="https" if is_secure else "http",
            host=url.addresses[0][0],
            port=15671 if is_secure else 15672,
        )
        base = (self._address or str(default)).rstrip("/")
        path = f"{base}/api/queues/{quote(url.path or '/', '')}/{quote(queue, '')}"
        login = f"{url.username or 'guest'}:{url.password or 'guest'}"
        self._session = self._session or aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=CONNECT_SECONDS)
        )
        try:
            async with self._session.get(
                URL(f"{path}?columns=messages_unacknowledged", encoded=True),
                headers={"Authorization": f"Basic {b64encode(login.encode()).decode()}"},
                ssl=tls_context(self._link.settings, pin_name=True) if base.startswith("https") else True,
            ) as response:
                if response.status in (HTTPStatus.OK, HTTPStatus.NOT_FOUND):
                    self.problem = None
                    count: int | None = dict(await response.json()).get(
                        "messages_unacknowledged"
                    )  # [] if new
                    return count
                cause = f"answers {response.status}; its user needs the tag monitoring"
        except (aiohttp.ClientError, TimeoutError, ValueError):
            cause = "does not answer (rabbitmq.managementUrl)"
        self.problem, self._ask_again_at = f"the management API at {base} {cause}", time.monotonic() + 30
        return None

    async def close(self) -> None:
        if self._session:
            await self._session.close()
