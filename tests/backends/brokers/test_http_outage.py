"""Probing a web application that is down must not use up a broker's own count of deliveries."""

import pytest
from aiohttp import web

from hack.waiting import eventually
from oxherd.handlers import application as application_module
from oxherd.handlers import breaker
from oxherd.handlers.http import HttpHandler
from oxherd_backends.helpers.backoff import ExponentialBackoff
from tests.support.web import Proxy, application


@pytest.mark.on("sqs", "nats", "rabbitmq")
async def test_a_job_outlasts_more_probes_than_it_has_retries(set_up, queue, server_kind, monkeypatch):
    name = f"{queue}.fifo" if server_kind == "sqs" else queue  # it takes no copies, so every delivery counts
    monkeypatch.setattr(breaker, "PAUSES", ExponentialBackoff(0.1, 0.1))
    monkeypatch.setattr(application_module, "LONGEST_POSTPONEMENT", 0.1)
    line, seen = await set_up(name, retryLimit=1), []

    async def respond(request):
        if request.method == "POST":
            seen.append((await request.json(), request.headers["Oxherd-Job-Attempt"]))
        return web.Response()

    await line.add("sound")
    async with application(respond) as url, Proxy(url, 502) as proxy:
        await line.work(HttpHandler(proxy.url))
        await eventually(lambda: proxy.turned_away > 6)
        proxy.fault = None
        assert await eventually(lambda: seen) == [("sound", "2" if server_kind == "sqs" else "1")]
