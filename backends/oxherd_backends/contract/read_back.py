"""Finding what a model's JSON has lost or changed."""

import contextlib
import math
from collections.abc import Callable
from datetime import datetime, time, timedelta
from typing import Any

from pydantic import BaseModel, Secret, SecretBytes, SecretStr, TypeAdapter, ValidationError
from pydantic_core import to_json

from oxherd_backends.contract.field_paths import Unfit
from oxherd_backends.contract.model_fields import (
    SCALARS,
    SEQUENCES,
    dumped_by_name,
    excluded_fields,
    expanded,
    fields_of,
    is_model,
    leaves_of,
    per_type,
    schemas_in,
    unwrapped,
)

SECRETS = (SecretStr, SecretBytes, Secret)
SECRET = "it is a secret field, which would arrive as asterisks: pass a reference to it"
INFINITY = "JSON has no infinity: use None or text"
_LEFT_OUT = "its model leaves it out, as an excluded field or one of a subclass"
_CHANGED = "its model would read it back as another value: change the model, or send its model_dump()"
_MAY_BE_ROUNDED = (datetime, time, timedelta, float)

Convert = Callable[[Any], Any]
"""Gives the JSON form of a value, or raises `Unfit`."""


class Unreadable(Unfit):
    """The type refuses the JSON. A typed handler would fail with a reason, and get no wrong value."""


def _has_no_value_of_its_own(model: Any, name: str) -> bool:
    fields = fields_of(model)
    value, was_set = fields.get(name), name in getattr(model, "model_fields_set", fields)
    if not (was_set or is_model(type(value)) or isinstance(value, (*SEQUENCES, dict, set))):
        return True  # a default that cannot have been changed in place, such as a new id or a lock
    info = type(model).__pydantic_fields__[name]
    return bool(value == info.get_default(call_default_factory=True, validated_data=fields))


def _writes_itself(model: Any) -> bool:
    return bool(getattr(getattr(model, "__pydantic_decorators__", None), "model_serializers", None))


class _Comparison:
    """Finds the first part of a value that another value lacks, or has with another JSON form."""

    def __init__(self, convert: Convert, ignored: tuple[type, ...] = ()) -> None:
        self._convert = convert
        self._ignored = ignored

    def difference(self, sent: Any, read: Any) -> Unfit | None:
        sent, read = unwrapped(sent), unwrapped(read)
        if is_model(type(sent)):
            sent, read = self._fields(sent, read)
        if isinstance(sent, dict) and isinstance(read, dict):
            if not sent.keys() <= read.keys():
                try:
                    sent, read = self._with_text_keys(sent), self._with_text_keys(read)
                except Unfit as unfit:
                    return unfit
                if lost := [key for key in sent if key not in read]:
                    return Unfit(_LEFT_OUT, lost[0])
            pairs = [(key, item, read[key]) for key, item in sent.items()]
        elif isinstance(sent, SEQUENCES) and isinstance(read, SEQUENCES) and len(sent) == len(read):
            pairs = list(zip(range(len(sent)), sent, read, strict=True))
        else:
            return None if isinstance(sent, self._ignored) else self._difference_of_leaves(sent, read)
        for key, item, other in pairs:
            if type(item) is type(other) and type(item) in SCALARS and item == other:
                continue
            if found := self.difference(item, other):
                return found.under(key)
        return None

    def _with_text_keys(self, mapping: dict[Any, Any]) -> dict[str, Any]:
        return dict(zip(self._convert(dict.fromkeys(mapping)), mapping.values(), strict=True))

    def _fields(self, model: Any, read: Any) -> tuple[Any, Any]:
        return (self._needed_fields(model), fields_of(read)) if is_model(type(read)) else (model, read)

    def _needed_fields(self, model: Any) -> dict[str, Any]:
        fields = fields_of(model)
        spared = [name for name in excluded_fields(type(model)) if self._may_be_left_out(model, name)]
        return {name: item for name, item in fields.items() if name not in spared} if spared else fields

    def _may_be_left_out(self, model: Any, name: str) -> bool:
        return _has_no_value_of_its_own(model, name)

    def _difference_of_leaves(self, sent: Any, read: Any) -> Unfit | None:
        kind: Any = type(sent)
        is_same_type = kind is type(read)
        try:
            if sent == read or (is_same_type and kind.__eq__ is object.__eq__):
                return None
        except (ValueError, ArithmeticError):  # an array has no single answer
            if is_same_type:
                return None
        try:
            if hasattr(sent, "__next__"):
                return None  # writing it has used it up
            # A date in a field of any type is read back as text, which is its JSON form.
            if isinstance(sent, set | frozenset) and isinstance(read, list):
                is_same = sorted(map(to_json, self._convert(sent))) == sorted(map(to_json, read))
            else:
                is_same = self._convert(sent) == self._convert(read)
            return None if is_same else Unfit(_CHANGED)
        except Unfit as unfit:
            return unfit


