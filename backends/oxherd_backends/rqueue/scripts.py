"""The Lua scripts in lua/."""

from pathlib import Path

from oxherd_backends.redis.scripts import Script

COUNT, MOVE, TAKE = (
    Script.of((Path(__file__).with_name("lua") / f"{name}.lua").read_bytes())
    for name in ("count", "move", "take")
)
