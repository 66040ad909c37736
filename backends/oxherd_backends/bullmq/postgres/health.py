"""What a PostgreSQL server tells of itself, and which of that endangers jobs."""

from oxherd_backends.bullmq.postgres.horizon import Horizon
from oxherd_backends.bullmq.postgres.sessions import SchemaPool
from oxherd_backends.contract.counts import Hazard, ServerInfo

OLDEST_VERSION = 13
_HAZARDS_WHEN_OFF = {
    "fsync": Hazard("FsyncOff", "fsync is off, so a power failure can corrupt the queues: turn it on"),
    "synchronous_commit": Hazard(
        "AsynchronousCommit", "synchronous_commit is off, so a crash loses the newest jobs: turn it on"
    ),
    "autovacuum": Hazard("AutovacuumOff", "autovacuum is off, so each job slows down the next: turn it on"),
}


async def describe(pool: SchemaPool, horizon: Horizon) -> ServerInfo:
    rows = await pool.rows("describe", ["server_version", "server_version_num", *_HAZARDS_WHEN_OFF])
    found = {row["name"]: row["setting"] for row in rows}
    version = found["server_version"].partition(" ")[0]
    hazards = [hazard for name, hazard in _HAZARDS_WHEN_OFF.items() if found[name] == "off"]
    if int(found["server_version_num"]) < OLDEST_VERSION * 10_000:
        hazards.append(Hazard("OldVersion", f"PostgreSQL {version} is older than 13: upgrade it"))
    elif held_back := await horizon.hazard():
        hazards.append(held_back)
    return ServerInfo(version, tuple(hazards))