class _LossSearch(_Comparison):
    """Compares a value with what is dumped of it. Its serializers may give a field any form."""

    def __init__(self, convert: Convert, is_report: bool) -> None:
        super().__init__(convert)
        self._is_report = is_report

    def _fields(self, model: Any, read: Any) -> tuple[Any, Any]:
        return model if _writes_itself(model) else self._needed_fields(model), read

    def _may_be_left_out(self, model: Any, name: str) -> bool:
        return self._is_report or super()._may_be_left_out(model, name)

    def _difference_of_leaves(self, sent: Any, read: Any) -> Unfit | None:
        for leaf in leaves_of(sent):
            if isinstance(leaf, SECRETS) and str(leaf) and str(leaf) in leaves_of(read):
                return Unfit(SECRET)
            if isinstance(leaf, float) and math.isinf(leaf) and None in leaves_of(read):
                return Unfit(INFINITY)
        return None


def difference(sent: Any, read: Any, convert: Convert) -> Unfit | None:
    return _Comparison(convert).difference(sent, read)


def loss_in(dumped: Any, model: Any, convert: Convert, is_report: bool) -> Unfit | None:
    """The first field that a dump by name lacks. A report may lack the fields that its model excludes."""
    return _LossSearch(convert, is_report).difference(model, dumped)


@per_type
def _compares_every_field(adapter: TypeAdapter[Any]) -> bool:
    """Whether `==` can be trusted. A class of the user's may compare only an id."""
    kinds = (each["cls"] for each in schemas_in(adapter.core_schema) if isinstance(each.get("cls"), type))
    return all(kind.__eq__ is BaseModel.__eq__ for kind in kinds if is_model(kind))


def _is_as_declared(adapter: TypeAdapter[Any], text: bytes, sent: Any, read: Any, convert: Convert) -> bool:
    """Whether `read` differs only in what the type asks for."""

    def differs_only_in(*kinds: type) -> bool:
        return not _Comparison(convert, kinds).difference(sent, read)

    if differs_only_in(*_MAY_BE_ROUNDED) and dumped_by_name(adapter, sent) == dumped_by_name(adapter, read):
        return True  # a serializer rounds them
    if differs_only_in(datetime) and difference(read, adapter.validate_json(text), convert):
        return True  # a validator stamps the time of each reading
    if not differs_only_in(object):
        return False  # a field is missing
    # Pydantic validates no default and no assignment, so reading may be the first time that a field is
    # normalised. A validator that changes it again each time would corrupt it.
    with contextlib.suppress(Exception):
        return not any(
            difference(adapter.validate_python(expanded(each), by_alias=False, by_name=True), read, convert)
            for each in (sent, read)
        )
    return False


def reading_problem(
    adapter: TypeAdapter[Any], text: bytes, sent: Any, convert: Convert, *, exactly: bool = False
) -> Unfit | None:
    """Why a type does not read `text` as `sent`. Unless `exactly`, the type may normalise or round it."""
    try:
        read = adapter.validate_json(text)
        try:
            if _compares_every_field(adapter) and read == sent:
                return None
        except (ValueError, ArithmeticError):  # as when a field is an array
            pass
        problem = difference(sent, read, convert)
        if problem and not exactly and _is_as_declared(adapter, text, sent, read, convert):
            return None
        return problem
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        return Unreadable(f"its model could not read it back: {first['msg']}", *first["loc"])
    except Exception as error:  # from a validator of the user's
        return Unreadable(f"its model could not read it back: {type(error).__name__}")
