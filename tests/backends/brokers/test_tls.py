"""Each broker's clients accept a plain CA under Python 3.13's defaults, and reject another."""

from urllib.parse import urlsplit

import pytest
import trustme
from aiohttp import web

from oxherd import NewJob
from oxherd_backends.connections.urls import resolve_url
from oxherd_backends.contract.errors import BackendError
from oxherd_backends.contract.policies import QueuePolicy
from oxherd_backends.contract.settings import ServerSettings
from tests.support.queues import counts_are, opened
from tests.support.servers.certificates import plain_authority, serving, strict_defaults, tls_before
from tests.support.web import application


@pytest.fixture(autouse=True)
def authority(tmp_path, monkeypatch):
    """A plain CA in the file `ca`, which the system does not trust."""
    (authority := plain_authority()).cert_pem.write_to_path(tmp_path / "ca")
    with strict_defaults(monkeypatch):
        yield authority


async def add_and_count(settings, queue):
    async with opened(settings) as backend:
        await backend.provision(queue, QueuePolicy())
        await backend.publish(queue, [NewJob()])
        await counts_are(backend, queue, waiting=1)


async def check_verification(settings, queue, tmp_path):
    """`settings` have the server's CA."""
    await add_and_count(settings, queue)
    trustme.CA().cert_pem.write_to_path(tmp_path / "other")
    other = settings.secrets["ca"].model_copy(update={"path": tmp_path / "other"})
    async with opened(settings.model_copy(update={"secrets": {"ca": other}})) as backend:
        with pytest.raises(BackendError, match=r"(?i)certificate|ssl"):
            await backend.provision(queue, QueuePolicy())
    skipping = {"secrets": {}, "tls": True, "tls_insecure_skip_verify": True}
    await add_and_count(settings.model_copy(update=skipping), f"{queue}-unverified")


@pytest.mark.on("rabbitmq")
async def test_rabbitmq_and_its_management_api(server, queue, tmp_path):
    def secure(name):
        return server.settings(
            url=f"amqps://jobs:secret@127.0.0.1:{server.tls_port}",
            secrets={"ca": {"path": server.folder / "ca"}},
            tls_server_name="rabbit.test",
            options={"managementUrl": f"https://127.0.0.1:{ports[name]}"},
        )

    async def problem(name):
        async with opened(secure(name)) as backend:
            await backend.observe([queue])
            return " ".join(hazard.message for hazard in (await backend.describe()).hazards)

    async with (
        tls_before(server.management_port, serving(server.authority, "rabbit.test")) as right,
        tls_before(server.management_port, serving(server.authority, "other.test")) as wrong,
    ):
        ports = {"right": right, "wrong": wrong}
        await check_verification(secure("right"), queue, tmp_path)
        assert "management API" not in await problem("right")
        assert "Hostname mismatch" in await problem("wrong")


@pytest.mark.on("nats")
async def test_nats_also_when_only_the_server_asks_for_tls(
    server_kind, authority, queue, tmp_path, monkeypatch
):
    from tests.support.servers.nats import NatsServer

    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "pem")
    with NatsServer(tls={"cert_file": str(pem), "key_file": str(pem)}) as server:
        secrets = {"ca": {"path": tmp_path / "ca"}}
        await check_verification(server.settings(tls=True, secrets=secrets), queue, tmp_path)
        with strict_defaults(monkeypatch, tmp_path / "ca"):
            await add_and_count(server.settings(), f"{queue}-upgraded")


@pytest.mark.on("kafka")
async def test_kafka(server, queue, tmp_path):
    from tests.support.servers.kafka import PASSWORD, USERNAME

    settings = server.settings(
        url=f"kafkas://{USERNAME}:{PASSWORD}@127.0.0.1:{server.sasl_port}",
        secrets={"ca": {"path": server.folder / "ca"}},
        tls_server_name="kafka.test",
    )
    await check_verification(settings, queue, tmp_path)


async def test_kafkas_identity_provider_is_verified_even_if_the_brokers_are_not(authority, tmp_path):
    from oxherd_backends.brokers.kafka.settings import KafkaSettings
    from oxherd_backends.brokers.kafka.tokens import Tokens

    async def issue(request):
        return web.json_response({"access_token": "issued"})

    async def token(**fields):
        settings = ServerSettings(backend="kafka", url="kafkas://app:secret@127.0.0.1", **fields)
        options = KafkaSettings.model_validate({"saslMechanism": "OAUTHBEARER", "oauth": {"tokenUrl": url}})
        return await Tokens(settings, options, lambda: resolve_url(settings, ("kafkas",), 9093)).current()

    async with application(issue, tls=serving(authority)) as url:
        assert await token(secrets={"ca": {"path": tmp_path / "ca"}}) == "issued"
        with pytest.raises(BackendError, match="CertificateError"):
            await token(tls=True, tls_insecure_skip_verify=True)


@pytest.mark.on("sqs")
async def test_sqs(server, authority, queue, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    async with tls_before(server.port, serving(authority)) as port:
        options, secrets = {"endpoint": f"https://127.0.0.1:{port}"}, {"ca": {"path": tmp_path / "ca"}}
        await check_verification(server.settings(options=options, secrets=secrets), queue, tmp_path)


@pytest.mark.on("servicebus")
async def test_service_bus_and_its_management_api(server, queue, tmp_path):
    await check_verification(server.settings(), queue, tmp_path)


@pytest.mark.on("pubsub")
async def test_cloud_monitoring(server, authority, queue, tmp_path, monkeypatch):
    plain = urlsplit(server.settings().options["monitoringUrl"])
    async with tls_before(plain.port, serving(authority)) as port:
        with strict_defaults(monkeypatch, tmp_path / "ca"):
            await add_and_count(
                server.settings(options={"monitoringUrl": f"https://127.0.0.1:{port}"}), queue
            )
