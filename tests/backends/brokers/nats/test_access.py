"""Logging in to NATS, and users with exactly the rights that docs/backends/nats.md lists, or one fewer."""

import asyncio
import re

import pytest

from hack.waiting import eventually
from oxherd import NewJob
from oxherd_backends.contract.errors import AuthenticationFailed, QueueDenied, Unreachable
from oxherd_backends.contract.policies import QueuePolicy
from oxherd_backends.contract.settings import SecretFile
from tests.support.queues import counts_are, opened, recorder
from tests.support.servers.nats import ADMIN, NatsServer, rights, user
from tests.support.servers.nats_keys import Key, operator_mode
from tests.support.workers import working

pytestmark = pytest.mark.on("nats")


def on(queue, *roles):
    return rights(*roles, stream=queue, consumer=queue, subject=queue)


def on_dead_letters(queue, *roles):
    return rights(*roles, stream=f"{queue}_dlq", consumer=queue, subject=f"{queue}.dlq")


def limited(**users):
    return NatsServer(authorization={"users": [ADMIN, *(user(*each) for each in users.items())]})


async def provision(server, *queues):
    async with opened(server.settings(url=server.url_of("admin"))) as backend:
        for queue in queues:
            await backend.provision(queue, QueuePolicy())


async def fail_the_bad(job):
    if job.data == "bad":
        raise ValueError("no")


async def test_each_role_does_its_work_with_only_its_rights(server_kind):
    with limited(
        provisioner=on("q", "Provision") + on_dead_letters("q", "Provision"),
        adder=on("q", "Add"),
        worker=on("q", "Consume", "Retry and dead-letter"),
        counter=on("q", "Count"),
        replayer=on("q", "Count", "Add") + on_dead_letters("q", "Consume"),
        deleter=on("q", "Provision", "Delete") + on_dead_letters("q", "Provision", "Delete"),
    ) as server:

        def as_user(name, **options):
            rules = {"retryLimit": 1, "retryDelay": "100ms"}
            return server.settings(url=server.url_of(name), options=rules | options)

        for most in (10**6, 10**7):
            async with opened(as_user("provisioner", maxBytes=most)) as backend:
                await backend.provision("q", QueuePolicy())
        async with opened(as_user("adder")) as backend:
            await backend.publish("q", [NewJob(data="good"), NewJob(data="bad")])
        async with opened(as_user("counter")) as backend, working(as_user("worker"), "q", fail_the_bad):
            await counts_are(backend, "q", waiting=0, active=0, dead_lettered=1)
        async with opened(as_user("replayer")) as backend:
            assert sum([count async for count in backend.dead_letters.retry_failed("q")]) == 1
        async with opened(as_user("deleter")) as backend:
            assert [step async for step in backend.provisioner.delete_queue("q")]
        assert not (await server.api("STREAM.NAMES"))["streams"]
        assert set(re.findall('Violation.*"(.+)"', (server.folder / "log").read_text())) <= {"$JS.API.INFO"}


async def test_a_denied_queue_names_the_right_and_disturbs_no_other(server_kind):
    with limited(jobs=on("open", "Add", "Count")) as server:
        await provision(server, "open", "Shut")
        async with opened(server.settings()) as backend:
            calls = [backend.observe([name]) for name in ("Shut", "open")]
            calls += [backend.publish(name, [NewJob(), NewJob()]) for name in ("Shut", "open")]
            results = await asyncio.gather(
                *calls, backend.provision("Shut", QueuePolicy()), return_exceptions=True
            )
    assert [type(each) for each in results] == [QueueDenied, dict, QueueDenied, list, QueueDenied]
    assert [str(each).split()[-1] for each in results[::2]] == [
        "$JS.API.CONSUMER.INFO.Shut.Shut",
        "Shut",
        "$JS.API.STREAM.INFO.Shut_dlq",
    ]


