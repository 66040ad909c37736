"""Values that a user may send, with the JSON form that docs/reference/values.md gives each."""

import math
from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

from hypothesis import strategies as st
from pydantic import BaseModel, Field, SecretStr


class Renamed(BaseModel):
    count: int = Field(0, validation_alias="n")


class NoForm(Exception):
    """Its arguments are the path of a field that has no JSON form."""


_TEXT = st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from('"\\e1,'), max_size=6)
_TRAPS = st.sampled_from([1e16, 6.02214076e23, -1.7976931348623157e308, 5e-324, -0.0, 2**64 + 1, "[1e+16]"])
_UNFIT = st.sampled_from([math.inf, -math.inf, math.nan, SecretStr("x"), "\ud800", b"\xff", object()])
_LEAVES = st.one_of(
    st.none() | st.booleans() | st.integers() | _TEXT,
    st.floats(allow_nan=False, allow_infinity=False),
    _TRAPS,
    st.one_of(
        st.dates() | st.uuids() | st.decimals(allow_nan=False),
        st.builds(Renamed, n=st.integers(1, 99)),
        st.frozensets(st.integers(), max_size=1),
        _TEXT.map(str.encode),
        _UNFIT,
    ),
)
_KEYS = _TEXT | st.sampled_from([1, "1", 2, "2"])
VALUES = st.recursive(
    _LEAVES,
    lambda parts: st.lists(parts) | st.tuples(parts, parts) | st.dictionaries(_KEYS, parts),
    max_leaves=8,
)


def json_form(value, *path, is_report=False, has_nul=True):
    def inner(item, *keys):
        return json_form(item, *path, *keys, is_report=is_report, has_nul=has_nul)

    match value:
        case dict():
            if len(set(map(str, value))) < len(value):
                raise NoForm(*path)
            return {inner(str(key)): inner(item, key) for key, item in value.items()}
        case list() | tuple() | frozenset():
            return [inner(item, index) for index, item in enumerate(value)]
        case Renamed():
            return {"n": value.count} | ({"count": value.count} if is_report else {})
        case date() | datetime() | UUID() | Decimal():
            return str(value)
        case bytes() if value != b"\xff":
            return inner(value.decode())
        case float() if math.isnan(value):
            return None
        case float() if math.isfinite(value):
            return value
        case str() if value != "\ud800" and (has_nul or "\0" not in value):
            return value
        case None | int():
            return value
    raise NoForm(*path)


def typed(value):
    """For comparing, since 1, 1.0 and True are equal."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    return [*map(typed, value)] if isinstance(value, list) else (type(value), value)
