"""Finding the user's functions, and what their annotations say of a job's data."""

import importlib
import inspect
import sys
import traceback
import typing
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from oxherd.handlers.base import BadHandler
from oxherd.job import Job


@dataclass(frozen=True)
class Function:
    call: Callable[[Any], Any]
    is_async: bool
    data_type: TypeAdapter[Any] | None
    """From an annotation such as `Job[Order]`, or `list[Job[Order]]` for batches."""

    @classmethod
    def of(cls, function: Callable[[Any], Any], title: str = "the handler") -> "Function":
        try:
            signature = inspect.signature(function)
            (parameter,) = signature.bind(None).arguments
        except (TypeError, ValueError):
            raise BadHandler(f"{title} must be a function with one parameter, the job") from None
        try:
            data_type = _data_type(
                signature.parameters[parameter].annotation,
                getattr(inspect.unwrap(function), "__globals__", {}),
            )
        except (NameError, PydanticUserError) as error:
            cause = str(error).partition("\n")[0]
            raise BadHandler(f"cannot check data by the annotation of {title}: {cause}") from None
        is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        return cls(function, is_async, data_type)


def _data_type(annotation: Any, names: dict[str, Any]) -> TypeAdapter[Any] | None:
    holder = type("Holder", (), {"__annotations__": {"job": annotation}})
    # Job itself is often imported for type checkers alone.
    hint = typing.get_type_hints(holder, {"Job": Job, **names}, include_extras=True)["job"]
    while (arguments := typing.get_args(hint)) and typing.get_origin(hint) is not Job:
        hint = arguments[0]
    return TypeAdapter(arguments[0]) if arguments and arguments[0] is not Any else None


def load(reference: str, app_dir: Path) -> Any:
    module_name, _, name = (part.strip() for part in reference.partition(":"))
    if not module_name or not name:
        raise BadHandler(f"handler {reference!r} must be written as MODULE:NAME, such as mail:send")
    if (folder := str(app_dir.absolute())) not in sys.path:
        sys.path.insert(0, folder)
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        raise BadHandler(f"cannot import handler {reference}: {describe(error)}") from error
    try:
        return attrgetter(name)(module)
    except AttributeError:
        place = getattr(module, "__file__", None) or module_name  # a folder or a built-in module has none
        raise BadHandler(f"cannot import handler {reference}: {place} has no {name!r}") from None


def describe(error: BaseException) -> str:
    modules = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    place = f" ({Path(modules[-1].filename).name}, line {modules[-1].lineno})" if modules else ""
    return f"{type(error).__name__}: {error}{place}"
