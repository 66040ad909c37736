"""The package as users install it, away from the checkout."""

import os
import subprocess
import sys

import pytest

from hack.bootstrap import CONSTRAINTS
from hack.commands import run
from hack.tools import ROOT


@pytest.mark.on("redis")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_base_install_processes_a_job_and_names_a_missing_extra(server, queue, tmp_path, source):
    clean = {
        "cwd": tmp_path,
        "env": {k: v for k, v in os.environ.items() if k != "PYTHONPATH"} | {"OXHERD_URL": server.url},
    }
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    pip, oxherd = [sys.executable, "-m", "pip"], tmp_path / "venv/bin/oxherd"
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", ROOT, **clean)
        (package,) = tmp_path.glob("*.whl")
    else:
        package = f"git+{ROOT.as_uri()}"
    pip += ["--python", tmp_path / "venv"]
    run(*pip, "install", "--no-compile", "--constraint", CONSTRAINTS, package, **clean)
    installed = run(*pip, "freeze", **clean).lower()
    assert [name for name in ("kopf", "boto", "google", "azure", "opentelemetry") if name in installed] == []

    (tmp_path / "mail.py").write_text("def send(job): return job.data * 2")
    command = [oxherd, "worker", queue, "--function=mail:send"]
    with subprocess.Popen(command, **clean) as worker:
        try:
            assert (
                run(
                    oxherd.with_name("kubectl-oxherd"),
                    "add",
                    queue,
                    "--data=21",
                    "--wait",
                    "--timeout=1m",
                    **clean,
                )
                == "42\n"
            )
        finally:
            worker.kill()
    clean["env"]["OTEL_TRACES_EXPORTER"] = "console"
    assert "pip install '.[otel]'" in subprocess.run(command, capture_output=True, text=True, **clean).stderr
