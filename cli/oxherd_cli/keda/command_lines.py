"""The commands that a container runs, with its variables filled in. Nothing is executed."""

import contextlib
import itertools
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from oxherd_cli.keda.environment import LONGEST_VALUE, REFERENCE, Environment

UNKNOWN = "\0"
"""Stands for text that is known only in the running pod, such as a Secret's value."""

_SHELLS = ("sh", "bash", "ash", "dash", "zsh", "ksh", "su")
_SCRIPT_OPTION = re.compile(r"-[a-z]*c")
_SUBSTITUTION = re.compile(r"\$\(\([^()]*\)\)|\$\([^()]*\)|`[^`]*`")
_NO_WORDS = re.compile(r"\\\r?\n|(?<!\S)#.*|[0-9]?>&[0-9]")
_EXPANSION = re.compile(r"\$(\w+|[@*])|\$\{(\w+)(?::?[-=]([^{}]*))?\}|\$\{[^{}]*\}")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_SEPARATORS = ";&|()\n"
_NESTING = {**dict.fromkeys(("if", "case", "for", "while", "until"), 1), "fi": -1, "esac": -1, "done": -1}
_BEFORE_A_COMMAND = ("if", "then", "elif", "else", "while", "until", "do", "!", "{", "export", "env", "exec")
_ONLY_NAME_PROGRAMS = ("echo", "printf", "pgrep", "pkill", "grep", "pip", "gem")


@dataclass(frozen=True)
class CommandLine:
    words: list[str]
    environment: Environment
    assigned: dict[str, str] = field(default_factory=dict)
    """The variables that its script sets."""
    defaults: dict[str, str] = field(default_factory=dict)
    """For each ${NAME:-DEFAULT} whose default was used, the name by the default."""

    def after(self, *programs: str) -> "CommandLine | None":
        """The arguments of the first of these programs. Wrappers such as `bundle exec` may come before it."""
        for index, word in enumerate(self.words):
            if word.rpartition("/")[2] in programs:
                return replace(self, words=self.words[index + 1 :])
        return None

    def values(self, *options: str) -> list[str]:
        """The values of an option, as in `-c 4`, `-c4`, `--concurrency 4` and `--concurrency=4`."""
        found = []
        for word, following in itertools.pairwise([*self.words, ""]):
            for option in options:
                attached = f"{option}=" if option.startswith("--") else option
                if word == option:
                    found.append(following)
                elif word.startswith(attached):
                    found.append(word.removeprefix(attached))
        return found

    def value(self, *options: str) -> str | None:
        return next(reversed(self.values(*options)), None)

    def variable(self, name: str) -> str | None:
        value = self.assigned[name] if name in self.assigned else self.environment.get(name)
        return value if value is None or isinstance(value, str) else UNKNOWN

    def has_unknown_options(self) -> bool:
        """Whether a whole word is unknown, and is not the value of the option before it."""
        pairs = itertools.pairwise(["", *self.words])
        return any(word == UNKNOWN and not re.fullmatch(r"-[^=]*", before) for before, word in pairs)


def command_lines(environment: Environment) -> Iterator[CommandLine]:
    container, line = environment.container, CommandLine([], environment)

    def expanded(reference: re.Match[str]) -> str:
        value = line.variable(reference[1])
        return UNKNOWN if value is None else value

    given = container.words("command") + container.words("args")
    words = [REFERENCE.sub(expanded, word, count=100) for word in given]
    if "command" not in container and words and re.fullmatch(r"worker|-.*", words[0]):
        # The image's entry point is not in the input, but an image is often named after it.
        words.insert(0, re.split("[:@]", (container.raw("image") or "").rpartition("/")[2])[0])
    if len(words) == 1:  # an entry point may pass it to a shell
        words = ["sh", "-c", *words]
    yield from _with_scripts(replace(line, words=words), depth=3)


def _with_scripts(line: CommandLine, depth: int) -> Iterator[CommandLine]:
    """The line itself, or if it starts a shell, the lines of its script."""
    for index, (option, script) in enumerate(itertools.pairwise(line.words)):
        if _SCRIPT_OPTION.fullmatch(option) and _is_script(script, line.words[:index]):
            if depth and len(script) <= LONGEST_VALUE:
                for each in _script_lines(script, line):
                    yield from _with_scripts(each, depth - 1)
            yield replace(line, words=line.words[index + 2 :])  # what the script's "$@" runs
            return
    yield line


def _is_script(text: str, before: list[str]) -> bool:
    """Workers have an option -c too. The shell may be the image's entry point, which the input lacks."""
    if " " in text.strip():
        return len(before) == 1 or any(word.rpartition("/")[2] in _SHELLS for word in before)
    words = [word for word in before if not word.startswith("-")]
    return bool(words) and words[-1].rpartition("/")[2] in _SHELLS


def _script_lines(script: str, shell: CommandLine) -> Iterator[CommandLine]:
    assigned, nesting = dict(shell.assigned), 0
    for statement in _statements(script):
        nesting += _NESTING.get(statement[0], 0)
        line = CommandLine([], shell.environment, dict(assigned))
        for word in itertools.dropwhile(_BEFORE_A_COMMAND.__contains__, statement):
            if not line.words and (assignment := _ASSIGNMENT.fullmatch(word)):
                line.assigned[assignment[1]] = _expanded(assignment[2], line)
            else:
                text = _expanded(word, line)
                line.words.extend(text.split() if _EXPANSION.fullmatch(word) else [text])
        if not line.words:  # whether a branch is taken is not known
            changed = {name: text for name, text in line.assigned.items() if assigned.get(name) != text}
            assigned |= dict.fromkeys(changed, UNKNOWN) if nesting else changed
        elif line.words[0] not in _ONLY_NAME_PROGRAMS:
            yield line


def _statements(script: str) -> Iterator[list[str]]:
    script = _SUBSTITUTION.sub(UNKNOWN, _NO_WORDS.sub("", script))
    lexer = shlex.shlex(f"{script}\n", posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace, lexer.commenters, lexer.whitespace_split = " \t\r", "", True
    words: list[str] = []
    with contextlib.suppress(ValueError):  # what comes before an unclosed quote can still be read
        for word in lexer:
            if not word or word.strip(_SEPARATORS):
                words.append(word)
            elif words:
                yield words
                words = []


def _expanded(word: str, line: CommandLine) -> str:
    def value_of(found: re.Match[str]) -> str:
        name, default = found[1] or found[2] or "", found[3]
        if value := line.variable(name):
            return value
        if default is None:
            return UNKNOWN if value is None else value
        line.defaults[default] = name
        return default

    text = _EXPANSION.sub(value_of, word, count=100)
    return text if len(text) <= LONGEST_VALUE else UNKNOWN
