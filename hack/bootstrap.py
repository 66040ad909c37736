"""Installs what the make targets need, inside the checkout, and again only when its inputs change.

python -m hack.bootstrap venv | test-tools | constraints ...
"""

import json
import os
import re
import shutil
import sys
import tempfile
import tomllib
from functools import partial
from pathlib import Path

from hack.commands import CommandFailed, SetupError, locked, once, plain_errors, run, say, step, succeeds
from hack.debian import unpack_interpreter
from hack.tools import (
    CACHE,
    CELERY_RELEASES,
    DEBIAN_INTERPRETERS,
    DEBIAN_PACKAGES,
    ENVIRONMENTS,
    GO_FALLBACKS,
    GO_PROGRAMS,
    ROOT,
    TOOLS,
    tool,
)

VENV = ROOT / ".venv"
PIP = [VENV / "bin/python", "-m", "pip", "--disable-pip-version-check"]
PYPROJECT = ROOT / "pyproject.toml"
CONSTRAINTS = ROOT / "constraints.txt"
_ALL_EXTRAS = tomllib.loads(PYPROJECT.read_text())["project"]["optional-dependencies"]
EXTRAS = ",".join(name for name in _ALL_EXTRAS if name != "django")  # Django 6 does not run on Python 3.11
REQUIREMENTS = ["--editable", f".[{EXTRAS}]", "--group", "dev"]
NODE_PEER = ROOT / "tests/support/node"
STAMP = ".installed"
DJANGO_VENV = ROOT / ".cache/django"
DJANGO_REQUIREMENTS = ROOT / "examples/django/requirements.txt"


def create_venv():
    if not succeeds(*PIP, "--version") and not succeeds(sys.executable, "-m", "venv", VENV):
        raise SetupError(f"{sys.executable} cannot create {VENV}. On Debian or Ubuntu, install python3-venv.")
    run(*PIP, "install", "pip>=25.1")  # for --group


def install_venv():
    def install():
        create_venv()
        run(*PIP, "install", "--constraint", CONSTRAINTS, *REQUIREMENTS, cwd=ROOT)

    with locked("venv"):
        once(VENV / STAMP, [PYPROJECT, CONSTRAINTS], "Installing Python packages in .venv", install)


def write_constraints():
    """Pin all that pyproject.toml needs. A pin that is already there stays."""
    with locked("venv"), step("Resolving constraints.txt"):
        create_venv()
        CONSTRAINTS.touch()
        resolve = ["install", "--dry-run", "--ignore-installed", "--quiet", "--report", "-"]
        report = run(*PIP, *resolve, "--constraint", CONSTRAINTS, *REQUIREMENTS, "hatchling", cwd=ROOT)
        packages = [found["metadata"] for found in json.loads(report)["install"] if not found["is_direct"]]
        pins = sorted((re.sub(r"[-_.]+", "-", each["name"]).lower(), each["version"]) for each in packages)
        header = (
            "# Written by `make constraints`. To upgrade a package, delete its line and run that again.\n"
        )
        CONSTRAINTS.write_text(header + "".join(f"{name}=={version}\n" for name, version in pins))


def conda():
    # A shell hook makes these commands functions, and names the program in a variable.
    for name in ("micromamba", "mamba", "conda", os.getenv("MAMBA_EXE"), os.getenv("CONDA_EXE")):
        if name and (path := shutil.which(name)):
            return path
    raise SetupError("micromamba, mamba or conda must be on PATH: the tools come from conda-forge.")


def install_environment(name):
    with locked("tools"):
        return _install_environment(name)


def _install_environment(name):
    prefix, packages = TOOLS / name, ENVIRONMENTS[name]

    def create(packages):
        options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        shutil.rmtree(prefix, ignore_errors=True)
        run(conda(), "create", *options, "--prefix", prefix, *packages)

    def install():
        try:
            create(packages)
        except CommandFailed:
            if not (buildable := [each for each in packages if each in GO_FALLBACKS]):
                raise
            create([each for each in packages if each not in buildable])
            for package in buildable:
                say(f"    conda could not install {package} on this machine, so it is built from source")
                with tempfile.TemporaryDirectory() as scratch:
                    _go_install(GO_FALLBACKS[package], prefix, scratch)

    once(prefix / STAMP, packages, f"Installing {', '.join(packages)} in .cache/tools", install)
    return prefix


def _installed_packages():
    rows = run("dpkg-query", "--show", "--showformat", "${db:Status-Status} ${Package}\n").splitlines()
    return {row.removeprefix("installed ") for row in rows if row.startswith("installed ")}


def _unpack_missing_libraries(archive, prefix):
    """The package is asked for their names, which differ between releases of Debian and Ubuntu."""
    needed = re.findall(r"(?:^|, )(lib[\w.+-]+)", run("dpkg-deb", "--field", archive, "Depends"))
    for library in sorted(set(needed) - _installed_packages()):
        run("apt-get", "download", library, cwd=prefix)
        run("dpkg-deb", "--extract", *prefix.glob(f"{library}_*.deb"), prefix)


