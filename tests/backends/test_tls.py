"""Servers are verified as `openssl verify` does it, under Python 3.13's defaults too, unless told not to."""

import asyncio
import socket
import ssl
from datetime import UTC, datetime

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from hack.commands import run
from hack.tools import tool
from oxherd import NewJob
from oxherd.handlers.http import HttpHandler
from oxherd.handlers.traced import otlp_exporter
from oxherd_api.kinds import LEASE, Key
from oxherd_backends.contract.errors import InvalidSettings, Unreachable
from oxherd_backends.contract.settings import ServerSettings
from oxherd_operator.kube.client import Client
from tests.support.cluster.api import kubeconfig
from tests.support.queues import counts_are, opened
from tests.support.servers.certificates import plain_authority, serving, strict_defaults, tls_before
from tests.support.web import application
from tests.support.workers import oxherd


@pytest.fixture
def authority(tmp_path, monkeypatch):
    """A plain CA, which the system trusts."""
    (authority := plain_authority()).cert_pem.write_to_path(tmp_path / "ca")
    with strict_defaults(monkeypatch, tmp_path / "ca"):
        yield authority


@pytest.fixture
async def self_signed(server):
    """The URL of a Redis whose CA nobody has, with a certificate for another name."""
    async with tls_before(server.port, serving(trustme.CA(), "other.test")) as port:
        yield f"rediss://127.0.0.1:{port}"


async def describe(settings):
    async with opened(settings) as backend:
        return await backend.describe()


@pytest.mark.on("redis-tls")
async def test_a_ca_that_openssl_accepts_and_python_rejects_is_accepted(server, monkeypatch):
    assert "OK" in run(tool("openssl"), "verify", "-CAfile", "ca", "server.pem", cwd=server.folder)
    with strict_defaults(monkeypatch):
        default = ssl.create_default_context(cafile=server.folder / "ca")
        with (
            socket.create_connection(("127.0.0.1", server.tls_port)) as link,
            pytest.raises(ssl.SSLCertVerificationError, match="key usage"),
        ):
            default.wrap_socket(link, server_hostname="redis.test")
        assert await describe(server.settings())


@pytest.mark.on("redis")
@pytest.mark.parametrize("fault", ["expired", "mismatch", "issuer", "invalid CA"])
async def test_dates_names_and_chains_are_still_checked(server, authority, fault):
    issuer, name, dates = authority, "127.0.0.1", {}
    if fault == "expired":
        dates = {"not_after": datetime(2020, 1, 1, tzinfo=UTC)}
    elif fault == "mismatch":
        name = "other.test"
    elif fault == "issuer":
        issuer = trustme.CA()
    else:  # signed by a certificate that is no CA
        leaf = authority.issue_cert("leaf.test")
        issuer = trustme.CA.from_pem(leaf.cert_chain_pems[0].bytes(), leaf.private_key_pem.bytes())
        issuer.parent_cert = authority  # so that the server sends it
    issuer.issue_cert(name, **dates).configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    async with tls_before(server.port, context) as port:
        with pytest.raises(Unreachable, match=f"TLS with .* failed: .*{fault}"):
            await describe(ServerSettings(url=f"rediss://127.0.0.1:{port}"))


@pytest.mark.on("redis")
async def test_an_intermediate_ca_can_be_the_trusted_one(server, tmp_path):
    (intermediate := trustme.CA().create_child_ca()).cert_pem.write_to_path(tmp_path / "ca")
    async with tls_before(server.port, serving(intermediate)) as port:
        secrets = {"ca": {"path": tmp_path / "ca"}}
        assert await describe(ServerSettings(url=f"rediss://127.0.0.1:{port}", secrets=secrets))


@pytest.mark.on("redis")
async def test_the_http_handler_reaches_an_application_with_a_plain_ca(backend, queue, work, authority):
    async def accept(request):
        return web.Response()

    await backend.publish(queue, [NewJob()])
    async with application(accept, tls=serving(authority)) as url:
        await work(HttpHandler(url))
        await counts_are(backend, queue, completed=1)


@pytest.mark.parametrize(("name", "is_sent"), [("127.0.0.1", True), ("other.test", False)])
async def test_spans_reach_a_collector_with_a_plain_ca_and_the_right_name(
    authority, tmp_path, monkeypatch, name, is_sent
):
    async def collect(request):
        paths.append(request.path)
        return web.Response()

    paths = []
    async with application(collect, tls=serving(authority, name)) as url:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", str(tmp_path / "ca"))
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "10" if is_sent else "0.5")
        monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)  # requests would prefer these
        monkeypatch.delenv("CURL_CA_BUNDLE", raising=False)
        exporter = otlp_exporter()
        await asyncio.to_thread(exporter.export, [])
        exporter.shutdown()
    assert bool(paths) == is_sent


@pytest.mark.on("redis")
async def test_verification_is_skipped_only_when_the_settings_say_so(self_signed, tmp_path):
    for url in (self_signed, f"{self_signed}?ssl_cert_reqs=none"):
        with pytest.raises(Unreachable, match=r"caFrom.*insecureSkipVerify"):
            await describe(ServerSettings(url=url))
    skipping = {"url": self_signed, "tls": True, "tls_insecure_skip_verify": True}
    assert await describe(ServerSettings(**skipping))
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca")
    with pytest.raises(InvalidSettings, match="would ignore the CA"):
        await describe(ServerSettings(**skipping, secrets={"ca": {"path": tmp_path / "ca"}}))


@pytest.mark.on("redis")
async def test_the_command_skips_verification_only_when_told_to(server, self_signed, queue):
    async def add(url, *flags, **environment):
        return await asyncio.to_thread(oxherd, "add", queue, "--url", url, *flags, **environment)

    assert (
        "--insecure-skip-verify" in (await add(self_signed, OXHERD_TLS_INSECURE_SKIP_VERIFY="false")).stderr
    )
    assert (await add(self_signed, "--insecure-skip-verify")).stdout.strip() == "1"
    assert (await add(self_signed, OXHERD_TLS_INSECURE_SKIP_VERIFY="true")).stdout.strip() == "2"


async def test_the_kubernetes_api_may_have_a_plain_ca_too(authority, tmp_path, monkeypatch):
    async def lease(request):
        return web.json_response({"kind": "Lease"})

    async with (
        RawTestServer(lease) as api,
        tls_before(api.port, serving(authority)) as port,
    ):
        path = tmp_path / "kubeconfig"
        path.write_text(kubeconfig({"server": f"https://127.0.0.1:{port}", "certificate-authority": "ca"}))
        monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        monkeypatch.setattr("kubernetes.aio.config.kube_config.KUBE_CONFIG_DEFAULT_LOCATION", str(path))
        async with Client.connect("test") as client, client.new_session() as kopfs:
            assert await client.get(LEASE, Key("shop", "jobs")) == {"kind": "Lease"}
            async with kopfs.get(client.server_url) as response:
                assert response.ok
