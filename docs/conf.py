"""The manual as a site, which `make docs` builds.

The source folder is the repository's root, so that the pages' relative links work both on the site and in a
repository browser. A linked file that is not a page, such as an example, is copied into the site.
"""

import re

project = html_title = "Oxherd"
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
exclude_patterns = [".*", "**/node_modules"]
extensions = ["myst_parser"]
myst_heading_anchors = 4
html_theme = "furo"
html_show_copyright = html_copy_source = False
suppress_warnings = ["misc.highlighting_failure"]  # of an example with "…" in it


def add_navigation(app, page, source):
    """Make the sidebar from the index's sections. Sphinx then warns of a page that the index lacks."""
    if page != root_doc:
        return
    for section in source[0].split("\n## ")[1:]:
        pages = re.findall(r"(?m)^- \[.*?\]\((.*?)\.md\)", section)
        options = [":hidden:", f":caption: {section.splitlines()[0]}"]
        source[0] += "\n".join(["", "```{toctree}", *options, "", *pages, "```", ""])


def setup(app):
    app.connect("source-read", add_navigation)
