"""Many requests to the API server, without the cost of starting kubectl for each."""

import contextlib
import http.client
import json
import subprocess

from oxherd_api.kinds import Kind
from oxherd_operator.kube import configuration
from oxherd_operator.kube.client import Client


@contextlib.contextmanager
def api_proxy(kubectl):
    """Yield a port on 127.0.0.1 that leads to the API server, with no login."""
    with subprocess.Popen(
        [*kubectl.command, "proxy", "--port=0"], stdout=subprocess.PIPE, text=True
    ) as proxy:
        try:
            yield int(proxy.stdout.readline().rpartition(":")[2])
        finally:
            proxy.kill()


@contextlib.contextmanager
def direct_api(namespace):
    """Yield `request(method, manifest)`, for POST and DELETE. It may be called from several threads."""
    with api_proxy(namespace) as port:

        def request(method, manifest):
            creates = method == "POST"
            path = Kind.of(manifest).path(namespace.name, *[] if creates else [manifest["metadata"]["name"]])
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                body = json.dumps(manifest) if creates else None
                connection.request(method, path, body, {"Content-Type": "application/json"})
                response = connection.getresponse()
                answer = response.read()
            assert response.status < 300, answer

        yield request


def kubeconfig(cluster):
    """The text of one for this `cluster` block, with no login."""
    entries = {"context": {"cluster": "test", "user": "test"}, "cluster": cluster, "user": {}}
    lists = {f"{kind}s": [{"name": "test", kind: entry}] for kind, entry in entries.items()}
    return json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": "test", **lists})


def client_in_a_pod(api, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setattr(
        configuration.config,
        "load_incluster_config",
        lambda settings: setattr(settings, "host", f"http://127.0.0.1:{api.port}"),
    )
    return Client.connect("test")
