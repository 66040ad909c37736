"""Broker URLs as Celery's users write them."""

import sys

import pytest

from hack.commands import run
from oxherd import NewJob
from oxherd_backends.contract.errors import InvalidSettings, SecretMissing, Unreachable
from oxherd_backends.contract.settings import SecretFile, ServerSettings
from oxherd_backends.frameworks.celery.broker_url import find_broker
from oxherd_backends.frameworks.celery.settings import CelerySettings
from tests.support.celery.application import Shop
from tests.support.queues import counts_are, opened
from tests.support.servers.certificates import plain_authority
from tests.support.servers.process import free_port
from tests.support.servers.redis import RedisServer
from tests.support.servers.redis_topologies import SentinelGroup


def broker(url):
    return find_broker(ServerSettings(backend="celery", url=url), CelerySettings())


@pytest.mark.parametrize(
    ("url", "meaning"),
    [
        ("amqp://u:p@rabbit//", "amqp://u:p@rabbit:5672/%2F"),
        ("pyamqp://guest@rabbit:5673/shop", "amqp://guest:@rabbit:5673/shop"),
        ("amqps://u:p%40;ss@rabbit/%2F", "amqps://u:p%40%3Bss@rabbit:5671/%2F"),
        ("amqp://u:p@a:5672//;amqp://u:p@b:5672//;", "amqp://u:p@a:5672,b:5672/%2F"),
        ("amqp://u:p@rabbit?ssl=1", "amqps://u:p@rabbit:5671/"),
        (" redis://:p@redis:6380/3\n", "redis://:p@redis:6380/3"),
        ("REDIS://[::1]", "redis://:@[::1]:6379/0"),
        ("rediss://redis/0?ssl_cert_reqs=required&ssl_ca_certs=/etc/ca.pem", "rediss://:@redis:6379/0"),
        ("sentinel://:p@a/1; sentinel://:p@b:26380/1", "redis://:p@a:26379,b:26380/1"),
    ],
)
def test_a_url_means_what_it_means_to_celery(url, meaning):
    settings = broker(url).settings
    assert (settings.url, settings.tls_insecure_skip_verify) == (meaning, False)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("sqs://key:hunter2@", "must begin with redis://HOST or"),
        ("redis+socket:///run/hunter2.sock", "must begin with"),
        ("redis://:hunter2@a;redis://:hunter2@b", "names several Redis servers"),
        ("redis://:hunter2@a/tasks", "must be a database number"),
        ("amqp://u:hunter2@rabbit:port//", "needs HOST or HOST:PORT"),
    ],
)
def test_a_url_that_cannot_work_is_refused_without_its_password(url, cause):
    with pytest.raises(InvalidSettings, match=cause) as refusal:
        broker(url)
    assert "hunter2" not in str(refusal.value)


async def test_the_url_may_appear_late_in_its_secret_and_change(tmp_path):
    secret = tmp_path / "url"
    with RedisServer() as server:
        async with opened(
            ServerSettings(backend="celery", secrets={"url": SecretFile(path=secret)})
        ) as backend:
            with pytest.raises(SecretMissing):
                await backend.describe()
            secret.write_text(f"{server.url}/1\n")
            await backend.publish("mail", [NewJob("shop.note")])
            await counts_are(backend, "mail", timeout=0, waiting=1)
            secret.write_text(f"{server.url}/2\n")
            await counts_are(backend, "mail", timeout=0, waiting=0)


async def test_a_certificate_is_verified_unless_the_url_says_otherwise(tmp_path):
    port, pem = free_port(), tmp_path / "server.pem"
    plain_authority().issue_cert("redis.test").private_key_and_cert_chain_pem.write_to_path(pem)
    with RedisServer(
        f"tls-port {port}", f"tls-cert-file {pem}", f"tls-key-file {pem}", "tls-auth-clients no"
    ):
        url = f"rediss://127.0.0.1:{port}/0"
        for query in ("?ssl_cert_reqs=CERT_NONE", "?ssl_cert_reqs=none"):
            async with opened(ServerSettings(backend="celery", url=url + query)) as backend:
                await counts_are(backend, "mail", timeout=0, waiting=0)
        async with opened(ServerSettings(backend="celery", url=url)) as backend:
            with pytest.raises(Unreachable, match="TLS with"):
                await backend.describe()


async def test_a_worker_behind_sentinels_is_asked():
    with SentinelGroup() as group:
        url = ";".join(f"sentinel://:secret@127.0.0.1:{port}/1" for port in reversed(group.ports()))
        config = {"broker_transport_options": {"master_name": "jobs", "sentinel_kwargs": {}}}
        with Shop(url, config, masterName="jobs") as shop:
            async with opened(shop.settings()) as backend:
                await backend.publish("mail", [NewJob("shop.hold", {"args": ["long"]})])
                shop.worker("mail")
                await counts_are(backend, "mail", waiting=0, active=1)


def test_celery_on_redis_needs_no_amqp_client():
    program = "import sys, oxherd_backends.frameworks.celery.driver; print(*sys.modules)"
    assert {"hiredis", "aiormq"} & set(run(sys.executable, "-c", program).split()) == {"hiredis"}
