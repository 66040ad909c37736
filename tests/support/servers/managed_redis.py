"""A real Redis, started by the managed Redis's script and with its settings."""

from hack.tools import tool
from oxherd_operator.manifests.managed_redis import START_SCRIPT, redis_settings, script_variables
from tests.support.servers.redis import RedisServer

MIB = 2**20


class ManagedRedis(RedisServer):
    def __init__(self, *config, options=(), volume=1024 * MIB, **more):
        super().__init__(*config, **more)
        self.options, self.volume = options, volume

    def command(self):
        variables = script_variables(self.volume) | {
            "OXHERD_DATA": self.folder,
            "OXHERD_CGROUP": self.folder,
            "OXHERD_TERMINATION_LOG": self.folder / "said",
            "PATH": f"{tool(self.program).parent}:{tool('redis-cli').parent}:/usr/bin:/bin",
        }
        settings = redis_settings(self.volume) | {"dir": self.folder}
        return [
            *("env", *(f"{name}={value}" for name, value in variables.items())),
            *("sh", "-c", START_SCRIPT, "start-redis", self.folder / "server.conf"),
            *(word for name, value in settings.items() for word in (f"--{name}", value)),
            *self.options,
        ]
