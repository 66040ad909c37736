"""The files through which a command learns of the drain and saves its job's data."""

import contextlib
import itertools
import logging
import shutil
import tempfile
from pathlib import Path

from oxherd.handlers.attempt import Attempt
from oxherd.handlers.output import checked_json
from oxherd_backends.contract import payloads
from oxherd_backends.contract.errors import BackendError, Unavailable

log = logging.getLogger(__name__)


class CheckpointFile:
    """Where one run of a command may write its job's new data."""

    def __init__(self, path: Path, attempt: Attempt) -> None:
        self.path = path
        self._attempt = attempt
        self._seen: tuple[int, int, int] | None = None
        self._problem: str | None = None

    async def store_if_changed(self) -> None:
        if self._attempt.lost:  # another worker may have the job, and a newer checkpoint
            return
        try:
            status = self.path.stat()
            if (version := (status.st_ino, status.st_mtime_ns, status.st_size)) == self._seen:
                return
            with self.path.open("rb") as file:
                data = checked_json(file.read(payloads.MAX_PAYLOAD_BYTES + 1), "data")
            await self._attempt.services.calls.replace_data(self._attempt.delivery, data)
        except FileNotFoundError:
            return
        except (OSError, Unavailable) as error:
            self._report(error)
            return  # the next look tries again
        except (ValueError, BackendError) as error:
            self._report(error)
        self._seen = version

    def _report(self, error: Exception) -> None:
        if self._problem != str(error):
            self._problem = str(error)
            log.warning("cannot store OXHERD_CHECKPOINT_FILE as the job's data: %s", error)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.path.unlink()


class CommandFiles:
    """A temporary folder, shared by the runs of a command. Raises OSError if none can be made."""

    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="oxherd-"))
        self._numbers = itertools.count()
        self.stopping = self._folder / "stopping"

    def checkpoint_for(self, attempt: Attempt) -> CheckpointFile:
        with contextlib.suppress(OSError):
            self._folder.mkdir(0o700)  # an earlier command may have emptied /tmp
        return CheckpointFile(self._folder / f"checkpoint-{next(self._numbers)}.json", attempt)

    def announce_drain(self) -> None:
        try:
            self._folder.mkdir(0o700, exist_ok=True)
            self.stopping.touch()
        except OSError as error:
            log.warning("cannot create OXHERD_STOPPING_FILE: %s", error)

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
