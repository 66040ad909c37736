"""Every kind of server that the contract tests run on."""

from tests.support.servers.redis import RedisServer

SERVERS = {
    "redis": RedisServer,
}
# One of each store, for what does not depend on the topology.
STORES = ["redis"]
