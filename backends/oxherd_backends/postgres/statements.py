"""SQL by name: ours from `sql/`, and otherwise the installed package's."""

from functools import cache
from pathlib import Path

from oxherd_backends.bullmq.package import package_folder


@cache
def sql(name: str) -> str:
    own = Path(__file__).with_name("sql") / f"{name}.sql"
    path = own if own.exists() else package_folder() / "postgres/commands" / own.name
    return path.read_text(encoding="utf-8")


@cache
def migrations() -> dict[int, Path]:
    """The package's migrations by version, in order."""
    paths = sorted((package_folder() / "postgres/migrations").glob("*.sql"))
    return {int(path.name.partition("_")[0]): path for path in paths}
