"""A Worker's `handler` and `batch`."""

from typing import Annotated, Any, Literal, cast

from pydantic import Field

from oxherd_api import limits
from oxherd_api.resource import ObjectName
from oxherd_backends.helpers.durations import Duration
from oxherd_backends.helpers.model import Model, rules, with_rules

_FUNCTION_RULES = rules(
    (
        r"self.matches(r'^[\pL\pN_]+(\.[\pL\pN_]+)*:[\pL\pN_]+(\.[\pL\pN_]+)*$')",
        "must be MODULE:NAME, such as mail:send for the function send in mail.py",
    )
)
Reference = Annotated[str, Field(max_length=512, json_schema_extra=_FUNCTION_RULES)]
_URL_RULES = rules(
    (
        "self.matches('^https?://[^/@]+(/|$)')",
        "must be a URL with no password, such as http://localhost:8080/jobs",
    )
)


class PythonHandler(Model):
    model_config = with_rules(("has(self.function) || has(self.functions)", "set function or functions"))

    function: Reference | None = None
    """`MODULE:NAME` of the function that takes each job: `mail:send` is `send` in mail.py."""
    functions: Annotated[dict[str, Reference], Field(min_length=1, max_length=200)] | None = None
    """A function for each job name. Other names go to `function`, or fail if there is none."""
    lifespan: Reference | None = None
    """A generator function. The code before its `yield` runs at start-up, and the rest after the drain.
    What it yields is `job.state`."""
    isolation: Literal["none", "process"] = "none"
    """`process` runs each call in a child process, for code that needs a core or may crash."""
    config_map: ObjectName | None = None
    """A ConfigMap whose keys are the code's files. Editing it replaces the pods gracefully.
    Without it, the module must be in the image that `template` gives the container `worker`."""


class HttpHandler(Model):
    url: Annotated[str, Field(max_length=limits.LONGEST_URL, json_schema_extra=_URL_RULES)]
    """Where each job is posted: usually a container that `template` adds, at `http://localhost:PORT`."""
    ack: Literal["auto", "manual"] = "auto"
    """With `manual`, an answer of 202 keeps the job open until the application reports its outcome or
    `timeout` passes. `timeout` then defaults to an hour."""


class ExecHandler(Model):
    command: Annotated[list[str], Field(min_length=1, max_length=1000)]
    """The program and its arguments. It must be in the image of the container `worker`."""


class Handler(Model):
    model_config = with_rules(
        (
            "[has(self.python), has(self.http), has(self.exec)].exists_one(is_set, is_set)",
            "set exactly one of python, http and exec",
        )
    )

    python: PythonHandler | None = None
    """Python functions."""
    http: HttpHandler | None = None
    """A web application."""
    exec: ExecHandler | None = None
    """A command for each job, with its data on standard input and its result on standard output."""


class Batch(Model):
    size: Annotated[int, Field(ge=1, le=limits.MOST_CONCURRENCY)]
    """The most jobs in one call."""
    wait: Duration = Field(default=cast(Any, limits.BATCH_WAIT), validate_default=True)
    """How long the first job waits for the batch to fill."""
