"""Logins, TLS, the URL and the number of connections, on PostgreSQL."""

import asyncio
import os
import time

import psutil
import pytest
import trustme

from hack.waiting import eventually
from oxherd import NewJob
from oxherd_backends.contract.errors import (
    AuthenticationFailed,
    BackendError,
    Unavailable,
    Unreachable,
)
from oxherd_backends.contract.settings import SecretFile
from tests.support.queues import counts_are, opened, recorder
from tests.support.servers.certificates import plain_authority, strict_defaults
from tests.support.servers.postgres import PostgresServer
from tests.support.servers.process import free_port
from tests.support.workers import oxherd, working

PASSWORD = "p@ss/w#rd:%"


@pytest.fixture(scope="module")
def secured_server():
    """`postgres` needs a password, `certified` a client certificate, and `encrypted` TLS."""
    server = PostgresServer("ssl = on", "ssl_ca_file = '../ca'", password=PASSWORD)
    authority = plain_authority()
    own, client = authority.issue_cert("db.test"), authority.issue_cert("c.test", common_name="certified")
    files = {
        "ca": authority.cert_pem,
        "other-ca": trustme.CA().cert_pem,
        "cert": client.cert_chain_pems[0],
        "key": client.private_key_pem,
        "data/server.crt": own.cert_chain_pems[0],
        "data/server.key": own.private_key_pem,
    }
    for name, pem in files.items():
        pem.write_to_path(server.folder / name)
        os.chown(server.folder / name, server.user or -1, -1)
        (server.folder / name).chmod(0o600)
    rules = [
        "hostssl all certified all cert",
        "hostssl all encrypted all trust",
        "host all postgres all scram-sha-256",
    ]
    (server.data / "pg_hba.conf").write_text("\n".join(["local all all trust", *rules]))
    with server:
        server.call("CREATE ROLE certified LOGIN")
        server.call("CREATE ROLE encrypted LOGIN")
        yield server


@pytest.fixture
async def secured(secured_server):
    """asyncpg ends a refused login's TLS in the background, so the loop must run until that is done."""
    yield secured_server
    sockets = psutil.Process().net_connections
    await eventually(lambda: secured_server.port not in [each.raddr.port for each in sockets() if each.raddr])


@pytest.fixture
def own():
    with PostgresServer() as server:
        yield server


async def describe(server, user="encrypted", query="", files=(), **fields):
    url = f"postgresql://{user}@127.0.0.1:{server.port}/postgres?{query.replace('=/', f'={server.folder}/')}"
    secrets = {name: SecretFile(path=server.folder / name) for name in files}
    async with opened(server.settings(url=url, secrets=secrets, **fields)) as backend:
        return await backend.describe()


def sessions(server):
    return server.call("SELECT count(*) - 1 FROM pg_stat_activity WHERE backend_type = 'client backend'")[0][
        0
    ]


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"query": "sslmode=allow"},
        {"query": "sslmode=REQUIRE"},
        {"query": "sslmode=verify-ca&sslrootcert=/ca"},
        {"query": "sslmode=verify-full&sslrootcert=/ca", "tls_server_name": "db.test"},
        {"query": "sslcert=/cert&sslkey=/key", "user": "certified"},
        {"query": "sslmode=disable", "user": f"postgres:{PASSWORD}"},
        {"tls": True, "tls_server_name": "db.test", "files": ["ca", "cert", "key"], "user": "certified"},
        {"tls": True, "tls_insecure_skip_verify": True, "query": "sslmode=require"},
        {"query": "sslmode=require&channel_binding=require&sslrootcert=/ca", "tls_server_name": "db.test"},
        {"query": "channel_binding=prefer&gssencmode=disable&target_session_attrs=any"},
        {"query": "sslaccept=strict&sslcert=/ca", "tls_server_name": "db.test"},
        {"query": "sslmode=require&sslaccept=accept_invalid_certs"},
        {"query": "sslmode=no-verify"},
        {"query": "ssl=true&sslmode=require&sslnegotiation=direct"},
        {"query": "sslmode=require&supa=base-pooler.x&uselibpqcompat=true"},
    ],
    ids=str,
)
async def test_a_server_is_reached_as_its_rules_allow(secured, how, monkeypatch):
    with strict_defaults(monkeypatch):
        assert (await describe(secured, **how)).version


