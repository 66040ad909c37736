"""Kafka's ACLs, and logging in with tokens."""

import asyncio
import base64
import json
import logging
import os
import time
from urllib.parse import parse_qs, urlsplit

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from hack.waiting import eventually
from oxherd import NewJob, Unrecoverable
from oxherd_backends.brokers.kafka.settings import KafkaSettings
from oxherd_backends.brokers.kafka.tokens import Tokens
from oxherd_backends.connections.urls import resolve_url
from oxherd_backends.contract.errors import AuthenticationFailed, InvalidSettings, QueueDenied
from oxherd_backends.contract.policies import QueuePolicy
from oxherd_backends.contract.settings import ServerSettings
from tests.support.queues import counts_are, listed_jobs, opened, recorder
from tests.support.servers.kafka import PASSWORD, USERNAME, administering
from tests.support.servers.kafka_acls import ROLES
from tests.support.workers import working

pytestmark = pytest.mark.on("kafka")


def rights(role, queue):
    return [(right, kind, queue + end) for right, kind, end in ROLES[role]]


async def test_each_role_does_its_part_with_only_the_listed_rights(server, queue):
    for role in ROLES:
        server.grant(role, rights(role, queue))

    async def refuse(job):
        raise Unrecoverable("no")

    async with opened(server.settings("provisioning")) as backend:
        await backend.provision(queue, QueuePolicy())
        await backend.provision(queue, QueuePolicy())
    async with opened(server.settings("adding")) as backend:
        await backend.publish(queue, [NewJob()])
    async with opened(server.settings("counting")) as counting:
        async with working(server.settings("consuming"), queue, refuse):
            await counts_are(counting, queue, waiting=0, dead_lettered=1)
        async with opened(server.settings("replaying")) as backend:
            assert len(await listed_jobs(backend, queue, "failed", 0, 5)) == 1
            assert sum([count async for count in backend.dead_letters.retry_failed(queue)]) == 1
        await counts_are(counting, queue, waiting=1, dead_lettered=0)
    async with opened(server.settings("deleting")) as backend:
        await anext(backend.provisioner.delete_queue(queue))
    async with administering(server) as admin:

        async def are_gone():
            return not {queue, f"{queue}.dlq"} & {*await admin.list_topics()}

        await eventually(are_gone)


async def test_a_denial_names_the_right_and_leaves_other_queues_alone(server, set_up, queue):
    await set_up()
    await set_up(other := f"{queue}-2")
    server.grant("guest", rights("counting", other) + rights("adding", other))
    async with opened(server.settings("guest")) as backend:

        async def is_denied(call, right, kind="topic", name=queue):
            denial, *beside = await asyncio.gather(
                call, backend.observe([other]), backend.publish(other, [NewJob()]), return_exceptions=True
            )
            assert (type(denial), str(denial)) == (QueueDenied, f"Kafka denies {right} on {kind} {name}")
            assert [type(each) for each in beside] == [dict, list]
            server.grant("guest", [(right, kind, name)])

        await is_denied(backend.observe([queue]), "Describe")
        await is_denied(backend.observe([queue]), "Describe", "group")
        await counts_are(backend, queue, waiting=0, dead_lettered=None)
        await is_denied(backend.publish(queue, [NewJob()]), "Write")
        await is_denied(backend.provision(other, QueuePolicy()), "DescribeConfigs", name=f"{other}.dlq")
        server.grant("guest", rights("counting", new := f"{queue}-3"))
        await is_denied(backend.provision(new, QueuePolicy()), "Create", name=f"{new}.dlq")


async def test_a_worker_names_each_right_that_it_lacks_and_starts_once_it_has_them(server, set_up, caplog):
    line, (seen, handle) = await set_up(), recorder()
    await line.add(1)
    server.grant("guest", [("Describe", "topic", line.queue)])
    async with working(server.settings("guest"), line.queue, handle):
        for kind in ("group", "topic"):
            denial = f"Kafka denies Read on {kind} {line.queue}"
            await eventually(lambda denial=denial: denial in caplog.text)
            server.grant("guest", [("Read", kind, line.queue)])
        await eventually(lambda: seen)


async def test_refused_dead_letters_hold_up_no_job_and_are_stored_later(server, set_up, caplog):
    line, runs = await set_up(options={"partitions": 1}), []
    server.grant("guest", [("Read", kind, line.queue) for kind in ("topic", "group")])

    async def handle(job):
        runs.append(job.data)
        if job.data < 3:
            raise Unrecoverable("no")

    await line.add(*range(10))
    async with working(server.settings("guest"), line.queue, handle, concurrency=2):
        await eventually(lambda: len(runs) == 10)
        await eventually(lambda: f"Kafka denies Write on topic {line.queue}.dlq" in caplog.text)
        assert (await line.counts()).waiting == 10
        server.grant("guest", rights("consuming", line.queue))
        await counts_are(line.backend, line.queue, waiting=0, dead_lettered=3)
    assert runs == list(range(10))


