"""A checkpoint as an edit of the stored data.

A handler sees only what its type reads of the data. The rest must outlive `update_data`: in a rolling deploy,
an old pod's model does not know the fields that a new pod needs. What the handler has not changed is kept as
it is stored, which also keeps a secret field, and the digits of a long number.
"""

import contextlib
import re
from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin
from uuid import UUID

from pydantic import TypeAdapter

from oxherd_backends.contract import json_text, payloads
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.contract.field_paths import Unfit
from oxherd_backends.contract.model_fields import (
    SCALARS,
    SEQUENCES,
    KeyPath,
    dumped_by_name,
    fields_of,
    is_model,
    keys_read,
    per_type,
    schemas_in,
    under_keys_read,
    unwrapped,
    with_item,
)
from oxherd_backends.contract.read_back import difference, reading_problem

_ABSENT: Any = object()
_FLAT = (*SCALARS, Any, Literal, Ellipsis, date, datetime, Decimal, UUID)
_LONG_NUMBER = re.compile(r"[0-9](?=[0-9.]{16})[0-9]*\.[0-9]")
_MOST_STALE_KEYS = 100
_Source = tuple[Any, Any]
"""A value as the handler's type reads it, and the stored JSON that it is read from."""
_NEW: _Source = (_ABSENT, _ABSENT)


def _text_of(body: bytes | str) -> str:
    return body if isinstance(body, str) else body.decode()


def _may_hold_objects(annotation: Any) -> bool:
    origin = get_origin(annotation) or annotation
    if origin in (list, tuple, dict, Union, UnionType):
        return any(map(_may_hold_objects, get_args(annotation)))
    return origin not in _FLAT


@per_type
def _fields_with_objects(kind: type) -> tuple[str, ...] | None:
    """None if the class is no model."""
    if not is_model(kind):
        return None
    if fields := getattr(kind, "__pydantic_fields__", None):
        return tuple(name for name, info in fields.items() if _may_hold_objects(info.annotation))
    return tuple(each.name for each in getattr(kind, "__dataclass_fields__", {}).values())


@per_type
def _has_fields(data_type: TypeAdapter[Any]) -> bool:
    kinds = (each.get("type") for each in schemas_in(data_type.core_schema))
    return any(kind in ("model", "dataclass", "typed-dict") for kind in kinds)


def _objects_in(value: Any, found: list[Any]) -> list[Any]:
    """The models and dicts in freshly read data, in an order that is the same at each reading.

    It runs for every typed job, so it enters only the fields that can have any.
    """
    if (names := _fields_with_objects(type(value))) is not None:
        found.append(value)
        for name in names:
            _objects_in(getattr(value, name, None), found)
    elif isinstance(value, dict):
        found.append(value)
        for child in value.values():
            if type(child) not in SCALARS:
                _objects_in(child, found)
    elif isinstance(value, SEQUENCES):
        for child in value:
            if type(child) not in SCALARS:
                _objects_in(child, found)
    return found


def _key_of(model: Any, name: str, stored: Any) -> KeyPath:
    paths = keys_read(type(model), name)
    return next((path for path in paths if isinstance(stored, dict) and path[0] in stored), paths[0])


def _at(stored: Any, path: KeyPath) -> Any:
    try:
        for key in path:
            stored = stored[key]
    except (LookupError, TypeError):
        return _ABSENT
    return stored


def _parts(before: Any, stored: Any) -> dict[KeyPath, _Source]:
    """The source of each part of a value, by its place in the stored JSON."""
    before = unwrapped(before)
    if is_model(type(before)) and isinstance(stored, dict):
        parts = {_key_of(before, name, stored): item for name, item in fields_of(before).items()}
    elif isinstance(before, dict) and isinstance(stored, dict):
        keys = stored if len(before) == len(stored) and not all(type(k) is str for k in before) else before
        parts = {(key,): item for key, item in zip(keys, before.values(), strict=True)}
    elif isinstance(before, SEQUENCES) and isinstance(stored, list) and len(before) == len(stored):
        parts = {(index,): item for index, item in enumerate(before)}
    else:
        return {}
    return {path: (item, _at(stored, path)) for path, item in parts.items()}


def _unknown_fields(before: Any, stored: Any) -> dict[str, Any]:
    parts = _parts(before, stored)
    if not isinstance(stored, dict) or not (parts or is_model(type(before)) or isinstance(before, dict)):
        return {}
    return {key: item for key, item in stored.items() if (key,) not in parts}


