"""The programs that the tests run, installed from conda-forge, Debian or source inside the checkout.

Tests ask for a program by name and never search PATH, so every machine runs the same versions.
"""

from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
CACHE = ROOT / ".cache"
TOOLS = CACHE / "tools"


class Interpreter(NamedTuple):
    """`program` and `paths` are glob patterns in the unpacked packages. `$root` is their folder."""

    packages: list[str]
    program: str
    paths: dict[str, list[str]]
    """Environment variables that list folders."""
    arguments: tuple[str, ...] = ()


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
    "go": ["go-nocgo=1.26"],
}
# conda-forge has no PgBouncer, and its Prometheus lacks promtool. They are unpacked, not installed.
DEBIAN_PACKAGES = {
    "prometheus": ["usr/bin/prometheus", "usr/bin/promtool"],
    "pgbouncer": ["usr/sbin/pgbouncer"],
}
# These are unpacked with all that they depend on.
DEBIAN_INTERPRETERS = {
    "ruby": Interpreter(
        ["ruby-sidekiq", "ruby-activejob", "ruby-redis-namespace"],
        "usr/bin/ruby[0-9]*",
        {
            "RUBYLIB": ["usr/lib/ruby/vendor_ruby", "usr/lib/ruby/[0-9]*", "usr/lib/*-gnu/ruby/[0-9]*"],
            "GEM_PATH": ["usr/share/rubygems-integration/*", "usr/lib/ruby/gems/*"],
        },
    ),
    "php": Interpreter(
        ["php-cli", "php-redis", "php-pgsql", "php-laravel-framework"],
        "usr/bin/php[0-9]*",
        {"PHP_EXTENSIONS": ["usr/lib/php/20*"]},
        (
            *("-n", "-dinclude_path=.:$root/usr/share/php", "-dextension_dir=$PHP_EXTENSIONS"),
            *(f"-dextension={name}" for name in ("ctype", "iconv", "mbstring", "posix", "tokenizer")),
            *(f"-dextension={name}" for name in ("pdo", "pdo_pgsql", "igbinary", "redis")),
        ),
    ),
}
# Each is a module's version, or a folder with a main package of ours. It must build with the Go above.
GO_PROGRAMS = {
    "nats": "github.com/nats-io/nats-server/v2@v2.15.3",  # conda-forge lacks it, and Debian's is years old
    "pstest": ROOT / "hack/pstest",
}
# What is built instead of a conda package that has no build for this machine, such as an Intel Mac.
GO_FALLBACKS = {"kubernetes-client=1.34": ROOT / "hack/kubectl"}
# Older releases of Celery, each with the clients of its time. Their other dependencies are .venv's.
CELERY_RELEASES = {
    "5.2": ["celery==5.2.7", "kombu==5.2.4", "billiard==3.6.4.0", "amqp==5.1.1", "redis==4.6.0"],
    "5.3": ["celery==5.3.6", "kombu==5.3.7", "billiard==4.2.0", "amqp==5.2.0", "redis==4.6.0"],
    "5.4": ["celery==5.4.0", "kombu==5.4.2", "billiard==4.2.1", "amqp==5.2.0", "redis==5.0.8"],
    "5.5": ["celery==5.5.3", "kombu==5.5.4", "billiard==4.2.1", "amqp==5.3.1", "redis==5.2.1"],
    "5.6": ["celery==5.6.3", "kombu==5.6.2", "billiard==4.2.4", "amqp==5.3.1", "redis==6.4.0"],
}


def tool(name):
    """The path of a program, such as `tool("redis-server")`."""
    for environment in (*ENVIRONMENTS, *DEBIAN_PACKAGES, *DEBIAN_INTERPRETERS, *GO_PROGRAMS):
        if (path := TOOLS / environment / "bin" / name).exists():
            return path
    raise FileNotFoundError(f"{name} is not installed under {TOOLS}: run make test")


def library_path(name):
    """The LD_LIBRARY_PATH with the libraries that were unpacked beside a Debian package."""
    return ":".join(sorted({str(path.parent) for path in (TOOLS / name).rglob("lib*.so.*")}))
