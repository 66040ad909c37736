import pytest

from oxherd_admin.async_kubectl import outcome_of

pytestmark = pytest.mark.unit


async def test_kubectl_gets_no_timeout_in_a_pod_where_that_would_hide_the_service_account(monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    assert await outcome_of(["echo"], "get") == ("--request-timeout=5s get\n", None)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    assert await outcome_of(["echo"], "get") == ("get\n", None)