def test_neons_url_works_where_the_system_trusts_the_server_and_the_log_says_how(secured_server):
    query = "sslmode=require&channel_binding=require"
    url = f"postgresql://postgres:{PASSWORD}@127.0.0.1:{secured_server.port}/postgres?{query}"
    settings = secured_server.settings(url=url, tls_server_name="db.test").model_dump_json()
    done = oxherd("prepare", OXHERD_SETTINGS=settings, SSL_CERT_FILE=str(secured_server.folder / "ca"))
    assert done.stderr.count("cannot do channel binding") == 1
    assert done.returncode == 0, done.stderr


@pytest.mark.on("postgres")
async def test_an_applications_url_changes_neither_the_schema_nor_a_workers_name(server, backend, queue):
    query = "schema=public&application_name=shop&connection_limit=1&pool_timeout=0&connect_timeout=15"
    async with working(server.settings(url=f"{server.url}?{query}"), queue, recorder()[1]):
        await backend.publish(queue, [NewJob()])
        await counts_are(backend, queue, completed=1)
        named = "SELECT 1 FROM pg_stat_activity WHERE application_name = $1"
        await eventually(lambda: server.call(named, f"{queue}:w:test"))


@pytest.mark.on("postgres")
async def test_the_urls_options_reach_the_server(server):
    info = await describe(server, "postgres", "options=-c%20synchronous_commit%3Doff")
    assert [hazard.reason for hazard in info.hazards] == ["AsynchronousCommit"]


async def test_connect_timeout_waits_for_a_server_that_is_slow_to_wake(own):
    own.freeze()
    patient = asyncio.create_task(describe(own, "postgres", "connect_timeout=30"))
    with pytest.raises(Unreachable, match="did not answer within 4 s"):
        await describe(own, "postgres", "connect_timeout=4")
    own.thaw()
    assert (await patient).version


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"query": "sslmode=disable"}, "refused the username, password or certificate"),
        ({"query": "sslmode=require", "user": "certified"}, "refused the username, password or certificate"),
        ({"user": "postgres"}, "refused the username, password or certificate"),
        ({"user": "postgres:s3cret"}, "refused the username, password or certificate"),
        ({"query": "sslmode=require&sslrootcert=/other-ca"}, "TLS with .* failed"),
        ({"query": "sslmode=verify-full&sslrootcert=/ca"}, "mismatch"),
        ({"query": "sslrootcert=system"}, "TLS with .* failed"),
        ({"query": "sslmode=require", "tls": True}, "TLS with .* failed"),
        ({"tls": True, "tls_server_name": "other.test", "files": ["ca"]}, "mismatch"),
        ({"query": "sslmode=verify-ca"}, "use verify-full, or a CA"),
        ({"query": "sslmode=require&sslrootcert=/nothing"}, "does not exist"),
        ({"query": "sslmode=s3cret"}, "sslmode must be one of"),
        ({"query": "password=s3cret"}, "parameter 'password' is not one of"),
        (
            {"query": "sslmode=require&channel_binding=require"},
            "TLS with .* failed.*cannot do channel binding",
        ),
        ({"query": "channel_binding=require&sslrootcert=/ca"}, "mismatch"),
        ({"query": "channel_binding=require&sslmode=disable"}, "channel_binding=require needs TLS"),
        ({"query": "sslmode=require&sslaccept=strict"}, "TLS with .* failed"),
        ({"query": "sslaccept=accept_invalid_certs&sslmode=verify-full"}, "TLS with .* failed"),
        ({"query": "ssl=true"}, "TLS with .* failed"),
        ({"query": "channel_binding=require", "tls_insecure_skip_verify": True}, "asks for verification"),
        ({"query": "sslmode=verify-full", "tls_insecure_skip_verify": True}, "asks for verification"),
        ({"query": "sslrootcert=/ca", "tls_insecure_skip_verify": True}, "would ignore the CA"),
        ({"query": "require_auth=scram-sha-256"}, "parameter 'require_auth' is not one of"),
        ({"query": "gssencmode=require"}, "gssencmode must be one of"),
        ({"query": "connect_timeout=soon"}, "connect_timeout must be a whole number"),
        ({"query": "options=-c%20s3cret%3D1"}, "refused a setting in the url's options"),
    ],
    ids=str,
)
async def test_a_refused_connection_says_why_without_a_credential(secured, how, message):
    with pytest.raises(BackendError, match=message) as raised:
        await describe(secured, **how)
    assert "s3cret" not in str(raised.value)


async def test_a_corrected_password_needs_no_restart(secured, tmp_path):
    (path := tmp_path / "password").write_text("wrong")
    async with opened(secured.settings(secrets={"password": SecretFile(path=path)})) as backend:
        with pytest.raises(AuthenticationFailed):
            await backend.describe()
        path.write_text(f"{PASSWORD}\n")
        assert await backend.describe()


