"""The one encoder of users' values. A value gets its JSON form, or is refused with the path of the field.

docs/reference/values.md has the table of forms.
"""

import base64
import enum
import itertools
import math
from collections import OrderedDict
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from pydantic_core import PydanticSerializationError, from_json, to_json, to_jsonable_python

from oxherd_backends.contract import json_text, model_forms
from oxherd_backends.contract.consuming import Delivery
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.contract.field_paths import Unfit, first_unfit, half_a_pair
from oxherd_backends.contract.json_text import Flaw, Numeral
from oxherd_backends.contract.model_fields import SEQUENCES, is_model
from oxherd_backends.contract.model_forms import Use
from oxherd_backends.contract.read_back import INFINITY, SECRET, SECRETS

MAX_PAYLOAD_BYTES = 16 * 2**20
MAX_LEVELS = 255
_LEVELS_OF_A_MODEL = 202  # pydantic reads back no deeper JSON
_MOST_DIGITS = 4300  # Python reads no longer integer
_MOST_BITS = int(_MOST_DIGITS / math.log10(2))
_TOO_DEEP = f"it is nested more than {MAX_LEVELS} levels deep, or contains itself"
_WRITTEN_AS_THEY_ARE = frozenset((str, bool, type(None), UUID, Decimal, date, timedelta))
_NUMBERS = frozenset((int, float))
_LONG_LIST = 16


class Encoded:
    """A value that has been through `encode`. Later changes to `source` do not reach the backend."""

    __slots__ = ("json", "source")

    def __init__(self, json: bytes, source: object = None) -> None:
        self.json = json
        self.source = source

    def __reduce__(self) -> tuple[type["Encoded"], tuple[bytes]]:
        return Encoded, (self.json,)  # a child process sends the JSON alone


class _Digits:
    """Keeps a `Numeral` from `to_json`, which would round it, and refuses this class."""

    def __init__(self, numeral: Numeral) -> None:
        self.numeral = numeral


def _other_form(value: Any) -> Any:
    return value.numeral if isinstance(value, _Digits) else to_jsonable_python(value)