def _sources_in(source: _Source) -> Iterator[_Source]:
    yield source
    for part in _parts(*source).values():
        if type(part[0]) not in SCALARS:
            yield from _sources_in(part)


class _Edit:
    """Writes new data over the stored JSON. Unknown fields that are named in `stale` are left out."""

    def __init__(self, sources: dict[int, _Source], stale: set[str]) -> None:
        self._sources = sources
        self._stale = stale

    def apply(self, value: Any, dumped: Any, source: _Source) -> Any:
        before, stored = self._sources.get(id(value), source)
        value = unwrapped(value)
        if stored is _ABSENT and not isinstance(dumped, dict | list):
            return dumped
        if isinstance(dumped, dict) and (is_model(type(value)) or isinstance(value, dict)):
            return self._object(value, dumped, unwrapped(before), stored)
        if isinstance(dumped, list) and isinstance(value, SEQUENCES) and len(value) == len(dumped):
            sources = self._sources_of_items(value, list(_parts(before, stored).values()))
            return [self._part(n, value[n], item, sources[n]) for n, item in enumerate(dumped)]
        # `==` overlooks a new time zone, and `repr` a new secret.
        is_unchanged = repr(value) == repr(before) and not difference(value, before, payloads.json_form)
        return stored if is_unchanged and stored is not _ABSENT else under_keys_read(value, dumped)

    def _part(self, key: object, value: Any, dumped: Any, source: _Source) -> Any:
        try:
            return self.apply(value, dumped, source)
        except Unfit as unfit:
            raise unfit.under(key) from None

    def _object(self, value: Any, dumped: dict[str, Any], before: Any, stored: Any) -> dict[str, Any]:
        if isinstance(value, dict):
            items = value.values() if len(value) == len(dumped) else dumped.values()
            fields = dict(zip(dumped, items, strict=True))
        else:
            fields = fields_of(value)
            if not (isinstance(value, type(before)) or isinstance(before, type(value) | dict)):
                before, stored = _NEW  # another member of a union
        parts = _parts(before, stored)
        edited = {k: item for k, item in _unknown_fields(before, stored).items() if k not in self._stale}
        for name in dumped | fields:
            path = _key_of(value, name, stored)
            source = parts.get(path, _NEW)
            item = self._part(name, fields.get(name), dumped[name], source) if name in dumped else source[1]
            if item is not _ABSENT:  # an excluded field is not dumped, and stays as it is stored
                key = str(path[0])
                edited[key] = with_item(edited.get(key), path[1:], item)
        return {key: edited[key] for key in stored if key in edited} | edited if parts else edited

    def _sources_of_items(self, items: Any, old: list[_Source]) -> list[_Source]:
        """Items may have been moved or copied. Find each by identity, by value, and then by place."""
        found = [self._sources.get(id(item)) for item in items]
        taken = {id(source[0]) for source in found if source}
        free = {n: source for n, source in enumerate(old) if id(source[0]) not in taken}
        by_value: dict[str, list[int]] = {}
        for n in reversed(free):
            by_value.setdefault(repr(old[n][0]), []).append(n)
        for n, item in enumerate(items):
            if found[n] is None and (equal := by_value.get(repr(item))):
                found[n] = free.pop(equal.pop())
        if len(items) == len(old):
            return [source or free.get(n, _NEW) for n, source in enumerate(found)]
        if None in found and not taken and any(map(self._unknown_in, free.values())):
            raise Unfit(
                "its stored items have fields that the model does not know, and cannot be matched with these "
                'copies: change the items in place, or give their model extra="allow"'
            )
        return [source or _NEW for source in found]

    def _unknown_in(self, source: _Source) -> set[str]:
        return _unknown_names(source) - self._stale


def _unknown_names(source: _Source) -> set[str]:
    return {name for each in _sources_in(source) for name in _unknown_fields(*each)}


