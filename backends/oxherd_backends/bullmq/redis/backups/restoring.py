"""Restoring queues so that no client sees half of one.

Keys are first written under other names. Once the whole backup has arrived, the jobs are renamed in steps.
They stay unseen until one last script renames the indexes of all queues.
"""

import contextlib
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any

from oxherd_backends.bullmq.redis.backups import records
from oxherd_backends.bullmq.redis.backups.keys import (
    BOOKKEEPING,
    CONTENTS,
    INDEXES,
    STAGED,
    Prefix,
    is_backed_up,
)
from oxherd_backends.bullmq.redis.backups.records import Piece
from oxherd_backends.bullmq.redis.scripts import script
from oxherd_backends.connections.redis.pipeline import Command, Pipeline, each_master
from oxherd_backends.connections.redis.router import Router
from oxherd_backends.connections.redis.wire import Part
from oxherd_backends.contract.backups import RestoreReport
from oxherd_backends.contract.errors import BackendError, InvalidSettings, QueueConflict, Unavailable
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.text import text_of

_TOKEN_LENGTH = 8


async def restore(router: Router, prefix: str, backup: AsyncIterator[bytes], replace: bool) -> RestoreReport:
    if (theirs := records.decode_prefix(await anext(backup, b""))) != prefix:
        # Jobs of a flow refer to each other by their whole keys.
        raise InvalidSettings(f"redis.prefix is {prefix!r}, and the backup needs it to be {theirs!r}")
    async with each_master(router) as masters:
        run = _Restore(router, masters, Prefix(prefix), replace)
        await run.remove_earlier_attempts()
        try:
            async for record in backup:
                await run.stage(records.decode_pieces(record))
            return await run.move_into_place()
        except Exception:
            with contextlib.suppress(BackendError):
                await run.remove_staged()
            raise


class _Restore:
    def __init__(self, router: Router, masters: Sequence[Pipeline], prefix: Prefix, replace: bool) -> None:
        self._router = router
        self._masters = {master.address: master for master in masters}
        self._prefix = prefix
        self._replace = replace
        self._homes: dict[bytes, Pipeline] = {}  # the backup's queues, and the server of each
        # A queue's key of this name is its claim. It goes when another restore removes what is staged.
        self._claim = STAGED + secrets.token_hex(_TOKEN_LENGTH // 2).encode()
        self._staged = self._claim + b":"

    async def remove_earlier_attempts(self) -> None:
        await self._remove(STAGED, b"?" * _TOKEN_LENGTH)  # the claims first, in case their owner still runs
        await self._remove(STAGED)

    async def remove_staged(self) -> None:
        await self._remove(self._claim)

    async def _remove(self, start: bytes, rest: bytes = b"*") -> None:
        for master in self._masters.values():
            async for keys in self._prefix.scan(master, b"*:" + start + rest):
                await master.run(
                    [("UNLINK", key) for key in keys if self._prefix.split(key)[1].startswith(start)]
                )

    async def stage(self, pieces: Sequence[Piece]) -> None:
        writes: dict[Pipeline, list[Command]] = defaultdict(list)
        for piece in pieces:
            home = self._homes.get(piece.queue) or await self._admit(piece.queue)
            writes[home] += piece.writes(self._prefix.base(piece.queue) + self._staged + piece.name, now_ms())
        for home, commands in writes.items():
            await home.run(commands)

    def _slot(self, queue: bytes) -> int:
        return self._router.slot(text_of(self._prefix.base(queue)))

    async def _admit(self, queue: bytes) -> Pipeline:
        base, address = self._prefix.base(queue), (await self._router.route(self._slot(queue))).address
        if (home := self._masters.get(address)) is None:
            raise Unavailable("Redis has a new master: restore again")
        self._homes[queue] = home
        await home.command("SET", base + self._claim, 1)
        if not self._replace:
            await self._require_empty([queue])
        return home

    async def _require_empty(self, queues: Sequence[bytes]) -> None:
        try:
            await self._run("restore_check", queues)
        except QueueConflict as error:
            raise QueueConflict(
                f"{error}. Nothing was restored: use a new server, or pass --replace to empty it"
            ) from None

    async def _run(self, name: str, queues: Sequence[bytes], *arguments: Part) -> Any:
        """Run a script on queues of one hash slot. See restore_common.lua."""
        claims = [self._prefix.base(queue) + self._claim for queue in queues]
        source, contents = script(f"restore_common+{name}").source, b" ".join(CONTENTS)
        match await self._homes[queues[0]].command(
            "EVAL", source, len(claims), *claims, self._claim, contents, *arguments
        ):
            case [b"unclaimed", _]:
                raise BackendError("another restore has started on this server, or its keys were deleted")
            case [b"occupied", index, jobs, schedules]:
                found = f"jobs: {jobs:,}, schedules: {schedules:,}"
                raise QueueConflict(f"queue {text_of(queues[index - 1])} is not empty ({found})")
            case [b"exists", key]:
                raise QueueConflict(f"the key {text_of(key)} already exists")
            case reply:
                return reply

    async def move_into_place(self) -> RestoreReport:
        by_slot: dict[int, list[bytes]] = defaultdict(list)
        for queue in self._homes:
            by_slot[self._slot(queue)].append(queue)
        for queues in () if self._replace else by_slot.values():
            await self._require_empty(queues)
        try:
            replaced = await self._clear(by_slot.values()) if self._replace else 0
            for queues in by_slot.values():
                await self._run("restore_counters", queues)
            await self._move_jobs()
            interrupted = 0
            for queues in by_slot.values():
                interrupted += await self._run("restore_indexes", queues, *BOOKKEEPING)
        except BackendError as error:
            raise type(error)(
                f"{error}. The restore may be incomplete: stop all that adds jobs, JobSchedulers too, and "
                "run it again with --replace"
            ) from None
        return RestoreReport(interrupted, replaced)

    async def _clear(self, slots: Iterable[Sequence[bytes]]) -> int:
        """Remove what the queues hold, except their settings and their counters of ids."""
        jobs = 0
        for queues in slots:
            jobs += await self._run("restore_clear", queues, *BOOKKEEPING)

        def is_old(queue: bytes, name: bytes) -> bool:
            return queue in self._homes and is_backed_up(name) and name not in INDEXES

        for master in self._masters.values():
            async for keys in self._prefix.scan(master):
                await master.run([("UNLINK", key) for key in keys if is_old(*self._prefix.split(key))])
        return jobs

    async def _move_jobs(self) -> None:
        for master in self._masters.values():
            async for keys in self._prefix.scan(master, b"*:" + self._staged + b"*"):
                names: dict[bytes, list[bytes]] = defaultdict(list)
                for queue, staged_name in map(self._prefix.split, keys):
                    if (name := staged_name.removeprefix(self._staged)) not in INDEXES:
                        names[queue].append(name)
                for queue, of_queue in names.items():
                    await self._run("restore_jobs", [queue], *of_queue)
