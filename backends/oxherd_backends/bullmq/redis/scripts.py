"""Lua scripts: BullMQ's, read from the installed package, and our own in lua/."""

from functools import cache
from pathlib import Path

from oxherd_backends.bullmq.engine.package import package_folder
from oxherd_backends.connections.redis.script import Script

OURS = Path(__file__).with_name("lua")
# BullMQ v6 knows only `wait`. These changes send its scripts through waiting_list.lua, which knows the
# lists of older clients too. While a queue runs, they add no command.
_PUSHES = b"local function addJobInTargetList(targetKey, markerKey, pushCmd, isPausedOrMaxed, jobId)"
_PROMOTES = b"eventStreamKey, prefix, timestamp, priorityCounterKey, isPaused)"
_REMOVES_PARENT = b"removeJobKeys(missedParentKey)"
_RELEASES_PARENTS_ID = (
    b"removeDeduplicationKeyIfNeededOnRemoval(parentPrefix, parentId, rcall('HGET', missedParentKey, 'deid'))"
)
FINISHING_MAIN = b"local jobIdKey = KEYS[12]"
"""Where the helpers of BullMQ's moveToFinished end."""
CHANGES = {
    _PUSHES: _PUSHES + b" if isPausedOrMaxed then targetKey = waitingList(targetKey) end",
    _PROMOTES: _PROMOTES + b" if isPaused then mendWaitingLists(targetKey) end",
    b'rcall("ZREM", delayedKey, unpack(jobs))': (
        b'rcall("ZREM", delayedKey, unpack(jobs)) if isPaused then targetKey = waitingList(targetKey) end'
    ),
    b'rcall("RPOPLPUSH", waitKey, activeKey)': b"takeFromWaitingList(waitKey, activeKey)",
    b'rcall("LREM", waitKey, -1, jobId)': b"removeFromWaitingLists(waitKey, -1, jobId)",
    b'rcall("LREM", pausedOrWaitKey, 1, jobId)': b"removeFromWaitingLists(waitKey, 1, jobId)",
    # As in Node's scripts, a parent that is removed with its last child gives up its deduplication id.
    _REMOVES_PARENT: _RELEASES_PARENTS_ID + b" " + _REMOVES_PARENT,
}


@cache
def _sources(folder: Path) -> dict[str, bytes]:
    """All are read at once, as a worker may have no file descriptor left when it first needs one."""
    return {path.stem: path.read_bytes() for path in folder.glob("*.lua")}


def _bullmq_source(name: str) -> bytes:
    # The number in the file's name is its count of keys, so a changed signature fails here.
    source = _sources(package_folder() / "commands")[name]
    for theirs, ours in CHANGES.items():
        source = source.replace(theirs, ours)
    return source


@cache
def script(name: str, *, around: str | None = None, main: bytes = b"") -> Script:
    """A script of BullMQ's (`pause-7`), or of ours (`hold`, or several joined by +), which can call `around`.

    What comes before `main` in that one, its helpers, is defined once and is in our scope.
    """
    if "-" in name:
        source = _bullmq_source(name)
    else:
        source = b"".join(_sources(OURS)[part] for part in name.split("+"))
    if around:
        theirs = _bullmq_source(around)
        start = theirs.index(main)
        source = b"%blocal function bullmq(KEYS, ARGV)\n%b\nend\n%b" % (
            theirs[:start],
            theirs[start:],
            source,
        )
    return _with_waiting_list(source)


@cache
def adding_script(theirs: tuple[str, ...]) -> Script:
    """lua/add_jobs.lua, which finds these scripts of BullMQ's, and one helper, in the table `bullmq`."""
    helpers = _bullmq_source("moveToFinished-14").partition(FINISHING_MAIN)[0]
    bodies = {name: _bullmq_source(name) for name in theirs}
    bodies["failedChildHelper"] = helpers + b"return moveChildFromDependenciesIfNeeded"
    functions = b"".join(
        b"bullmq['%b'] = function(KEYS, ARGV)\n%b\nend\n" % (name.encode(), body)
        for name, body in bodies.items()
    )
    return _with_waiting_list(b"local bullmq = {}\n" + functions + _sources(OURS)["add_jobs"])


def _with_waiting_list(source: bytes) -> Script:
    if b"waitinglist" in source.lower():
        source = _sources(OURS)["waiting_list"] + source
    return Script.of(source)
