"""A broker's password appears in no error and no log."""

import pytest

from hack.ports import free_port
from oxherd_backends.contract.errors import AuthenticationFailed, Unreachable
from tests.support.queues import opened

pytestmark = pytest.mark.on("rabbitmq", "nats")
CANARY = "canary-p@ss/w#rd"


async def test_a_wrong_password_and_a_dead_server_say_so_without_the_password(server, caplog):
    caplog.set_level("DEBUG")
    wrong = server.url.replace("secret", CANARY)
    for url, kind in (
        (wrong, AuthenticationFailed),
        (wrong.replace(str(server.port), str(free_port())), Unreachable),
    ):
        async with opened(server.settings(url=url)) as backend:
            with pytest.raises(kind) as error:
                await backend.describe()
        assert "canary" not in str(error.value) + caplog.text
