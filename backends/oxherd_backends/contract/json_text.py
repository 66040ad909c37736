"""Reading and writing JSON that others wrote, without the losses of `json.loads`."""

import json
import math
import re
import sys
from collections.abc import Callable
from decimal import Decimal
from typing import Any, Self


class Numeral(float):
    """A number with more digits than a float holds. It acts as the nearest float, and is written in full."""

    __slots__ = ("digits",)
    digits: str

    def __new__(cls, digits: str) -> Self:
        number = super().__new__(cls, digits)
        number.digits = re.sub("e(?=[0-9])", "e+", digits.lower())  # as Python writes an exponent
        return number

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.digits,)


class Flaw:
    """Stands where a text has no single value, so that the encoder can refuse it with the field's path."""

    def __init__(self, cause: str) -> None:
        self.cause = cause


def read_number(digits: str) -> float:
    number = float(digits)
    if len(digits) <= sys.float_info.dig and 1e-300 < abs(number) < 1e300:
        return number
    try:
        is_exact = (shortest := repr(number)) == digits or Decimal(shortest) == Decimal(digits)
    except ArithmeticError:  # an exponent of about twenty digits
        is_exact = False
    return number if is_exact else Numeral(digits)


def exact_float(digits: str) -> float | Flaw:
    number = read_number(digits)
    # C and jq 1.6 write each float with 17 digits, so that 0.1 is 0.10000000000000001.
    if type(number) is float or (0 < abs(number) < math.inf and Decimal(f"{number:.17g}") == Decimal(digits)):
        return number
    return Flaw(f"a float cannot hold the number {digits[:40]}: put it in quotes to send it as text")


def _number_in_range(digits: str) -> float | Flaw:
    number = read_number(digits)
    return exact_float(digits) if number == 0 or math.isinf(number) else number


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        fields = {}
        for key, value in pairs:
            fields[key] = Flaw("its key is given twice") if key in fields else value
    return fields


def _constant(name: str) -> Flaw:
    return Flaw(f"{name} is not JSON")


# Each raises ValueError or RecursionError for text that is not JSON.
read_stored: Callable[[str], Any] = json.JSONDecoder(parse_float=read_number).decode
"""For what a backend holds, which is too late to refuse."""
read_output: Callable[[str], Any] = json.JSONDecoder(
    parse_float=_number_in_range, object_pairs_hook=_object
).decode
"""For what a handler in another language reports. Its numbers keep all their digits."""
read_input: Callable[[str], Any] = json.JSONDecoder(
    parse_float=exact_float, parse_constant=_constant, object_pairs_hook=_object
).decode
"""For what a person submits. A number that a handler would get rounded is a flaw."""


def write(
    value: Any,
    *,
    indent: int | None = None,
    compact: bool = False,
    ensure_ascii: bool = False,
    default: Callable[[Any], Any] | None = None,
) -> str:
    """As `json.dumps`, but a `Numeral` keeps its digits."""
    other = json.JSONEncoder(ensure_ascii=ensure_ascii).encode
    step, colon = " " * (indent or 0), ":" if compact else ": "
    comma = "," if compact or indent else ", "

    def text_of(value: Any, margin: str) -> str:
        if default and not isinstance(value, dict | list | tuple):
            value = default(value)
        if not (value and isinstance(value, dict | list | tuple)):
            return value.digits if isinstance(value, Numeral) else other(value)
        inner, parts = margin + step, []
        if isinstance(value, dict):
            for key, item in value.items():
                parts.append(f"{other(str(key))}{colon}{text_of(item, inner)}")
        else:
            for item in value:
                parts.append(text_of(item, inner))
        start, end = "{}" if isinstance(value, dict) else "[]"
        return f"{start}{inner}{(comma + inner).join(parts)}{margin}{end}"

    return text_of(value, "\n" if indent else "")
