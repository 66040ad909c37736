"""The record of every run, kept by the handlers in a Redis that no fault touches, and its audit."""

import json
from collections import defaultdict
from dataclasses import dataclass, field

HANDLER = """
import asyncio, json, time
import redis.asyncio

ledger = redis.asyncio.Redis(host="redis", password="ledger", socket_timeout=None)

async def handle(job):
    entry = {"id": job.id, "added": job.added_at.timestamp(), "start": time.time()}
    await ledger.rpush(job.queue, json.dumps(entry))
    await asyncio.sleep(0.01)
    await ledger.rpush(job.queue, json.dumps(entry | {"end": time.time()}))
"""
# From a handler's end to the record of its result, and from a fault's command to its effect.
MARGIN_SECONDS = 2


@dataclass
class Audit:
    jobs: int = 0
    ticks: int = 0
    excused_repeats: int = 0
    lost: list = field(default_factory=list)
    doubled_ticks: list = field(default_factory=list)
    unexcused_repeats: list = field(default_factory=list)

    def problems(self):
        return {name: ids for name, ids in vars(self).items() if isinstance(ids, list) and ids}


def read_entries(namespace, queue):
    lines = namespace.exec("redis", "redis-cli", stdin=f"AUTH ledger\nLRANGE {queue} 0 -1\n").splitlines()
    return [json.loads(line) for line in lines if line.startswith("{")]


def audit(added, entries, hard_faults):
    """`added` is the ids that the producer was told are stored. A hard fault is its start and its end."""
    runs, additions = defaultdict(dict), defaultdict(set)
    for entry in entries:
        runs[entry["id"]][entry["start"]] = entry.get("end")
        additions[entry["id"]].add(entry["added"])
    ticks = [job_id for job_id in runs if job_id.startswith("repeat:")]
    found = Audit(len(added), len(ticks))
    found.lost = [job_id for job_id in added if not any(runs.get(job_id, {}).values())]
    # A tick's id holds its time, so a second job for it has another time of adding, or lies off the beat.
    seconds = defaultdict(list)
    for tick in ticks:
        seconds[int(tick.rpartition(":")[2]) // 1000] += [tick] * len(additions[tick])
    found.doubled_ticks = [jobs[0] for jobs in seconds.values() if len(jobs) > 1]
    for job_id, ends in runs.items():
        for start in sorted(ends)[:-1]:
            end = ends[start] or start
            if any(
                start - MARGIN_SECONDS <= until and since <= end + MARGIN_SECONDS
                for since, until in hard_faults
            ):
                found.excused_repeats += 1
            else:
                found.unexcused_repeats.append(job_id)
    return found