def _is_within(stored: Any, written: Any) -> bool:
    if type(stored) is not type(written):  # as with a `Numeral`
        return False
    if isinstance(stored, dict):
        return all(_is_within(item, written.get(key, _ABSENT)) for key, item in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(written) and all(map(_is_within, stored, written))
    return bool(stored == written)


class TypedOrigin:
    """What a handler's typed data was read from."""

    __slots__ = ("_body", "_is_read_whole", "_objects", "_type")

    def __init__(self, data_type: TypeAdapter[Any], body: bytes | str, data: Any) -> None:
        self._type = data_type
        self._body = body
        self._is_read_whole: bool | None = None
        self._objects = _objects_in(data, []) if _has_fields(data_type) else []

    def checkpoint(self, data: Any) -> bytes:
        """Raises `InvalidJob`."""
        if self._is_read_whole is None:
            self._is_read_whole = self._type_writes_all_that_is_stored()
        if self._is_read_whole:  # the usual case, in which nothing needs to be kept
            with contextlib.suppress(InvalidJob):
                text = payloads.encode(data, "data")
                is_checked = is_model(type(data))  # by the encoder
                if is_checked or not reading_problem(self._type, text, data, payloads.json_form):
                    return text
        root = self._read_again()
        before = root[0]
        try:
            if isinstance(data, type(before)):
                try:
                    return self._verified(data, dumped_by_name(self._type, data), root, expected=data)
                except Unfit as unfit:
                    try:  # the type may write less of it than its own class does, as with a subclass
                        return self._in_its_own_form(data, root)
                    except (Unfit, InvalidJob):
                        raise unfit from None
                except ValueError:
                    pass  # the encoder names the field that cannot be written
            return self._in_its_own_form(data, root)
        except Unfit as unfit:
            raise payloads.refusal(unfit, "data") from None

    def _read_again(self) -> _Source:
        return self._type.validate_json(self._body), json_text.read_stored(_text_of(self._body))

    def _type_writes_all_that_is_stored(self) -> bool:
        before, stored = self._read_again()
        try:
            return _is_within(
                stored, self._type.dump_python(before, mode="json", by_alias=True, warnings=False)
            )
        except ValueError:
            return False

    def _in_its_own_form(self, data: Any, root: _Source) -> bytes:
        """For data that is not of the handler's type, such as a dict in place of the model."""
        alone = payloads.encode(data, "data")
        try:
            expected = self._type.validate_json(alone)
        except ValueError:
            return alone  # it is meant for another type
        return self._verified(form := json_text.read_stored(alone.decode()), form, root, expected)

    def _verified(self, data: Any, dumped: Any, root: _Source, expected: Any) -> bytes:
        read_again, known = _objects_in(root[0], []), {id(source[0]): source for source in _sources_in(root)}
        pairs = zip(self._objects, read_again, strict=True) if len(read_again) == len(self._objects) else ()
        sources = {id(given): known[id(twin)] for given, twin in pairs if id(twin) in known}

        def written(stale: set[str]) -> bytes:
            text = payloads.encode(_Edit(sources, stale).apply(data, dumped, root), "data")
            if problem := reading_problem(self._type, text, expected, payloads.json_form):
                raise problem
            return text

        with contextlib.suppress(Unfit):
            return written(set())
        # A validator may read a key that is no field's, such as an old name, which would undo the change.
        stale = _unknown_names(root)
        text = written(stale if len(stale) <= _MOST_STALE_KEYS else set())
        _Edit(sources, set()).apply(data, dumped, root)  # items that cannot be matched are still refused
        for name in sorted(stale):
            with contextlib.suppress(Unfit):
                text = written(stale - {name})
                stale.remove(name)
        return text


def untyped_checkpoint(body: bytes | str, data: Any) -> bytes:
    """Raises `InvalidJob`. A long number that the handler got as a float is stored with its digits again."""
    alone = payloads.encode(data, "data")
    try:
        if not _LONG_NUMBER.search(text := _text_of(body)):
            return alone
        stored = json_text.read_stored(text)
    except (ValueError, RecursionError):
        return alone
    numerals: dict[float, Any] = {}
    for number in _floats_in(stored):
        # Where two stored numbers round to one float, only their places tell them apart.
        is_same = getattr(numerals.setdefault(number, number), "digits", "") == getattr(number, "digits", "")
        numerals[number] = number if is_same else None
    return payloads.encode(_with_digits(json_text.read_stored(alone.decode()), stored, numerals), "data")


def _floats_in(value: Any) -> Iterator[float]:
    if isinstance(value, float):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _floats_in(item)


def _with_digits(value: Any, stored: Any, numerals: dict[float, Any]) -> Any:
    if isinstance(value, dict):
        return {key: _with_digits(item, _at(stored, (key,)), numerals) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_digits(item, _at(stored, (n,)), numerals) for n, item in enumerate(value)]
    if type(value) is not float:
        return value
    return stored if isinstance(stored, float) and stored == value else numerals.get(value) or value
