"""Applying a plan's children. A child that already matches the plan is not written."""

from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus

from oxherd_api.errors import NotReady, TerminalError, TransientError
from oxherd_api.kinds import Json, Key, Kind
from oxherd_api.names import digest
from oxherd_api.pod_status import is_deleted
from oxherd_api.resource import AnyResource
from oxherd_operator.controller.caches import CHILD_KINDS, Caches, owns
from oxherd_operator.controller.drift import satisfies
from oxherd_operator.controller.plan import Deletion, Plan
from oxherd_operator.kube.client import ApiError, Client, ignoring
from oxherd_operator.kube.events import Event
from oxherd_operator.manifests.metadata import revision

CREATED = "Created"


class Children:
    def __init__(self, client: Client, caches: Caches) -> None:
        self.on_refusal: Callable[[Key, str, NotReady], None] = lambda *_: None
        """It is told the owner and the name of each creation that Kubernetes refuses."""
        self._client = client
        self._caches = caches
        # An admission policy may change what we apply, such as by raising requests, and would do so each
        # time. So for such a child, by its UID, this has the digest of what was asked and what was stored.
        self._mutated: dict[str, str] = {}
        for kind in CHILD_KINDS:
            caches.by_kind[kind].removal_listeners.append(
                lambda gone: self._mutated.pop(gone["metadata"]["uid"], None)
            )

    async def apply_plan(self, owner: AnyResource, plan: Plan, events: list[Event]) -> None:
        """Appends what it has done to `events`, also when a later step fails."""
        for kind, key, body, subresource in plan.patches:
            with ignoring(HTTPStatus.NOT_FOUND):
                patched = await self._client.merge(kind, key, body, *subresource)
                if not subresource:
                    self._caches.by_kind[kind].refresh(patched)
        for child in plan.children:
            done = await self._apply(owner, child)
            # Scaling leaves the revision unchanged, so it would be reported as the repair of a manual edit.
            if done and not (plan.scaled and done.reason == "Repaired"):
                events.append(done)
        for child in plan.optional_children:
            with suppress(NotReady):
                await self._apply(owner, child)
        wanted = {(Kind.of(child), Key.of(child)) for child in plan.children}
        for kind in plan.unwanted:
            for live in self._caches.children(owner, kind):
                if owns(owner, live) and (kind, Key.of(live)) not in wanted and not is_deleted(live):
                    await self._delete(Deletion(kind, live, {}))
        for deletion in plan.deletions:
            await self._delete(deletion)
        events += [*plan.news, *filter(None, [plan.scaled])]
        # One that is refused must not hold up the others.
        refusals = []
        for child in plan.creations:
            if refusal := await self._create(child):
                self.on_refusal(owner.key, child["metadata"]["name"], refusal)
                refusals.append(refusal)
        if refusals:
            raise refusals[0]

    async def _delete(self, deletion: Deletion) -> None:
        kind, live, options = deletion
        with ignoring(HTTPStatus.NOT_FOUND):
            await self._client.delete(live | {"apiVersion": kind.api_version, "kind": kind.name}, **options)

    async def _create(self, wanted: Json) -> NotReady | None:
        kind = Kind.of(wanted)
        try:
            self._caches.by_kind[kind].put(await self._client.create(wanted))
        except ApiError as error:
            if error.is_transient:
                raise
            message = f"Kubernetes refuses a {kind.name}: {error}"
            if _is_refusal(error):
                return TerminalError("InvalidSpec", message)
            return TransientError("PodsRefused", message)
        return None

    async def _apply(self, owner: AnyResource, wanted: Json) -> Event | None:
        """Returns an Event that describes the change, or None if nothing changed."""
        kind, key = Kind.of(wanted), Key.of(wanted)
        cache, title = self._caches.by_kind[kind], f"{kind.name} {key.name}"
        # The cache holds only objects with Oxherd's label, so a miss does not prove that the name is free.
        live = cache.get(key) or await self._client.get(kind, key)
        if live and not owns(owner, live):
            raise _name_taken(owner, live, title)
        if live and (is_deleted(live) or self._is_as_applied(live, wanted)):
            return None
        try:
            applied = await self._client.apply(wanted)
        except ApiError as error:
            if _is_refusal(error):
                raise TerminalError("InvalidSpec", f"Kubernetes refuses {title}: {error}") from error
            raise
        cache.refresh(applied)
        if not satisfies(applied, wanted):
            self._mutated[applied["metadata"]["uid"]] = digest([wanted, _content(applied, wanted)])
        if live is None:
            return Event(CREATED, f"Created {title}")
        if revision(live) != revision(wanted):
            return Event("Updated", f"Updated {title}")
        if "minAvailable" in wanted.get("spec", ()):
            return None  # it follows the number of busy pods
        changed = _content(applied, wanted) != _content(live, wanted)
        return Event("Repaired", f"Undid an edit of {title}", warning=True) if changed else None

    def _is_as_applied(self, live: Json, wanted: Json) -> bool:
        known = self._mutated.get(live["metadata"]["uid"])
        return satisfies(live, wanted) or (
            known is not None and known == digest([wanted, _content(live, wanted)])
        )


def _content(body: Json, wanted: Json) -> Json:
    """The parts of an object that hold what we apply."""
    parts = {name: body.get(name) for name in wanted.keys() - {"apiVersion", "kind", "metadata"}}
    for name in ("labels", "annotations"):
        parts[name] = {key: body["metadata"].get(name, {}).get(key) for key in wanted["metadata"][name]}
    return parts


def _is_refusal(error: ApiError) -> bool:
    # A field that this version of Kubernetes does not know is answered with a 500.
    unknown_field = "failed to create typed patch object" in str(error)
    return unknown_field or error.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)


def _name_taken(owner: AnyResource, live: Json, title: str) -> NotReady:
    owners = {(each["kind"], each["name"]) for each in live["metadata"].get("ownerReferences", [])}
    if (owner.KIND.name, owner.name) in owners:
        return TransientError("Progressing", f"Waiting for {title} of an earlier {owner.KIND.name} to go")
    advice = f"delete it, or name the {owner.KIND.name} otherwise"
    return TerminalError("NameTaken", f"{title} exists and is not this {owner.KIND.name}'s: {advice}")
