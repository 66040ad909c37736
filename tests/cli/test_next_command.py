import pytest
from typer.testing import CliRunner

from oxherd_cli.application import application

pytestmark = pytest.mark.unit


def run(*arguments):
    return CliRunner().invoke(application(), ["next", *arguments])


@pytest.mark.parametrize("after", ["2027-03-13T12:00:00Z", "2027-03-13 07:00-05:00", " 2027-03-13t12:00:00z"])
def test_runs_are_shown_in_utc_across_a_clock_change(after):
    result = run("30 2 * * *", "--time-zone", "america/new_york", "--after", after, "--count", "2")
    assert result.stdout == "2027-03-14T07:30:00Z\n2027-03-15T06:30:00Z\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["61 * * * *"], "PATTERN: minute 61"),
        (["* * * * *", "--time-zone", "Mars/Base"], "--time-zone: "),
        (["* * * * *", "--after", "01/02/2027"], "is not a time like"),
        (
            ["* * * * *", "--time-zone", "Asia/Tokyo", "--after", "2027-01-01"],
            "could be in UTC or in Asia/Tokyo",
        ),
    ],
)
def test_a_mistake_names_its_argument(arguments, message):
    result = run(*arguments)
    assert result.exit_code == 1
    assert message in result.stderr
