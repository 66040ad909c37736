"""Why the fields that nothing reads are not carried over."""

import re
from collections.abc import Iterable

from oxherd_cli.keda.notes import Notes

_REASONS = {
    r"\.pollingInterval": "each backend has its own way to notice jobs",
    r"\.initialCooldownPeriod": "cooldown applies from the start",
    r"\.failureThreshold": "the fallback begins once the counts have been unknown for 15 s",
    r"\.restoreToOriginalReplicaCount": "deleting the Worker leaves the pods as they are, and at least one",
    r"\.scalingModifiers": "Oxherd has no formulas. It adds up the jobs of the Worker's queues",
    r"\.horizontalPodAutoscalerConfig\.name": "Oxherd makes no HPA",
    r"\.scaleDown\.policies": "every pod that has not been needed for cooldown goes at once",
    r"\.scalingStrategy": "each waiting job gets a pod, up to maxPods",
    r"\.rollout(Strategy)?": "an edit applies to the jobs that start after it, and stops no pod",
    r"\.podFailurePolicy": "an eviction uses no attempt, and the exit code 65 fails a job with no retry",
    r"\.useCachedMetrics": "Oxherd serves no metrics to an HPA",
    r"/paused-scale-(in|out)": "scaling cannot be paused in one direction. Set minReplicas or maxReplicas",
    r"/force-activation": "set minReplicas to 1",
    r"^metadata\.(labels|annotations).*": "copy those that you want to the Worker",
    r"\.podIdentity\.\w+": "the identity is that of the scheduler pod's service account",
    r"^parameter awsSessionToken .*": "Oxherd takes a lasting access key, or a role",
}


def report_leftovers(paths: Iterable[str], notes: Notes) -> None:
    for path in paths:
        reasons = (reason for pattern, reason in _REASONS.items() if re.search(f"{pattern}$", path))
        notes.dropped(path, next(reasons, "nothing in the output corresponds to it"))
