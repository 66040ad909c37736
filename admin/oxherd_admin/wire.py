"""How calls travel: as MessagePack, each message after its length, with one connection for each caller.

A message is `[number of the call, verb, value]`. The first, numbered 0, opens the session. Values are rebuilt
from the annotations of the call, so a message never names a class or a module. This is not HTTP, so a web
page cannot use a port that is forwarded to the user's machine: its request reads as a length that is refused.
"""

import asyncio
import dataclasses
import enum
import functools
import inspect
import typing
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from typing import Any

import msgpack
from pydantic import BaseModel, TypeAdapter, ValidationError

from oxherd_admin.calls import CALLS, Denied
from oxherd_backends.contract import errors
from oxherd_backends.contract.jobs import FlowInDoubt, JobRef
from oxherd_backends.contract.json_text import Numeral
from oxherd_backends.contract.payloads import Encoded
from oxherd_backends.helpers.model import explain

LARGEST_REQUEST = 64 * 2**20
SAME_RELEASE = "use the same release of Oxherd as the operator"
_LENGTH_BYTES = 4
_TEXT_ERRORS = "surrogatepass"  # JSON can hold half of a surrogate pair
_NUMERAL, _LONG_INTEGER, _ENCODED = range(3)
_EXTENSIONS: dict[int, Callable[[bytes], object]] = {
    _NUMERAL: lambda digits: Numeral(digits.decode()),
    _LONG_INTEGER: lambda digits: int(digits, 16),
    _ENCODED: Encoded,
}
_ERRORS: dict[str, type[Exception]] = {
    kind.__name__: kind
    for kind in (*vars(errors).values(), Denied, FlowInDoubt, UnicodeEncodeError)
    if isinstance(kind, type) and issubclass(kind, Exception)
}


class Verb(enum.StrEnum):
    CALL = "call"
    MORE = "more"
    """The caller has taken one item of a stream."""
    STOP = "stop"
    ITEM = "item"
    RESULT = "result"
    ERROR = "error"


def _plain(value: Any) -> Any:
    match value:
        case enum.Enum():
            return value.value
        case Numeral():
            return msgpack.ExtType(_NUMERAL, value.digits.encode())
        case int():
            return msgpack.ExtType(_LONG_INTEGER, b"%x" % value)
        case Encoded():
            return msgpack.ExtType(_ENCODED, value.json)
        case BaseModel():
            return value.model_dump(exclude_none=True)
        case Mapping():
            return dict(value)
        case tuple() | set():
            return list(value)
    if dataclasses.is_dataclass(value):
        return vars(value)
    raise TypeError(f"a {type(value).__name__} cannot be sent")


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    def post(self, number: int, verb: Verb, value: object = None) -> None:
        body = msgpack.packb(
            [number, verb, value], default=_plain, strict_types=True, unicode_errors=_TEXT_ERRORS
        )
        if verb is Verb.CALL and len(body) > LARGEST_REQUEST:
            raise errors.InvalidJob("one call through a scheduler pod may have 64 MiB at most")
        if not self._writer.is_closing():
            self._writer.write(len(body).to_bytes(_LENGTH_BYTES) + body)

    async def drain(self) -> None:
        """Wait while the other side is slow to read."""
        await self._writer.drain()

    async def receive(self, largest: int | None = None) -> tuple[int, Verb, Any]:
        """Raises `ConnectionError` once the connection has ended, or has carried something else."""
        try:
            length = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
            if largest and length > largest:
                raise ValueError("the message is too long")
            number, verb, value = msgpack.unpackb(
                await self._reader.readexactly(length),
                ext_hook=lambda code, data: _EXTENSIONS[code](data),
                unicode_errors=_TEXT_ERRORS,
            )
            return int(number), Verb(verb), value
        except (OSError, EOFError, ValueError, TypeError, KeyError, OverflowError) as error:
            raise ConnectionError from error

    def close(self) -> None:
        """What the other side has not read is dropped, since it may never read it."""
        if not self._writer.is_closing():
            self._writer.transport.abort()


class Shape:
    """What the annotations of a call say of its values."""

    def __init__(self, name: str) -> None:
        method = CALLS[name].method
        self._signature = inspect.signature(method)
        self._kinds = typing.get_type_hints(method, include_extras=True)
        returned = self._kinds.pop("return")
        self.is_stream = typing.get_origin(returned) in (AsyncGenerator, AsyncIterator)
        self._answer = typing.get_args(returned)[0] if self.is_stream else returned

    def named(self, *values: object, **keywords: object) -> dict[str, Any]:
        """Raises `TypeError` as the method would."""
        given = self._signature.bind(None, *values, **keywords).arguments
        return {name: value for name, value in given.items() if name in self._kinds}

    def argument(self, name: str, value: object) -> Any:
        return _adapter(self._kinds[name]).validate_python(value)

    def answer(self, value: object) -> Any:
        try:
            return _adapter(self._answer).validate_python(value)
        except ValidationError as error:
            cause = explain(error)
            raise errors.BackendError(
                f"cannot read the scheduler pod's answer ({cause}): {SAME_RELEASE}"
            ) from None


shape_of = functools.cache(Shape)


@functools.cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def describe_error(error: Exception) -> list[Any]:
    """A driver's own error arrives as the nearest class of the contract."""
    kind = next((each for each in type(error).__mro__ if each in _ERRORS.values()), None)
    if kind is None:  # its text could hold a credential
        return describe_error(
            errors.BackendError(f"the scheduler pod failed with {type(error).__name__}: see its log")
        )
    arguments = error.args if isinstance(error, UnicodeEncodeError) else [str(error)]
    return [kind.__name__, arguments, error.root if isinstance(error, FlowInDoubt) else None]


def rebuild_error(name: str, arguments: list[Any], root: dict[str, str] | None) -> Exception:
    if root:
        return FlowInDoubt(arguments[0], JobRef(**root))
    kind = _ERRORS.get(name, errors.BackendError)
    # The constructor of a class such as `QueueMissing` would wrap the finished message again.
    return kind.__new__(kind, *arguments) if issubclass(kind, errors.BackendError) else kind(*arguments)
