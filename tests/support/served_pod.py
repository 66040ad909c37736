"""A scheduler pod's administration service on this machine, and a `kubectl` that leads to it.

The service and its check of keys are the real ones. Each Lease is a folder, with a file for each annotation.
"""

import asyncio
import contextlib
import json
import os
import socket
import sys

from hack.ports import free_port
from hack.waiting import wait_until
from oxherd_api.kinds import Key
from oxherd_backends.helpers.loop_thread import LoopThread
from oxherd_backends.helpers.tasks import until_first_ends
from oxherd_operator.sidecar import administration
from tests.support.workers import OXHERD

ALL_BUT_EXEC = ("forward", "jobs-mend-keys", "jobs-admin-keys")
_KUBECTL = """#!{python} -S
import json, os, pathlib, sys, time
folder = pathlib.Path(__file__).parent
port, rights = json.loads((folder / "cluster.json").read_text())
verb, subject, *_ = (each for each in sys.argv[1:] if not each.startswith("-"))
with (folder / "runs").open("a") as runs:
    print(verb, os.getpid(), file=runs)
needed = dict(patch=subject.rpartition("/")[2], auth="exec", exec="exec").get(verb, "forward")
if verb == "auth":
    print("yes" if needed in rights else "no")
if needed not in rights:
    sys.exit("refused")
if verb == "get":
    print("pod-1", end="")
elif verb == "patch":
    [patch] = (each.partition("=")[2] for each in sys.argv if each.startswith("--patch="))
    for name in json.loads(patch)["metadata"]["annotations"]:
        (folder / needed).mkdir(exist_ok=True)
        (folder / needed / name.replace("/", "_")).touch()
elif verb == "port-forward":
    print("Forwarding from 127.0.0.1:%d -> 9753" % port, flush=True)
    time.sleep(600)
elif verb == "exec":
    command = sys.argv[sys.argv.index("--") + 1 :]
    os.execvp(command[0], command)
"""


class LeaseFolders:
    """The calls of the Kubernetes client that the check of keys makes."""

    def __init__(self, folder):
        self._folder = folder

    def fenced(self, _):
        return self

    async def get(self, _, key):
        names = [each.name.replace("_", "/") for each in (self._folder / key.name).glob("*")]
        return {"metadata": {"annotations": dict.fromkeys(names, "")}}

    async def merge(self, _, key, patch):
        for name in patch["metadata"]["annotations"]:
            (self._folder / key.name / name.replace("/", "_")).unlink()


class ServedPod:
    """The pod of the QueueServer `jobs`. With `environment`, `--server jobs` reaches it."""

    def __init__(self, folder, settings, *, support_roles=False):
        self.port, self._folder, self._settings = free_port(), folder, settings
        self._keys = administration.Keys(
            LeaseFolders(folder), Key("shop", "jobs"), reads_are_open=support_roles
        )
        (folder / "kubectl").write_text(_KUBECTL.format(python=sys.executable))
        (folder / "kubectl").chmod(0o755)
        path = f"{folder}:{OXHERD.parent}:{os.environ['PATH']}"
        self.environment = {"PATH": path, "OXHERD_SETTINGS": settings.model_dump_json()}
        self.grant(*ALL_BUT_EXEC)

    def grant(self, *rights):
        """A right is `forward`, `exec`, or the name of a Lease that the user may patch."""
        (self._folder / "cluster.json").write_text(json.dumps([self.port, rights]))

    def runs(self, verb):
        """The process id of each `kubectl VERB` so far."""
        lines = map(str.split, (self._folder / "runs").read_text().splitlines())
        return [int(pid) for each, pid in lines if each == verb]

    def start(self):
        self._thread = LoopThread("sidecar", asyncio.new_event_loop())
        self._stopping = asyncio.Event()
        serving = until_first_ends(
            administration.serve(self._settings, self._keys, self.port), self._stopping.wait()
        )
        self._served = asyncio.run_coroutine_threadsafe(serving, self._thread.loop)
        wait_until(self._is_listening)

    def _is_listening(self):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def stop(self):
        self._thread.post(self._stopping.set)
        self._served.result()
        self._thread.stop(30)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