@pytest.mark.parametrize("right", ["$JS.API.CONSUMER.MSG.NEXT.shut.shut", "$JS.ACK."])
async def test_a_worker_names_the_right_that_it_lacks_and_serves_its_other_queue(server_kind, caplog, right):
    fewer = [each for each in on("shut", "Consume") if not each.startswith(right)]
    with limited(jobs=on("open", "Consume") + fewer) as server:
        await provision(server, "open", "shut")
        await server.send_natively("shut", b"1", {})
        seen, handle = recorder()
        async with working(server.settings(), {"open": 1, "shut": 1}, handle, concurrency=4):
            await eventually(lambda: f"permission to publish to {right}" in caplog.text)
            await server.send_natively("open", b"2", {})
            await eventually(lambda: 2 in [job.data for job in seen])


async def test_failed_jobs_hold_no_slot_of_a_worker_that_may_not_publish(server_kind, caplog):
    with limited(jobs=on("q", "Consume")) as server:
        await provision(server, "q")
        async with opened(server.settings(url=server.url_of("admin"))) as backend:
            await backend.publish("q", [NewJob(data=each) for each in ("bad", "bad", "good", "good")])
            async with working(server.settings(options={"retryLimit": 1}), "q", fail_the_bad, concurrency=2):
                await eventually(lambda: "permission to publish to q.dlq" in caplog.text)
                await counts_are(backend, "q", waiting=0, active=2)


async def test_a_queue_that_may_not_be_subscribed_to_is_polled(server_kind, caplog):
    with limited(jobs=on("q", "Count")) as server:
        async with opened(server.settings()) as backend:
            changes = []
            watching = asyncio.create_task(backend.watch(["q"], changes.extend))
            await eventually(lambda: len(changes) >= 2)
            watching.cancel()
            await asyncio.wait([watching])
    assert "may not subscribe to q" in caplog.text


async def test_a_user_who_may_hear_no_answers_is_told_so(server_kind):
    with NatsServer(authorization={"users": [user("jobs", [">"], ["other"])]}) as server:
        async with opened(server.settings()) as backend:
            with pytest.raises(AuthenticationFailed, match="subscribe to _INBOX"):
                await backend.describe()


async def test_a_token_is_taken_and_the_tls_that_was_asked_for_is_never_dropped(server_kind):
    with NatsServer(authorization={"token": "token"}) as server:
        async with opened(server.settings(url=f"nats://:token@127.0.0.1:{server.port}")) as backend:
            assert await backend.describe()
        async with opened(server.settings(url=f"tls://:token@127.0.0.1:{server.port}")) as backend:
            with pytest.raises(Unreachable, match="TLS"):
                await backend.describe()


@pytest.mark.parametrize("kind", ["nkey", "creds", "creds from Windows"])
async def test_a_seed_or_a_creds_file_in_the_passwords_secret_logs_in(server_kind, tmp_path, caplog, kind):
    caplog.set_level("DEBUG")
    key, stranger, path = Key("U"), Key("U"), tmp_path / "password"
    config, secret = operator_mode(key)
    if kind == "nkey":
        config, secret = {"authorization": {"users": [{"nkey": key.public}]}}, key.seed
    with NatsServer(**config) as server:
        name = "ignored@" if kind == "creds" else ""
        url, secrets = f"nats://{name}127.0.0.1:{server.port}", {"password": SecretFile(path=path)}
        async with opened(server.settings(url=url, secrets=secrets)) as backend:
            for wrong in (stranger.seed, key.seed[:-9]):
                path.write_text(secret.replace(key.seed, wrong))
                with pytest.raises(AuthenticationFailed) as error:
                    await backend.describe()
                assert wrong[:20] not in str(error.value) + caplog.text
            path.write_text(secret + "\n", newline="\r\n" if "Windows" in kind else "\n")
            await backend.provision("q", QueuePolicy())
            assert await backend.publish("q", [NewJob()])
