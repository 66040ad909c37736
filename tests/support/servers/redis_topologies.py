"""Redis behind TLS and an ACL, watched by a Sentinel, and as a cluster."""

import contextlib

import redis
from redis.crc import key_slot

from hack.waiting import wait_until
from oxherd_backends.contract.settings import SecretFile, ServerSettings
from tests.support.servers.certificates import plain_authority
from tests.support.servers.process import free_port
from tests.support.servers.redis import RedisServer

# The rule that docs/backends/redis.md gives.
ACL_RULE = "~bull:* +@all -@admin -@dangerous +info"


class SecuredRedis(RedisServer):
    """Reached by TLS alone, with a client certificate, as a user who may touch only BullMQ's keys."""

    def __init__(self):
        self.tls_port = free_port()
        files = ("tls-cert-file server.pem", "tls-key-file server.pem", "tls-ca-cert-file ca")
        super().__init__(f"tls-port {self.tls_port}", *files, f"user jobs on >p@ss/w#rd:% {ACL_RULE}")
        (self.folder / "username").write_text("jobs")
        (self.folder / "password").write_text("p@ss/w#rd:%")
        self.issue_certificates()

    def issue_certificates(self):
        authority = plain_authority()
        client = authority.issue_cert("worker.test")
        authority.cert_pem.write_to_path(self.folder / "ca")
        authority.issue_cert("redis.test").private_key_and_cert_chain_pem.write_to_path(
            self.folder / "server.pem"
        )
        client.cert_chain_pems[0].write_to_path(self.folder / "cert")
        client.private_key_pem.write_to_path(self.folder / "key")

    def settings(self, without=(), **fields):
        names = {"ca", "cert", "key", "username", "password"} - set(without)
        secrets = {name: SecretFile(path=self.folder / name) for name in names}
        url = f"rediss://127.0.0.1:{self.tls_port}/3"
        return ServerSettings(**{"url": url, "secrets": secrets, "tls_server_name": "redis.test", **fields})


class HiddenShards(RedisServer):
    """What clients see of a Redis that a proxy shards: one address, CROSSSLOT, and no CLUSTER command.

    It is a cluster of one node that has every slot.
    """

    def __init__(self):
        super().__init__(
            "cluster-enabled yes", f"cluster-port {free_port()}", "rename-command CLUSTER HIDDEN"
        )

    def start(self):
        super().start()
        self.call("HIDDEN", "ADDSLOTSRANGE", 0, 16383)
        wait_until(lambda: "cluster_state:ok" in self.call("HIDDEN", "INFO"))
        return self


class Sentinel(RedisServer):
    def command(self):
        return [*super().command(), "--sentinel"]


class Group(contextlib.ExitStack):
    backend = "redis"

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def settings(self, **fields):
        hosts = ",".join(f"127.0.0.1:{port}" for port in self.ports())
        return ServerSettings(**{"url": f"redis://:secret@{hosts}", "options": self.options, **fields})


def is_in_sync(replica):
    return replica.call("INFO", "replication").get("master_link_status") == "up"


REPLICATION = ("masterauth secret", "repl-diskless-sync-delay 0")


# Until a test asks for a failover, a node that a busy machine holds up must not set one off.
PATIENCE_MS = 60_000


class SentinelGroup(Group):
    """A master and a replica with a password, and a Sentinel without one."""

    options = {"mode": "sentinel", "masterName": "jobs"}  # noqa: RUF012

    def start(self):
        self.master = self.enter_context(RedisServer(*REPLICATION, password="secret"))
        follow = f"replicaof 127.0.0.1 {self.master.port}"
        self.replica = self.enter_context(RedisServer(*REPLICATION, follow, password="secret"))
        wait_until(lambda: is_in_sync(self.replica), interval=0.05)
        watch = (
            "monitor jobs 127.0.0.1 {} 1",
            "auth-pass jobs secret",
            f"down-after-milliseconds jobs {PATIENCE_MS}",
        )
        self.sentinel = self.enter_context(
            Sentinel(*(f"sentinel {line.format(self.master.port)}" for line in watch))
        )
        self._absent_port = free_port()

    def ports(self):
        return [self._absent_port, self.sentinel.port]

    def fail_over(self):
        def knows_the_replica():
            with self.sentinel.client() as client:
                return [each for each in client.sentinel_slaves("jobs") if each["master-link-status"] == "ok"]

        wait_until(knows_the_replica)
        self.sentinel.call("SENTINEL", "SET", "jobs", "down-after-milliseconds", 2000)
        kill_once_replicated(self.master)


def kill_once_replicated(master):
    """Replication is asynchronous: what it has not carried is Redis's to lose, not the worker's."""
    with master.client() as client:
        assert client.pipeline(transaction=False).publish("sync", "").wait(1, 10_000).execute()[1] == 1
    master.kill()


class RedisCluster(Group):
    """Three masters. The one that has BullMQ's keys has a replica."""

    options = {"mode": "cluster"}  # noqa: RUF012
    slot = key_slot(b"{bull}")

    def start(self):
        self.nodes = [self._node() for _ in range(4)]
        self.owner, self.other, third, self.replica = self.nodes
        ranges = [(self.slot, self.slot + 1), (0, self.slot - 1), (self.slot + 2, 16383)]
        for epoch, (node, slots) in enumerate(zip((self.owner, self.other, third), ranges, strict=True), 1):
            node.call("CLUSTER", "SET-CONFIG-EPOCH", epoch)
            node.call("CLUSTER", "ADDSLOTSRANGE", *slots)
        for node in self.nodes:
            for known in self.nodes:
                node.call("CLUSTER", "MEET", "127.0.0.1", known.port, known.bus_port)
        wait_until(lambda: all("cluster_state:ok" in node.call("CLUSTER", "INFO") for node in self.nodes))
        self.replica.call("CLUSTER", "REPLICATE", self.owner.call("CLUSTER", "MYID"))
        self._set_node_timeout(PATIENCE_MS)

    def _set_node_timeout(self, milliseconds):
        for node in self.nodes:
            node.call("CONFIG", "SET", "cluster-node-timeout", milliseconds)

    def _node(self):
        bus_port = free_port()
        config = (
            "cluster-enabled yes",
            f"cluster-port {bus_port}",
            "cluster-node-timeout 3000",
            *REPLICATION,
        )
        node = self.enter_context(RedisServer(*config, password="secret"))
        node.bus_port = bus_port
        return node

    def ports(self):
        return [self.owner.port]  # one seed, which a failover takes away

    def fail_over(self):
        self._set_node_timeout(3000)
        wait_until(lambda: is_in_sync(self.replica))
        wait_until(lambda: all("slave " in node.call("CLUSTER", "NODES") for node in self.nodes))
        kill_once_replicated(self.owner)

    def migrate_slot(self):
        """Move BullMQ's slot to another master, a few keys a step, as redis-cli does."""
        source, target = (node.call("CLUSTER", "MYID") for node in (self.owner, self.other))
        self.other.call("CLUSTER", "SETSLOT", self.slot, "IMPORTING", source)
        self.owner.call("CLUSTER", "SETSLOT", self.slot, "MIGRATING", target)
        while keys := self.owner.call("CLUSTER", "GETKEYSINSLOT", self.slot, 20):
            self.owner.call(
                "MIGRATE", "127.0.0.1", self.other.port, "", 0, 5000, "AUTH", "secret", "KEYS", *keys
            )
            yield
        for node in (self.other, self.owner):
            with contextlib.suppress(redis.ResponseError):  # it may have heard already
                node.call("CLUSTER", "SETSLOT", self.slot, "NODE", target)
