"""The managed Redis's start script, around a real Redis."""

import subprocess

import pytest

from oxherd_operator.manifests.managed_redis import TAIL_DROPPED
from tests.support.servers.managed_redis import MIB, ManagedRedis
from tests.support.servers.redis import DURABLE


class Managed(ManagedRedis):
    def damage(self, tail):
        self.kill()
        (file,) = self.folder.glob("appendonlydir/*.incr.aof")
        file.write_bytes(content := file.read_bytes() + tail)
        return file, content

    def exit_code(self):
        return subprocess.run(self.command(), timeout=60, check=False, capture_output=True).returncode


@pytest.mark.parametrize("program", ["redis-server", "valkey-server"])
@pytest.mark.parametrize(
    ("tail", "zeros"),
    [(bytes(512), 512), (b"*3\r\n$3\r\nSET\r\n$9\r\nha" + bytes(40), 40)],
    ids=["zeros", "half a command"],
)
def test_a_damaged_tail_is_copied_cut_and_reported_and_the_rest_loads(program, tail, zeros):
    with Managed(*DURABLE, program=program) as server:
        server.call("SET", "kept", "yes")
        _, damaged = server.damage(tail)
        assert server.exit_code() == TAIL_DROPPED
        assert (
            f"Dropped {len(tail)} damaged bytes, {zeros} of them zeros"
            in (server.folder / "said").read_text()
        )
        assert (server.folder / "damaged.aof").read_bytes() == damaged
        server.start()
        assert server.call("GET", "kept") == "yes"


def test_damage_far_from_the_end_is_left_for_a_person():
    with Managed(*DURABLE) as server:
        file, damaged = server.damage(b"\0" + b"x" * 17 * MIB)
        assert server.exit_code() == 1
        assert "restore a backup" in (server.folder / "said").read_text()
        assert file.read_bytes() == damaged


@pytest.mark.parametrize(
    ("file", "limit", "options", "expected"),
    [
        ("memory.max", 64 * MIB, (), 24 * MIB),
        ("memory/memory.limit_in_bytes", 256 * MIB, (), 120 * MIB),
        ("memory.max", 4096 * MIB, (), 256 * MIB),
        ("memory.max", "max", (), 256 * MIB),
        ("memory/memory.limit_in_bytes", 2**63 - 4096, (), 256 * MIB),
        ("memory.max", 64 * MIB, ("--maxmemory", "40mb"), 40 * MIB),
    ],
)
def test_maxmemory_follows_the_limit_and_the_volume_unless_it_is_given(file, limit, options, expected):
    server = Managed(options=options)
    (server.folder / "memory").mkdir()
    (server.folder / file).write_text(f"{limit}\n")
    with server:
        assert server.call("INFO")["maxmemory"] == expected


@pytest.mark.parametrize("program", ["redis-server", "valkey-server"])
def test_a_volume_that_holds_more_than_the_limit_gets_room_until_it_has_shrunk(program):
    def restart():
        server.kill()
        server.start()
        return server.call("INFO")["maxmemory"]

    with Managed(options=("--maxmemory", "0"), volume=32 * MIB, program=program, password="secret") as server:
        (server.folder / "inherited-bytes").unlink()  # as a release without the limit left the volume
        server.call("SETRANGE", "old", 20 * MIB, "x")
        server.options = ()
        first = restart()
        server.call("SETRANGE", "new", MIB // 2, "x")
        assert restart() == first > 24 * MIB
        assert server.call("DEL", "old", "new") == 2
        assert restart() == 8 * MIB
        server.call("SETRANGE", "later", 5 * MIB, "x")
        assert restart() == 8 * MIB
