"""Requests to the Kubernetes API, with plain dicts."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from http import HTTPStatus
from typing import Self
from urllib.parse import urlencode

import aiohttp
from kubernetes.aio.client import ApiClient
from pydantic_core import from_json, to_json

from oxherd_api.kinds import Json, Key, Kind
from oxherd_operator.kube.configuration import load_configuration

log = logging.getLogger(__name__)
CONNECT_TIMEOUT = 10
REQUEST_TIMEOUT = 30
WATCH_TIMEOUT = 60
"""The server ends each watch after this long, so one that lasts longer is known to be dead."""
PAGE_SIZE = 250
_LARGEST_OBJECT = 8 * 2**20
_SECONDS_AFTER_A_401 = 1
_UNACKNOWLEDGED_MS = 2500
"""Less than the time between a leader's last write and a standby's first."""
_Body = Json | list[Json] | bytes
_fence: ContextVar[Callable[[], bool] | None] = ContextVar("fence", default=None)
"""That of the write under way. All of a process's clients share one session, and so its hooks."""


class ApiError(Exception):
    """A refusal by the API server. `status` is None when it did not answer."""

    def __init__(self, status: int | None, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_transient(self) -> bool:
        """It says nothing about the request, only about the server's state."""
        return self.status in (None, 401, 409, 429, 502, 503, 504)


@contextmanager
def ignoring(*statuses: HTTPStatus) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


def _accept(shape: str, metadata_only: bool) -> dict[str, str]:
    return {"Accept": f"application/json;as={shape};g=meta.k8s.io;v=v1"} if metadata_only else {}


def _open_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """Otherwise the kernel delivers a leader's last writes when a partition ends, over its successor's."""
    opened = socket.socket(*address[:3])
    if option := getattr(socket, "TCP_USER_TIMEOUT", None):  # Linux alone has it
        opened.setsockopt(socket.IPPROTO_TCP, option, _UNACKNOWLEDGED_MS)
    return opened


async def _check_fence(*_: object) -> None:
    if (may_write := _fence.get()) and not may_write():
        raise ApiError(None, "this replica does not lead")


def _fencing() -> aiohttp.TraceConfig:
    """Check again just before a request is sent, since connecting can take until a partition has ended."""
    hooks = aiohttp.TraceConfig()
    hooks.on_request_headers_sent.append(_check_fence)
    return hooks


class Client:
    def __init__(self, api: ApiClient, manager: str, may_write: Callable[[], bool] = lambda: True) -> None:
        self._api = api
        self.manager = manager
        self._may_write = may_write

    def fenced(self, may_write: Callable[[], bool]) -> Self:
        """A client that checks before each write, so a leader that was frozen cannot write when it wakes."""
        return type(self)(self._api, self.manager, may_write)

    def managed_by(self, manager: str) -> Self:
        return type(self)(self._api, manager, self._may_write)

    @classmethod
    @asynccontextmanager
    async def connect(cls, manager: str) -> AsyncIterator[Self]:
        async with ApiClient(await load_configuration()) as api:
            rest = api.rest_client
            async with aiohttp.TCPConnector(
                limit=rest.maxsize, ssl=rest.ssl_context, socket_factory=_open_socket
            ) as connector:
                others = rest.configuration.client_session_kwargs or {}
                rest.configuration.client_session_kwargs = others | {"connector": connector}
                rest.configuration.trace_configs = [_fencing()]
                yield cls(api, manager)

    @property
    def server_url(self) -> str:
        return str(self._api.configuration.host)

    def new_session(self) -> aiohttp.ClientSession:
        """A session with this client's TLS settings and credentials, for kopf's own requests.

        It repeats a request that gets a 401, until the request's time is up. kopf would close the session,
        and the other requests on it would then fail, or wait for an answer that never comes.
        """
        configuration = self._api.configuration

        async def authenticate(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            request.server_hostname = configuration.tls_server_name
            while True:
                request.headers.update(await self._credentials())
                response = await send(request)
                if response.status != HTTPStatus.UNAUTHORIZED:
                    return response
                response.close()
                log.warning("The Kubernetes API refused the operator's credentials, so it tries again")
                await asyncio.sleep(_SECONDS_AFTER_A_401)

        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._api.rest_client.ssl_context),
            proxy=configuration.proxy,
            middlewares=[authenticate],
        )

    async def get(self, kind: Kind, key: Key, *subresource: str) -> Json | None:
        return await self._get(kind.path(*key, *subresource))

    async def resources_beside(self, kind: Kind) -> list[Json]:
        """The resources and subresources of a kind's group and version."""
        found: list[Json] = (await self._get(kind.root) or {}).get("resources", [])
        return found

    async def _get(self, path: str) -> Json | None:
        with ignoring(HTTPStatus.NOT_FOUND):
            return await self._request("GET", path)
        return None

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

    async def create(self, body: Json, *, dry_run: bool = False) -> Json:
        path = Kind.of(body).path(body["metadata"]["namespace"])
        query = {"dryRun": "All"} if dry_run else {}
        return await self._write("POST", path, "application/json", body, **query)

    async def apply(self, body: Json, *subresource: str) -> Json:
        """Server-side apply. Fields that this manager applied before and now leaves out are removed."""
        path = Kind.of(body).path(*Key.of(body), *subresource)
        # Sent as UTF-8, because YAML refuses the surrogate pairs of the package's ASCII-only JSON.
        content_type = "application/apply-patch+yaml; charset=utf-8"
        return await self._write("PATCH", path, content_type, to_json(body), force="true")

    async def merge(self, kind: Kind, key: Key, patch: Json, *subresource: str) -> Json:
        path = kind.path(*key, *subresource)
        return await self._write("PATCH", path, "application/merge-patch+json", patch)

    async def edit(self, kind: Kind, key: Key, operations: list[Json]) -> Json:
        """A JSON patch."""
        return await self._write("PATCH", kind.path(*key), "application/json-patch+json", operations)

    async def delete(self, body: Json, **more: object) -> None:
        """That very object, and no successor of the same name."""
        options = {"preconditions": {"uid": body["metadata"]["uid"]}, **more}
        await self._request("DELETE", Kind.of(body).path(*Key.of(body)), None, None, options)

    async def _write(self, method: str, path: str, content_type: str, body: _Body, **query: str) -> Json:
        query["fieldManager"] = self.manager
        log.debug("%s %s", method, path)
        return await self._request(method, path, query, {"Content-Type": content_type}, body)

    async def _credentials(self) -> dict[str, str]:
        """Ask at each use: the kubelet replaces a token before it expires."""
        token = (await self._api.configuration.auth_settings()).get("BearerToken")
        return {"Authorization": token["value"]} if token and token["value"] else {}

    async def _request(
        self,
        method: str,
        path: str,
        query: dict[str, str] | None = None,
        headers: dict[str, str] | None = None,
        data: _Body | None = None,
    ) -> Json:
        token = _fence.set(None if method == "GET" else self._may_write)
        try:
            await _check_fence()
            async with self._send(method, path, query or {}, headers or {}, data, REQUEST_TIMEOUT) as sent:
                answer: Json = from_json(await sent.read())
                return answer
        finally:
            _fence.reset(token)

    @asynccontextmanager
    async def _send(
        self,
        method: str,
        path: str,
        query: dict[str, str],
        headers: dict[str, str],
        data: _Body | None,
        timeout: float,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        url = f"{self.server_url}{path}?{urlencode(query)}"
        headers = {"User-Agent": self.manager, "Accept-Encoding": "identity", **headers}
        limits = aiohttp.ClientTimeout(total=timeout, sock_connect=CONNECT_TIMEOUT)
        try:
            headers |= await self._credentials()
            answer = await self._api.call_api(method, url, headers, data, _request_timeout=limits)
            async with answer.response as response:
                if not response.ok:
                    is_status = response.content_type == "application/json"
                    message = (await response.json())["message"] if is_status else await response.text()
                    raise ApiError(response.status, message)
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(None, f"the Kubernetes API did not answer: {error or 'timed out'}") from error
