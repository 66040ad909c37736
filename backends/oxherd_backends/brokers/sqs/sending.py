"""Sending in batches, of which SQS may store only a part."""

import asyncio
from collections.abc import Sequence

from oxherd_backends.brokers.engine.broker import Message
from oxherd_backends.brokers.sqs.connection import Link
from oxherd_backends.brokers.sqs.messages import MOST_BYTES, Entry, entry_of, is_fifo, size_of
from oxherd_backends.brokers.sqs.refusals import denial
from oxherd_backends.contract.errors import BackendError, InvalidJob, Unavailable
from oxherd_backends.helpers.batches import batches_by_size

MOST_ENTRIES = 10
PAUSES_SECONDS = (0, 0.1, 0.5)


async def send(link: Link, queue: str, messages: Sequence[Message]) -> list[str]:
    entries = [entry_of(queue, each) | {"Id": str(index)} for index, each in enumerate(messages)]
    ids: dict[str, str] = {}
    for batch in batches_by_size(entries, MOST_ENTRIES, MOST_BYTES, size_of):
        for pause in PAUSES_SECONDS:
            await asyncio.sleep(pause)
            answer = await link.call_queue("send_message_batch", queue, Entries=batch)
            ids |= {each["Id"]: each["MessageId"] for each in answer.get("Successful", ())}
            if not (failures := answer.get("Failed", [])):
                break
            stored = f"SQS stored {len(ids)} of {len(entries)} jobs"
            for each in failures:
                code, message = each["Code"], each.get("Message", "")
                if denied := denial("SendMessage", queue, code, message):
                    raise denied
                if each["SenderFault"] and "Throttl" not in code:
                    kind = BackendError if code.lower().startswith("kms") else InvalidJob
                    raise kind(f"{stored}: {code}: {message}")
            if is_fifo(queue) and _was_overtaken(batch, ids):
                raise Unavailable(f"{stored}, and sending the rest would change their group's order")
            batch = [each for each in batch if each["Id"] not in ids]
        else:
            raise Unavailable(f"{stored}: {code}: {message}".removesuffix(": "))
    return [ids[each["Id"]] for each in entries]


def _was_overtaken(batch: Sequence[Entry], stored: dict[str, str]) -> bool:
    groups_with_gaps = set()
    for entry in batch:
        if entry["Id"] not in stored:
            groups_with_gaps.add(entry["MessageGroupId"])
        elif entry["MessageGroupId"] in groups_with_gaps:
            return True
    return False
