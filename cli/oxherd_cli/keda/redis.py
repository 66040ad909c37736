"""The six Redis triggers: lists and streams, on one server, behind Sentinels or in a cluster."""

import re
from dataclasses import replace

from oxherd_backends.registry import DRIVERS
from oxherd_cli.keda.addresses import parse_address, parse_hosts, place_username
from oxherd_cli.keda.fields import Json, refused_fields, without_none
from oxherd_cli.keda.notes import Unconvertible
from oxherd_cli.keda.redis_keys import Layout, recognise
from oxherd_cli.keda.server import Queue, Server, url_of
from oxherd_cli.keda.trigger import Trigger
from oxherd_cli.keda.values import InSecret, Value

LIST_TYPES = ("redis", "redis-sentinel", "redis-cluster")
_DEFAULT_TARGET = 5
_BULLMQ_EVENTS = re.compile(r"(?P<prefix>bull|\{bull\}):(?P<queue>[^:]+):events")


def redis_list(trigger: Trigger) -> Queue:
    layout = recognise(trigger.required("listName"), trigger.clues, trigger.notes)
    target = trigger.jobs_per_pod("listLength", default=_DEFAULT_TARGET)
    framework = layout.framework or layout.backend
    return Queue(_server(trigger, layout), [layout.queue], target, layout.holds_waiting_jobs, framework)


def redis_stream(trigger: Trigger) -> Queue:
    key = {"key": "{queue}", "type": "stream"}
    names = ["streamLength"]
    if group := trigger.text("consumerGroup"):
        key["group"] = group
        names = ["pendingEntriesCount"] if trigger.metadata.raw("lagCount") in (None, "0") else ["lagCount"]
    layout = Layout("rediskeys", trigger.required("stream"), {"keys": [key]})
    if "none" not in trigger.clues.flags and (found := _BULLMQ_EVENTS.fullmatch(layout.queue)):
        trigger.notes.check("the stream holds a BullMQ queue's events. Oxherd counts the queue's jobs")
        layout = Layout("redis", found["queue"], {"prefix": found["prefix"]})
    return Queue(
        _server(trigger, layout), [layout.queue], trigger.jobs_per_pod(*names, default=_DEFAULT_TARGET)
    )


def _server(trigger: Trigger, layout: Layout) -> Server:
    topology = _topology(trigger)
    settings = topology | without_none(layout.settings)
    if settings.get("prefix") == "bull" and "cluster" not in trigger.type:
        del settings["prefix"]
    server = _connection(trigger)
    if layout.plain_keys and (refused := refused_fields(DRIVERS[layout.backend].settings, **settings)):
        what = refused[0].replace("mode", "kind of server")
        trigger.notes.check(
            f"the backend {layout.backend} does not take this {what}, so rediskeys counts the queue's "
            "lists. It does not see scheduled jobs or retries"
        )
        return replace(server, settings=topology | {"keys": layout.plain_keys})
    return replace(server, backend=layout.backend, settings=settings)


def _topology(trigger: Trigger) -> Json:
    if "cluster" in trigger.type:
        return {"mode": "cluster"}
    if "sentinel" not in trigger.type:
        return {}
    for name, masters in (("sentinelUsername", "username"), ("sentinelPassword", "password")):
        if trigger.value(name) not in (None, trigger.value(masters)):
            trigger.notes.check("Sentinels must accept the master's credentials, or require none", field=name)
    master = trigger.value("sentinelMaster")
    if master is None or isinstance(master, str):
        return {"mode": "sentinel", "masterName": trigger.text("sentinelMaster")}
    trigger.notes.to_do(f"set the QueueServer's masterName to {master}", field="sentinelMaster")
    return {"mode": "sentinel"}


def _connection(trigger: Trigger) -> Server:
    username, password = trigger.credential("username"), trigger.credential("password")
    database = trigger.metadata.count("databaseIndex")
    uses_tls = trigger.uses_tls("enableTLS", "tls")
    hosts = _hosts(trigger)
    whole_url = None
    if len(hosts) == 1 and isinstance(hosts[0], str):
        address = parse_address("the address", hosts[0])
        if address.scheme not in ("", "redis", "rediss") or not (address.path or "0").isdecimal():
            raise Unconvertible("the address must be HOST:PORT or a redis:// URL")
        if address.query:
            trigger.notes.dropped("the address", "the parameters after its ?")
        hosts = [",".join(address.hosts)]
        if password or address.password:
            username, password = username or address.username, password or address.password
        else:  # to redis-cli, a login with no colon is a password
            password = address.username
        database = int(address.path[:9] or 0) if database is None else database
        uses_tls = uses_tls or address.scheme == "rediss"
    elif len(hosts) == 1 and isinstance(hosts[0], InSecret) and hosts[0].key.lower().endswith(("url", "uri")):
        whole_url = hosts[0]
        trigger.notes.to_do(
            f"{whole_url} must be a whole URL, as in redis://HOST:PORT/{database or 0}. "
            "If it is only HOST:PORT, give urlFrom a new key"
        )
    login, username = place_username(username)
    url = url_of("redis://", login, *hosts, f"/{database}" if database else None)
    server = Server("rediskeys", whole_url if whole_url and not login else url, {}, username, password)
    if uses_tls:
        server.read_tls(trigger)
    return server


def _hosts(trigger: Trigger) -> list[Value]:
    """The parts of a URL that name its hosts."""
    if trigger.value("address", "addresses") or not (hosts := trigger.value("host", "hosts")):
        return [trigger.address("address", "addresses")]
    if (ports := trigger.value("port", "ports")) is None:
        return [hosts]
    if not isinstance(hosts, str):
        return [hosts, ":", parse_hosts("port", ports)[0] if isinstance(ports, str) else ports]
    names = parse_hosts("host", hosts)
    if not isinstance(ports, str):
        return [",".join(names), ":", ports]
    if len(numbers := parse_hosts("port", ports)) != len(names):
        raise Unconvertible("hosts and ports must have the same number of items")
    return [",".join(f"{name}:{number}" for name, number in zip(names, numbers, strict=True))]
