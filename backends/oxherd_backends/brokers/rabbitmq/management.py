"""What only the management API can tell, some seconds late: messages in flight, delay queues and policies."""

import itertools
import math
import time
from base64 import b64encode
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import aiohttp
from yarl import URL

from oxherd_backends.connections.amqp.link import CONNECT_SECONDS, Link
from oxherd_backends.connections.tls import tls_context
from oxherd_backends.contract.errors import QueueDenied
from oxherd_backends.helpers.single_flight import SingleFlight

LISTING_SECONDS, AFTER_A_FAILURE_SECONDS = 2, 30
_DELAY_QUEUES = (
    "name=.delay.&page_size=500&disable_stats=true&enable_queue_totals=true&columns=name,arguments,messages"
)
Listing = list[dict[str, Any]]


class Management:
    def __init__(self, link: Link, address: str | None) -> None:
        self.problem: str | None = None
        self._link = link
        self._address = address
        self._session: aiohttp.ClientSession | None = None
        self._ask_again_at = 0.0
        self._last_to_answer = ""
        self._listing: Listing | None = None
        self._listed_at = -math.inf
        self._listing_once: SingleFlight[Listing | None] = SingleFlight()

    async def unacknowledged(self, queue: str) -> int | None:
        answer = await self._get(f"/{quote(queue, '')}?columns=messages_unacknowledged")
        return answer.get("messages_unacknowledged") if answer else None

    async def settings_of(self, queue: str) -> dict[str, Any] | None:
        """A queue's arguments over its policy, without the `x-`, and with the timeout that consumers have."""
        if not (found := await self._get(f"/{quote(queue, '')}")):
            return None
        arguments = {name.removeprefix("x-"): value for name, value in (found.get("arguments") or {}).items()}
        timeouts = (each.get("consumer_timeout") for each in found.get("consumer_details") or ())
        server = {"consumer-timeout": min((each for each in timeouts if isinstance(each, int)), default=None)}
        return server | dict(found.get("effective_policy_definition") or {}) | arguments

    async def arguments_of(self, queue: str) -> dict[str, Any]:
        found = await self._require(f"/{quote(queue, '')}?disable_stats=true")
        return dict(dict(found).get("arguments") or {})

    async def bindings_of(self, queue: str) -> Listing:
        found = await self._require(f"/{quote(queue, '')}/bindings")
        return found if isinstance(found, list) else []

    async def _require(self, rest: str) -> Any:
        if (answer := await self._get_json(rest)) is None:
            raise QueueDenied(self.problem or "the management API does not answer")
        return answer

    async def delay_queues(self, *, fresh: bool = False) -> Listing | None:
        """List the delay queues of the whole virtual host, so that one request serves all queues."""
        if fresh:
            return await self._list()
        if time.monotonic() - self._listed_at > LISTING_SECONDS:
            self._listing = await self._listing_once.run(None, self._list)
            self._listed_at = time.monotonic()
        return self._listing

    async def _list(self) -> Listing | None:
        found: Listing = []
        for page in itertools.count(1):
            if "items" not in (answer := await self._get(f"?page={page}&{_DELAY_QUEUES}") or {}):
                return None
            found += answer["items"]
            if page >= answer["page_count"]:
                break
        return found

    def _bases(self) -> list[str]:
        if self._address:
            return [self._address.rstrip("/")]
        url, is_secure = self._link.url()
        scheme, port = ("https", 15671) if is_secure else ("http", 15672)
        bases = [str(URL.build(scheme=scheme, host=host, port=port)) for host, _ in url.addresses]
        return sorted(dict.fromkeys(bases), key=lambda base: base != self._last_to_answer)

    async def _get(self, rest: str) -> dict[str, Any] | None:
        answer = await self._get_json(rest)
        return None if answer is None else dict(answer)  # [] for a new queue

    async def _get_json(self, rest: str) -> Any:
        if time.monotonic() < self._ask_again_at:
            return None
        url, _ = self._link.url()
        login = f"{url.username or 'guest'}:{url.password or 'guest'}"
        self._session = self._session or aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=CONNECT_SECONDS)
        )
        for base in self._bases():
            try:
                async with self._session.get(
                    URL(f"{base}/api/queues/{quote(url.path or '/', '')}{rest}", encoded=True),
                    headers={"Authorization": f"Basic {b64encode(login.encode()).decode()}"},
                    ssl=tls_context(self._link.settings, pin_name=True) if base.startswith("https") else True,
                ) as response:
                    if response.status in (HTTPStatus.OK, HTTPStatus.NOT_FOUND):
                        self.problem, self._last_to_answer = None, base
                        return await response.json()
                    cause = f"answers {response.status}"
                    if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                        cause += "; its user needs the tag management or monitoring"
            except aiohttp.ClientConnectorCertificateError as error:
                detail = getattr(error.certificate_error, "verify_message", "it is not valid")
                cause = f"has a certificate that is rejected: {detail}"
            except (aiohttp.ClientError, TimeoutError, ValueError):
                cause = "does not answer (rabbitmq.managementUrl)"
        self.problem = f"the management API at {base} {cause}"
        self._ask_again_at = time.monotonic() + AFTER_A_FAILURE_SECONDS
        return None

    async def close(self) -> None:
        await self._listing_once.close()
        if self._session:
            await self._session.close()
