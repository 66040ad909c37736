"""Releases, from this repository's history."""

import shutil

from hack.commands import locked, once, run
from hack.tools import CACHE, ROOT

FIRST_RELEASE = "003a81c"
LAST_RELEASE = "a3a00d2"
RELEASES = (FIRST_RELEASE, LAST_RELEASE)
"""Each has stored something in a form of its own."""


def released_checkout(commit=LAST_RELEASE):
    folder = CACHE / "releases" / commit
    archive = folder.with_suffix(".tar")

    def unpack():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        run("git", "-C", ROOT, "archive", "--output", archive, commit)
        run("tar", "--extract", "--file", archive, "--directory", folder)
        archive.unlink()

    with locked("released"):
        once(folder.with_suffix(".stamp"), [commit], f"Unpacking {commit}", unpack)
    return folder
