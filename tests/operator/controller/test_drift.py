import pytest

from oxherd_operator.controller.drift import satisfies

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    ("live", "wanted"),
    [
        ({"replicas": 1, "paused": False}, {"replicas": 1}),
        ({}, {"stdin": False, "env": [], "value": "", "resources": {"limits": {}}}),
        ({"limits": {"cpu": "500m", "memory": "1Gi"}}, {"limits": {"cpu": 0.5, "memory": "1024Mi"}}),
        ({"sizeLimit": "1k"}, {"sizeLimit": "1e3"}),
        ({"env": [{"name": "THEIRS"}, {"name": "A", "value": "1"}]}, {"env": [{"name": "A", "value": "1"}]}),
    ],
)
def test_defaults_respellings_and_additions_are_not_drift(live, wanted):
    assert satisfies(live, wanted)


@pytest.mark.parametrize(
    ("live", "wanted"),
    [
        ({"replicas": 3}, {"replicas": 0}),
        ({}, {"replicas": 1}),
        ({}, {"automountServiceAccountToken": False}),
        ({"securityContext": {}}, {"securityContext": {"allowPrivilegeEscalation": False}}),
        ({"args": ["a", "b"]}, {"args": ["a"]}),
        ({"value": "1000m"}, {"value": "1"}),
        ({"limits": {"memory": "1G"}}, {"limits": {"memory": "1Gi"}}),
        ({"selector": {"a": "1", "b": "2"}}, {"selector": {"a": "1"}}),
        ({"subjects": [{"name": "ours"}, {"name": "theirs"}]}, {"subjects": [{"name": "ours"}]}),
        ({"env": [{"name": "A", "value": "2"}]}, {"env": [{"name": "A", "value": "1"}]}),
    ],
)
def test_a_change_to_what_was_asked_is_drift(live, wanted):
    assert not satisfies(live, wanted)
