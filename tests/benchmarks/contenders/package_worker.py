"""The Worker of BullMQ's own Python package."""

import asyncio
import os
import sys

from bullmq import Worker
from handler import handle


async def main(queue, concurrency):
    options = {"connection": os.environ["OXHERD_URL"], "backend": os.environ["BACKEND"], "name": "bench"}
    Worker(queue, handle, options | {"concurrency": int(concurrency), "metrics": {"maxDataPoints": 20160}})
    await asyncio.Event().wait()


asyncio.run(main(*sys.argv[1:]))