@pytest.mark.on("postgres")
async def test_required_tls_is_never_dropped(server):
    with pytest.raises(Unreachable, match="does not offer TLS"):
        await describe(server, "postgres", "sslmode=require")


@pytest.mark.on("postgres")
async def test_of_several_hosts_the_one_that_takes_writes_is_used(server, own, queue):
    own.call("ALTER DATABASE postgres SET default_transaction_read_only = on")
    hosts = ",".join(f"127.0.0.1:{port}" for port in (free_port(), own.port, server.port))
    async with opened(server.settings(url=f"postgres://postgres@{hosts}/postgres")) as backend:
        assert await backend.publish(queue, [NewJob()]) == ["1"]
    with pytest.raises(Unavailable, match="read-only"):
        await describe(own, "postgres")
    await eventually(lambda: sessions(own) == 0)


async def test_settings_that_lose_jobs_are_hazards():
    with PostgresServer(
        "fsync = off", "synchronous_commit = off", "autovacuum = off", migrated_by=()
    ) as server:
        reasons = [hazard.reason for hazard in (await describe(server, "postgres")).hazards]
    assert reasons == ["FsyncOff", "AsynchronousCommit", "AutovacuumOff"]


async def test_a_pool_keeps_to_its_size_and_cancelled_calls_leave_no_connection_behind(own, queue):
    async with opened(own.settings(options={"poolSize": 3})) as backend:
        await asyncio.gather(*(backend.publish(queue, [NewJob()]) for _ in range(200)))
        assert 1 <= sessions(own) <= 3
        for turns in range(30):
            calls = [asyncio.create_task(backend.observe([queue])) for _ in range(6)]
            await asyncio.sleep(turns / 3000)
            for call in calls:
                call.cancel()
            await asyncio.gather(*calls, return_exceptions=True)
        await counts_are(backend, queue, waiting=200)
        await eventually(lambda: sessions(own) <= 3)
    await eventually(lambda: sessions(own) == 0)


async def test_a_worker_makes_do_with_the_connections_that_the_server_has_left(own, queue):
    own.call("CREATE ROLE frugal LOGIN CONNECTION LIMIT 2 IN ROLE pg_read_all_data, pg_write_all_data")
    settings = own.settings(url=own.url.replace("//postgres", "//frugal"))
    async with opened(own.settings()) as backend, working(settings, queue, recorder()[1], concurrency=20):
        await backend.publish(queue, [NewJob()] * 300)
        await counts_are(backend, queue, completed=300)


@pytest.mark.usefixtures("no_safety_check")
async def test_a_pool_that_has_taken_the_last_connections_gives_one_up_for_listening(own, queue):
    own.call("CREATE ROLE greedy LOGIN CONNECTION LIMIT 2 IN ROLE pg_read_all_data, pg_write_all_data")
    async with opened(own.settings(url=own.url.replace("//postgres", "//greedy"))) as backend:

        async def has_both():
            await asyncio.gather(*(backend.observe([queue]) for _ in range(50)))
            return own.call("SELECT count(*) FROM pg_stat_activity WHERE usename = 'greedy'") == [(2,)]

        await eventually(has_both)
        [job_id] = await backend.publish(queue, [NewJob()])
        consumer = backend.consumers.consumer(queue, "test", 1)
        assert (await eventually(consumer.poll)).id == job_id
        await consumer.close()


async def test_every_call_on_a_frozen_server_fails_together_and_closing_does_not_wait(own, queue):
    async with opened(own.settings(options={"poolSize": 2})) as backend:
        await backend.observe([queue])
        own.freeze()
        errors = await asyncio.gather(*(backend.observe([queue]) for _ in range(50)), return_exceptions=True)
        # A call that had waited for its own turn would have failed to connect.
        assert {(type(error), "stopped answering" in str(error)) for error in errors} == {(Unreachable, True)}
        own.thaw()
        await backend.observe([queue])
        own.freeze()
        await backend.close()


@pytest.mark.on("postgres")
async def test_time_in_which_the_loop_is_blocked_is_not_held_against_the_server(server, backend, queue):
    async with opened(server.settings()) as connected:
        await connected.observe([queue])
        calls = asyncio.gather(connected.observe([queue]), backend.observe([queue]))
        for _ in range(5):
            await asyncio.sleep(0)
        time.sleep(6)  # noqa: ASYNC251
        assert [counts[queue].waiting for counts in await calls] == [0, 0]
