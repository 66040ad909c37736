"""One RabbitMQ node with its management API, on a plain and a TLS port."""

import asyncio
import base64
import contextlib
import json
import os
import shutil
import subprocess
import urllib.request

import aiormq

from hack.tools import tool
from oxherd_backends.contract.settings import ServerSettings
from tests.support.servers.certificates import plain_authority
from tests.support.servers.process import ServerProcess, free_port

USER = "oxherd"
# The table in docs/backends/rabbitmq.md.
RIGHTS = {
    "consuming": {
        "configure": ["{q}.delay.*"],
        "write": ["amq.default", "{q}.delay.*"],
        "read": ["{q}", "{q}.delay.*"],
    },
    "counting": {"read": ["{q}", "{q}.dlq", "{q}.delay.*"]},
    "provisioning": {
        "configure": ["oxherd", "{q}", "{q}.dlq", "{q}.delay.*"],
        "write": ["amq.default", "{q}"],
        "read": ["oxherd", "{q}", "{q}.delay.*"],
    },
}
TAGS = {"consuming": [], "counting": ["management"], "provisioning": ["management"]}


class RabbitMqServer(ServerProcess):
    """`url` is an administrator's, for setting the scene. `settings()` has only the documented rights."""

    def __init__(self, name="rabbit@localhost", more_config=None, beside=None):
        super().__init__()
        self.name = name
        self.management_port, self.tls_port, self._epmd_port = free_port(), free_port(), free_port()
        if beside:
            self._epmd_port = beside._epmd_port
        self._has_epmd = not beside
        self.url = f"amqp://jobs:secret@127.0.0.1:{self.port}"
        self.authority = authority = plain_authority()
        authority.cert_pem.write_to_path(self.folder / "ca")
        authority.issue_cert("rabbit.test").private_key_and_cert_chain_pem.write_to_path(
            self.folder / "server.pem"
        )
        config = {
            "listeners.tcp.1": f"127.0.0.1:{self.port}",
            "listeners.ssl.1": f"127.0.0.1:{self.tls_port}",
            "ssl_options.certfile": self.folder / "server.pem",
            "ssl_options.keyfile": self.folder / "server.pem",
            "management.tcp.ip": "127.0.0.1",
            "management.tcp.port": self.management_port,
            "distribution.listener.interface": "127.0.0.1",
            "default_user": "jobs",
            "default_pass": "secret",
            "log.console": "true",
            **(more_config or {}),
        }
        (self.folder / "rabbitmq.conf").write_text(
            "".join(f"{name} = {value}\n" for name, value in config.items())
        )
        (self.folder / "plugins").write_text("[rabbitmq_management].")
        cookie = self.folder / ".erlang.cookie"
        if beside:
            shutil.copy(beside.folder / cookie.name, cookie)
        else:
            cookie.write_text(os.urandom(16).hex())
            cookie.chmod(0o400)
        self.environment = {
            "PATH": f"{tool('erl').parent}:{os.environ['PATH']}",
            "HOME": str(self.folder),
            "LANG": "C.UTF-8",
            "ERL_EPMD_PORT": str(self._epmd_port),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODENAME": name,
            # Its figures are renewed at each tick, by default every 5 s.
            # Timeouts are checked at a channel's tick, by default every minute.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": (
                "-rabbit quorum_tick_interval 1000 channel_tick_interval 1000"
            ),
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder / "logs"),
        }

    def command(self):
        return [tool("rabbitmq-server")]

    def answers(self):
        return self.listens() and self.listens(self.management_port)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def restart(self):
        self.stop()  # not a kill: RabbitMQ loses a quorum queue that it created in the moment before one
        self.start()

    def api(self, method, path, body=None, **headers):
        headers["Authorization"] = f"Basic {base64.b64encode(b'jobs:secret').decode()}"
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.management_port}/api/{path}",
            json.dumps(body).encode() if body else None,
            {"Content-Type": "application/json", **headers},
            method=method,
        )
        with urllib.request.urlopen(request, timeout=30) as response:
            return json.loads(response.read() or "null")

    def add_user(self, name, queues, *roles, **rights):
        """With the rights of these roles, and those given, on the queues that match. Returns its URL."""
        patterns = {}
        for kind in ("configure", "write", "read"):
            names = [each for granted in (*map(RIGHTS.get, roles), rights) for each in granted.get(kind, ())]
            choices = "|".join(names).replace(".", r"\.").replace("*", ".*").format(q=queues)
            patterns[kind] = f"^({choices})$" if names else "^$"
        tags = ",".join({tag for role in roles for tag in TAGS[role]})
        self.api("PUT", f"users/{name}", {"password": "secret", "tags": tags})
        self.api("PUT", f"permissions/%2F/{name}", patterns)
        return f"amqp://{name}:secret@127.0.0.1:{self.port}"

    def close_connections(self, reason):
        """As an administrator would. The API lists a connection only some time after it has opened."""
        self.api("DELETE", f"connections/username/{USER}", **{"X-Reason": reason})

    @contextlib.asynccontextmanager
    async def memory_alarm(self):
        """rabbitmqctl runs in a thread: on a busy machine it can outlast the clients' heartbeats."""

        def set_watermark(share):
            command = [
                tool("rabbitmq-server").with_name("rabbitmqctl"),
                "set_vm_memory_high_watermark",
                share,
            ]
            subprocess.run(command, env=self.environment, check=True, capture_output=True)

        await asyncio.to_thread(set_watermark, "0")
        try:
            yield
        finally:
            await asyncio.to_thread(set_watermark, "0.6")

    def __enter__(self):
        self._epmd = subprocess.Popen([tool("epmd")], env=self.environment)
        super().__enter__()
        try:
            self._user_url = self.add_user(USER, r"[^.]+(\.[*#])?", *RIGHTS)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        super().__exit__()
        if self._has_epmd:
            self._epmd.kill()
            self._epmd.wait()

    def settings(self, **fields):
        options = {"managementUrl": f"http://127.0.0.1:{self.management_port}"}
        return ServerSettings(**{"backend": "rabbitmq", "url": self._user_url, "options": options, **fields})

    async def send_natively(self, queue, body, headers):
        async with aiormq.Connection(self.url) as connection:
            others = {name: value for name, value in headers.items() if name != "content-type"}
            properties = aiormq.spec.Basic.Properties(
                content_type=headers.get("content-type"), headers=others
            )
            await (await connection.channel()).basic_publish(
                body, exchange="oxherd", routing_key=queue, properties=properties
            )
