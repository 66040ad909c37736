"""What a trigger becomes: a queue on a server. A server's credentials are always references."""

import hashlib
import json
from dataclasses import dataclass, field

from pydantic import ValidationError

from oxherd_api.limits import LONGEST_URL
from oxherd_api.worker import WeightedQueue
from oxherd_backends.helpers.model import explain
from oxherd_backends.registry import DRIVERS
from oxherd_cli.keda.fields import Json, refused_fields, without_none
from oxherd_cli.keda.notes import Notes, Unconvertible
from oxherd_cli.keda.trigger import Trigger
from oxherd_cli.keda.values import InSecret, Unknown, Value

_IN_PLAIN_TEXT = Unknown("the value that the input has in plain text")


def url_of(*parts: Value | None) -> Value:
    """Join text into a URL. If a part is not text, describe the URL that a person must write."""
    given = [part for part in parts if part is not None]
    text = "".join(part if isinstance(part, str) else f"<{part}>" for part in given)
    return text if all(isinstance(part, str) for part in given) else Unknown(text)


@dataclass
class Server:
    backend: str
    url: Value
    """As text it holds no password."""
    settings: Json = field(default_factory=dict)
    username: Value | None = None
    password: Value | None = None
    tls: dict[str, Value] | None = None
    """The values for `caFrom`, `certFrom` and `keyFrom`, by the first word. None is no TLS."""
    skips_verification: bool = False

    def read_tls(self, trigger: Trigger) -> None:
        given = {
            "ca": trigger.value("ca"),
            "cert": trigger.value("cert", "Cert"),
            "key": trigger.value("key"),
        }
        self.tls = {name: value for name, value in given.items() if value}
        self.skips_verification = bool(trigger.metadata.flag("unsafeSsl"))
        if self.skips_verification and "ca" in self.tls:
            del self.tls["ca"]
            trigger.notes.dropped("parameter ca", "with unsafeSsl, no certificate is verified")
        if ("cert" in self.tls) != ("key" in self.tls):
            raise Unconvertible("a client certificate needs both of the parameters cert and key")
        if trigger.value("keyPassword"):
            trigger.notes.to_do(
                "store the key unencrypted for connection.tls.keyFrom", field="parameter keyPassword"
            )

    def check(self, queue: str) -> None:
        driver = DRIVERS[self.backend]
        if isinstance(self.url, str) and len(self.url) > LONGEST_URL:
            raise Unconvertible(f"the server's URL would have more than {LONGEST_URL} characters")
        try:
            driver.settings.model_validate(without_none(self.settings))
        except ValidationError as error:
            raise Unconvertible(explain(error, self.backend)) from None
        is_name = queue.isprintable() and not refused_fields(WeightedQueue, name=queue)
        if not (is_name and driver.capabilities.takes_queue(queue)):
            raise Unconvertible(
                f"on the backend {self.backend}, a queue's name must match {driver.capabilities.queue_names}"
            )

    def counts_running_jobs(self) -> bool:
        """Whether the backend is sure to report `active` with these settings."""
        if self.backend == "rediskeys":
            return any(
                "group" in key or key.get("count") == "active" for key in self.settings.get("keys", ())
            )
        if self.backend == "rabbitmq":
            return "managementUrl" in self.settings
        # KEDA's query returns one number.
        return self.backend != "sql" and "active" in DRIVERS[self.backend].capabilities.counts

    def plain_credentials(self) -> list[str]:
        return [value for value in (self.password, (self.tls or {}).get("key")) if isinstance(value, str)]

    def name(self) -> str:
        """The same for the same server in every run, so that files can be converted one at a time."""
        notes = Notes()
        identity = json.dumps([self.spec("", notes), list(notes.lines())], sort_keys=True)
        kind = "bullmq" if self.backend == "redis" else self.backend
        return f"{kind}-{hashlib.sha256(identity.encode()).hexdigest()[:6]}"

    def spec(self, name: str, notes: Notes) -> Json:
        def reference(key: str, value: Value) -> Json:
            if isinstance(value, InSecret):
                return {"name": value.name, "key": value.key}
            content = _IN_PLAIN_TEXT if isinstance(value, str) else value
            notes.to_do(f"create Secret {name}-connection with the key {key}: {content}")
            return {"name": f"{name}-connection", "key": key}

        connection: Json = (
            {"url": self.url} if isinstance(self.url, str) else {"urlFrom": reference("url", self.url)}
        )
        for key, value in (("username", self.username), ("password", self.password)):
            if value:
                connection[f"{key}From"] = reference(key, value)
        if self.tls is not None:
            connection["tls"] = {f"{key}From": reference(key, value) for key, value in self.tls.items()}
            if self.skips_verification:
                connection["tls"]["insecureSkipVerify"] = True
        settings = without_none(self.settings) or None
        return without_none({"backend": self.backend, "connection": connection, self.backend: settings})


@dataclass(frozen=True)
class Queue:
    server: Server
    names: list[str]
    """Only a Kafka trigger has several."""
    jobs_per_pod: int | None
    sets_concurrency: bool = True
    """False for a trigger on a queue's running or delayed jobs, whose target is often arbitrary."""
    framework: str | None = None
