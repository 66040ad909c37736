"""The sidecar announces changed credentials once, and only after they have worked."""

import pytest

from oxherd_api.kinds import Key
from oxherd_backends.contract.errors import AuthenticationFailed
from oxherd_backends.contract.settings import SecretFile, ServerSettings
from oxherd_operator.server_context import ServerContext
from oxherd_operator.sidecar import rotation
from tests.support.manifests import queue_server
from tests.support.objects import stored

pytestmark = pytest.mark.unit


class Sidecar:
    """A `Rotation`, its mounted password, and the backend that checks that password."""

    def __init__(self, file):
        self.file, self.accepted, self.logins, self.closes = file, "first", 0, 0
        file.write_text("first")
        self.restart()

    def restart(self, credentials=None, **metadata):
        settings = ServerSettings(secrets={"password": SecretFile(path=self.file)})
        context = ServerContext(None, Key("shop", "jobs"), settings)
        status = {"credentials": credentials.to_json()} if credentials else None
        context.servers.put(stored(queue_server(), status, **metadata))
        self.announced = []
        self.rotation = rotation.Rotation(context, lambda: self.announced.append(self.rotation.credentials))

    async def describe(self):
        self.logins += 1
        if not self.file.exists() or self.file.read_text() != self.accepted:
            raise AuthenticationFailed("wrong password")

    async def close(self):
        self.closes += 1


@pytest.fixture
async def sidecar(tmp_path, monkeypatch):
    sidecar = Sidecar(tmp_path / "password")
    monkeypatch.setattr(rotation, "open_backend", lambda _: sidecar)
    monkeypatch.setattr(rotation, "_ROUNDS", 1)
    await sidecar.rotation.check()
    return sidecar


async def test_the_first_credentials_are_recorded_once_and_are_no_rotation(sidecar):
    await sidecar.rotation.check()
    assert [each.rotated_at for each in sidecar.announced] == [None]
    assert sidecar.logins == 0


async def test_a_new_password_is_announced_only_once_the_server_accepts_it(sidecar):
    sidecar.file.write_text("second")
    with pytest.raises(AuthenticationFailed):
        await sidecar.rotation.check()
    assert sidecar.announced == [sidecar.rotation.credentials]

    sidecar.accepted = "second"
    await sidecar.rotation.check()
    await sidecar.rotation.check()
    before, after = sidecar.announced
    assert after.rotated_at
    assert after.check != before.check
    assert sidecar.logins == sidecar.closes == 2


async def test_a_secret_that_is_lost_and_restored_is_no_rotation(sidecar):
    sidecar.file.unlink()
    with pytest.raises(AuthenticationFailed):
        await sidecar.rotation.check()
    sidecar.file.write_text("first")
    await sidecar.rotation.check()
    assert [each.rotated_at for each in sidecar.announced] == [None]


async def test_a_change_while_the_sidecar_was_down_is_a_rotation_and_a_restart_alone_is_not(sidecar):
    sidecar.file.write_text("second")
    sidecar.accepted = "second"
    sidecar.restart(sidecar.rotation.credentials)
    await sidecar.rotation.check()
    (rotated,) = sidecar.announced
    assert rotated.rotated_at

    sidecar.restart(rotated)
    await sidecar.rotation.check()
    assert sidecar.announced == [rotated]


async def test_two_servers_with_one_password_have_different_fingerprints(sidecar):
    first = sidecar.rotation.credentials
    sidecar.restart(uid="another")
    await sidecar.rotation.check()
    assert sidecar.rotation.credentials.check != first.check


async def test_the_loop_keeps_trying_while_the_password_is_refused(sidecar, monkeypatch):
    failures = [RuntimeError("end of the test"), AuthenticationFailed("no"), AuthenticationFailed("no")]

    async def describe():
        raise failures.pop()

    monkeypatch.setattr(rotation, "_PERIOD", 0)
    sidecar.describe = describe
    sidecar.file.write_text("second")
    with pytest.raises(RuntimeError, match="end of the test"):
        await sidecar.rotation.run()
