"""The manual agrees with the product. `make docs` checks its links."""

import re

import pytest
import yaml

from hack.tools import ROOT
from oxherd_api.names import GROUP
from tests.support.objects import parsed

pytestmark = pytest.mark.unit

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
REASONS = re.compile(
    r'(?:reason = |Hazard\(\s*|Error\(\s*|Ready\(|Idle\(|NotReady\(|(?:True|False), )"([A-Z][A-Za-z]+)"'
)


def manifests():
    """Those in YAML blocks, and those that a shell block feeds to a command."""
    for page in PAGES:
        for fenced, fed in re.findall(r"(?s)```yaml\n(.*?)```|<<'?EOF'?\n(.*?)\nEOF", page.read_text()):
            for each in yaml.safe_load_all(fenced or fed) if f"apiVersion: {GROUP}/" in fenced + fed else ():
                if each and each.get("apiVersion", "").startswith(f"{GROUP}/"):
                    yield pytest.param(each, id=f"{page.stem}-{each['kind']}")


@pytest.mark.parametrize("manifest", list(manifests()))
def test_every_manifest_in_the_manual_is_valid(manifest):
    assert parsed(manifest).spec


def test_the_troubleshooting_page_has_every_reason():
    sources = [path for folder in ("api", "backends", "operator") for path in (ROOT / folder).rglob("*.py")]
    reasons = {reason for path in sources for reason in REASONS.findall(path.read_text())}
    assert len(reasons) > 30
    page = (ROOT / "docs/operations/troubleshooting.md").read_text()
    of_no_condition = {"JobLost", "ScaledUp"}
    assert {reason for reason in reasons if f"`{reason}`" not in page} == of_no_condition
