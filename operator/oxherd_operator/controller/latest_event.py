"""A StatefulSet, a Job and the kubelet tell only in Events why a pod is refused, or cannot be set up."""

from oxherd_api.kinds import EVENT, Json
from oxherd_operator.kube.cache import version_of
from oxherd_operator.kube.client import Client


async def latest_event(client: Client, subject: Json) -> Json:
    """Empty if there is none."""
    query = {"fieldSelector": f"involvedObject.uid={subject['metadata']['uid']}"}
    pages = client.pages(EVENT, subject["metadata"]["namespace"], query)
    latest: Json = max([event async for page in pages for event in page["items"]], key=version_of, default={})
    return latest
