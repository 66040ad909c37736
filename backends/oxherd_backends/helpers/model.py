"""The base of every model that people write by hand, in a manifest or a job file."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel


class Model(BaseModel):
    """camelCase outside, snake_case inside; an attribute's docstring is its description."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,  # the input may hold a credential
        defer_build=True,  # a worker pod's start does not pay for models that it never uses
    )


def rules(*pairs: tuple[str, str]) -> dict[str, Any]:
    """CEL rules, each with its message, as a `json_schema_extra`."""
    return {"x-kubernetes-validations": [{"rule": rule, "message": message} for rule, message in pairs]}


def with_rules(*pairs: tuple[str, str]) -> ConfigDict:
    """The `model_config` of a model that the API server checks by these CEL rules, each with its message."""
    return ConfigDict(json_schema_extra=rules(*pairs))


def explain(error: ValidationError, root: str = "") -> str:
    """One line that names each bad field and its cause."""
    problems = []
    for problem in error.errors(include_url=False, include_input=False):
        path = ".".join(str(part) for part in (root, *problem["loc"]) if part != "")
        cause = "unknown field" if problem["type"] == "extra_forbidden" else problem["msg"]
        cause = cause.removeprefix("Value error, ")
        problems.append(f"{path}: {cause}" if path else cause)
    return "; ".join(problems)
