"""Reading jobs from JSON Lines, one line at a time, or from a JSON array."""

import json
from collections.abc import Iterator
from typing import Any, Self, TextIO

from pydantic import Field, ValidationError

from oxherd_backends.contract import json_text, payloads
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.contract.field_paths import first_unfit
from oxherd_backends.contract.jobs import NewJob
from oxherd_backends.contract.options import JobOptions
from oxherd_backends.helpers.model import Model, explain

MAX_LINE_LENGTH = 2 * payloads.MAX_PAYLOAD_BYTES


class JobLine(Model):
    name: str | None = None
    data: Any = Field(default_factory=dict)
    options: JobOptions | None = None

    @classmethod
    def read(cls, value: Any) -> Self:
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            if flaw := first_unfit(
                value, lambda part: part.cause if isinstance(part, json_text.Flaw) else None
            ):
                raise InvalidJob(f"{flaw.place('')}: {flaw.cause}".removeprefix(": ")) from None
            raise InvalidJob(explain(error)[:1000]) from None

    def job(self, defaults: NewJob, place: str = "") -> NewJob:
        options = JobOptions.layered(defaults.options, self.options) if self.options else defaults.options
        return NewJob(self.name or defaults.name, self.data, options).encoded(place)


def parse_json(text: str) -> Any:
    """The value may have flaws, which `JobLine` and the encoder refuse with their path."""
    try:
        return json_text.read_input(text)
    except json.JSONDecodeError as error:
        place = (
            f"line {error.lineno}, character {error.colno}" if "\n" in text else f"character {error.pos + 1}"
        )
        raise InvalidJob(f"not JSON: {error.msg} at {place}") from None
    except (RecursionError, ValueError):
        raise InvalidJob("nested too deeply, or with a number of over 4,300 digits") from None


class JobFile:
    def __init__(self, file: TextIO, defaults: NewJob) -> None:
        self.unit = "line"
        """What its numbers count. In an array, that is items."""
        self._file = file
        self._defaults = defaults

    def __iter__(self) -> Iterator[tuple[int, NewJob, int]]:
        """Each job with its number and length. A bad one raises `InvalidJob`, which names it."""
        is_first = True
        for number, line in enumerate(iter(lambda: self._file.readline(MAX_LINE_LENGTH + 1), ""), start=1):
            if is_first and line.lstrip().startswith("["):
                yield from self._array("\n" * (number - 1) + line)
            elif line.strip():
                is_first = False
                try:
                    job, _ = self._job(_parse_line(line))
                except InvalidJob as error:
                    raise InvalidJob(f"line {number}: {error}") from None
                yield number, job, len(line)

    def _array(self, start: str) -> Iterator[tuple[int, NewJob, int]]:
        self.unit = "item"
        if len(text := start + self._file.read(MAX_LINE_LENGTH + 1)) > MAX_LINE_LENGTH:
            raise InvalidJob("an array may be 32 MiB at most: write one job on each line, which has no limit")
        check_text(text)
        for number, value in enumerate(parse_json(text), start=1):
            try:
                job, length = self._job(value)
            except InvalidJob as error:
                raise InvalidJob(f"item {number}: {error}") from None
            yield number, job, length

    def _job(self, value: Any) -> tuple[NewJob, int]:
        if not isinstance(value, dict):
            raise InvalidJob('not an object like {"name": …, "data": …, "options": …}')
        try:
            job = JobLine.read(value).job(self._defaults)
        except RecursionError:
            raise InvalidJob("nested too deeply") from None
        return job, len(job.payload())


def check_text(text: str) -> None:
    try:
        if "\0" in text:  # UTF-16
            raise UnicodeError
        text.encode()
    except UnicodeError:
        raise InvalidJob("not UTF-8: save the file as UTF-8") from None


def _parse_line(line: str) -> Any:
    if len(line) > MAX_LINE_LENGTH:
        raise InvalidJob("longer than 32 MiB")
    check_text(line)
    return parse_json(line.strip())
