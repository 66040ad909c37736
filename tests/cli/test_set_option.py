import pytest

from oxherd_cli.target import server_settings

pytestmark = pytest.mark.unit


def test_a_list_is_parsed_and_any_other_setting_stays_text():
    given = ["prioritySteps= [0, 5]", "globalKeyprefix=[a]"]
    options = server_settings("redis://127.0.0.1", "celery", given).options
    assert options == {"prioritySteps": [0, 5], "globalKeyprefix": "[a]"}
