"""SQL by name: ours from `sql/`, and otherwise the installed package's."""

import re
from functools import cache
from pathlib import Path

from oxherd_backends.bullmq.engine.package import package_folder


@cache
def _statements() -> dict[str, str]:
    """All are read at once, as a worker may have no file descriptor left when it first needs one."""
    folders = (package_folder() / "postgres/commands", Path(__file__).with_name("sql"))
    return {path.stem: path.read_text(encoding="utf-8") for each in folders for path in each.glob("*.sql")}


def sql(name: str) -> str:
    return _statements()[name]


@cache
def impatient(name: str) -> str:
    """A statement on a queue's jobs that waits only briefly for a lock, and then fails with `HeldUp`.

    A caller's open transaction can hold a job, its parent or its deduplication id for minutes, and the worker
    needs the connection for its other jobs. Reading the queue's name sets the limit, at no extra round trip.
    """
    return re.sub(r"\$1\b", "(SELECT $1::text FROM set_config('lock_timeout', '500ms', true))", sql(name))


@cache
def migrations() -> dict[int, Path]:
    """The package's migrations by version, in order."""
    paths = sorted((package_folder() / "postgres/migrations").glob("*.sql"))
    return {int(path.name.partition("_")[0]): path for path in paths}
