"""The Lua scripts in lua/."""

from pathlib import Path

from oxherd_backends.connections.redis.rights import NEED
from oxherd_backends.connections.redis.script import Script


def _script(*names: str) -> Script:
    folder = Path(__file__).with_name("lua")
    return Script.of(NEED + b"".join((folder / f"{name}.lua").read_bytes() for name in names))


COUNT = _script("count")
EXCUSE, EXTEND, SETTLE = (_script("claims", name) for name in ("excuse", "extend", "settle"))
TAKE = _script("claims", "java", "take")