def unsigned_token(seconds):
    parts = {"alg": "none"}, {"sub": USERNAME, "iat": time.time() - 1, "exp": time.time() + seconds}
    return "".join(base64.urlsafe_b64encode(json.dumps(p).encode()).decode().rstrip("=") + "." for p in parts)


def with_tokens(server, login="", secrets=None, **oauth):
    return server.settings(
        url=f"kafkas://{login}127.0.0.1:{server.sasl_port}",
        secrets={"ca": {"path": server.folder / "ca"}, **(secrets or {})},
        tls_server_name="kafka.test",
        options={"saslMechanism": "OAUTHBEARER", "oauth": oauth},
    )


async def test_a_token_in_a_secret_is_replaced_without_a_restart_and_never_logged(server, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    (file := tmp_path / "token").write_text(unsigned_token(-0.5))
    async with opened(with_tokens(server, secrets={"password": {"path": file}})) as backend:
        with pytest.raises(AuthenticationFailed):
            await backend.describe()
        file.write_text(token := unsigned_token(600))
        await backend.describe()
    async with opened(server.settings()) as backend:
        await backend.describe()
    assert not [each for each in (token[:30], PASSWORD, f"as {USERNAME}") if each in caplog.text]


async def test_tokens_are_fetched_again_as_they_expire(server, set_up):
    line, (seen, handle), forms = await set_up(), recorder(), []

    async def issue(request):
        if request.headers["Authorization"] != f"Basic {base64.b64encode(b'app:right').decode()}":
            return web.json_response({"error": "invalid_client"}, status=401)
        forms.append(dict(await request.post()))
        return web.json_response({"access_token": unsigned_token(4), "expires_in": 2})

    (provider := web.Application()).router.add_post("/", issue)
    async with TestServer(provider, host="127.0.0.1") as site:
        oauth = {"tokenUrl": str(site.make_url("/")), "scope": "jobs", "extensions": {"pool": "a"}}
        async with opened(with_tokens(server, "app:wrong@", **oauth)) as backend:
            with pytest.raises(AuthenticationFailed, match="invalid_client"):
                await backend.describe()
        settings = with_tokens(server, "app:right@", **oauth)
        async with opened(settings) as backend, working(settings, line.queue, handle):
            ids = []

            async def adds_until_renewed():
                ids.extend(await backend.publish(line.queue, [NewJob()]))
                return len(forms) >= 4

            await eventually(adds_until_renewed, interval=0.2)
            await counts_are(backend, line.queue, waiting=0)
    assert {job.id for job in seen} >= set(ids)
    assert forms[0] == {"grant_type": "client_credentials", "scope": "jobs"}


async def msk_token(url, **options):
    """Signing dials nothing."""
    settings = ServerSettings(backend="kafka", url=url, options={"saslMechanism": "AWS_MSK_IAM", **options})
    tokens = Tokens(
        settings, settings.backend_options(KafkaSettings), lambda: resolve_url(settings, ("kafka",), 9098)
    )
    signed = urlsplit(base64.urlsafe_b64decode(await tokens.current() + "==").decode())
    return signed.netloc, {name: value for name, (value,) in parse_qs(signed.query).items()}


async def test_a_token_for_msk_is_a_presigned_connect_request(server_kind, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    role = {"ACCESS_KEY_ID": "ROLE", "SECRET_ACCESS_KEY": "dummy", "SESSION_TOKEN": "session"}
    for name, value in (role | {"EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    host, query = await msk_token("kafka://KEY:dummy@b-1.jobs.abc.c2.kafka.eu-west-1.amazonaws.com")
    assert host == "kafka.eu-west-1.amazonaws.com"
    assert (query["Action"], query["X-Amz-Expires"]) == ("kafka-cluster:Connect", "900")
    assert query["X-Amz-Credential"] == f"KEY/{query['X-Amz-Date'][:8]}/eu-west-1/kafka-cluster/aws4_request"
    assert {"X-Amz-Signature", "User-Agent"} <= query.keys()
    host, query = await msk_token("kafka://127.0.0.1", awsRegion="us-east-2")
    assert (host, query["X-Amz-Security-Token"]) == ("kafka.us-east-2.amazonaws.com", "session")
    with pytest.raises(InvalidSettings, match="awsRegion"):
        await msk_token("kafka://127.0.0.1")
