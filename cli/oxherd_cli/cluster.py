"""Reading a cluster's resources through the user's own kubectl."""

import json
import subprocess
from typing import Any

from oxherd_cli.common import fail


class Cluster:
    def __init__(self, base: list[str]) -> None:
        self.base = base

    def ask(self, *arguments: str, required: bool = True) -> str:
        command = [*self.base, "--request-timeout=5s", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode and required:
            fail(last_line(done.stderr))
        return done.stdout

    def get(self, *arguments: str, required: bool = True) -> Any:
        return json.loads(self.ask("get", "--output=json", *arguments, required=required) or "null")


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
