import sys

import pytest

from hack.commands import run

pytestmark = pytest.mark.unit

UNNEEDED = {"aiohttp", "asyncpg", "prometheus_client", "opentelemetry.exporter"}
UNNEEDED |= {"oxherd_cli.commands", "oxherd_backends.brokers"}
BROKERS_CLIENTS = {"aiormq", "nats", "aiobotocore", "botocore", "aiokafka", "grpc", "azure.servicebus"}


def test_a_plain_worker_on_redis_imports_no_other_client():
    modules = (
        "oxherd_cli.application, oxherd.runtime.process, "
        "oxherd.runtime.building, oxherd_backends.bullmq.redis.driver"
    )
    imported = set(run(sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)").split())
    assert "hiredis" in imported
    assert imported & (UNNEEDED | BROKERS_CLIENTS) == set()


def test_the_commands_help_imports_no_models():
    imported = run(sys.executable, "-c", "import sys, oxherd_cli.commands; print(*sys.modules)").split()
    assert "oxherd_api.names" in imported
    assert "pydantic" not in imported
