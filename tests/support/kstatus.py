"""The one checker of what Flux, Helm and `kubectl wait` rely on in a status."""

import re


def conditions(status):
    return {each["type"]: each for each in status.get("conditions", [])}


def check_kstatus(status, generation):
    """Check a status that the operator wrote for `generation`, and return its Ready condition."""
    found = conditions(status)
    assert len(found) == len(status["conditions"]), "a type appears twice"
    assert status["observedGeneration"] == generation
    ready = found["Ready"]
    abnormal = [found[name] for name in ("Reconciling", "Stalled") if name in found]
    assert len(abnormal) == {"True": 0, "False": 1}[ready["status"]], found
    for each in abnormal:
        assert (each["status"], each["reason"], each["message"]) == (
            "True",
            ready["reason"],
            ready["message"],
        )
    for each in (ready, *abnormal):
        assert each["observedGeneration"] == generation
    for each in found.values():
        assert re.fullmatch("[A-Z][A-Za-z]+", each["reason"]), each
        assert each["message"], each
        assert each["lastTransitionTime"], each
    return ready
