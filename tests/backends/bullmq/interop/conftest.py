"""`sides` runs a test twice: Node adds and Oxherd works, then Oxherd adds and Node works.

Both workers do what a job's data says, and Node reads the outcome. On Redis, Node is BullMQ v6 and then v5.
"""

import asyncio

import pytest

from oxherd import Flow, JobOptions, NewJob, Unrecoverable
from oxherd_backends.helpers.clock import now_ms
from tests.support.peer import Peer
from tests.support.queues import job_in

NODE_HANDLER = """
    const {data} = job;
    state.running = (state.running ?? 0) + 1;
    (state.runs ??= []).push({name: job.name, at: Date.now(), beside: state.running});
    await new Promise((resolve) => setTimeout(resolve, data.sleep ?? 0));
    state.running--;
    if (data.progress) await job.updateProgress(data.progress);
    for (const line of data.log ?? []) await job.log(line);
    if (data.unrecoverable) throw new bullmq.UnrecoverableError(data.unrecoverable);
    if (job.attemptsMade < (data.failures ?? 0))
      throw new Error(`RuntimeError: failure ${job.attemptsMade + 1}`);
    if (data.children) return [await job.getChildrenValues(), await job.getIgnoredChildrenFailures()];
    return data.result;
"""


@pytest.fixture(params=["v6", "v5"])
def client(request):
    """The version of BullMQ that `node` is."""
    return request.param


def pytest_collection_modifyitems(items):
    """Only v6 has a PostgreSQL backend."""

    def is_possible(item):
        chosen = item.callspec.params if hasattr(item, "callspec") else {}
        return chosen.get("client") != "v5" or not chosen.get("server_kind", "").startswith("postgres")

    items[:] = filter(is_possible, items)


@pytest.fixture
def peer(shared, server):
    """`peer("v4")` is that client, on the test's server."""
    used = {}

    def of(client):
        key = ("peer", server) if client == "v6" else ("peer", server, client)
        return used.setdefault(client, shared(key, lambda: Peer(server.peer_config(), client)))

    yield of
    for each in used.values():
        each.run("await reset()")


@pytest.fixture
def node(peer, client):
    return peer(client)


class Sides:
    def __init__(self, node, backend, queue, work):
        self.node, self.backend, self.queue, self._work = node, backend, queue, work

    async def ends(self, job_id, state):
        return await job_in(self.node, self.queue, job_id, state)

    def names(self):
        return [run["name"] for run in self.runs()]


class NodeAdds(Sides):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._runs, self._running = [], 0

    async def add(self, name="job", data=None, **options):
        return self.node.add(self.queue, data, name, **options)

    async def add_flow(self, tree):
        def spell(node):
            children = [spell(child) for child in node.get("children", ())]
            return node | {"queueName": self.queue, "children": children}

        return self.node.run("return (await flows().add(tree)).job.id", tree=spell(tree))

    async def work(self, concurrency=1):
        await self._work(self._handle, concurrency=concurrency)

    def runs(self):
        return self._runs

    async def _handle(self, job):
        data = job.data
        self._running += 1
        self._runs.append({"name": job.name, "at": now_ms(), "beside": self._running})
        await asyncio.sleep(data.get("sleep", 0) / 1000)
        self._running -= 1
        if "progress" in data:
            await job.progress(data["progress"])
        for line in data.get("log", ()):
            await job.log(line)
        if "unrecoverable" in data:
            raise Unrecoverable(data["unrecoverable"])
        if job.attempt <= data.get("failures", 0):
            raise RuntimeError(f"failure {job.attempt}")
        if "children" in data:
            children = await job.children()
            return [children.values, children.ignored_failures]
        return data.get("result")


class NodeWorks(Sides):
    async def add(self, name="job", data=None, **options):
        job = NewJob(name, data or {}, JobOptions.model_validate(options))
        return (await self.backend.publish(self.queue, [job]))[0]

    async def add_flow(self, tree):
        def spell(node):
            job = NewJob(node["name"], node.get("data", {}), JobOptions.model_validate(node.get("opts", {})))
            return Flow(self.queue, job, [spell(child) for child in node.get("children", ())])

        return await self.backend.publish_flow(spell(tree))

    async def work(self, concurrency=1):
        self.node.work(self.queue, NODE_HANDLER, concurrency=concurrency)

    def runs(self):
        return self.node.run("return state.runs ?? []")


@pytest.fixture(params=[NodeAdds, NodeWorks])
def sides(request, node, backend, queue, work):
    return request.param(node, backend, queue, work)
