"""Lua scripts: BullMQ's, read from the installed package, and our own in lua/."""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from oxherd_backends.bullmq.package import package_folder

OURS = Path(__file__).with_name("lua")


@dataclass(frozen=True)
class Script:
    source: bytes
    sha: str

    @classmethod
    def of(cls, source: bytes) -> "Script":
        return cls(source, hashlib.sha1(source, usedforsecurity=False).hexdigest())


def _bullmq_source(name: str) -> bytes:
    # The number in the file's name is its count of keys, so a changed signature fails here.
    return (package_folder() / "commands" / f"{name}.lua").read_bytes()


@cache
def script(name: str, *, around: str | None = None, main: bytes = b"") -> Script:
    """A script of BullMQ's (`pause-7`), or of ours (`hold`, or several joined by +), which can call `around`.

    What comes before `main` in that one, its helpers, is defined once and is in our scope.
    """
    if "-" in name:
        source = _bullmq_source(name)
    else:
        source = b"".join((OURS / f"{part}.lua").read_bytes() for part in name.split("+"))
    if around:
        theirs = _bullmq_source(around)
        start = theirs.index(main)
        source = b"%blocal function bullmq(KEYS, ARGV)\n%b\nend\n%b" % (
            theirs[:start],
            theirs[start:],
            source,
        )
    return Script.of(source)
