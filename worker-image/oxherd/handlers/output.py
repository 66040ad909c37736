"""What an application or a command sends back. This is where its bytes become text, which is always UTF-8."""

import contextlib
from typing import Any

from oxherd.handlers.base import NO_RESULT, completed
from oxherd_backends.contract import json_text, payloads
from oxherd_backends.contract.consuming import Completed, Outcome
from oxherd_backends.helpers.text import text_of


def as_reason(output: bytes) -> str:
    """Text for people. It may have been cut in the middle of a character."""
    return text_of(output).strip()


def read_json(output: bytes) -> Any:
    """Raises ValueError or RecursionError. Bytes that are not UTF-8 are left for the encoder to refuse,
    since it can name their field, and the job of a batch that they belong to.
    """
    return json_text.read_output(output.decode("utf-8-sig", "surrogateescape"))


def completed_with_output(output: bytes) -> Outcome:
    """Another program's answer: JSON if it is that, and otherwise text, or bytes as base64."""
    try:
        text = output.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        return completed(payloads.as_json_value(output))
    if not text:
        return NO_RESULT
    # JSON that cannot be stored as it is, such as with a repeated key, is kept as text. The job completes.
    with contextlib.suppress(ValueError, RecursionError):
        if type(outcome := completed(json_text.read_output(text))) is Completed:
            return outcome
    return completed(text)


def checked_json(output: bytes, field: str) -> bytes:
    """Another program's checkpoint or progress. Raises ValueError or `InvalidJob`."""
    if len(output) > payloads.MAX_PAYLOAD_BYTES:
        raise ValueError("it is larger than 16 MiB")
    try:
        value = read_json(output)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
    return payloads.encode(value, field)
