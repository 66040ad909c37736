"""A replica that has stopped leading sends no write, however long ago it set out to."""

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from oxherd_operator.kube import client as client_module
from oxherd_operator.kube import configuration
from oxherd_operator.kube.client import ApiError, Client
from oxherd_operator.kube.kinds import LEASE, Key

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
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setattr(
            configuration.config,
            "load_incluster_config",
            lambda settings: setattr(settings, "host", f"http://127.0.0.1:{api.port}"),
        )
        async with Client.connect("test") as client:
            leader = client.fenced(lambda: not sockets)
            with pytest.raises(ApiError, match="does not lead"):
                await leader.merge(LEASE, KEY, {})
            await leader.get(LEASE, KEY)
            await client.merge(LEASE, KEY, {})  # as the Lease itself is renewed
    assert methods == ["GET", "PATCH"]
