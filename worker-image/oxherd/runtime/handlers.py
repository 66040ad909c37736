"""Finding the user's function."""

import importlib
import inspect
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from oxherd.job import Job


class BadHandler(Exception):
    pass


@dataclass(frozen=True)
class Handler:
    function: Callable[[Job], Any]
    is_async: bool

    @classmethod
    def of(cls, function: Callable[[Job], Any]) -> "Handler":
        return cls(function, any(map(inspect.iscoroutinefunction, (function, type(function).__call__))))


def load_handler(reference: str, app_dir: Path) -> Handler:
    module_name, _, name = (part.strip() for part in reference.partition(":"))
    if not module_name or not name:
        raise BadHandler(f"handler {reference!r} must be written as MODULE:NAME, such as mail:send")
    sys.path.insert(0, str(app_dir.absolute()))
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        raise BadHandler(f"cannot import handler {reference}: {_describe(error)}") from error
    try:
        function = attrgetter(name)(module)
    except AttributeError:
        raise BadHandler(f"cannot import handler {reference}: {module.__file__} has no {name!r}") from None
    try:
        inspect.signature(function).bind(None)
    except (TypeError, ValueError):
        raise BadHandler(f"handler {reference} must be a function with one parameter, the job") from None
    return Handler.of(function)


def _describe(error: BaseException) -> str:
    modules = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    place = f" ({Path(modules[-1].filename).name}, line {modules[-1].lineno})" if modules else ""
    return f"{type(error).__name__}: {error}{place}"
