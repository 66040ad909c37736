import json
import os
import subprocess
import urllib.request

import pytest

from hack.tools import ROOT, tool
from oxherd import NewJob
from tests.support.peer import CLIENTS, NODE_FOLDER
from tests.support.queues import counts_are
from tests.support.servers.process import free_port


@pytest.mark.on("redis")
async def test_the_example_board_lists_and_retries_our_jobs(server, client, backend, queue, work):
    async def fail_once(job):
        runs.append(job.id)
        if len(runs) == 1:
            raise ValueError("first time")

    runs, port = [], free_port()
    [job_id] = await backend.publish(queue, [NewJob("mail")])
    await work(fail_once)
    await counts_are(backend, queue, failed=1)
    source = (ROOT / "examples/bull-board/board.mjs").read_text()
    source = source.replace("from 'bullmq'", f"from '{CLIENTS[client]}'")
    environment = os.environ | {"REDIS_URL": server.url, "QUEUES": queue, "PORT": str(port)}
    command = [tool("node"), "--input-type=module", "--eval", source]
    with subprocess.Popen(command, cwd=NODE_FOLDER, env=environment, stdout=subprocess.PIPE) as board:  # noqa: ASYNC220
        try:
            board.stdout.readline()
            (listed,) = json.loads(call(port, "GET", f"?activeQueue={queue}&status=failed"))["queues"]
            call(port, "PUT", f"/{queue}/{job_id}/retry")
        finally:
            board.kill()
    assert [(job["name"], job["failedReason"]) for job in listed["jobs"]] == [
        ("mail", "ValueError: first time")
    ]
    await counts_are(backend, queue, completed=1, failed=0)


def call(port, method, path):
    request = urllib.request.Request(f"http://127.0.0.1:{port}/api/queues{path}", method=method)
    with urllib.request.urlopen(request) as response:
        return response.read()
