"""Writes the files that follow from the models. Run it from a checkout, or as `make crds`.

The chart gets the CRDs as templates, because Helm never upgrades those in a chart's crds/ folder.
"""

from pathlib import Path

import yaml

from hack.generate.capability_table import with_table
from hack.generate.crd import RESOURCES, definition
from hack.generate.reference import reference
from oxherd_api.kinds import Json

CHECKOUT = Path(__file__).resolve().parents[2]
_NOTICE = "# Generated from api/oxherd_api by `make crds`.\n"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _yaml(document: Json) -> str:
    return _NOTICE + yaml.dump(document, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=110)


def generated_files() -> dict[Path, str]:
    backends = CHECKOUT / "docs/backends/index.md"
    files = {
        CHECKOUT / "docs/reference/resources.md": reference(),
        backends: with_table(backends.read_text(encoding="utf-8")),
    }
    for resource in RESOURCES:
        crd, name = definition(resource), f"{resource.KIND.plural}.yaml"
        files[CHECKOUT / "crds" / name] = _yaml(crd)
        crd["metadata"]["annotations"] = {"helm.sh/resource-policy": "keep"}
        template = _yaml(crd).replace("{{", '{{ "{{" }}')
        files[CHECKOUT / "charts/oxherd/templates/crds" / name] = (
            "{{- if .Values.crds.install }}\n" + template + "{{- end }}\n"
        )
    return files


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
