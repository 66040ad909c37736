"""A parameter's value is text, a key of a Secret, or something that this command cannot see."""

from dataclasses import dataclass

from oxherd_api.queue_server import SecretKey
from oxherd_cli.keda.fields import Fields, refused_fields
from oxherd_cli.keda.notes import Unconvertible


@dataclass(frozen=True)
class InSecret:
    name: str
    key: str

    @classmethod
    def named_by(cls, reference: Fields) -> "InSecret":
        if "key" in refused_fields(SecretKey, key=(key := reference.required("key"))):
            raise Unconvertible(f"{reference.at('key')} is not the name of a Secret's key")
        return cls(reference.object_name("name"), key)

    def __str__(self) -> str:
        return f"key {self.key} of Secret {self.name}"


@dataclass(frozen=True)
class Unknown:
    place: str

    def __str__(self) -> str:
        return self.place


Value = str | InSecret | Unknown
