"""The command's arguments. The rest of the package is imported when it runs."""

import enum
import sys
from typing import Annotated

import typer

from oxherd_cli.common import fail, printable
from oxherd_cli.target import Context, Kubeconfig, kubectl


class Framework(enum.StrEnum):
    BULLMQ = "bullmq"
    BULL = "bull"
    CELERY = "celery"
    SIDEKIQ = "sidekiq"
    NONE = "none"


def from_keda(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH", help="Files or folders of YAML or JSON. - is standard input."),
    ] = None,
    files: Annotated[
        list[str] | None, typer.Option("--file", "--filename", "-f", metavar="PATH", help="The same as PATH.")
    ] = None,
    frameworks: Annotated[
        list[Framework] | None,
        typer.Option(
            "--framework",
            metavar="NAME",
            case_sensitive=False,
            help="The application's framework, where keys do not tell: bullmq, bull, sidekiq, or celery, "
            "which also applies to RabbitMQ. With none, no framework is recognised.",
        ),
    ] = None,
    use_cluster: Annotated[
        bool,
        typer.Option("--cluster", help="Read the cluster. With PATH, read from it only what the files lack."),
    ] = False,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="Read all of the cluster's namespaces.")
    ] = False,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace", "-n", help="The namespace to read. With PATH, that of objects with none."
        ),
    ] = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Print the QueueServers and Workers that replace ScaledObjects and ScaledJobs. It changes nothing."""
    from oxherd_cli.keda.conversion import convert
    from oxherd_cli.keda.report import Report
    from oxherd_cli.keda.sources import Catalog, InCluster

    chosen = set(frameworks or ())
    if {Framework.BULL, Framework.BULLMQ} <= chosen or (Framework.NONE in chosen and len(chosen) > 1):
        fail("--framework: bull excludes bullmq, and none excludes all others")
    paths = [*(paths or ()), *(files or ())]
    if paths and all_namespaces:
        fail("--all-namespaces reads the cluster, so it cannot be used with PATH")
    use_cluster = use_cluster or all_namespaces or bool(context or kubeconfig)
    if not paths and not use_cluster:
        use_cluster = bool(namespace) or sys.stdin.isatty()
        paths = [] if use_cluster else ["-"]
    cluster = InCluster(kubectl(namespace, context, kubeconfig)) if use_cluster else None

    catalog, report = Catalog(cluster), Report()
    for path in paths:
        catalog.read(path)
    for problem in catalog.unreadable:
        report.add_unreadable(problem)
    sources = cluster.scaled(all_namespaces) if cluster and not paths else catalog.scaled
    if not sources and not catalog.unreadable:
        advice = "To read a cluster, pass --cluster or -A" if paths else "Pass -A for all namespaces"
        fail("there is no ScaledObject or ScaledJob" + ("" if all_namespaces else f" here. {advice}"))
    for source in sources:
        report.add(convert(source, catalog, namespace or "", chosen))

    if sources:
        typer.echo(report.text(), nl=False)
    for message in [*report.messages, *[report.summary()] * bool(sources)]:
        typer.echo(printable(message), err=True)
    if catalog.unreadable or not report.workers:
        raise typer.Exit(1)
