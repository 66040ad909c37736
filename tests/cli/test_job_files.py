"""What the readers of files make of numbers and keys, and what the commands print back."""

import io
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from oxherd import InvalidJob, NewJob
from oxherd_backends.contract.payloads import for_people
from oxherd_cli import yaml_text
from oxherd_cli.flow_file import read_flows
from oxherd_cli.job_file import JobFile
from oxherd_cli.output import Format, json_of, print_data
from tests.support.values import typed

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    ("fields", "saying"),
    [
        ('"data": {"a": [1e400]}', "data.a.0 .* a float cannot hold the number 1e400"),
        ('"data": {"a": 1e-400}', "data.a .* a float cannot hold"),
        ('"data": {"sum": 12345678901234567.89}', "data.sum .* put it in quotes"),
        ('"data": {"a": {"b": 1, "b": 1}}', "data.a.b .* given twice"),
        ('"data": 1, "data": 2', "data .* given twice"),
        ('"name": "a", "name": "b"', "name: its key is given twice"),
        ('"options": {"delay": 1, "delay": 2}', "options.delay: its key is given twice"),
        (f'"name": "{"n" * 1025}"', "name has 1,025 characters"),
    ],
    ids=range(8),
)
def test_json_that_would_change_is_refused_with_its_place(fields, saying):
    for text, place in ((f"{{}}\n{{{fields}}}", "line 2"), (f"[{{}}, {{{fields}}}]", "item 2")):
        with pytest.raises(InvalidJob, match=f"^{place}: {saying}"):
            list(JobFile(io.StringIO(text), NewJob()))
    with pytest.raises(InvalidJob, match=f"^children.0.{saying}"):
        read_flows(io.StringIO(f'{{"queue": "q", "children": [{{{fields}}}]}}'))


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("data: {commit: 12e3456}", "data.commit .* put it in quotes"),
        ("data: {commit: 1234e56}", "data.commit .* may be a hash"),
        ("data: {sum: 12345678901234567.89}", "data.sum .* put it in quotes"),
        (
            "children: [{options: {jobId: a}}, {options: {jobId: a}}]",
            "children.1.options.jobId: 'a' is given",
        ),
    ],
)
def test_yaml_that_would_change_is_refused_with_its_place(text, saying):
    with pytest.raises(InvalidJob, match=f"^{saying}"):
        read_flows(io.StringIO(f"queue: q\n{text}"))


def test_a_float_that_was_written_with_17_digits_is_taken():
    [flow] = read_flows(io.StringIO('{"queue": "q", "data": [0.10000000000000001]}'))
    assert flow.job.payload() == b"[0.10000000000000001]"


def test_yaml_keeps_as_text_what_json_has_no_number_for():
    texts = ["no", "010", "1:30", "2027-01-02", "+15551234567", "0x1F", "1_000", ".inf"]
    keys = "{1.1: a, 1.10: b, 1: c, true: d, null: e, <<: {z: 1e3}}"
    [flow] = read_flows(io.StringIO(f"queue: q\ndata: [{', '.join(texts)}, {keys}]"))
    expected = [*texts, {"1.1": "a", "1.10": "b", "1": "c", "true": "d", "null": "e", "z": 1000.0}]
    assert typed(json.loads(flow.job.payload())) == typed(expected)


TEXTS = st.text("019e.+-_:xoyn~ ", max_size=5)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS


@given(st.recursive(SCALARS, lambda parts: st.lists(parts) | st.dictionaries(TEXTS, parts), max_leaves=6))
def test_what_is_printed_is_read_back_the_same(value):
    printed = yaml_text.write(value)
    assert typed(yaml_text.read_documents(printed)[0]) == typed(yaml.safe_load(printed)) == typed(value)
    for indent in (None, 2):
        assert json_of(value, indent) == json.dumps(value, indent=indent)


@pytest.mark.parametrize("output", [Format.JSON, Format.YAML])
def test_a_stored_number_is_printed_with_all_its_digits(output, capsys):
    print_data(for_people('{"sum": 12345678901234567.89}'), output)
    assert ": 12345678901234567.89\n" in capsys.readouterr().out
