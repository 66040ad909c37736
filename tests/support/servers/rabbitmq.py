"""One RabbitMQ node with its management API, on a plain and a TLS port."""

import os
import subprocess

import aiormq
import trustme

from oxherd_backends.settings import ServerSettings
from tests.support.servers.process import ServerProcess, free_port
from tests.support.tools import tool


class RabbitMqServer(ServerProcess):
    def __init__(self):
        super().__init__()
        self.management_port, self.tls_port, self._epmd_port = free_port(), free_port(), free_port()
        self.url = f"amqp://jobs:secret@127.0.0.1:{self.port}"
        authority = trustme.CA()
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
        }
        (self.folder / "rabbitmq.conf").write_text(
            "".join(f"{name} = {value}\n" for name, value in config.items())
        )
        (self.folder / "plugins").write_text("[rabbitmq_management].")
        self.environment = {
            "PATH": f"{tool('erl').parent}:{os.environ['PATH']}",
            "HOME": str(self.folder),
            "LANG": "C.UTF-8",
            "ERL_EPMD_PORT": str(self._epmd_port),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODENAME": "rabbit@localhost",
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

    def restart(self):
        # Not a kill: RabbitMQ loses a quorum queue that it created in the moment before one.
        self.process.terminate()
        self.process.wait()
        self.start()

    def __enter__(self):
        self._epmd = subprocess.Popen([tool("epmd")], env=self.environment)
        return super().__enter__()

    def __exit__(self, *_):
        super().__exit__()
        self._epmd.kill()
        self._epmd.wait()

    def settings(self, **fields):
        options = {"managementUrl": f"http://127.0.0.1:{self.management_port}"}
        return ServerSettings(**{"backend": "rabbitmq", "url": self.url, "options": options, **fields})

    async def send_natively(self, queue, body, headers):
        async with aiormq.Connection(self.url) as connection:
            others = {name: value for name, value in headers.items() if name != "content-type"}
            properties = aiormq.spec.Basic.Properties(
                content_type=headers.get("content-type"), headers=others
            )
            await (await connection.channel()).basic_publish(
                body, exchange="oxherd", routing_key=queue, properties=properties
            )
