"""Keeping credentials out of a pod template that is printed. They are known by their names and forms."""

import re
from collections.abc import Collection

from oxherd_cli.keda.fields import Json
from oxherd_cli.keda.notes import Notes

_LEFT_OUT = "<left out>"
_SECRET_NAME = re.compile(
    r"(?i)pass(?!ive|es|.?through)|pwd|(^|[-_])(pw|pin|sig|sas)$|secret|token(?!iz|s$)|credential|auth(?!or$)"
    r"|salt|dsn|signature|webhook|cookie|conn(ection)?.?str|key($|[-_])"
)
_HARMLESS_NAME = re.compile(
    r"(?i)(file|path|dir|name|prefix|(queue|stream|routing|list|dlq|partition|cache).?key)$"
)
_WITH_DEFAULT = re.compile(r"\$\{(\w+):?[-=]")
_VARIABLE = re.compile(r"\$\([-.\w]+\)|\$\{\w+\}|\$[A-Z_][A-Z0-9_]*\b")
# In the next two, \0 stands for a variable, which gives nothing away.
_SETTING = re.compile(
    r"""(?<![-\w])(?:(?P<name>[-\w]{1,80})["']?(?:\s{0,9}=|:(?=[\s"']))|--?(?P<option>[-\w]{1,80})\s)"""
    r"""(?=\s{0,9}["']?[^\s"'\0])"""
)
_SECRET_FORM = re.compile(
    r"(?:://[^\s:/@]{0,200}|^[-\w.]{1,200}):(?!//|\0@)\S{1,500}@|://[^\s:/@\0]{1,200}@|PRIVATE KEY-"
    r"|\b(?:Bearer |redis-cli\b.{0,200} -a ?|curl\b.{0,200} -u ?|mysql\w*\b.{0,200} -p)[^\s\0]"
)
_LONG_WORD = re.compile(r"[A-Za-z0-9]{20,}")
# These name objects, keys and places.
_NEVER_SECRET = ("image", "name", "key", "secretName", "claimName", "mountPath", "labels")


class Hiding:
    def __init__(self, secret: str, known: Collection[str], notes: Notes) -> None:
        """Variables move to `secret`. `known` are the credentials that the triggers use."""
        self._secret = secret
        self._known = known
        self._notes = notes
        self._moved: dict[str, str] = {}

    def hide(self, template: Json, path: str) -> None:
        self._walk(template, path)
        if self._moved:
            self._notes.to_do(
                f"create Secret {self._secret} with the keys {', '.join(self._moved)}. The template has "
                "these variables in plain text, and they may hold credentials"
            )

    def _walk(self, holder: Json, path: str) -> None:
        before = ""
        # An option may end the command, and its value begin the arguments.
        for field in sorted(holder.keys() - _NEVER_SECRET, key=lambda name: (name != "command", name)):
            value, place = holder[field], f"{path}.{field}"
            if isinstance(value, dict):
                self._walk(value, place)
            elif isinstance(value, str):
                name = str(holder.get("name")) if field == "value" else ""
                holder[field] = self._shown(name, value, place)
            for index, item in enumerate(value if isinstance(value, list) else ()):
                if isinstance(item, dict):
                    if field == "env":
                        self._move(item)
                    self._walk(item, f"{place}[{index}]")
                elif isinstance(item, str):
                    option = before if re.fullmatch(r"--?[-\w]+", before) and item[:1] != "-" else ""
                    value[index], before = self._shown(option, item, f"{place}[{index}]"), item

    def _move(self, variable: Json) -> None:
        name, value = str(variable.get("name")), variable.get("value")
        if not re.fullmatch(r"[-.\w]{1,200}", name, re.ASCII) or isinstance(value, dict | list | None):
            return
        if self._is_secret(name, text := str(value)):
            # Two containers may give one name different values.
            key = name if self._moved.get(name, text) == text else f"{name}.{len(self._moved)}"
            self._moved[key] = text
            del variable["value"]
            variable["valueFrom"] = {"secretKeyRef": {"name": self._secret, "key": key}}

    def _shown(self, name: str, text: str, place: str) -> str:
        if not self._is_secret(name, text):
            return text
        self._notes.to_do(
            f"it may hold a credential, so it is printed as {_LEFT_OUT}. Put it back", field=place
        )
        return _LEFT_OUT

    def _is_secret(self, name: str, text: str) -> bool:
        if text.strip() in self._known:
            return True
        text = _VARIABLE.sub("\0", _WITH_DEFAULT.sub(r" \1=", text))
        if _is_secret_name(name) and text.lower() not in ("", "\0", "true", "false"):
            return True
        return (
            _SECRET_FORM.search(text) is not None
            or any(_is_secret_name(each["name"] or each["option"]) for each in _SETTING.finditer(text))
            or any(map(_looks_random, _LONG_WORD.findall(text)))
        )


def _is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None and not _HARMLESS_NAME.search(name)


def _looks_random(word: str) -> bool:
    return not (word.isalpha() or word.isdecimal())
