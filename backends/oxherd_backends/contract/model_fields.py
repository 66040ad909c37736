"""The fields of pydantic models and dataclasses, and the keys under which their classes read them."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterator
from enum import Enum
from functools import lru_cache
from typing import Any, TypeVar, cast

from pydantic import AliasChoices, AliasPath, BaseModel, RootModel, TypeAdapter

SEQUENCES = (list, tuple, deque)
SCALARS = frozenset((str, int, float, bool, type(None)))

Cached = TypeVar("Cached", bound=Callable[..., Any])
KeyPath = tuple[str | int, ...]


def per_type(function: Cached) -> Cached:
    """`lru_cache`, whose own annotations take no class for an argument."""
    return cast(Cached, lru_cache(maxsize=4096)(function))


@per_type
def is_model(kind: type) -> bool:
    return issubclass(kind, BaseModel) or (dataclasses.is_dataclass(kind) and not issubclass(kind, Enum))


@per_type
def _is_root_model(kind: type) -> bool:
    return issubclass(kind, RootModel)


def unwrapped(value: Any) -> Any:
    while _is_root_model(type(value)):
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
def excluded_fields(kind: type) -> tuple[str, ...]:
    fields = getattr(kind, "__pydantic_fields__", {})
    return tuple(name for name, info in fields.items() if info.exclude or getattr(info, "exclude_if", None))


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
    """Unlike the JSON that pydantic writes, it keeps an infinity, which the encoder then refuses."""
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


def expanded(value: Any) -> Any:
    """The value with its models as dicts, whatever their aliases and serializers say."""
    if is_model(type(value := unwrapped(value))):
        value = fields_of(value)
    if isinstance(value, dict):
        return {key: expanded(item) for key, item in value.items()}
    return list(map(expanded, value)) if isinstance(value, SEQUENCES) else value


def leaves_of(value: Any) -> Iterator[Any]:
    if is_model(type(value)):
        value = fields_of(value)
    if isinstance(value, (*SEQUENCES, dict, set, frozenset)):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from leaves_of(item)
    else:
        yield value


def schemas_in(schema: Any) -> Iterator[dict[str, Any]]:
    """Each part of pydantic's schema of a type."""
    if isinstance(schema, dict):
        yield schema
    if isinstance(schema, dict | list | tuple):
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from schemas_in(part)
