import hmac
import os
import re
import secrets
import subprocess
import sys
from pathlib import Path

from hack.tools import ROOT, tool
from tests.support.cluster.resources import secret_values


def test_the_tutorials_commands_work_as_written(cluster, namespace, tmp_path):
    programs, folder, kubeconfig = tmp_path / "bin", tmp_path / "empty", tmp_path / "kubeconfig"
    programs.mkdir()
    folder.mkdir()
    (programs / "kubectl").symlink_to(tool("kubectl"))
    (docker := programs / "docker").write_text(
        f'#!/bin/sh\nPYTHONPATH="{ROOT}" exec "{sys.executable}" -m tests.support.cluster.docker "$@"\n'
    )
    docker.chmod(0o755)
    kubeconfig.write_text(cluster.kubectl("config", "view", "--flatten"))
    registry, tag = cluster.images.worker.split("/oxherd-worker:")
    environment = os.environ | {
        "PATH": os.pathsep.join([str(programs), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "KUBECONFIG": str(kubeconfig),
        "REGISTRY": registry,
        "TAG": tag,
    }

    def shell(commands):
        command = ["bash", "-euo", "pipefail", "-c", commands]
        done = subprocess.run(command, cwd=folder, env=environment, input="", capture_output=True, text=True)
        assert done.returncode == 0, f"{commands}\n{done.stdout}{done.stderr}"
        return done.stdout

    # The node would keep the image of an earlier run under the same tag.
    tutorial = (ROOT / "docs/tutorial.md").read_text().replace("/mailer:1", f"/mailer:{secrets.token_hex(4)}")
    *steps, clean_up = re.findall(r"```sh\n(.*?)```", tutorial, re.DOTALL)
    shell(f"kubectl config set-context --current --namespace {namespace.name}")
    *_, added_by_hand, _, looked_at = map(shell, steps)

    key = secret_values(namespace, "mail")["key"]
    assert hmac.digest(key.encode(), b"Welcome, Ada!", "sha256").hex() in added_by_hand
    assert re.findall(r"Sending: Welcome, (\w+)!", looked_at) == ["Ada", "Grace"]
    shell(clean_up)
    assert namespace.get("oxherd") == []
