import re

import pytest

from hack.tools import ROOT

pytestmark = pytest.mark.unit

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
REASONS = re.compile(
    r'(?:reason = |Hazard\(\s*|Error\(\s*|Ready\(|Idle\(|NotReady\(|(?:True|False), )"([A-Z][A-Za-z]+)"'
)


def test_every_link_leads_somewhere():
    def anchors(page):
        titles = re.findall(r"(?m)^#+ (.*)", page.read_text())
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {path}#{anchor}"


def test_the_troubleshooting_page_has_every_reason():
    sources = [path for folder in ("api", "backends", "operator") for path in (ROOT / folder).rglob("*.py")]
    reasons = {reason for path in sources for reason in REASONS.findall(path.read_text())}
    assert len(reasons) > 30
    page = (ROOT / "docs/operations/troubleshooting.md").read_text()
    assert {reason for reason in reasons if f"`{reason}`" not in page} == {
        "JobLost",
        "ScaledUp",
    }  # of no condition
