"""Writing a pydantic model or a dataclass so that its own class reads it back.

A model's usual JSON does not ensure that. It masks secrets, leaves out excluded fields and those of a
subclass, and may use other keys than the class reads.
"""

import contextlib
import dataclasses
from collections import deque
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, TypeVar, cast

from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    RootModel,
    Secret,
    SecretBytes,
    SecretStr,
    TypeAdapter,
    ValidationError,
)
from pydantic_core import to_json

from oxherd_backends.contract.field_paths import Unfit, first_unfit, half_a_pair

SECRETS = (SecretStr, SecretBytes, Secret)
SECRET = "it is a secret field, which would arrive as asterisks: pass a reference to it"
SEQUENCES = (list, tuple, deque)
SCALARS = frozenset((str, int, float, bool, type(None)))
_MASK = "**********"
_LEFT_OUT = "its model leaves it out, as an excluded field or one of a subclass"
_CHANGED = "its model would read it back as another value"

Convert = Callable[[Any], Any]
"""Gives the JSON form of a value, or raises `Unfit`."""
Cached = TypeVar("Cached", bound=Callable[..., Any])
KeyPath = tuple[str | int, ...]


def per_type(function: Cached) -> Cached:
    """`lru_cache`, whose own annotations take no class for an argument."""
    return cast(Cached, lru_cache(maxsize=4096)(function))


@per_type
def is_model(kind: type) -> bool:
    return issubclass(kind, BaseModel) or dataclasses.is_dataclass(kind)


def unwrapped(value: Any) -> Any:
    while isinstance(value, RootModel):
        value = value.root
    return value


def fields_of(model: Any) -> dict[str, Any]:
    if isinstance(model, BaseModel):
        known, values = model.__pydantic_fields__, model.__dict__
        if len(values) != len(known):  # a cached property is stored beside the fields
            values = {name: value for name, value in values.items() if name in known}
        return values | extra if (extra := model.__pydantic_extra__) else values
    return {field.name: getattr(model, field.name, None) for field in dataclasses.fields(model)}


@per_type
def keys_read(kind: type, name: str) -> tuple[KeyPath, ...]:
    """Where in an object a class looks for one of its fields, in that order."""
    alias = getattr(getattr(kind, "__pydantic_fields__", {}).get(name), "validation_alias", None)
    config = getattr(kind, "model_config", None) or getattr(kind, "__pydantic_config__", {})
    if alias is None or config.get("validate_by_alias") is False:
        return ((name,),)
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    if config.get("validate_by_name") or config.get("populate_by_name"):
        choices = [*choices, name]
    return tuple(tuple(each.path) if isinstance(each, AliasPath) else (each,) for each in choices)


def with_item(container: Any, path: KeyPath, item: Any) -> Any:
    """A copy of a JSON value that has `item` at `path`."""
    if not path:
        return item
    key, rest = path[0], path[1:]
    if isinstance(key, str):
        fields = container if isinstance(container, dict) else {}
        return fields | {key: with_item(fields.get(key), rest, item)}
    items = list(container) if isinstance(container, list) else []
    items += [None] * (max(key + 1, -key) - len(items))
    items[key] = with_item(items[key], rest, item)
    return items


def dumped_by_name(adapter: TypeAdapter[Any], value: Any) -> Any:
    return adapter.dump_python(value, mode="json", by_alias=False, round_trip=True, warnings=False)


def under_keys_read(value: Any, dumped: Any) -> Any:
    """Move each field of `dumped_by_name` to where its class looks for it."""
    if not isinstance(dumped, dict | list):
        return dumped
    if is_model(kind := type(value := unwrapped(value))) and isinstance(dumped, dict):
        fields = fields_of(value)
        moved: dict[str | int, Any] = {}
        for name, item in dumped.items():
            head, *rest = keys_read(kind, name)[0]
            moved[head] = with_item(moved.get(head), tuple(rest), under_keys_read(fields.get(name), item))
        return moved
    if isinstance(value, dict) and isinstance(dumped, dict) and len(value) == len(dumped):
        return dict(zip(dumped, map(under_keys_read, value.values(), dumped.values()), strict=True))
    if isinstance(value, (*SEQUENCES, set, frozenset)) and isinstance(dumped, list):
        return list(map(under_keys_read, value, dumped)) if len(value) == len(dumped) else dumped
    return dumped


def _overlaid(below: Any, above: Any) -> Any:
    if isinstance(below, dict) and isinstance(above, dict):
        return below | {key: _overlaid(below.get(key), item) for key, item in above.items()}
    if isinstance(below, list) and isinstance(above, list) and len(below) == len(above):
        return list(map(_overlaid, below, above))
    return above


def _expanded(value: Any) -> Any:
    """The value with its models as dicts, whatever their aliases and serializers say."""
    if is_model(type(value := unwrapped(value))):
        value = fields_of(value)
    if isinstance(value, dict):
        return {key: _expanded(item) for key, item in value.items()}
    return list(map(_expanded, value)) if isinstance(value, SEQUENCES) else value


