"""Where the Kubernetes client sends its requests, and when it holds a write back."""

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from oxherd_api.kinds import DEPLOYMENT, LEASE, Key
from oxherd_operator.kube import client as client_module
from oxherd_operator.kube.client import ApiError
from tests.support.cluster.api import client_in_a_pod

pytestmark = pytest.mark.unit

KEY = Key("shop", "jobs")


async def test_a_write_is_dropped_if_the_lease_lapses_while_it_connects(monkeypatch):
    methods, sockets = [], []

    async def answer(request):
        methods.append(request.method)
        return web.json_response({})

    def open_socket(address, real=client_module._open_socket):
        sockets.append(address)
        return real(address)

    async with RawTestServer(answer) as api:
        monkeypatch.setattr(client_module, "_open_socket", open_socket)
        async with client_in_a_pod(api, monkeypatch) as client:
            leader = client.fenced(lambda: not sockets)
            with pytest.raises(ApiError, match="does not lead"):
                await leader.merge(LEASE, KEY, {})
            await leader.get(LEASE, KEY)
            await client.merge(LEASE, KEY, {})  # as the Lease itself is renewed
    assert methods == ["GET", "PATCH"]


async def test_in_a_pod_a_proxy_for_the_backend_gets_no_request_to_the_api(monkeypatch):
    async def answer(request):
        return web.json_response({"port": request.transport.get_extra_info("sockname")[1]})

    async with RawTestServer(answer) as api, RawTestServer(answer) as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
        async with client_in_a_pod(api, monkeypatch) as client:
            assert await client.get(DEPLOYMENT, Key("shop", "any")) == {"port": api.port}
