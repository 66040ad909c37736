"""`web_app.py serve PORT` answers every request at once. `post PORT` prints a bare client's rate."""

import asyncio
import sys
import time

import aiohttp
import uvloop
from aiohttp import web

CONCURRENCY, SECONDS = 100, 3


async def serve(port):
    async def respond(request):
        await request.read()
        return web.Response()

    await asyncio.get_running_loop().create_server(web.Server(respond, access_log=None), "127.0.0.1", port)
    print("ready", flush=True)
    await asyncio.Event().wait()


async def post(port):
    async def count():
        posts = 0
        while time.monotonic() < ends:
            async with session.post(f"http://127.0.0.1:{port}", data=b"{}") as response:
                await response.read()
            posts += 1
        return posts

    async with aiohttp.ClientSession() as session:
        ends = time.monotonic() + SECONDS
        print(sum(await asyncio.gather(*(count() for _ in range(CONCURRENCY)))) / SECONDS)


uvloop.run({"serve": serve, "post": post}[sys.argv[1]](int(sys.argv[2])))
