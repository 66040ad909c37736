"""Reading a manifest's fields by type, and remembering which ones were read."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ValidationError

from oxherd_api.names import is_object_name
from oxherd_cli.keda.notes import Unconvertible, Unrendered

Json = dict[str, Any]

_PLACEHOLDER = re.compile(
    r"\$\{[A-Za-z_][\w.]*|\$\([A-Za-z_]\w*\)|\$[A-Z_]{2}\w*|\{\{|#\{|^__[A-Z_]+__$|<[A-Za-z][-\w ]*>"
)
_FLAGS = {
    **dict.fromkeys(("true", "t", "1", "yes", "enable"), True),
    **dict.fromkeys(("false", "f", "0", "no", "disable"), False),
}
_LARGEST = 2**31 - 1
RENDER_FIRST = "Render it first, as in `helm template . | oxherd from-keda -`"


def check_rendered(path: str, text: str) -> str:
    if not (found := _PLACEHOLDER.search(text)):
        return text
    if found[0] == "{{":
        raise Unrendered(f"{path} is an unrendered template. {RENDER_FIRST}")
    if found[0].startswith("$") and not found[0].startswith("$("):
        shown = found[0] + "}" * found[0].startswith("${")
        raise Unrendered(
            f"{path} has the placeholder {shown}. "
            "Fill it in first, as in `envsubst < FILE | oxherd from-keda -`"
        )
    raise Unrendered(f"{path} has a placeholder. Fill it in first")


def parse_flag(path: str, text: str) -> bool:
    if (value := _FLAGS.get(check_rendered(path, text).lower())) is None:
        raise Unconvertible(f"{path} must be true or false")
    return value


def parse_count(path: str, text: str) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,10}(\.0*)?", check_rendered(path, text)) or float(text) > _LARGEST:
        raise Unconvertible(f"{path} must be a whole number from 0 to {_LARGEST}")
    return int(float(text))


def refused_fields(model: type[BaseModel], **values: object) -> list[str]:
    """The fields whose values one of Oxherd's models does not take."""
    try:
        model.model_validate(values)
    except ValidationError as error:
        return [str(field) for problem in error.errors() for field in problem["loc"][:1]]
    return []


def without_none(values: Json) -> Json:
    return {name: value for name, value in values.items() if value is not None}


class Fields:
    def __init__(self, body: object, path: str = "") -> None:
        if body is not None and not isinstance(body, dict):
            raise Unconvertible(f"{path} must be a mapping")
        self.path = path
        self._body = {str(name): value for name, value in (body or {}).items() if value not in (None, "")}
        self._read: dict[str, list[Fields]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._body

    def __iter__(self) -> Iterator[str]:
        return iter(self._body)

    def at(self, name: str) -> str:
        return f"{self.path}.{name}" if self.path and not self.path.endswith(" ") else self.path + name

    def skip(self, *names: str) -> None:
        self._read.update({name: [] for name in names})

    def raw(self, name: str) -> str | None:
        """A value that is not checked for placeholders, because the error could show part of a password."""
        self.skip(name)
        value = self._body.get(name)
        if isinstance(value, dict | list):
            raise Unconvertible(f"{self.at(name)} must be a single value")
        return None if value is None else str(value).strip() or None

    def text(self, name: str) -> str | None:
        text = self.raw(name)
        return text and check_rendered(self.at(name), text)

    def required(self, name: str) -> str:
        if (text := self.text(name)) is None:
            raise Unconvertible(f"{self.at(name)} is missing")
        return text

    def object_name(self, name: str) -> str:
        if not is_object_name(text := self.required(name)):
            raise Unconvertible(f"{self.at(name)} must be a name of lower-case letters, digits, - and .")
        return text

    def count(self, name: str) -> int | None:
        text = self.raw(name)
        return None if text is None else parse_count(self.at(name), text)

    def flag(self, name: str) -> bool | None:
        text = self.raw(name)
        return None if text is None else parse_flag(self.at(name), text)

    def whole(self, name: str) -> Any:
        """A value of any type, which counts as read with all that is in it."""
        self.skip(name)
        return self._body.get(name)

    def words(self, name: str) -> list[str]:
        value = self._body.get(name)
        return [word for word in value if isinstance(word, str)] if isinstance(value, list) else []

    def child(self, name: str) -> "Fields":
        if not self._read.get(name):
            self._read[name] = [Fields(self._body.get(name), self.at(name))]
        return self._read[name][0]

    def children(self, name: str) -> list["Fields"]:
        if not isinstance(items := self._body.get(name, []), list):
            raise Unconvertible(f"{self.at(name)} must be a list")
        self._read[name] = [Fields(item, f"{self.at(name)}[{index}]") for index, item in enumerate(items)]
        return self._read[name]

    def unread(self) -> Iterator[str]:
        """The paths of the fields that nothing has asked for."""
        for name, value in self._body.items():
            if name not in self._read and value not in ({}, []):
                yield self.at(name)
            for child in self._read.get(name, ()):
                yield from child.unread()
