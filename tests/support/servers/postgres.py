"""One PostgreSQL server, with BullMQ's schema."""

import asyncio
import atexit
import contextlib
import functools
import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import asyncpg
import psutil

from hack.tools import tool
from hack.waiting import wait_until
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.registry import open_backend
from tests.support.peer import Peer
from tests.support.servers.process import ServerProcess, has_ended, is_stopped

# PostgreSQL refuses to run as root.
USER = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None


def _open_folder():
    folder = Path(tempfile.mkdtemp(prefix="oxherd-postgres-"))
    atexit.register(shutil.rmtree, folder)
    os.chown(folder, USER or -1, -1)
    return folder


@functools.cache
def _programs():
    """The folder of PostgreSQL's programs. They are copied if the checkout is closed to their user."""
    installed = tool("postgres").parent
    if subprocess.run(["test", "-x", installed / "postgres"], user=USER, cwd="/").returncode == 0:
        return installed
    copy = _open_folder() / "postgres"
    shutil.copytree(installed.parent, copy, symlinks=True, ignore=shutil.ignore_patterns("include", "*.a"))
    # conda writes the place of the installation into the programs, as strings with room to spare.
    old, new = bytes(installed.parent), bytes(copy)
    for program in (copy / "bin/postgres", copy / "bin/initdb"):
        moved = re.sub(
            re.escape(old) + rb"[^\0]*\0+",
            lambda text: text[0].replace(old, new).rstrip(b"\0").ljust(len(text[0]), b"\0"),
            program.read_bytes(),
        )
        program.write_bytes(moved)
    subprocess.run(["chmod", "-R", "a+rX", copy], check=True)
    return copy / "bin"


@functools.cache
def _new_cluster():
    folder = _open_folder()
    options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
    command = [_programs() / "initdb", *options, folder / "data"]
    subprocess.run(command, user=USER, cwd=folder, env={"TZ": "GMT"}, stdout=subprocess.DEVNULL, check=True)
    return folder / "data"


def _run(coroutine):
    """Tests call the server both from inside an event loop and without one."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


class PostgresServer(ServerProcess):
    """`config` is lines of postgresql.conf. `migrated_by` says who makes the schema, in which order."""

    backend = "postgres"
    user = USER

    def __init__(self, *config, password=None, migrated_by=("oxherd",)):
        super().__init__()
        self.password, self._migrators = password, list(migrated_by)
        self.data = self.folder / "data"
        shutil.copytree(_new_cluster(), self.data)
        lines = [
            f"port = {self.port}",
            "listen_addresses = '127.0.0.1'",
            f"unix_socket_directories = '{self.folder}'",
        ]
        # A killed server would leave its segments in /dev/shm.
        lines += ["dynamic_shared_memory_type = mmap", "max_connections = 200", *config]
        (self.data / "postgresql.auto.conf").write_text("\n".join(lines) + "\n")
        method = "scram-sha-256" if password else "trust"
        (self.data / "pg_hba.conf").write_text(
            f"local all,replication all trust\nhost all all all {method}\n"
        )
        for path in (self.folder, *self.folder.rglob("*")):
            os.chown(path, USER or -1, -1)

    def command(self):
        return [_programs() / "postgres", "-D", self.data]

    def follow(self, primary):
        """Start as a streaming standby of `primary`."""
        own_settings = (self.data / "postgresql.auto.conf").read_text()
        shutil.rmtree(self.data)
        login = ["--host", primary.folder, "--port", str(primary.port), "--username=postgres"]
        copying = ["--pgdata", self.data, "--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
        subprocess.run(
            [_programs() / "pg_basebackup", *login, *copying], user=USER, cwd=self.folder, check=True
        )
        with (self.data / "postgresql.auto.conf").open("a") as settings:
            settings.write(own_settings)
        self._migrators = []
        return self.start()

    def call(self, statement, *arguments):
        """The rows of one statement, as tuples, run by the superuser in the schema `bullmq`."""

        async def run():
            login = {"host": str(self.folder), "port": self.port, "user": "postgres"}
            connection = await asyncpg.connect(**login, server_settings={"search_path": "bullmq"})
            try:
                return [tuple(row) for row in await connection.fetch(statement, *arguments)]
            finally:
                await connection.close()

        return _run(run())

    def answers(self):
        try:
            return self.call("SELECT 1")
        except (OSError, asyncpg.PostgresError):
            return False

    def start(self):
        super().start()
        if self.password:
            self.call(
                *self.call("SELECT format('ALTER ROLE postgres PASSWORD %L', $1::text)", self.password)[0]
            )
        while self._migrators:
            self.migrate(self._migrators.pop(0))
        return self

    def migrate(self, by, schema="bullmq"):
        async def prepare():
            backend = open_backend(self.settings(options={"schema": schema}))
            try:
                await backend.prepare()
            finally:
                await backend.close()

        if by == "node":
            with Peer(self.peer_config(schema=schema, migrate=True)) as node:
                node.run("await queue('any').waitUntilReady()")
        else:
            _run(prepare())

    def processes(self):
        """The server's own process, then its children, each of which leads a process group."""
        return [self.process.pid, *(child.pid for child in psutil.Process(self.process.pid).children())]

    def send_signal(self, number):
        os.kill(self.process.pid, signal.SIGSTOP)  # so that it starts no child meanwhile
        wait_until(lambda: is_stopped(self.process.pid), interval=0.001)
        pids = self.processes()
        for pid in reversed(pids):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        if number == signal.SIGKILL:  # a new server refuses to start beside a child of the old one
            wait_until(lambda: all(map(has_ended, pids)), interval=0.01)
        elif number != signal.SIGSTOP:
            os.kill(self.process.pid, signal.SIGCONT)

    def __exit__(self, *_):
        if self.process and self.process.poll() is None:
            # Unlike SIGKILL, this frees its System V segment.
            self.thaw()
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()
        super().__exit__()

    @property
    def url(self):
        login = f"postgres:{self.password}" if self.password else "postgres"
        return f"postgres://{login}@127.0.0.1:{self.port}/postgres"

    def settings(self, **fields):
        return ServerSettings(**{"backend": "postgres", "url": self.url, **fields})

    def peer_config(self, **connection):
        return {"postgres": True, "connection": {"connectionString": self.url, **connection}}
