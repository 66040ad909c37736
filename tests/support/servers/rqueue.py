"""A Redis for Rqueue's queues, which keeps them through a restart."""

from oxherd_backends.settings import ServerSettings
from tests.support.servers.redis import DURABLE, RedisServer


class RqueueServer(RedisServer):
    backend = "rqueue"

    def __init__(self):
        super().__init__(*DURABLE)

    def restart(self):
        self.kill()
        self.start()

    def settings(self, **fields):
        options = {"version": 3, "className": "java.lang.Object"}
        return ServerSettings(**{"backend": "rqueue", "url": self.url, "options": options, **fields})
