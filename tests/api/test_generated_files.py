import json
import re

import pytest

from hack.generate.__main__ import generated_files
from hack.generate.crd import RESOURCES, definition, resource_schema

pytestmark = pytest.mark.unit

EMBEDDED = {"template", "schedulerTemplate", "resources"}


def test_the_generated_files_match_the_models():
    stale = [str(path) for path, text in generated_files().items() if path.read_text() != text]
    assert stale == [], "run make crds"


@pytest.mark.parametrize("resource", RESOURCES)
def test_every_field_outside_kubernetes_own_types_has_a_description(resource):
    def undescribed(node, path):
        for name, field in node.get("items", node).get("properties", {}).items():
            if not field.get("description"):
                yield f"{path}.{name}"
            if name not in EMBEDDED:
                yield from undescribed(field, f"{path}.{name}")

    fields = resource_schema(resource)["properties"]
    assert list(undescribed({"properties": {part: fields[part] for part in ("spec", "status")}}, "")) == []


@pytest.mark.parametrize("resource", RESOURCES)
def test_a_crd_fits_the_annotation_of_a_plain_kubectl_apply(resource):
    assert len(json.dumps(definition(resource))) < 256 * 1024


@pytest.mark.parametrize("resource", RESOURCES)
def test_patterns_spell_out_their_character_classes(resource):
    """The API server reads \\w as ASCII and pydantic as Unicode, at tens of megabytes for \\w{1,200}."""
    patterns = re.findall(r'"pattern": ("(?:[^"\\]|\\.)*")', json.dumps(resource_schema(resource)))
    assert patterns
    assert [each for each in map(json.loads, patterns) if re.search(r"\\[wdsWDS]", each)] == []