class _Converter:
    """Turns a value into one that `to_json` writes faithfully. Only what has to change is copied."""

    def __init__(self, whole: Use, part: Use) -> None:
        self._whole = whole
        self._part = part

    def written(self, value: Any) -> bytes:
        if type(value) is not dict and is_model(type(value)):
            value = model_forms.form_of(value, self.json_form, self._whole)
            if type(value) is bytes:
                return value
        converted = self.convert(value, MAX_LEVELS)
        try:
            return to_json(converted)
        except PydanticSerializationError:
            return _written_slowly(converted)

    def json_form(self, value: Any) -> Any:
        return to_jsonable_python(self.convert(value, MAX_LEVELS), fallback=_other_form)

    def convert(self, value: Any, levels: int) -> Any:
        if (kind := type(value)) in _WRITTEN_AS_THEY_ARE:
            return value
        if kind is not dict and kind is not list and kind is not tuple:
            return self._convert_other(value, levels)
        if _is_plain(value, levels):
            return value
        if levels <= 1:
            raise Unfit(_TOO_DEEP)
        copy: Any = self._with_text_keys(value) if kind is dict else list(value)
        for key, item in copy.items() if kind is dict else enumerate(copy):
            try:
                copy[key] = self.convert(item, levels - 1)
            except Unfit as unfit:
                raise unfit.under(key) from None
        return copy

    def _convert_other(self, value: Any, levels: int) -> Any:
        if is_model(type(value)):
            form = model_forms.form_of(value, self.json_form, self._part)
            if type(form) is not bytes:
                return self.convert(form, levels)
            return from_json(form) if levels > _LEVELS_OF_A_MODEL else self.convert(from_json(form), levels)
        match value:
            case enum.Enum():
                return self.convert(value.value, levels)
            case float():
                return self._convert_float(value)
            case int():
                if value.bit_length() > _MOST_BITS:
                    raise Unfit(f"the number has about {_MOST_DIGITS:,} digits or more")
                return value
            case datetime() | time():
                offset = value.utcoffset()  # `to_json` would round it to minutes
                return value.isoformat() if offset and offset.seconds % 60 else value
            case dict():
                pairs = value.items() if isinstance(value, OrderedDict) else dict.items(value)
                return self.convert(dict(pairs), levels)
            case Flaw():
                raise Unfit(value.cause)
            case str():
                return value
        if isinstance(value, (*SEQUENCES, set, frozenset, Iterator)):
            return self.convert(list(itertools.islice(value, MAX_PAYLOAD_BYTES // 2)), levels)
        if isinstance(value, SECRETS):
            raise Unfit(SECRET)
        try:
            return self.convert(to_jsonable_python(value), levels - 1)
        except UnicodeError:
            raise Unfit("it is not UTF-8 text: encode it first, as with base64") from None
        except PydanticSerializationError:
            raise Unfit(f"JSON has no form for the type {type(value).__name__}") from None

    def _convert_float(self, number: float) -> float | _Digits | None:
        if isinstance(number, Numeral):
            return _Digits(number)
        if math.isfinite(number):
            return number
        if math.isnan(number):
            return None
        raise Unfit(INFINITY)

    def _with_text_keys(self, mapping: dict[Any, Any]) -> dict[str, Any]:
        fields = {}
        for key, item in mapping.items():
            form = key if type(key) is str else self.json_form(key)
            if form is None or isinstance(form, list | dict):
                if self._part is not Use.REPORT or isinstance(form, dict):
                    raise Unfit("a key cannot be None, NaN or a collection")
                # Counts by group have such keys, which must not fail a job that has done its work.
                [form] = to_jsonable_python({None if form is None else key: 0})
            if (text := form if isinstance(form, str) else to_json(form).decode()) in fields:
                raise Unfit("two keys have this text", text)
            fields[text] = item
        return fields


def _is_plain(container: Any, levels: int) -> bool:
    """Whether a dict, list or tuple needs no conversion. Most of the encoder's time goes here."""
    if levels <= 1:
        return not container
    if type(container) is dict:
        for key in container:
            if type(key) is not str:
                return False
        container = container.values()
    elif len(container) > _LONG_LIST and type(container[0]) in _NUMBERS and _are_plain_numbers(container):
        return True
    for item in container:
        if (kind := type(item)) is str:
            continue
        if kind is int:
            if item.bit_length() > _MOST_BITS:
                return False
        elif kind is float:
            if item - item != 0.0:  # infinity or NaN
                return False
        elif kind is dict or kind is list or kind is tuple:
            if not _is_plain(item, levels - 1):
                return False
        elif kind not in _WRITTEN_AS_THEY_ARE and not (kind is datetime and item.tzinfo in (None, UTC)):
            return False
    return True


def _are_plain_numbers(items: list[Any] | tuple[Any, ...]) -> bool:
    try:
        return _NUMBERS.issuperset(map(type, items)) and math.isfinite(sum(items, 0.0))
    except OverflowError:
        return False


_DATA, _REPORTS = _Converter(Use.DATA, Use.PART), _Converter(Use.REPORT, Use.REPORT)
json_form = _DATA.json_form
"""A value in JSON's own types. Raises `Unfit`."""


def _written_slowly(converted: Any) -> bytes:
    """For the rare value that `to_json` refuses."""
    if unfit := first_unfit(converted, half_a_pair):
        raise unfit
    return json_text.write(converted, compact=True, default=_other_form).encode()


def encode(value: object, field: str, *, is_report: bool = False) -> bytes:
    """Raises `InvalidJob`, and nothing else.

    A report, which is a result or progress, tells of work that is done. Less is refused there.
    """
    if type(value) is Encoded:
        return value.json
    try:
        payload = (_REPORTS if is_report else _DATA).written(value)
    except Unfit as unfit:
        raise refusal(unfit, field) from None
    except Exception as error:  # from the user's own code, such as a generator
        cause = _TOO_DEEP if isinstance(error, RecursionError) else f"it raised {type(error).__name__}"
        raise refusal(Unfit(cause), field) from error
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise InvalidJob(f"{field} takes {len(payload):,} bytes, and the limit is 16 MiB")
    return payload


def frozen(data: object, field: str) -> Encoded | bytes:
    """A job's data as it is now. Bytes stay as they are, since a broker sends them so."""
    return data if isinstance(data, (bytes, Encoded)) else Encoded(encode(data, field), data)


def refusal(unfit: Unfit, field: str) -> InvalidJob:
    return InvalidJob(f"{unfit.place(field)} cannot be written as JSON: {unfit.cause}")


def for_people(stored: str | None) -> Any:
    """Decode stored JSON. Malformed JSON is returned as text, so that a broken job can be inspected."""
    try:
        return None if stored is None else json_text.read_stored(stored)
    except (ValueError, RecursionError):
        return stored


def data_to_pass_on(delivery: Delivery) -> Any:
    """A job's data as a JSON value whose numbers have all their digits. Raises as `Delivery.data` does."""
    data, body = delivery.data(), delivery.body
    if isinstance(data, dict | list | float):
        return json_text.read_stored(body if isinstance(body, str) else body.decode())
    return as_json_value(data)


def as_json_value(data: Any) -> Any:
    """Return a job's data as a JSON value. Bytes become an object with a `base64` field."""
    return {"base64": base64.b64encode(data).decode()} if isinstance(data, bytes) else data
