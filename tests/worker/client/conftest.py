import pytest

import oxherd


@pytest.fixture
def in_a_pod(server, monkeypatch):
    monkeypatch.setenv("OXHERD_SETTINGS", server.settings().model_dump_json())


@pytest.fixture
async def client(in_a_pod):
    async with oxherd.connect() as client:
        yield client


@pytest.fixture
def sync_client(in_a_pod):
    with oxherd.connect_sync() as client:
        yield client
