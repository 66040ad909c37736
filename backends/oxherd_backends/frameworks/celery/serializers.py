"""The bodies of Celery's messages, in the serializers that applications choose."""

import io
import json
import pickle
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgpack

from oxherd_backends.frameworks.celery.settings import Serializer

_JSON, _MSGPACK, _PICKLE = "application/json", "application/x-msgpack", "application/x-python-serialize"


@dataclass(frozen=True)
class Body:
    content: bytes
    content_type: str

    @property
    def content_encoding(self) -> str:
        return "utf-8" if self.content_type == _JSON else "binary"


class _Inert(dict[Any, Any]):
    """What a pickled object becomes. It keeps the items of a mapping, such as a `Counter`, and no more."""

    def __init__(self, *arguments: object, **_: object) -> None:
        super().__init__(arguments[0] if arguments and isinstance(arguments[0], dict) else {})

    def _ignore(self, *_: object) -> None:
        pass

    __setstate__ = __call__ = append = extend = add = _ignore
    __hash__ = object.__hash__  # type: ignore[assignment]


class _InertUnpickler(pickle.Unpickler):
    """Imports nothing. A pickle cannot reach the classes and functions that it names, so it runs no code."""

    @cached_property
    def _stand_in(self) -> type:
        return type("Inert", (_Inert,), {})  # this pickle's own, so that it can change nothing for the next

    def find_class(self, module: str, name: str) -> type:
        return self._stand_in


def serialize(value: object, serializer: Serializer) -> Body:
    if serializer == "msgpack":
        return Body(msgpack.packb(value), _MSGPACK)
    if serializer == "pickle":
        return Body(pickle.dumps(value, protocol=4), _PICKLE)
    return Body(json.dumps(value).encode(), _JSON)


def deserialize(body: Body) -> Any:
    """Return None for a body that cannot be read."""
    try:
        if body.content_type == _MSGPACK:
            return msgpack.unpackb(body.content, strict_map_key=False)
        if body.content_type == _PICKLE:
            return _InertUnpickler(io.BytesIO(body.content)).load()
        return json.loads(body.content)
    except Exception:  # a malformed pickle can raise nearly anything
        return None
