"""Pauses the worker while a file is not empty.

The operator fills one when the pod's node is cordoned, and another ahead of a scale-down. A thread reads
them, so a handler that blocks the event loop is not followed by one more job.
"""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from oxherd_backends.helpers.pod_report import LONGEST_MARK
from oxherd_backends.helpers.text import text_of

log = logging.getLogger(__name__)

PAUSE_FILE_VARIABLE = "OXHERD_PAUSE_FILE"
CHECK_SECONDS = 0.25


class PauseFile:
    def __init__(self, path: str | None) -> None:
        self.path = path
        self.content = ""
        """Its beginning, as of the last check that the worker has been told of."""
        self._has_warned = False

    def read(self) -> str:
        """A file that cannot be read stays as it was."""
        try:
            content = self._read()
        except OSError as error:
            if not self._has_warned:
                log.warning("cannot read %s: %s", self.path, error.strerror)
            self._has_warned = True
            return self.content
        self._has_warned = False
        return content

    def _read(self) -> str:
        # Try twice: the kubelet may delete the folder that a symlink led to while the path is being resolved.
        for _ in range(2 if self.path else 0):
            with contextlib.suppress(FileNotFoundError), Path(str(self.path)).open("rb", buffering=0) as file:
                return text_of(file.read(LONGEST_MARK))
        return ""


@contextlib.contextmanager
def pausing_by_files(files: list[PauseFile], set_paused: Callable[[bool], None]) -> Iterator[None]:
    """The first check is made before the block begins."""
    if not any(file.path for file in files):
        yield
        return
    ended = threading.Event()

    def check() -> None:
        contents = {file: file.read() for file in files}
        cause = next((file.path for file, content in contents.items() if content), None)
        if bool(cause) != any(file.content for file in files):
            set_paused(bool(cause))
            if cause:
                log.info("paused: taking no new jobs while %s is not empty", cause)
            else:
                log.info("resumed: taking jobs again")
        for file, content in contents.items():
            file.content = content

    def watch() -> None:
        while not ended.wait(CHECK_SECONDS):
            check()

    check()
    thread = threading.Thread(target=watch, name="oxherd-pause", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join(CHECK_SECONDS)
