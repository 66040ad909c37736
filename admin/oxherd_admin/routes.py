"""The two ways to a QueueServer's scheduler pod: a forwarded port, and `kubectl exec`."""

import asyncio
import contextlib
import json
import re
import secrets
from collections.abc import AsyncIterator, Sequence
from subprocess import DEVNULL

from oxherd_admin import access
from oxherd_admin.async_kubectl import Running, outcome_of, running, stream_to_a_child
from oxherd_admin.calls import Denied, Level
from oxherd_admin.proxy import Link
from oxherd_admin.wire import Channel
from oxherd_api.names import SCHEDULER_COMPONENT, child_name
from oxherd_backends.contract.errors import NotConnected

_LEASES = "leases.coordination.k8s.io"
_FORWARD_SECONDS = 20


@contextlib.asynccontextmanager
async def forwarded_port(kubectl: list[str], server: str, levels: Sequence[Level]) -> AsyncIterator[Link]:
    """Reach the pod that leads, with a key for the first of `levels` that the user has."""
    lease = f"{_LEASES}/{child_name(server, SCHEDULER_COMPONENT)}"
    pod, refusal = await outcome_of(kubectl, "get", lease, "--output=jsonpath={.spec.holderIdentity}")
    if refusal:
        raise Denied(f"cannot find the scheduler pod of QueueServer {server}: {refusal}")
    if not pod:
        raise NotConnected(f"QueueServer {server} has no scheduler pod that leads")
    forward = [*kubectl, "port-forward", "--address=127.0.0.1", f"pod/{pod}", f":{access.PORT}"]
    # In a session of its own, it survives a Ctrl-C that an application handles.
    async with running(forward, stdin=DEVNULL, start_new_session=True) as forwarding:
        key = secrets.token_bytes()
        proven = await _prove(kubectl, server, levels, key)
        try:
            async with asyncio.timeout(_FORWARD_SECONDS):
                streams = await asyncio.open_connection("127.0.0.1", await _local_port(forwarding))
        except OSError as error:
            cause = str(error) or f"kubectl did not do so within {_FORWARD_SECONDS} s"
            role = access.role(server, Level.READ)
            raise NotConnected(
                f"cannot forward a port to pod {pod}, as the Role {role} allows: {cause}"
            ) from None
        yield Link(Channel(*streams), proven, key)


async def _prove(kubectl: list[str], server: str, levels: Sequence[Level], key: bytes) -> Level | None:
    patch = json.dumps({"metadata": {"annotations": {access.KEY_ANNOTATION + access.fingerprint(key): ""}}})
    flags = ["--type=merge", f"--patch={patch}", f"--field-manager={access.caller_name(key)}"]
    for level in levels:
        _, refusal = await outcome_of(
            kubectl, "patch", f"{_LEASES}/{access.key_lease(server, level)}", *flags
        )
        if not refusal:
            return level
    return None


async def _local_port(forwarding: Running) -> int:
    if address := re.search(rb"127\.0\.0\.1:(\d+)", await forwarding.output.readline()):
        return int(address[1])
    _, cause = await forwarding.outcome()
    raise ConnectionError(cause)


@contextlib.asynccontextmanager
async def standard_streams(command: list[str]) -> AsyncIterator[Link]:
    """Run a command that serves on its standard input and output."""
    async with stream_to_a_child() as (stdin, _, writer), running(command, stdin=stdin) as serving:
        yield Link(Channel(serving.output, writer))
        if serving.output.at_eof() and (cause := (await serving.outcome())[1]):
            raise NotConnected(cause)


async def may_exec(kubectl: list[str]) -> bool:
    """True unless the API says no. Where it gives no answer, `kubectl exec` reports the cause."""
    # Over WebSockets, Kubernetes before 1.35 asks for `get`.
    asking = (
        outcome_of(kubectl, "auth", "can-i", verb, "pods", "--subresource=exec") for verb in ("create", "get")
    )
    return not all(answer.startswith("no") for answer, _ in await asyncio.gather(*asking))
