"""Adding a flow. A small one takes one step. A large one takes many, but workers get all of it at once."""

from collections.abc import Sequence

from oxherd_backends.bullmq.engine.entries import Entry, root_ids
from oxherd_backends.bullmq.engine.records import Records
from oxherd_backends.bullmq.engine.store import BULK_STEP, ChildOfAnother, Store
from oxherd_backends.contract.errors import InvalidJob, NotConnected, Unreachable
from oxherd_backends.contract.jobs import FlowInDoubt, JobRef
from oxherd_backends.helpers.batches import batches


async def add_flow(store: Store, entries: Sequence[Entry]) -> str:
    """Returns the root's id."""
    if len(entries) <= BULK_STEP:
        return (await _add_in_one_step(store, entries))[0]
    root = _ref(entries[0])
    try:
        await _add_large(store, entries, root)
    except Unreachable as error:
        raise FlowInDoubt(str(error), root) from None
    return root.id


async def add_flows(store: Store, entries: Sequence[Entry]) -> list[str]:
    """Several flows, in one step. Returns the ids of their roots."""
    return root_ids(entries, await _add_in_one_step(store, entries))


def refuse_two_parents(entries: Sequence[Entry]) -> None:
    parents: dict[JobRef, JobRef] = {}
    for entry in entries:
        if entry.parent and parents.setdefault(_ref(entry), entry.parent) != entry.parent:
            raise InvalidJob(f"job {entry.id!r} exists already, as the child of another job of the flow")


async def _add_in_one_step(store: Store, entries: Sequence[Entry]) -> list[str]:
    refuse_two_parents(entries)
    try:
        return await store.add(entries)
    except ChildOfAnother as refusal:
        raise InvalidJob(f"{refusal}{await _other_parent(store, refusal.entry)}") from None
    except NotConnected:
        raise
    except Unreachable as error:
        raise FlowInDoubt(str(error), _ref(entries[0])) from None


async def _add_large(store: Store, entries: Sequence[Entry], root: JobRef) -> None:
    records = store.queue(root.queue)
    await records.prepare_for_flow(entries)
    if await records.existing([root]):
        # This is a retry, which would give the root all its unnamed children again.
        if entries[0].parent:
            await _add_in_one_step(store, entries[:1])
        return
    if await _adopts_jobs(records, entries):
        # A job that exists may finish at any time, and so start its new parent.
        await _add_in_one_step(store, entries)
    else:
        await records.add_large_flow(entries)


async def _adopts_jobs(records: Records, entries: Sequence[Entry]) -> bool:
    """Whether the flow names a job that exists, or one job twice."""
    named = [_ref(entry) for entry in entries if "jobId" in entry.options]
    for some in batches(named, BULK_STEP):
        if await records.existing(some):
            return True
    return len(set(named)) < len(named)


async def _other_parent(store: Store, entry: Entry) -> str:
    # The state does not matter here, and passing one avoids a search for the real state.
    job = await store.queue(entry.queue).read_job(entry.id, "waiting")
    return f", {job.parent.id!r}" if job and job.parent else ""


def _ref(entry: Entry) -> JobRef:
    return JobRef(entry.queue, entry.id)
