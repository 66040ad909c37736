import contextlib
import functools

import pytest

from oxherd_admin.access import PROVEN_LEVELS
from oxherd_admin.proxy import AdminProxy
from oxherd_admin.routes import forwarded_port
from tests.support.served_pod import ServedPod


@pytest.fixture
def pod(server, tmp_path, monkeypatch):
    with ServedPod(tmp_path, server.settings()) as started:
        monkeypatch.setenv("PATH", started.environment["PATH"])
        yield started


@pytest.fixture
async def proxy(pod):
    route = functools.partial(forwarded_port, ["kubectl"], "jobs", PROVEN_LEVELS)
    async with contextlib.aclosing(AdminProxy("jobs", route)) as opened:
        yield opened
