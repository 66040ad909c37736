"""What people are told when a connection to Redis is set up wrongly."""

import pytest

from hack.waiting import eventually
from oxherd import NewJob
from oxherd_backends.contract.errors import AuthenticationFailed, InvalidSettings, Unavailable, Unreachable
from oxherd_backends.contract.settings import SecretFile
from oxherd_backends.registry import open_backend
from oxherd_operator.sidecar.monitor import QueueMonitor
from tests.support.queues import recorder
from tests.support.servers.redis import RedisServer
from tests.support.servers.redis_topologies import SecuredRedis
from tests.support.workers import working


async def publish(settings, queue="q"):
    backend = open_backend(settings)
    try:
        return await backend.publish(queue, [NewJob()])
    finally:
        await backend.close()


@pytest.mark.on("redis-tls")
@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"without": ["ca"]}, Unreachable, "TLS with Redis at .* failed: .*certificate"),
        ({"tls_server_name": "other.test"}, Unreachable, "Hostname mismatch"),
        ({"without": ["cert", "key"]}, Unreachable, "Redis at 127.0.0.1"),
        ({"without": ["key"]}, InvalidSettings, "certFrom and keyFrom are not a PEM certificate"),
        ({"options": {"prefix": "other"}}, AuthenticationFailed, "NOPERM"),
    ],
)
async def test_a_wrong_tls_or_acl_setting_gives_its_cause(server, change, error, message):
    with pytest.raises(error, match=message):
        await publish(server.settings(**change))


async def test_a_corrected_password_works_without_a_restart_and_no_error_shows_one(tmp_path):
    file = tmp_path / "password"
    with RedisServer(password="right") as server:
        bare = server.settings().model_copy(update={"url": f"redis://127.0.0.1:{server.port}"})
        with pytest.raises(AuthenticationFailed, match="needs a password"):
            await publish(bare)
        backend = open_backend(bare.model_copy(update={"secrets": {"password": SecretFile(path=file)}}))
        file.write_text("canary")
        with pytest.raises(
            AuthenticationFailed, match=r"^Redis at [\d.:]+ refused the username or password$"
        ):
            await backend.describe()
        file.write_text("right")
        assert await backend.describe()
        await backend.close()


@pytest.mark.on("redis")
@pytest.mark.parametrize("mode", ["sentinel", "cluster"])
async def test_a_mode_that_does_not_fit_the_server_is_named(server, mode):
    with pytest.raises(InvalidSettings, match=f"does not fit redis.mode {mode}"):
        await publish(server.settings(options={"mode": mode}))


@pytest.mark.on("redis-cluster")
async def test_a_cluster_needs_its_mode_and_a_hash_tag(server):
    with pytest.raises(InvalidSettings, match=r"set redis\.mode to cluster"):
        await publish(server.settings(options={}))
    untagged = server.settings(options={"mode": "cluster", "prefix": "plain"})
    with pytest.raises(InvalidSettings, match="needs a hash tag"):
        await publish(untagged)
    assert [await publish(untagged, f"{{{name}}}") for name in "abcd"] == [["1"]] * 4


@pytest.mark.on("redis-sentinel")
async def test_an_unknown_master_name_is_named(server):
    with pytest.raises(Unavailable, match="no master called 'mymaster'"):
        await publish(server.settings(options={"mode": "sentinel"}))


async def test_an_eviction_policy_is_a_hazard():
    with RedisServer("maxmemory-policy allkeys-lru") as server:
        backend = open_backend(server.settings())
        assert [hazard.reason for hazard in (await backend.describe()).hazards] == ["EvictionPolicy"]
        await backend.close()


async def test_a_worker_takes_up_a_certificate_from_a_new_authority_without_a_restart(queue):
    with SecuredRedis() as server:
        seen, handle = recorder()
        async with working(server.settings(), queue, handle) as worker:
            await eventually(worker.is_ready)
            server.issue_certificates()
            server.call("CONFIG", "SET", "tls-ca-cert-file", "./ca", "tls-cert-file", "./server.pem")
            server.call("CLIENT", "KILL", "USER", "jobs")
            await publish(server.settings(), queue)
            await eventually(lambda: seen)


@pytest.mark.on("redis")
async def test_one_unreadable_queue_does_not_hide_the_others(server, backend, queue):
    server.call("SET", f"bull:{queue}:wait", "not a list")
    monitor = QueueMonitor(lambda: backend, lambda *_: None)
    monitor.follow({queue, f"{queue}-a", f"{queue}-b"})
    await monitor.poll()
    assert monitor.meters.keys() == {f"{queue}-a", f"{queue}-b"}
    assert "WRONGTYPE" in monitor.unreadable[queue].message
