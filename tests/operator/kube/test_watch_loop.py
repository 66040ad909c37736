"""The list-and-watch loop, against an API server that plays a script."""

import asyncio

import pytest

from oxherd_api.worker import Worker
from oxherd_operator.kube import watching
from oxherd_operator.kube.cache import Cache
from oxherd_operator.kube.client import ApiError
from tests.support.manifests import worker
from tests.support.objects import stored

pytestmark = pytest.mark.unit

QUERY = {"fieldSelector": "spec.serverRef.name=jobs"}
DROPPED = ApiError(None, "the connection was reset")


class ScriptEnded(Exception):
    pass


class ScriptedApi:
    """Each list is a sequence of pages, and each watch one of events. An error among them is raised."""

    def __init__(self, lists, watches):
        self.script = {"list": list(lists), "watch": list(watches)}
        self.requests, self.cache, self.listed = [], Cache(), asyncio.Event()

    def pages(self, kind, namespace, query):
        assert query == QUERY
        return self._play("list", "list")

    def watch(self, kind, namespace, query, metadata_only):
        assert query.items() >= QUERY.items()
        return self._play("watch", f"watch from {query['resourceVersion']}")

    async def _play(self, verb, request):
        self.requests.append(request)
        if not self.script[verb]:
            raise ScriptEnded
        for step in self.script[verb].pop(0):
            if isinstance(step, Exception):
                raise step
            yield step

    def cached(self):
        return {
            body["metadata"]["name"]: int(body["metadata"]["resourceVersion"]) for body in self.cache.bodies()
        }


@pytest.fixture(autouse=True)
def no_retry_delay(monkeypatch):
    monkeypatch.setattr(watching, "_RETRY_DELAY", 0)


async def mirrored(lists, watches=()):
    api = ScriptedApi(lists, watches)
    with pytest.raises(ScriptEnded):
        await watching.mirror(api, Worker.KIND, "shop", QUERY, api.cache, api.listed)
    return api


def page(version, **versions):
    items = [stored(worker(name), resourceVersion=str(each)) for name, each in versions.items()]
    return {"metadata": {"resourceVersion": str(version)}, "items": items}


def event(type_, name, version):
    return {"type": type_, "object": stored(worker(name), resourceVersion=str(version))}


async def test_the_cache_holds_every_page_of_the_list_and_then_follows_the_events():
    events = [event("ADDED", "d", 11), event("MODIFIED", "b", 12), event("DELETED", "c", 13)]
    api = await mirrored([[page(10, a=1), page(10, b=2, c=3)]], [events])
    assert api.listed.is_set()
    assert api.cached() == {"a": 1, "b": 12, "d": 11}


@pytest.mark.parametrize("ending", [[], [DROPPED]], ids=["timed out", "dropped"])
async def test_a_watch_that_ends_resumes_after_its_last_event_with_no_new_list(ending):
    api = await mirrored([[page(10)]], [[event("ADDED", "a", 11), *ending]])
    assert api.requests == ["list", "watch from 10", "watch from 11"]


async def test_a_bookmark_advances_the_version_and_is_not_cached():
    bookmark = {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "50"}}}
    api = await mirrored([[page(10, a=1)]], [[bookmark]])
    assert (api.requests[-1], api.cached()) == ("watch from 50", {"a": 1})


@pytest.mark.parametrize(("status", "warns"), [(410, False), (500, True)])
async def test_an_error_response_leads_to_a_new_list_that_shows_what_was_missed(status, warns, caplog):
    api = await mirrored([[page(10, a=1, b=2)], [page(90, b=70, c=80)]], [[ApiError(status, "no")]])
    assert api.requests == ["list", "watch from 10", "list", "watch from 90"]
    assert api.cached() == {"b": 70, "c": 80}
    assert ("Cannot watch workers" in caplog.text) == warns


async def test_half_a_list_is_retried_and_does_not_count_as_listed():
    api = await mirrored([[page(10, a=1), DROPPED]])
    assert api.requests == ["list", "list"]
    assert not api.listed.is_set()


async def test_half_a_list_evicts_nothing():
    api = await mirrored([[page(10, a=1, b=2)], [page(90, a=1), DROPPED]], [[ApiError(410, "too old")]])
    assert api.cached() == {"a": 1, "b": 2}
