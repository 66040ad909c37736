"""A trigger's parameters: from its metadata, its authentication, or the workload's variables."""

import math
import re
from collections.abc import Callable, Iterator
from functools import partial

from oxherd_api.limits import MOST_CONCURRENCY
from oxherd_cli.keda.clues import Clues
from oxherd_cli.keda.fields import Fields, check_rendered, parse_flag
from oxherd_cli.keda.notes import Notes, Unconvertible
from oxherd_cli.keda.sources import AUTHENTICATION_KINDS, NotFound
from oxherd_cli.keda.values import InSecret, Unknown, Value

_STORES = ("hashiCorpVault", "azureKeyVault", "gcpSecretManager", "awsSecretManager")
# KEDA reads a parameter from the metadata, the authentication and a variable, in that order. These differ.
_AUTHENTICATION_FIRST = ("postgresql", "nats-jetstream")
_AUTHENTICATION_LAST = {"redis": ("host", "hosts", "port", "ports", "username", "password")}


class Trigger:
    def __init__(self, fields: Fields, clues: Clues) -> None:
        self.fields = fields
        self.metadata = fields.child("metadata")
        self.type = fields.required("type")
        self.clues = clues
        self.workload = clues.workload
        self.notes = Notes()
        self.identity = Fields({})
        """The authentication's `podIdentity`."""
        self._authentication = Fields({})
        self._authentication_name = ""
        self._missing_authentication: Unknown | None = None
        self._parameters: dict[str, Callable[[], Value]] = {}
        self._asked: set[str] = set()
        fields.skip("name")
        self._read_authentication(fields.child("authenticationRef"))

    def value(self, *names: str) -> Value | None:
        """A parameter with any of these names. It may hold a password."""
        given = dict(self._given(names))
        if not given:
            return None
        place = next((place for place, value in given.items() if not isinstance(value, Unknown)), None)
        place = place or next(iter(given))
        for other in (other for other, value in given.items() if value != given[place]):
            self.notes.dropped(other, f"{place} is used in its place")
        return given[place] or None

    def credential(self, *names: str) -> Value | None:
        """As `value`, but a Secret wins over text, which is often a variable's name and no password."""
        in_secrets = [value for _, value in self._given(names) if isinstance(value, InSecret)]
        return in_secrets[0] if in_secrets else self.value(*names)

    def address(self, *names: str) -> Value:
        """A parameter that the trigger must have, but that can be put into a Secret later."""
        if (value := self.value(*names) or self._missing_authentication) is None:
            raise Unconvertible(f"{self.metadata.at(names[0])} is missing")
        if isinstance(value, str) and re.fullmatch(r"[A-Z]+(_[A-Z]+)+", value):
            self.notes.check("it is taken to be the name of a variable", field=self.metadata.at(names[0]))
            return self.workload.variable(value, self.notes) or Unknown(f"variable {value}, which is empty")
        return value

    def text(self, *names: str) -> str | None:
        """A parameter that a manifest must spell out."""
        value = self.value(*names)
        if isinstance(value, InSecret):
            raise Unconvertible(
                f"{names[0]} is {value}, which is not read. Write it in the trigger's metadata"
            )
        if isinstance(value, Unknown):
            raise Unconvertible(f"{names[0]} is {value}, and its value is not in the input")
        return value and check_rendered(self.metadata.at(names[0]), value)

    def required(self, *names: str) -> str:
        if (text := self.text(*names)) is None:
            raise Unconvertible(f"{self.metadata.at(names[0])} is missing")
        return text

    def uses_tls(self, *names: str) -> bool:
        value = self.value(*names)
        if isinstance(value, InSecret | Unknown):
            self.notes.check(f"TLS is taken to be on. If it is off in {value}, remove connection.tls")
            return True
        return value is not None and parse_flag(self.metadata.at(names[0]), value)

    def jobs_per_pod(self, *names: str, default: int | None = None) -> int | None:
        """The trigger's target, as a Worker's `concurrency`."""
        name = next((name for name in names if name in self.metadata), names[0])
        text = self.metadata.text(name)
        if text is not None and not (re.fullmatch(r"[0-9]{0,18}\.?[0-9]{1,18}", text) and float(text)):
            raise Unconvertible(f"{self.metadata.at(name)} must be a number above 0")
        if (target := default if text is None else float(text)) is None:
            return None
        jobs = min(math.ceil(target), MOST_CONCURRENCY)
        if jobs != target:
            self.notes.check(
                f"concurrency is a whole number up to {MOST_CONCURRENCY}", field=self.metadata.at(name)
            )
        return jobs

    def drop_unless(self, name: str, harmless: str, reason: str) -> None:
        """Report a field, unless its value asks for what Oxherd does anyway."""
        if (self.metadata.raw(name) or harmless).lower() != harmless:
            self.notes.dropped(self.metadata.at(name), reason)

    def drop_mode(self, reason: str) -> None:
        """Report a mode that measures something other than the queue's length, with its target."""
        self.metadata.skip("value")
        for name in ("mode", "value"):
            self.notes.dropped(self.metadata.at(name), reason)

    def refuse_patterns(self) -> None:
        if self.metadata.flag("useRegex"):
            raise Unconvertible("useRegex matches queues by a pattern, and a Worker names each of its queues")

    def unread(self) -> Iterator[str]:
        yield from self.fields.unread()
        yield from self._authentication.unread()
        yield from (self._place_of(name) for name in self._parameters if name not in self._asked)

    def _given(self, names: tuple[str, ...]) -> Iterator[tuple[str, Value]]:
        self._asked.update(names)
        for name in names:
            written: list[tuple[str, Value]] = []
            if text := self.metadata.raw(name):
                written.append((self.metadata.at(name), text))
            position = 0 if self.type in _AUTHENTICATION_FIRST else len(written)
            if variable := self.metadata.raw(field := f"{name}FromEnv"):
                written.append((self.metadata.at(field), self.workload.variable(variable, self.notes)))
            if name in _AUTHENTICATION_LAST.get(self.type.partition("-")[0], ()):
                position = len(written)
            if name in self._parameters:
                written.insert(position, (self._place_of(name), self._parameters[name]()))
            yield from written

    def _place_of(self, parameter: str) -> str:
        return f"parameter {parameter} of {self._authentication_name}"

    def _read_authentication(self, reference: Fields) -> None:
        if "name" not in reference:
            return
        kind, name = reference.text("kind") or "TriggerAuthentication", reference.object_name("name")
        if kind not in AUTHENTICATION_KINDS:
            raise Unconvertible(f"{reference.at('kind')} is not one of KEDA's two kinds of authentication")
        self._authentication_name = f"{kind} {name}"
        if isinstance(spec := self.workload.neighbours.find(kind, "keda.sh", name, "spec"), NotFound):
            self._missing_authentication = Unknown(f"what {kind} {name} gives")
            self.notes.to_do(
                f"{kind} {name} {spec}, so the connection lacks its credentials. Run again with it"
            )
            return
        self._authentication, self.identity = spec, spec.child("podIdentity")
        if (provider := self.identity.text("provider")) not in (None, "none"):
            self.notes.to_do(
                f"{kind} {name} uses the pod identity {provider}. In the QueueServer's schedulerTemplate, "
                "set a serviceAccountName that has this identity"
            )
        self._parameters = dict(self._read_parameters(is_shared=kind.startswith("Cluster")))

    def _read_parameters(self, is_shared: bool) -> Iterator[tuple[str, Callable[[], Value]]]:
        """Values are looked up when they are asked for. As in KEDA, a later source wins."""
        spec = self._authentication
        for each in spec.children("env"):
            variable, container = each.required("name"), each.raw("containerName")
            yield each.required("parameter"), partial(self.workload.variable, variable, self.notes, container)
        for each in spec.children("configMapTargetRef"):
            place = f"key {each.required('key')} of ConfigMap {each.required('name')} in KEDA's namespace"
            look_up = partial(self.workload.neighbours.config_value, each)
            yield each.required("parameter"), partial(Unknown, place) if is_shared else look_up
        for each in spec.children("secretTargetRef"):
            yield each.required("parameter"), partial(self._in_secret, InSecret.named_by(each), is_shared)
        for store in _STORES:
            for each in spec.child(store).children("secrets"):
                name = each.required("parameter")
                yield name, partial(Unknown, f"{self._place_of(name)}, from {store}")
        spec.skip(*_STORES)

    def _in_secret(self, secret: InSecret, is_shared: bool) -> InSecret:
        if is_shared:
            self.notes.to_do(
                f"copy Secret {secret.name} from KEDA's namespace into this one",
                field=self._authentication_name,
            )
        return secret
