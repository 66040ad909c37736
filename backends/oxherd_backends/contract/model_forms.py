"""Writing a pydantic model or a dataclass so that its own class reads it back.

A model's usual JSON does not ensure that. It masks secrets, leaves out excluded fields and those of a
subclass, and may use other keys than the class reads.
"""

import enum
import json
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_json

from oxherd_backends.contract.field_paths import Unfit, first_unfit, half_a_pair
from oxherd_backends.contract.model_fields import (
    expanded,
    fields_of,
    leaves_of,
    per_type,
    schemas_in,
    under_keys_read,
)
from oxherd_backends.contract.read_back import SECRET, Convert, Unreadable, loss_in, reading_problem

_MASK = "**********"


class Use(enum.Enum):
    DATA = "A job's whole data, which its class must read back."
    PART = "A part of the data. Its class may refuse to read it, but must not read another value."
    REPORT = "A result or progress, whose class may only write. No field is lost that it does not exclude."


@per_type
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


@per_type
def _has_aliases(kind: type) -> bool:
    try:
        schemas = list(schemas_in(_adapter(kind).core_schema))
    except Exception:  # a dataclass whose annotations pydantic cannot read
        return False
    return any("validation_alias" in each or "serialization_alias" in each for each in schemas)


@per_type
def _is_plain_dataclass(kind: type) -> bool:
    """Nothing checks such a class's annotations, so its values are written whatever those say."""
    return not (hasattr(kind, "__pydantic_validator__") or _has_aliases(kind))


def _overlaid(below: Any, above: Any) -> Any:
    if isinstance(below, dict) and isinstance(above, dict):
        return below | {key: _overlaid(below.get(key), item) for key, item in above.items()}
    if isinstance(below, list) and isinstance(above, list) and len(below) == len(above):
        return list(map(_overlaid, below, above))
    return above


def _dumped(adapter: TypeAdapter[Any], model: Any, *, by_alias: bool) -> Any:
    return json.loads(adapter.dump_json(model, by_alias=by_alias, round_trip=True, warnings=False))


def _form_with_care(model: Any, usual: Any, problem: Unfit, convert: Convert, use: Use) -> Any:
    """For a model that its usual JSON does not give back."""
    adapter = _adapter(type(model))
    by_name = _dumped(adapter, model, by_alias=False)
    if loss := loss_in(by_name, model, convert, use is Use.REPORT):
        raise loss
    if any(hasattr(leaf, "__next__") for leaf in leaves_of(model)):  # only the first dump has its items
        if masked := first_unfit(usual, lambda text: SECRET if text == _MASK else None):
            raise masked
        forms = [usual]
    elif use is Use.REPORT and not _has_aliases(type(model)):
        return usual
    else:
        as_read = under_keys_read(model, by_name)
        # Readers in other languages know a result by its usual keys, and data by its serialization aliases.
        first = _overlaid(usual, as_read) if use is Use.REPORT or usual != by_name else as_read
        forms = [first, _dumped(adapter, model, by_alias=True), as_read, by_name]
    for form in forms:
        if not reading_problem(adapter, to_json(form), model, convert, exactly=True):
            return form
    if use is Use.REPORT:
        return forms[0]
    misreading = None
    for form in forms:
        if not (found := reading_problem(adapter, to_json(form), model, convert)):
            return form
        if not (misreading or isinstance(found, Unreadable)):
            misreading = found
    if misreading or use is Use.DATA:
        raise misreading or problem
    return usual


def form_of(model: Any, convert: Convert, use: Use) -> Any:
    """A model's finished JSON, as bytes, or else a value to write in its place. Raises `Unfit`."""
    if use is not Use.DATA and _is_plain_dataclass(type(model)):
        return fields_of(model)
    try:
        adapter = _adapter(type(model))
        text = adapter.dump_json(model, by_alias=True, warnings=False)
        if problem := reading_problem(adapter, text, model, convert, exactly=True):
            return _form_with_care(model, json.loads(text), problem, convert, use)
    except Unfit:
        raise
    except Exception as error:
        fields = convert(expanded(model))  # this names the field that has no JSON form, if one has none
        if isinstance(model, BaseModel):
            raise first_unfit(fields, half_a_pair) or Unfit(str(error).partition("\n")[0]) from None
        return fields  # a dataclass whose annotations pydantic cannot read
    # A model may be set to write these as bare words, which are not JSON.
    return json.loads(text) if b"Infinity" in text or b"NaN" in text else text
