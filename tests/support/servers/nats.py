"""One NATS server with JetStream. Its user `jobs` has only the rights that docs/backends/nats.md lists."""

import json
import re

import nats

from hack.tools import ROOT, tool
from oxherd_backends.contract.settings import ServerSettings
from tests.support.servers.process import ServerProcess

ROLES = ("Add", "Consume", "Retry and dead-letter", "Count", "Provision", "Delete")


def rights(*roles, stream, consumer, subject):
    """The subjects to which the manual says that these roles publish."""
    page = (ROOT / "docs/backends/nats.md").read_text()
    rows = " ".join(re.search(rf"^\| {role} \|(.*)", page, re.MULTILINE)[1] for role in roles)
    rows = rows.replace("<stream>", stream).replace("<consumer>", consumer).replace("<subject>", subject)
    return sorted(set(re.findall("`(.+?)`", rows.replace("*_dlq", "*"))))


def user(name, publish, subscribe=("_INBOX.>",)):
    return {"user": name, "password": "secret", "permissions": {"publish": publish, "subscribe": subscribe}}


def jobs_user():
    """Every role, on queues with at most one dot in their subject, and on Rqueue's."""
    publish = [
        each
        for subject in ("*", "*.*", "rqueue.js.*")
        for each in rights(*ROLES, stream="*", consumer="*", subject=subject)
    ]
    return user("jobs", sorted(set(publish)), ["_INBOX.>", "*", "*.*"])


ADMIN = {"user": "admin", "password": "secret"}


class NatsServer(ServerProcess):
    def __init__(self, **config):
        super().__init__()
        users = [jobs_user(), ADMIN, user("local", ["open-local"])]
        self.config = config or {"authorization": {"users": users}}
        self.url = self.url_of("jobs")

    def url_of(self, name):
        return f"nats://{name}:secret@127.0.0.1:{self.port}"

    def command(self):
        config = {"listen": f"127.0.0.1:{self.port}", "jetstream": {}, **self.config}
        if config["jetstream"] is not False:
            config["jetstream"] = {"store_dir": ".", **config["jetstream"]}
        (self.folder / "nats.conf").write_text(json.dumps(config, indent=1))
        return [tool("nats-server"), "--config=nats.conf"]

    def answers(self):
        return self.listens()

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def settings(self, **fields):
        return ServerSettings(**{"backend": "nats", "url": self.url, **fields})

    async def api(self, subject, body=None):
        """A call to JetStream with every right."""
        async with await nats.connect(self.url_of("admin"), allow_reconnect=False) as client:
            request = json.dumps(body).encode() if body else b""
            return json.loads((await client.request(f"$JS.API.{subject}", request, 5)).data)

    async def add_stream(self, name, subject, **config):
        config = {"name": name, "subjects": [subject], "retention": "workqueue", **config}
        return await self._create(f"STREAM.CREATE.{name}", config)

    async def add_consumer(self, stream, name, **config):
        body = {"stream_name": stream, "config": {"durable_name": name, "ack_policy": "explicit", **config}}
        return await self._create(f"CONSUMER.DURABLE.CREATE.{stream}.{name}", body)

    async def _create(self, subject, body):
        answer = await self.api(subject, body)
        assert "error" not in answer, answer
        return answer

    async def send_natively(self, queue, body, headers):
        async with await nats.connect(self.url_of("admin")) as client:
            await client.jetstream().publish(queue, body, headers=headers or None)
