"""A durable Redis that Oxherd uses with only the commands that a broker's page lists."""

import re
import secrets

from hack.tools import ROOT
from tests.support.servers.redis import DURABLE, RedisServer


class LimitedRedis(RedisServer):
    """Subclasses give `backend`, and `keys`: the patterns of all the queues that the tests use."""

    def __init__(self, *config, password=None):
        page = (ROOT / f"docs/backends/{self.backend}.md").read_text()
        self.commands = {
            task: rules.split() for task, rules in re.findall(r"^\| (\w+).*? \| `(\+.+?)`", page, re.M)
        }
        self._keys_of_orders = re.search(r"The keys of `orders` are `(.+?)`", page)[1]
        every_command = " ".join(rule for rules in self.commands.values() for rule in rules)
        super().__init__(
            *DURABLE, f"user oxherd on >secret {self.keys} {every_command}", *config, password=password
        )

    def restart(self):
        self.kill()
        self.start()

    @property
    def url(self):
        return self._url_of("oxherd")

    def _url_of(self, user):
        return f"redis://{user}:secret@127.0.0.1:{self.port}"

    def new_user(self, queue, *tasks, change=()):
        """The URL of a new user who may do these tasks of the page's table on one queue."""
        name, rules = secrets.token_hex(4), [rule for task in tasks for rule in self.commands[task]]
        keys = self._keys_of_orders.replace("orders", queue).split()
        self.call("ACL", "SETUSER", name, "on", ">secret", *keys, *rules, *change)
        return self._url_of(name)
