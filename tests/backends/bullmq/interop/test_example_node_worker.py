"""examples/node-worker, with the variables that the operator would give its pod."""

import subprocess

import pytest

from hack.tools import tool
from hack.waiting import wait_until
from oxherd_operator.manifests import own_image
from tests.support.manifests import EXAMPLES, queue_server, worker
from tests.support.objects import parsed
from tests.support.peer import NODE_FOLDER


@pytest.mark.parametrize("source", ["url", "urlFrom"])
def test_the_example_finds_its_server(server, node, queue, source):
    secrets = {"url": server.url, "password": server.password}
    if source == "urlFrom":
        connection = {"urlFrom": {"name": "access", "key": "url"}}
    else:
        connection = {"url": server.url.replace(f":{server.password}@", "@")}
        if server.password:
            connection["passwordFrom"] = {"name": "access", "key": "password"}
    manifest = queue_server(backend=server.settings().backend, connection=connection)
    env = {
        each["name"]: each.get("value") or secrets[each["valueFrom"]["secretKeyRef"]["key"]]
        for each in own_image.environment(parsed(worker(queue=queue)), parsed(manifest))
    }
    job_id = node.add(queue)
    # Evaluated, so that it imports the peer's copy of BullMQ.
    script = (EXAMPLES / "node-worker/worker.mjs").read_text()
    command = [tool("node"), "--input-type=module", "--eval", script]
    with subprocess.Popen(command, cwd=NODE_FOLDER, env=env | {"OXHERD_POD_NAME": "pod"}) as process:
        try:
            assert wait_until(lambda: node.job(queue, job_id)["returnvalue"]) == {"by": "pod"}
        finally:
            process.kill()
