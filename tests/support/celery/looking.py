"""Watching Celery's workers through the backend, at a pace that suits tests."""

from hack.waiting import eventually
from oxherd_backends.frameworks.celery import mailbox, roll_call
from oxherd_backends.frameworks.celery.rabbitmq import depths

HOUR = 3600
IDLE = {"waiting": 0, "active": 0, "due": 0}


def hurry(monkeypatch):
    monkeypatch.setattr(mailbox, "ANSWER_SECONDS", 0.5)
    monkeypatch.setattr(roll_call, "INTERVAL_SECONDS", 0.2)
    monkeypatch.setattr(roll_call, "DESCRIBE_SECONDS", 0.5)
    monkeypatch.setattr(roll_call, "RECONNECT_MS", 0)
    monkeypatch.setattr(depths, "AFTER_A_REFUSAL_SECONDS", 0.5)


async def hints_until(backend, queue, check):
    async def look():
        hints = (await backend.observe([queue]))[queue].hints
        assert check(hints), hints
        return hints

    return await eventually(look, 60, interval=0.1)


async def hears(backend, queue, *hosts):
    return await hints_until(backend, queue, lambda hints: tuple(each.host for each in hints.heard) == hosts)
