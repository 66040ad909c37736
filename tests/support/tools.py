"""The programs that the tests run, installed from conda-forge or Debian inside the checkout.

Tests ask for a program by name and never search PATH, so every machine runs the same versions.
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / ".cache"
TOOLS = CACHE / "tools"

# One conda prefix each, searched in this order. Valkey is apart because it also installs `redis-server`.
ENVIRONMENTS = {
    "clients": ["kubernetes-client=1.34", "kubernetes-helm=4.2"],
    "redis": ["redis-server=8.8"],
    "valkey": ["valkey-server=9.1"],
    "postgres": ["postgresql=18"],
    "nodejs": ["nodejs=24"],
    "rabbitmq": ["rabbitmq-server=4.2"],
    "java": ["openjdk=21", "maven=3.9"],
    "kubernetes": ["kubernetes-server=1.34", "kubernetes-node=1.34", "coredns"],
    "python": ["python=3.13", "pip"],  # the Containerfiles' version, for their local base
}
# conda-forge lacks these, or in Prometheus's case its promtool. They are unpacked, not installed.
DEBIAN_PACKAGES = {
    "prometheus": ["usr/bin/prometheus", "usr/bin/promtool"],
    "nats-server": ["usr/sbin/nats-server"],
}


def tool(name):
    """The path of a program, such as `tool("redis-server")`."""
    for environment in (*ENVIRONMENTS, *DEBIAN_PACKAGES):
        if (path := TOOLS / environment / "bin" / name).exists():
            return path
    raise FileNotFoundError(f"{name} is not installed under {TOOLS}: run make test")
