"""Adding jobs from an application, and following them."""

from collections.abc import Mapping
from datetime import timedelta
from functools import partial
from typing import Any

from oxherd.client.asynchronous import Client
from oxherd.client.remote import DEFAULT_TIMEOUT, RemoteServers
from oxherd.client.settings import client_settings
from oxherd.client.synchronous import SyncClient
from oxherd.client.values import seconds
from oxherd_admin.service import Admin
from oxherd_backends.contract.errors import InvalidSettings
from oxherd_backends.registry import open_backend


def connect(
    url: str | None = None,
    *,
    backend: str | None = None,
    settings: Mapping[str, Any] | None = None,
    timeout: float | str | timedelta = DEFAULT_TIMEOUT,
    server: str | None = None,
    namespace: str | None = None,
    context: str | None = None,
    kubeconfig: str | None = None,
) -> Client:
    """Make a client, which connects at its first call. With no `url`, it reads the variables that pods get.

    `backend` defaults to what the URL's scheme implies. `settings` is that backend's block of a QueueServer,
    such as `{"prefix": "jobs"}`. `timeout` is how long a call waits for the server's answer, in seconds.

    With `server`, it reaches that QueueServer through kubectl and the scheduler pod, and needs no password.
    """
    return Client(
        _servers(url, backend, settings, seconds(timeout), server, (namespace, context, kubeconfig))
    )


def connect_sync(
    url: str | None = None,
    *,
    backend: str | None = None,
    settings: Mapping[str, Any] | None = None,
    timeout: float | str | timedelta = DEFAULT_TIMEOUT,
    server: str | None = None,
    namespace: str | None = None,
    context: str | None = None,
    kubeconfig: str | None = None,
) -> SyncClient:
    """`connect`, for code with no event loop. Threads can share the client, and it survives a fork."""
    return SyncClient(
        _servers(url, backend, settings, seconds(timeout), server, (namespace, context, kubeconfig))
    )


def _servers(
    url: str | None,
    backend: str | None,
    settings: Mapping[str, Any] | None,
    timeout: float,
    server: str | None,
    kubectl_flags: tuple[str | None, str | None, str | None],
) -> RemoteServers:
    if server is None:
        if any(kubectl_flags):
            raise InvalidSettings("namespace, context and kubeconfig need server")
        named = client_settings(url, backend, settings)
        # Opening a backend now finds a missing extra, and spares the first call the imports.
        return RemoteServers(lambda: Admin(open_backend(named)), open_backend(named), timeout)
    if url or backend or settings:
        raise InvalidSettings("server cannot be used with url, backend or settings")
    from oxherd_admin.access import PROVEN_LEVELS
    from oxherd_admin.kubectl import kubectl_for
    from oxherd_admin.proxy import AdminProxy
    from oxherd_admin.routes import forwarded_port

    route = partial(forwarded_port, kubectl_for(*kubectl_flags), server, PROVEN_LEVELS)
    return RemoteServers(partial(AdminProxy, server, route), None, timeout)
