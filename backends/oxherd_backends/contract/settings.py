"""How to reach one queue server. The operator hands this to pods as JSON in OXHERD_SETTINGS.

Credentials are not in it. It names the files that hold them, and drivers read those at each
connect, so a corrected or rotated Secret needs no restart.
"""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import Field, ValidationError

from oxherd_backends.contract.errors import InvalidSettings, SecretMissing
from oxherd_backends.contract.options import JobDefaults
from oxherd_backends.helpers.durations import Duration
from oxherd_backends.helpers.model import Model, explain

SETTINGS_VARIABLE = "OXHERD_SETTINGS"
SecretName = Literal["url", "username", "password", "ca", "cert", "key"]
Options = TypeVar("Options", bound=Model)


class BackendSettings(Model):
    """A backend's own block in a QueueServer. Its module imports no client library."""

    standard_port: ClassVar[int]
    tls_schemes: ClassVar[tuple[str, ...]] = ()

    def default_port(self) -> int:
        return self.standard_port

    def port_of(self, scheme: str) -> int:
        """The default port, for a backend whose URL picks the kind of server."""
        return self.default_port()

    def requires_tls(self, scheme: str, query: dict[str, str]) -> bool:
        """Whether a URL asks for TLS by itself."""
        return scheme in self.tls_schemes

    def environment(self) -> dict[str, str | None]:
        """The environment variables for a user's own consumer, without their OXHERD_ prefix."""
        return {}


class DeliveryRules(Model):
    """How a broker delivers the messages of a queue."""

    retry_limit: Annotated[int, Field(ge=0, le=99)] | None = None
    """A message that has failed this many retries goes to the dead-letter queue. Default: 4."""
    retry_delay: Duration | None = None
    """The wait before a retry by one of Oxherd's handlers. Default: 1s, doubled at each retry up to 3m."""
    visibility_timeout: Duration | None = None
    """How soon the message of a dead worker is delivered again. Running jobs extend it. Default: 30s."""
    provision: bool | None = None
    """False leaves the queue, its retries and its dead letters to whoever owns it. Default: true."""


class SecretFile(Model):
    path: Path
    missing: str | None = None
    """What to tell people when the file is absent, such as the Secret and field that it comes from."""


class ServerSettings(Model):
    backend: str = "redis"
    url: str | None = Field(default=None, repr=False)
    """Used unless `secrets` has a `url`."""
    secrets: dict[SecretName, SecretFile] = Field(default_factory=dict)
    tls: bool = False
    """Use TLS whatever the URL says."""
    tls_server_name: str | None = None
    tls_insecure_skip_verify: bool = False
    """Accept any certificate from the backend. Identity providers are still verified."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The backend's own settings, as in the QueueServer's `spec.<backend>`."""
    defaults: JobDefaults = Field(default_factory=JobDefaults)
    queues: dict[str, DeliveryRules] = Field(default_factory=dict)
    failure_queue: str | None = None
    """Where a worker sends a notice of each job that it dead-letters. BullMQ has a relay instead."""

    def backend_options(self, model: type[Options]) -> Options:
        try:
            return model.model_validate(self.options)
        except ValidationError as error:
            raise InvalidSettings(explain(error, self.backend)) from None

    def secret_path(self, name: SecretName) -> Path | None:
        secret = self.secrets.get(name)
        if secret is None:
            return None
        if not secret.path.is_file():
            raise SecretMissing(secret.missing or f"the {name} file {secret.path} does not exist")
        return secret.path

    def secret(self, name: SecretName) -> str | None:
        path = self.secret_path(name)
        # `echo` and editors end a value with a line break that is no part of it.
        return path.read_text(encoding="utf-8").rstrip("\r\n") if path else None
