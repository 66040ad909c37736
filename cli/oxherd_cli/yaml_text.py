"""Reading and writing JSON's values as YAML, without the surprises of YAML 1.1."""

import re
from typing import Any

import yaml

from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.contract.json_text import Flaw, Numeral, exact_float

MAX_EXPANDED_LENGTH = 8 * 2**20
_SHORTEST_HASH = 7  # as git abbreviates a commit
_TAG = "tag:yaml.org,2002:"


def _float(digits: str) -> float | Flaw:
    if len(digits) >= _SHORTEST_HASH and re.fullmatch("[0-9]+e[0-9]+", digits):
        return Flaw(f"{digits[:40]} may be a hash: put it in quotes, or write its exponent as e+")
    return exact_float(digits)


class _Loader(yaml.SafeLoader):
    """Reads numbers as JSON does. To PyYAML, 12:30 is 750, 01234 is 668 and NO is false."""

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if getattr(event, "tag", None) not in (None, f"{_TAG}str"):
            raise InvalidJob(f"line {event.start_mark.line + 1}: the only tag that is read is !!str")
        return super().compose_node(parent, index)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for index, (key, value) in enumerate(node.value):
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:  # a second `children` would drop the jobs of the first
                    raise InvalidJob(f"line {key.start_mark.line + 1}: {key.value!r} is given twice")
                seen.add(key.value)
                if key.tag != f"{_TAG}merge":  # as numbers, the keys 1.1 and 1.10 would be one
                    node.value[index] = yaml.ScalarNode(f"{_TAG}str", key.value, key.start_mark), value
        return node


_Loader.yaml_implicit_resolvers = {}
for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)?((?<=[0-9])|\.[0-9]+)([eE][-+]?[0-9]+)?",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"{_TAG}{_tag}", re.compile(f"(?:{_pattern})$"), None)
_Loader.add_constructor(f"{_TAG}float", lambda _, node: _float(node.value))


def read_documents(text: str) -> list[Any]:
    """Raises `InvalidJob` or RecursionError."""
    try:
        roots = list(yaml.compose_all(text, _Loader))
        if sum(_expanded_length(root, {}) for root in roots) > MAX_EXPANDED_LENGTH:
            raise InvalidJob("the file's aliases expand to more than 8 MiB")
        return [_Loader("").construct_document(root) for root in roots]
    except yaml.MarkedYAMLError as error:
        place = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InvalidJob(f"{place}{' '.join(filter(None, (error.context, error.problem)))}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InvalidJob(" ".join(str(error).split())) from None


def _expanded_length(node: yaml.Node, known: dict[int, int]) -> int:
    if id(node) not in known:
        if isinstance(node, yaml.ScalarNode):
            known[id(node)] = 1 + len(node.value)
        else:
            parts = (
                [part for pair in node.value for part in pair]
                if isinstance(node, yaml.MappingNode)
                else node.value
            )
            known[id(node)] = 1 + sum(_expanded_length(part, known) for part in parts)
    return known[id(node)]


class _Dumper(yaml.SafeDumper):
    """Also quotes the text that other readers take for a number or a boolean, such as 12e34, 09 and y."""


_Dumper.add_implicit_resolver(
    f"{_TAG}float", re.compile(r"(?:[-+]?[0-9.][0-9._]*([eE][-+]?[0-9]+)?|0o[0-7]+)$"), list("-+.0123456789")
)
_Dumper.add_implicit_resolver(f"{_TAG}bool", re.compile("[yYnN]$"), list("yYnN"))
_Dumper.add_representer(
    Numeral, lambda dumper, number: dumper.represent_scalar(f"{_TAG}float", number.digits)
)


def write(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False)
