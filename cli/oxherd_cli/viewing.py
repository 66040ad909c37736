"""Reading jobs through a forwarded port, for a user who has a QueueServer's support role."""

import enum
import http.client
import json
import re
import subprocess
import sys
from contextlib import closing
from typing import Any

import typer

from oxherd_backends.helpers import viewing
from oxherd_cli.cluster import Cluster, last_line
from oxherd_cli.common import fail

_PATIENCE_SECONDS = 150


def view(base: list[str], server: str, command: str, parameters: dict[str, Any]) -> None:
    name = server.strip().lower()
    advice = f"you may neither exec in its scheduler pod, nor do you have the Role {name}-support"
    lease = Cluster(base).get("lease", f"{name}-scheduler", required=False)
    if not lease:
        fail(f"QueueServer {name}: {advice}")
    if not (pod := lease.get("spec", {}).get("holderIdentity")):
        fail(f"QueueServer {name} has no scheduler pod that leads")
    forward = [*base, "port-forward", "--address=127.0.0.1", f"pod/{pod}", f":{viewing.PORT}"]
    with subprocess.Popen(forward, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            if not (port := re.search(r"127\.0\.0\.1:(\d+)", process.stdout.readline())):
                fail(last_line(process.communicate()[1]))
            raise typer.Exit(ask(int(port[1]), command, parameters))
        except (OSError, http.client.HTTPException, json.JSONDecodeError):
            fail(f"the status sidecar in pod {pod} did not answer: is the chart's supportRoles on?")
        finally:
            process.kill()


def ask(port: int, command: str, parameters: dict[str, Any]) -> int:
    """Returns the command's exit code."""
    texts = {k: str(v.value if isinstance(v, enum.Enum) else v) for k, v in parameters.items()}
    request = {
        "command": command,
        "options": {name: text for name, text in texts.items() if name in viewing.OPTIONS},
        "arguments": [texts[name] for name in ("queue", "job_id") if name in texts],
    }
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=_PATIENCE_SECONDS)) as connection:
        connection.request("POST", "/", json.dumps(request))
        with connection.getresponse() as response:
            for piece in map(json.loads, response):
                # Latin-1 carries bytes as they are, also where a piece ends inside a character.
                sys.stdout.buffer.write(piece.get("output", "").encode("latin-1"))
                if "code" in piece:
                    sys.stderr.buffer.write(piece["errors"].encode("latin-1"))
                    return int(piece["code"])
    raise http.client.IncompleteRead(b"")
