"""The `oxherd` command. Commands import what they need when they run, so that `--help` is quick."""

import sys

from oxherd import collector


def main() -> None:
    if sys.argv[1:2] == ["worker"]:
        collector.relax_for_start()
    from oxherd_cli.application import application
    from oxherd_cli.target import KUBECTL_FLAGS

    # kubectl takes its flags before the command too.
    words, leading = sys.argv[1:], []
    while words and words[0].partition("=")[0] in (*KUBECTL_FLAGS, "--server", "--url"):
        leading += [words.pop(0) for _ in words[: 1 if "=" in words[0] else 2]]
    sys.argv[1:] = [*words[:1], *leading, *words[1:]]
    application(only_worker=words[:1] == ["worker"])()
