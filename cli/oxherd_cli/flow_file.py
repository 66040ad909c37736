"""Reading trees of jobs from YAML or JSON."""

import contextlib
from typing import Any, TextIO

from pydantic import Field

from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.contract.jobs import Flow, JobRef, NewJob
from oxherd_cli import yaml_text
from oxherd_cli.job_file import JobLine, check_text, parse_json

MAX_JSON_LENGTH, MAX_YAML_LENGTH = 32 * 2**20, 2**20


class FlowNode(JobLine):
    queue: str | None = None
    """Default: the parent's."""
    children: list["FlowNode"] = Field(default_factory=list)

    def flow(self, inherited: str | None, named: set[JobRef], place: str = "") -> Flow:
        """`named` has the file's earlier jobs that have an id."""
        if not (queue := self.queue or inherited):
            raise InvalidJob("queue: the top job needs one")
        job = self.job(NewJob(), place)
        if job_id := job.options.job_id:
            if JobRef(queue, job_id) in named:  # the store would keep one job of the two
                raise InvalidJob(f"{place}options.jobId: {job_id!r} is given twice on the queue {queue!r}")
            named.add(JobRef(queue, job_id))
        children = [
            child.flow(queue, named, f"{place}children.{n}.") for n, child in enumerate(self.children)
        ]
        return Flow(queue, job, children)


def read_flows(file: TextIO) -> list[Flow]:
    """A file has one tree, a list of them, or YAML documents with either."""
    if len(text := file.read(MAX_JSON_LENGTH + 1)) > MAX_JSON_LENGTH:
        raise InvalidJob("the file is longer than 32 MiB")
    check_text(text)
    try:
        documents = [each for each in _parse(text) if each is not None]
        trees = [tree for each in documents for tree in (each if isinstance(each, list) else [each])]
        if not trees:
            raise InvalidJob("the file is empty")
        named: set[JobRef] = set()
        return [
            _flow(tree, named, f"tree {n}: " if trees[1:2] else "") for n, tree in enumerate(trees, start=1)
        ]
    except RecursionError:
        raise InvalidJob("the file is nested too deeply") from None


def _flow(tree: Any, named: set[JobRef], place: str) -> Flow:
    try:
        return FlowNode.read(tree).flow(None, named)
    except InvalidJob as error:
        raise InvalidJob(f"{place}{error}") from None


def _parse(text: str) -> list[Any]:
    with contextlib.suppress(InvalidJob):  # PyYAML reads some JSON wrongly, such as 1e3
        return [parse_json(text)]
    if len(text) > MAX_YAML_LENGTH:
        raise InvalidJob("the file is not valid JSON, and YAML may be 1 MiB at most")
    return yaml_text.read_documents(text)
