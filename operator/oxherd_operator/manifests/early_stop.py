"""Keeping a worker that is its container's first process from missing SIGTERM.

That process ignores the signal until it has set a handler, and the kubelet sends it only once. A pod that is
deleted as it starts would go on taking jobs, and be killed with them when its grace period ends.
"""

from oxherd_api.kinds import Json
from oxherd_operator.manifests.pods import container_in

# The kubelet signals when the hook ends. SigCgt is the mask of the signals that the process handles.
_UNTIL_SIGTERM_IS_HANDLED = """import sys, time
for _ in range(3000):
    masks = [line.split()[1] for line in open(sys.argv[1]) if line.startswith("SigCgt:")]
    if all(int(mask, 16) >> 14 & 1 for mask in masks): break
    time.sleep(0.01)"""


def signal_guard(pod: Json, container: str, template: Json | None) -> Json:
    """The fields to add to that container of Oxherd's `pod`, given the user's `template`."""
    theirs, own = (template or {}).get("spec", {}), container_in(template, container)
    is_first = not any((pod | theirs).get(each) for each in ("shareProcessNamespace", "hostPID"))
    # With a command of the user's, the first process may be an init, which waits for signals in another way.
    if not is_first or "command" in own or "preStop" in own.get("lifecycle", {}):
        return {}
    command = ["python", "-S", "-c", _UNTIL_SIGTERM_IS_HANDLED, "/proc/1/status"]
    return {"lifecycle": {"preStop": {"exec": {"command": command}}}}