def unpack_debian_package(name):
    """Where there is no apt-get, the programs are taken from PATH."""
    prefix, programs = TOOLS / name, [Path(each) for each in DEBIAN_PACKAGES[name]]

    def unpack():
        shutil.rmtree(prefix, ignore_errors=True)
        (prefix / "bin").mkdir(parents=True)
        if has_apt := shutil.which("apt-get"):
            if not succeeds("apt-get", "download", name, cwd=prefix):
                run("apt-get", "update")
                run("apt-get", "download", name, cwd=prefix)
            [archive] = prefix.glob("*.deb")
            run("dpkg-deb", "--extract", archive, prefix)
            if not succeeds(prefix / programs[0], "--version"):
                _unpack_missing_libraries(archive, prefix)
        for program in programs:
            if not (path := prefix / program if has_apt else shutil.which(program.name)):
                raise SetupError(f"The tests need {program.name} on PATH.")
            (prefix / "bin" / program.name).symlink_to(path)

    with locked("tools"):
        once(prefix / STAMP, DEBIAN_PACKAGES[name], f"Unpacking Debian's {name} in .cache/tools", unpack)


def install_interpreter(name):
    prefix, interpreter = TOOLS / name, DEBIAN_INTERPRETERS[name]
    unpack = partial(unpack_interpreter, name, interpreter, prefix)
    with locked("tools"):
        once(prefix / STAMP, [interpreter], f"Unpacking Debian's {name} in .cache/tools", unpack)
    return prefix


def _go_install(source, prefix, scratch):
    """The program is linked statically, so it also runs in the cluster's images."""
    go = _install_environment("go") / "bin/go"
    variables = {
        "GOBIN": str(prefix / "bin"),
        "GOROOT": "",
        "GOPATH": scratch,
        "GOMODCACHE": f"{scratch}/modules",
        "GOCACHE": f"{scratch}/build",
        "GOTOOLCHAIN": "local",
        "GOWORK": "off",
        "CGO_ENABLED": "0",
    }
    package, folder = (".", source) if isinstance(source, Path) else (source, None)
    options = ["-modcacherw", "-buildvcs=false", "-ldflags=-s -w"]
    run(go, "install", *options, package, cwd=folder, env=os.environ | variables)


def build_go_programs():
    """They share a scratch folder, so that Go's standard library is compiled once."""

    def build(source, prefix):
        shutil.rmtree(prefix, ignore_errors=True)
        prefix.mkdir(parents=True)
        _go_install(source, prefix, scratch)

    with locked("tools"), tempfile.TemporaryDirectory() as scratch:
        for name, source in GO_PROGRAMS.items():
            prefix = TOOLS / name
            once(prefix / STAMP, [source], f"Building {name} in .cache/tools", partial(build, source, prefix))


def install_django():
    """In an environment of its own, since .venv may have a Python that is too old for it."""

    def install():
        run(install_environment("python") / "bin/python", "-m", "venv", "--clear", DJANGO_VENV)
        needed = ["--editable", ".[django]", "--requirement", DJANGO_REQUIREMENTS]
        run(DJANGO_VENV / "bin/pip", "install", "--constraint", CONSTRAINTS, *needed, cwd=ROOT)

    with locked("django"):
        inputs = [PYPROJECT, CONSTRAINTS, DJANGO_REQUIREMENTS]
        once(DJANGO_VENV / STAMP, inputs, "Installing Django in .cache/django", install)


def install_celery(release):
    """Return a folder that puts this release in the place of .venv's, when it is on PYTHONPATH."""
    folder, packages = CACHE / "celery" / release, CELERY_RELEASES[release]

    def install():
        shutil.rmtree(folder, ignore_errors=True)
        run(*PIP, "install", "--no-deps", "--target", folder, *packages)

    with locked("celery"):
        once(folder / STAMP, packages, f"Installing Celery {release} in .cache/celery", install)
    return folder


def install_test_tools():
    for name in ("clients", "redis", "valkey", "postgres", "nodejs", "rabbitmq", "java"):
        install_environment(name)
    for name in DEBIAN_PACKAGES:
        unpack_debian_package(name)
    for name in DEBIAN_INTERPRETERS:
        install_interpreter(name)
    build_go_programs()
    install_django()
    for release in CELERY_RELEASES:
        install_celery(release)
    path = f"{tool('node').parent}{os.pathsep}{os.environ['PATH']}"
    with locked("tools"):
        once(
            NODE_PEER / "node_modules" / STAMP,
            [NODE_PEER / "package-lock.json", ENVIRONMENTS["nodejs"]],
            "Installing Node's bullmq in tests/support/node",
            lambda: run(tool("npm"), "ci", "--no-audit", cwd=NODE_PEER, env=os.environ | {"PATH": path}),
        )


def install_system_packages(packages):
    """The one step that changes the machine outside the checkout, so it names what it installs."""
    if not shutil.which("apt-get"):
        raise SetupError("Without Docker and kind, the cluster needs Debian or Ubuntu. Install both of them.")
    installed = _installed_packages()
    if missing := [package for package in packages if package not in installed]:
        with step(f"Installing system packages with apt-get: {' '.join(missing)}"):
            apt = ["apt-get", "--yes", "--quiet", "--option", "DPkg::Lock::Timeout=300"]
            succeeds(*apt, "update")  # one broken third-party source must not stop us; install will tell
            quiet = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
            run(*apt, "install", "--no-install-recommends", *missing, env=quiet)


if __name__ == "__main__":
    targets = {"venv": install_venv, "test-tools": install_test_tools, "constraints": write_constraints}
    with plain_errors():
        for target in sys.argv[1:]:
            targets[target]()
