"""The handler of both Python workers. A job that has a due time prints how late it started."""

import time


def spin(job):
    return sum(range(500_000))


async def handle(job, token=None):
    if "due" in job.data:
        print(time.monotonic_ns() // 1000 - job.data["due"], flush=True)
