"""Users' values as JSON, and the limits on them."""

import base64
import json
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from oxherd_backends.errors import InvalidJob

MAX_PAYLOAD_BYTES = 16 * 2**20


def encode(value: object, field: str) -> bytes:
    """Dates, dataclasses and pydantic models are welcome. NaN becomes null, as in JavaScript."""
    try:
        payload = to_json(value, inf_nan_mode="null")
    except PydanticSerializationError as error:
        raise InvalidJob(f"{field} cannot be written as JSON: {error}") from None
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise InvalidJob(f"{field} takes {len(payload):,} bytes, and the limit is 16 MiB")
    return payload


def for_people(stored: str | None) -> Any:
    """Stored JSON as a value. What is malformed stays text, since that is the job which someone looks for."""
    try:
        return None if stored is None else json.loads(stored)
    except (ValueError, RecursionError):
        return stored


def as_json_value(data: Any) -> Any:
    """A job's data where only JSON will do."""
    return {"base64": base64.b64encode(data).decode()} if isinstance(data, bytes) else data
