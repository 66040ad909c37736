"""From the bytes of YAML or JSON to the Kubernetes objects in them. Numbers stay text."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from oxherd_cli.keda.fields import RENDER_FIRST, Json

MAX_BYTES = 64 * 2**20
_MAX_DEPTH, _MAX_ALIASED_NODES = 100, 1_000_000
_TEMPLATE = re.compile(r"^[^#\n]*?\{[{%]", re.MULTILINE)
_VARIABLE = re.compile(r"^[^#\n]*?\$\{", re.MULTILINE)
_BOOLEANS = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)
_SPACE = re.compile(r"\s*")


class Unreadable(Exception):
    """A file is not YAML or JSON. The message quotes nothing from it."""


class Unquoted(str):
    """Text that Kubernetes would read as a number or a boolean."""

    def typed(self) -> object:
        if self.lower() in _BOOLEANS:
            return _BOOLEANS[self.lower()]
        if re.fullmatch(r"[-+]?(0[0-7]{1,20}|0o[0-7]{1,20})", self):
            return int(self, 8)
        if re.fullmatch(r"[-+]?[0-9]{1,20}", self):
            return int(self)
        return float(self) if re.fullmatch(r"[0-9]{0,20}\.[0-9]{1,20}", self) else str(self)


class _Loader(yaml.CSafeLoader):
    """To PyYAML, the password 0123 is 83 and the queue `no` is false."""

    def construct_document(self, node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            kinds = [key for key, _ in node.value if key.value == "kind"]
            if len(kinds) > 1:  # the second object would replace the first
                raise Unreadable(f"line {kinds[1].start_mark.line + 1}: a second object needs --- before it")
        return super().construct_document(node)


_Loader.yaml_implicit_resolvers = {}
_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile("(?:~|null|Null|NULL|)$"), None)
_Loader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile("<<$"), None)
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:int", re.compile(rf"(?i)([-+]?[0-9.][0-9.o]*|{'|'.join(_BOOLEANS)})$"), None
)
for _tag in ("int", "float", "bool", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: Unquoted(node.value))


def read_objects(data: bytes) -> list[Json]:
    if len(data) > MAX_BYTES:
        raise Unreadable(f"it is larger than {MAX_BYTES // 2**20} MiB")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise Unreadable("it is not UTF-8 or UTF-16") from None
    try:
        return list(_objects(_documents(text)))
    except RecursionError:
        raise Unreadable("it is nested too deeply") from None


def _objects(documents: list[Any]) -> Iterator[Json]:
    for document in documents:
        if isinstance(document, list):
            yield from _objects(document)
        elif isinstance(document, dict):
            if str(document.get("kind")).endswith("List") and isinstance(
                items := document.get("items"), list
            ):
                yield from _objects(items)
            else:
                yield document


def _documents(text: str) -> list[Any]:
    try:
        return list(_json_documents(text))
    except json.JSONDecodeError:
        pass
    try:
        _check_size(text)
        return list(yaml.load_all(text, _Loader))
    except yaml.YAMLError as error:
        raise Unreadable(_explain(error, text)) from None


def _json_documents(text: str) -> Iterator[Any]:
    """One value or several in a row, as jq prints them."""
    decoder, position = json.JSONDecoder(parse_int=Unquoted, parse_float=Unquoted), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        document, position = decoder.raw_decode(text, space.end())
        yield document


def _check_size(text: str) -> None:
    """Deep nesting would overflow the C parser's stack, and aliases can expand without limit."""
    aliased, sizes = 0, {}
    unclosed: list[tuple[str | None, int]] = []
    for nodes, event in enumerate(yaml.parse(text, _Loader)):
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, nodes + aliased))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            sizes[anchor] = nodes + aliased - before
        elif isinstance(event, yaml.AliasEvent):
            aliased += sizes.get(event.anchor, 1)
        if len(unclosed) > _MAX_DEPTH:
            raise Unreadable("it is nested too deeply")
        if aliased > _MAX_ALIASED_NODES:
            raise Unreadable(f"its aliases expand to more than {_MAX_ALIASED_NODES:,} values")


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _explain(error: yaml.YAMLError, text: str) -> str:
    if found := _TEMPLATE.search(text):
        return f"line {_line_at(text, found.end())} is an unrendered template. {RENDER_FIRST}"
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        return "it has a control character that YAML does not allow"
    # A password that begins with ! or * is read as a tag or an alias, which the problem then quotes.
    problem = re.sub(r"(tag|alias|handle) ['\"].*", r"\1", error.problem or "")
    if problem == "found character that cannot start any token":
        problem += ", such as a tab or a backquote"
    if (position := text.find("\xa0")) >= 0:
        problem += f". Line {_line_at(text, position)} has a no-break space"
    explanation = f"line {error.problem_mark.line + 1} is not valid YAML: {problem}"
    # One further on, as in a shell script, is not the cause.
    if (found := _VARIABLE.search(text)) and _line_at(text, found.end()) <= error.problem_mark.line + 1:
        explanation += f". Line {_line_at(text, found.end())} has a placeholder: fill it in first"
    return explanation
