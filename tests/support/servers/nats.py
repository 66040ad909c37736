"""One NATS server with JetStream and a password."""

import nats

from oxherd_backends.settings import ServerSettings
from tests.support.servers.process import ServerProcess
from tests.support.tools import tool


class NatsServer(ServerProcess):
    def __init__(self, *options):
        super().__init__()
        self.options = options or ("--user=jobs", "--pass=secret")
        self.url = f"nats://jobs:secret@127.0.0.1:{self.port}"

    def command(self):
        return [
            tool("nats-server"),
            "--jetstream",
            "--store_dir=.",
            "--addr=127.0.0.1",
            f"--port={self.port}",
            *self.options,
        ]

    def answers(self):
        return self.listens()

    def restart(self):
        self.process.terminate()
        self.process.wait()
        self.start()

    def settings(self, **fields):
        return ServerSettings(**{"backend": "nats", "url": self.url, **fields})

    async def send_natively(self, queue, body, headers):
        async with await nats.connect(self.url) as client:
            await client.jetstream().publish(queue, body, headers=headers or None)