def difference(sent: Any, read: Any, convert: Convert, *, losses_only: bool = False) -> Unfit | None:
    """The first part of `sent` that `read` lacks, or has with another JSON form."""
    if type(sent) in SCALARS and type(read) is type(sent) and sent == read:
        return None
    sent, read = unwrapped(sent), unwrapped(read)
    if is_model(type(sent)) and is_model(type(read)):
        sent, read = fields_of(sent), fields_of(read)
    elif is_model(type(sent)) and losses_only and not _writes_itself(sent):
        sent = _without_excluded_defaults(sent)
    if isinstance(sent, dict) and isinstance(read, dict):
        if sent.keys() != read.keys():
            try:
                sent, read = (
                    dict(zip(convert(dict.fromkeys(d)), d.values(), strict=True)) for d in (sent, read)
                )
            except Unfit as unfit:
                return unfit
            if lost := [key for key in sent if key not in read]:
                return Unfit(_LEFT_OUT, lost[0])
        pairs = [(key, item, read[key]) for key, item in sent.items()]
    elif isinstance(sent, SEQUENCES) and isinstance(read, SEQUENCES) and len(sent) == len(read):
        pairs = list(zip(range(len(sent)), sent, read, strict=True))
    elif losses_only and not (isinstance(sent, float) and read is None):  # infinity is dumped as None
        return None
    else:
        return _difference_of_leaves(sent, read, convert)
    for key, item, other in pairs:
        if type(item) is type(other) and type(item) in SCALARS and item == other:
            continue
        if found := difference(item, other, convert, losses_only=losses_only):
            return found.under(key)
    return None


def _without_excluded_defaults(model: Any) -> dict[str, Any]:
    """An excluded field that has its default is not lost."""
    fields = dict(fields_of(model))
    for name, info in getattr(model, "__pydantic_fields__", {}).items():
        if info.exclude or getattr(info, "exclude_if", None):
            default = info.get_default(call_default_factory=True, validated_data=fields_of(model))
            if fields.get(name) == default:
                fields.pop(name, None)
    return fields


def _writes_itself(model: Any) -> bool:
    return bool(getattr(getattr(model, "__pydantic_decorators__", None), "model_serializers", None))


def _difference_of_leaves(sent: Any, read: Any, convert: Convert) -> Unfit | None:
    kind: Any = type(sent)
    is_same_type = kind is type(read)
    try:
        if sent == read or (is_same_type and kind.__eq__ is object.__eq__):
            return None
    except (ValueError, ArithmeticError):  # an array has no single answer
        if is_same_type:
            return None
    try:
        # A date in a field of any type is read back as text, which is its JSON form.
        if isinstance(sent, set | frozenset) and isinstance(read, list):
            is_same = sorted(map(to_json, convert(sent))) == sorted(map(to_json, read))
        else:
            is_same = convert(sent) == convert(read)
        return None if is_same else Unfit(_CHANGED)
    except Unfit as unfit:
        return unfit


def schemas_in(schema: Any) -> Iterator[dict[str, Any]]:
    """Each part of pydantic's schema of a type."""
    if isinstance(schema, dict):
        yield schema
    if isinstance(schema, dict | list | tuple):
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from schemas_in(part)


@per_type
def _compares_every_field(adapter: TypeAdapter[Any]) -> bool:
    """Whether `==` can be trusted. A class of the user's may compare only an id."""
    kinds = (each["cls"] for each in schemas_in(adapter.core_schema) if isinstance(each.get("cls"), type))
    return all(kind.__eq__ is BaseModel.__eq__ for kind in kinds if is_model(kind))


def reading_problem(adapter: TypeAdapter[Any], text: bytes, sent: Any, convert: Convert) -> Unfit | None:
    try:
        read = adapter.validate_json(text)
        with contextlib.suppress(ValueError, ArithmeticError):  # as when a field is an array
            if _compares_every_field(adapter) and read == sent:
                return None
        return difference(sent, read, convert)
    except ValidationError as error:
        problem = error.errors(include_url=False, include_input=False)[0]
        return Unfit(f"its model could not read it back: {problem['msg']}", *problem["loc"])
    except Exception as error:  # from a validator of the user's
        return Unfit(f"its model could not read it back: {type(error).__name__}")


@per_type
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _forms(adapter: TypeAdapter[Any], model: Any, usual: Any, is_report: bool) -> Iterator[Any]:
    yield usual
    by_name = dumped_by_name(adapter, model)
    as_read = under_keys_read(model, by_name)
    if is_report:  # readers in other languages know a result by its usual keys
        yield _overlaid(usual, as_read)
    yield adapter.dump_python(model, mode="json", by_alias=True, round_trip=True, warnings=False)
    yield as_read
    yield by_name


def form_of(model: Any, convert: Convert, is_report: bool) -> Any:
    """A model in JSON's own types. Raises `Unfit` if no form of it is read back as it is.

    A report, such as a result, may have a model that only writes. It is enough that no field is lost.
    """
    try:
        adapter = _adapter(type(model))
        usual = adapter.dump_python(model, mode="json", by_alias=True, warnings=False)
        for form in _forms(adapter, model, usual, is_report):
            if not (problem := reading_problem(adapter, to_json(form), model, convert)):
                return form
        by_name = dumped_by_name(adapter, model)
    except Exception as error:
        fields = convert(_expanded(model))  # this names the field that has no JSON form, if one has none
        if isinstance(model, BaseModel):
            raise first_unfit(fields, half_a_pair) or Unfit(str(error).partition("\n")[0]) from None
        return fields  # a dataclass whose annotations pydantic cannot read
    masked = first_unfit(usual, lambda text: SECRET if text == _MASK else None)
    if loss := masked or difference(model, by_name, convert, losses_only=True):
        raise loss
    as_read = under_keys_read(model, by_name)
    if is_report:
        return _overlaid(usual, as_read)
    raise reading_problem(adapter, to_json(as_read), model, convert) or problem or Unfit(_CHANGED)
