"""What `oxherd from-keda` reads, and what it says of input that it cannot read."""

import copy
import json
import re
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from hack.commands import run
from hack.tools import ROOT
from tests.support.keda import (
    authentication,
    converted,
    from_keda,
    in_app,
    one_of_each,
    redis_list,
    scaled_object,
)

pytestmark = pytest.mark.unit

OBJECTS = [scaled_object(redis_list(auth="login"), maxReplicaCount=7), authentication("password")]
YAML = yaml.safe_dump_all(OBJECTS)


@pytest.mark.parametrize(
    "data",
    [
        f"---\n# nothing\n---\n{YAML}---\n".replace("\n", "\r\n").encode("utf-8-sig"),
        YAML.encode("utf-16"),
        yaml.safe_dump({"kind": "List", "items": OBJECTS}).encode(),
        json.dumps({"kind": "List", "items": OBJECTS}, indent="\t").encode(),
        json.dumps(OBJECTS).encode(),
        "\n".join(map(json.dumps, OBJECTS)).encode(),
    ],
    ids=["windows", "powershell", "yaml-list", "json-list", "json-array", "json-lines"],
)
def test_every_form_gives_the_same_result(data):
    assert from_keda(stdin=data).stdout == converted(*OBJECTS).stdout


@pytest.mark.parametrize("name", ["no", "0123", "1e3", "12:30", "y"])
def test_a_name_that_looks_like_another_type_stays_text(name):
    result = from_keda(stdin=YAML.replace("bull:emails:wait", name))
    assert result.worker["queue"] == name
    assert re.search(f"queue: ['\"]{name}['\"]", result.stdout)


def test_a_folder_is_searched_and_the_nearest_object_of_a_name_is_used(tmp_path):
    files = {
        "dev/login.yaml": yaml.safe_dump(authentication("username")),
        "prod/login.json": json.dumps(OBJECTS[1]),
        "prod/scaler.YML": yaml.safe_dump(OBJECTS[0]),
        "prod/templates/service.yaml": "name: {{ .Values.name }}",
        "staging/scaler.yaml": yaml.safe_dump(scaled_object()),
        ".git/scaler.yaml": yaml.safe_dump(scaled_object(name="old")),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    result = from_keda(tmp_path, "-f", tmp_path / "prod/scaler.YML", "-n", "shop")
    assert result.server["connection"]["passwordFrom"] == in_app("password")
    assert {each["metadata"]["namespace"] for each in result.objects} == {"shop"}
    assert result.says("prod/scaler.YML has another of this name")
    assert (result.exit_code, result.stderr.splitlines()[-1][:16]) == (0, "Converted 1 of 2")


def test_a_file_that_cannot_be_read_fails_the_command_but_not_the_others(tmp_path):
    (tmp_path / "chart.yaml").write_text("kind: ScaledObject\n{{- if .Values.keda }}\n")
    result = from_keda(tmp_path, tmp_path / "missing.yaml", "-", stdin=YAML)
    assert (result.exit_code, result.worker["queue"]) == (1, "emails")
    assert "chart.yaml: line 2 is an unrendered template" in result.stderr
    assert "missing.yaml: No such file" in result.stderr
    assert result.stdout.count("# not read: ") == 2


BOMB = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "there is no ScaledObject"),
        (YAML.replace(": 7", ": {{ .Values.most }}"), "helm template . | oxherd from-keda -"),
        (YAML.replace(": 7", ': "{{ .Values.most }}"'), "spec.maxReplicaCount is an unrendered template"),
        (YAML.replace(": 7", ": ${MOST:-7}"), "spec.maxReplicaCount has the placeholder ${MOST}"),
        (YAML.replace("redis:6379", "$REDIS_HOST:6379"), "envsubst"),
        (YAML.replace("redis:6379", "<your-host>:6379"), "has a placeholder"),
        (YAML.replace("---\n", ""), "a second object needs --- before it"),
        (YAML.replace("  maxReplica", "\tmaxReplica"), "line 6 is not valid YAML"),
        ("password: !hunter2", "line 1 is not valid YAML"),
        ("password: *hunter2", "line 1 is not valid YAML"),
        (b"name: caf\xe9", "not UTF-8"),
        ("a: " + "[" * 200, "nested too deeply"),
        ("[" * 100_000, "nested too deeply"),
        (BOMB, "aliases expand"),
    ],
    ids=lambda value: repr(value)[-20:],
)
def test_bad_input_gets_its_cause(text, message):
    result = from_keda("-", stdin=text)
    assert (result.exit_code, result.objects) == (1, [])
    assert message in result.stderr
    assert "hunter2" not in result.stdout + result.stderr


def test_a_shell_variable_is_not_blamed_for_an_earlier_error():
    assert "placeholder" not in from_keda(stdin="a:\n\tb: 1\nc: echo ${D}").stderr
    assert "Line 1 has a placeholder" in from_keda(stdin="a: {b: ${C}}").stderr


def test_text_from_a_manifest_cannot_leave_its_comment_or_reach_the_terminal():
    result = converted(scaled_object(**{"a\n---\nkind: Pod\x1b[2J\u2028b": 1}))
    assert [each["kind"] for each in result.objects] == ["QueueServer", "Worker"]
    assert "\x1b" not in result.stdout + result.stderr


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places(value[key])


@settings(max_examples=150)
@given(
    st.data(),
    st.sampled_from([None, "", " ", "a b", "-1", "²", "9" * 400, True, [], [1], {"a": {}}, ",", "/"]),
)
def test_any_value_in_any_field_gives_valid_manifests_or_a_message(data, value):
    login, *sources = copy.deepcopy(one_of_each())
    objects = [login, data.draw(st.sampled_from(sources))]
    holder, key = data.draw(st.sampled_from(list(places(objects))))
    holder[key] = value
    result = converted(*objects)
    assert result.objects or result.says("not carried over") or "there is no ScaledObject" in result.stderr


def test_the_example_in_the_docs_is_what_the_command_prints():
    source, output = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/guides/keda.md").read_text())[:2]
    assert from_keda("-", stdin=source).stdout == output


def test_help_does_not_import_the_converter():
    imported = run(sys.executable, "-c", "import sys, oxherd_cli.commands; print(*sys.modules)").split()
    assert [name for name in imported if name.startswith("oxherd_cli.keda.")] == ["oxherd_cli.keda.command"]
