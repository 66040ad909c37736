"""A Celery application that knows nothing of Oxherd. Its tasks leave files in the folder NOTES."""

import json
import os
import time
from pathlib import Path

import redis
from celery import Celery

NOTES = Path(os.environ.get("NOTES", "/tmp"))
app = Celery("shop")  # Celery reads CELERY_BROKER_URL by itself
app.conf.update(json.loads(os.environ.get("SHOP_CONFIG", "{}")))


def _wait_for_release(name):
    (NOTES / f"{name}.started").touch()
    while not (NOTES / f"{name}.released").exists():
        time.sleep(0.05)


@app.task(name="shop.note", bind=True)
def note(task, name, *args, **kwargs):
    seen = {"id": task.request.id, "args": args, "kwargs": kwargs, "at": time.time()}
    print(f"noted {name} as {task.request.id}")
    (NOTES / f"{name}.part").write_text(json.dumps(seen))
    (NOTES / f"{name}.part").rename(NOTES / f"{name}.json")


@app.task(name="shop.hold")
def hold(name):
    _wait_for_release(name)


@app.task(name="shop.hold_unacked", acks_late=True)
def hold_unacked(name):
    _wait_for_release(name)


@app.task(name="shop.fail_once", bind=True)
def fail_once(task, name, countdown):
    if not task.request.retries:
        raise task.retry(countdown=countdown)
    print(f"retried {name}")
    (NOTES / f"{name}.json").write_text(json.dumps({"retries": task.request.retries}))


@app.task(name="shop.work", bind=True)
def work(task, lane, seconds):
    """It keeps the soak's ledger."""
    ledger, entry = (
        redis.from_url(os.environ["LEDGER_URL"]),
        {"id": task.request.id, "added": 0, "start": time.time()},
    )
    ledger.rpush(lane, json.dumps(entry))
    time.sleep(seconds)
    ledger.rpush(lane, json.dumps(entry | {"end": time.time()}))
