"""What the set-up code is made of: commands, progress lines, locks and content digests.

Only the standard library is used, because this runs before the virtual environment exists.
"""

import fcntl
import hashlib
import shlex
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from hack.tools import CACHE

HEARTBEAT_SECONDS = 15


class SetupError(Exception):
    """Something that the machine lacks, said in words for a person."""


class CommandFailed(AssertionError):
    """An AssertionError, so that `wait_until` takes it for "not yet"."""


def run(*command, stdin="", **options):
    """Return a command's standard output. On failure, the error holds all that it printed."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, input=stdin, capture_output=True, text=True, errors="replace", **options)
    except subprocess.TimeoutExpired as error:
        raise CommandFailed(f"{shlex.join(words)} did not end in {error.timeout:.0f} s") from None
    if done.returncode:
        raise CommandFailed(f"{shlex.join(words)} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def succeeds(*command, **options):
    try:
        run(*command, **options)
    except (CommandFailed, FileNotFoundError):
        return False
    return True


def say(text):
    """Progress goes to standard error, since the shell evaluates what `make env` prints."""
    print(text, file=sys.stderr, flush=True)


@contextmanager
def step(title):
    """Announce a step, and keep showing that it is alive until it ends."""
    started = time.monotonic()
    ended = threading.Event()

    def beat():
        while not ended.wait(HEARTBEAT_SECONDS):
            say(f"    still working, {time.monotonic() - started:.0f} s")

    say(f"==> {title}")
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
    say(f"    done in {time.monotonic() - started:.0f} s")


@contextmanager
def locked(name, shared=False):
    """Hold this checkout's lock of that name. The kernel frees it if the process is killed."""
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    (CACHE / "locks").mkdir(parents=True, exist_ok=True)
    with (CACHE / "locks" / name).open("w") as file:
        try:
            fcntl.flock(file, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            with step(f"Waiting for another run to release the {name} lock"):
                fcntl.flock(file, mode)
        yield


def digest(*inputs):
    """A short hash of values and, for a Path, of the file or the tree that it names."""
    hashed = hashlib.sha256()
    for item in inputs:
        if not isinstance(item, Path):
            hashed.update(repr(item).encode())
            continue
        for file in sorted(item.rglob("*")) if item.is_dir() else [item]:
            if file.is_file() and "__pycache__" not in file.parts:
                hashed.update(f"{file.relative_to(item)}\0{file.stat().st_size}\0".encode())
                hashed.update(file.read_bytes())
    return hashed.hexdigest()[:12]


def once(stamp, inputs, title, action):
    """Do `action` unless it last ran to its end with the same inputs."""
    wanted = digest(str(stamp.resolve()), *inputs)
    if stamp.exists() and stamp.read_text() == wanted:
        return
    stamp.unlink(missing_ok=True)
    with step(title):
        action()
    stamp.write_text(wanted)


@contextmanager
def plain_errors():
    """End a command-line run with the cause alone, and no traceback."""
    try:
        yield
    except (SetupError, AssertionError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
