"""Requests to the Kubernetes API, as a pod's service account."""

import logging
import os
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Self

import aiohttp
from pydantic_core import from_json, to_json
from yarl import URL

from oxherd_operator.kube.kinds import Json, Key, Kind

log = logging.getLogger(__name__)
SERVICE_ACCOUNT_DIR = Path("/var/run/secrets/kubernetes.io/serviceaccount")
CONNECT_TIMEOUT = 10
REQUEST_TIMEOUT = 30
WATCH_TIMEOUT = 60
"""The server ends each watch after this long, so one that lasts longer is known to be dead."""
PAGE_SIZE = 250
_LARGEST_OBJECT = 8 * 2**20


class ApiError(Exception):
    """A refusal by the API server. `status` is None when it did not answer."""

    def __init__(self, status: int | None, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_passing(self) -> bool:
        """It says nothing about the request, only about the server's state."""
        return self.status in (None, 409, 429, 502, 503, 504)


def in_cluster_url() -> URL:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    return URL.build(scheme="https", host=host, port=int(port))


def service_account_token() -> str:
    """Read it at each use: the kubelet replaces it before it expires."""
    return (SERVICE_ACCOUNT_DIR / "token").read_text(encoding="ascii")


def _accept(shape: str, metadata_only: bool) -> dict[str, str]:
    return {"Accept": f"application/json;as={shape};g=meta.k8s.io;v=v1"} if metadata_only else {}


class Client:
    def __init__(
        self, session: aiohttp.ClientSession, manager: str, may_write: Callable[[], bool] = lambda: True
    ) -> None:
        self._session = session
        self.manager = manager
        self._may_write = may_write

    def fenced(self, may_write: Callable[[], bool]) -> Self:
        """A client that asks before each write. A leader that was frozen wakes up to a no."""
        return type(self)(self._session, self.manager, may_write)

    @classmethod
    @asynccontextmanager
    async def in_cluster(cls, manager: str) -> AsyncIterator[Self]:
        trust = ssl.create_default_context(cafile=SERVICE_ACCOUNT_DIR / "ca.crt")
        connector = aiohttp.TCPConnector(ssl=trust)
        headers = {"User-Agent": manager, "Accept-Encoding": "identity"}
        async with aiohttp.ClientSession(in_cluster_url(), connector=connector, headers=headers) as session:
            yield cls(session, manager)

    async def get(self, kind: Kind, key: Key) -> Json | None:
        try:
            return await self._request("GET", kind.path(*key))
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def pages(
        self, kind: Kind, namespace: str | None, query: dict[str, str], *, metadata_only: bool = False
    ) -> AsyncIterator[Json]:
        """A list, page by page. All pages show the same moment and have the same resource version."""
        query = {"limit": str(PAGE_SIZE), **query}
        headers = _accept("PartialObjectMetadataList", metadata_only)
        while True:
            page = await self._request("GET", kind.path(namespace), query, headers)
            yield page
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    async def watch(
        self, kind: Kind, namespace: str | None, query: dict[str, str], *, metadata_only: bool = False
    ) -> AsyncIterator[Json]:
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(WATCH_TIMEOUT),
            **query,
        }
        headers = _accept("PartialObjectMetadata", metadata_only)
        async with self._send(
            "GET", kind.path(namespace), query, headers, None, WATCH_TIMEOUT + 5
        ) as response:
            while line := await response.content.readline(max_line_length=_LARGEST_OBJECT):
                event = from_json(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                yield event

    async def create(self, body: Json) -> Json:
        path = Kind.of(body).path(body["metadata"]["namespace"])
        return await self._write("POST", path, "application/json", body)

    async def apply(self, body: Json, *subresource: str) -> Json:
        """Server-side apply. Fields that this manager applied before and now leaves out are removed."""
        path = Kind.of(body).path(*Key.of(body), *subresource)
        return await self._write("PATCH", path, "application/apply-patch+yaml", body, force="true")

    async def merge(self, kind: Kind, key: Key, patch: Json) -> Json:
        return await self._write("PATCH", kind.path(*key), "application/merge-patch+json", patch)

    async def delete(self, body: Json) -> None:
        """That very object, and no successor of the same name."""
        options = to_json({"preconditions": {"uid": body["metadata"]["uid"]}})
        headers = {"Content-Type": "application/json"}
        await self._request("DELETE", Kind.of(body).path(*Key.of(body)), None, headers, options)

    async def _write(self, method: str, path: str, content_type: str, body: Json, **query: str) -> Json:
        # The body is UTF-8 because apply reads YAML, which refuses the surrogate pairs of ASCII-only JSON.
        headers = {"Content-Type": f"{content_type}; charset=utf-8"}
        query["fieldManager"] = self.manager
        log.debug("%s %s", method, path)
        return await self._request(method, path, query, headers, to_json(body))

    async def _request(
        self,
        method: str,
        path: str,
        query: dict[str, str] | None = None,
        headers: dict[str, str] | None = None,
        data: bytes | None = None,
    ) -> Json:
        if method != "GET" and not self._may_write():
            raise ApiError(None, "this replica does not lead")
        async with self._send(method, path, query or {}, headers or {}, data, REQUEST_TIMEOUT) as response:
            answer: Json = from_json(await response.read())
            return answer

    @asynccontextmanager
    async def _send(
        self,
        method: str,
        path: str,
        query: dict[str, str],
        headers: dict[str, str],
        data: bytes | None,
        timeout: float,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = {"Authorization": f"Bearer {service_account_token()}", **headers}
        limits = aiohttp.ClientTimeout(total=timeout, sock_connect=CONNECT_TIMEOUT)
        try:
            async with self._session.request(
                method, path, params=query, headers=headers, data=data, timeout=limits
            ) as response:
                if not response.ok:
                    is_status = response.content_type == "application/json"
                    message = (await response.json())["message"] if is_status else await response.text()
                    raise ApiError(response.status, message)
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(None, f"the Kubernetes API did not answer: {error or 'timed out'}") from error
