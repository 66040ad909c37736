"""Naming a command's server by a URL or a QueueServer, and running a command in the scheduler pod."""

import functools
import inspect
import os
import subprocess
import sys
from collections.abc import Callable
from typing import IO, TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from oxherd_admin.kubectl import kubectl_for, started
from oxherd_cli.common import errors_as_one_line, fail

if TYPE_CHECKING:
    from oxherd_backends.contract.settings import ServerSettings

KUBECTL_FLAGS = ("-n", "--namespace", "--context", "--kubeconfig")
Namespace = Annotated[str | None, typer.Option("--namespace", "-n", help="As in kubectl.")]
Context = Annotated[str | None, typer.Option("--context", help="As in kubectl.")]
Kubeconfig = Annotated[str | None, typer.Option("--kubeconfig", help="As in kubectl.")]
_BY_URL = {
    "url": Annotated[
        str | None, typer.Option(envvar="OXHERD_URL", help="The server, such as redis://localhost.")
    ],
    "backend": Annotated[str | None, typer.Option(help="Default: what the URL's scheme implies.")],
    "settings": Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A setting of the backend, such as prefix=jobs."),
    ],
    "insecure": Annotated[
        bool | None,
        typer.Option(
            "--insecure-skip-verify",
            envvar="OXHERD_TLS_INSECURE_SKIP_VERIFY",
            help="Use TLS, and accept any certificate. Whoever is on the path can then pose as the server.",
        ),
    ],
}
_IN_CLUSTER = {
    "queue_server": Annotated[
        str | None, typer.Option("--server", metavar="NAME", help="A QueueServer, reached through kubectl.")
    ],
    "namespace": Namespace,
    "context": Context,
    "kubeconfig": Kubeconfig,
}


def on_a_server(command: Callable[..., None], in_cluster: bool = True) -> Callable[..., None]:
    """The command, with the options that name a server in place of its first parameter, the settings.

    With --server, it runs in the scheduler pod.
    """

    @functools.wraps(command)
    def run(given: dict[str, Any], /, **arguments: Any) -> None:
        if is_elsewhere(given["queue_server"]):
            run_in_pod(given, arguments.get("file"))
        command(settings_of(given), **arguments)

    return naming_a_server(run, in_cluster)


def is_elsewhere(queue_server: str | None) -> bool:
    """Whether --server names a QueueServer, and this process is not yet in its pod."""
    return queue_server not in (None, "", os.environ.get("OXHERD_QUEUE_SERVER"))


def _was_typed(flag: str) -> bool:
    """A variable in the environment is meant for --url, and says nothing about a QueueServer."""
    return any(word.partition("=")[0] == flag for word in sys.argv)


def overrides(given: dict[str, Any]) -> list[str]:
    """The flags that change a QueueServer's own settings. Only a process in its pod can apply them."""
    insecure = "--insecure-skip-verify"
    return [f"--set={each}" for each in given["settings"] or ()] + [insecure] * _was_typed(insecure)


def settings_of(given: dict[str, Any]) -> "ServerSettings":
    settings = server_settings(given["url"], given["backend"], given["settings"])
    if given["insecure"]:
        return settings.model_copy(update={"tls": True, "tls_insecure_skip_verify": True})
    return settings


def naming_a_server(command: Callable[..., None], in_cluster: bool = True) -> Callable[..., None]:
    """As `on_a_server`, but the command runs here, and its first parameter gets those options' values."""
    options = _BY_URL | _IN_CLUSTER if in_cluster else _BY_URL

    def run(**arguments: Any) -> None:
        given = {name: arguments.pop(name, None) for name in _BY_URL | _IN_CLUSTER}
        if is_elsewhere(given["queue_server"]) and _was_typed("--url"):
            fail("--url and --server cannot be used together")
        command(given, **arguments)

    own = list(inspect.signature(command).parameters.values())[1:]
    keyword = inspect.Parameter.KEYWORD_ONLY
    added = [
        inspect.Parameter(name, keyword, default=None, annotation=kind) for name, kind in options.items()
    ]
    vars(run)["__signature__"] = inspect.Signature([*own, *added])
    run.__name__, run.__doc__ = command.__name__, command.__doc__
    return run


def kubectl(namespace: str | None, context: str | None, kubeconfig: str | None) -> list[str]:
    with errors_as_one_line():
        return kubectl_for(namespace, context, kubeconfig)


def kubectl_of(given: dict[str, Any]) -> list[str]:
    return kubectl(given["namespace"], given["context"], given["kubeconfig"])


def exec_command(base: list[str], server: str, words: list[str], *flags: str) -> list[str]:
    """The kubectl command that runs `oxherd` with these words in a scheduler pod."""
    from oxherd_api.names import SCHEDULER_COMPONENT, SCHEDULER_CONTAINER, child_name

    pod = f"deployment/{child_name(server.strip().lower(), SCHEDULER_COMPONENT)}"
    inside = ["env", f"OXHERD_QUEUE_SERVER={server}", "oxherd", *words]
    return [*base, "exec", "--stdin", *flags, pod, f"--container={SCHEDULER_CONTAINER}", "--", *inside]


def run_in_pod(given: dict[str, Any], file: IO[Any] | None) -> NoReturn:
    """Run this very command line there."""
    words = sys.argv[1:]
    if file:  # the last --file wins, and is fed from here
        end = words.index("--") if "--" in words else len(words)
        words.insert(end, "--file=-")
    terminal = ["--tty"] if not file and sys.stdin.isatty() and sys.stdout.isatty() else []
    command = exec_command(kubectl_of(given), given["queue_server"], words, *terminal)
    with started(command, stdin=file, stderr=subprocess.PIPE) as process:
        assert process.stderr
        for line in process.stderr:
            if not line.startswith(b"command terminated with exit code"):
                typer.echo(line, err=True, nl=False)
            # kubectl can wait for ever on a command that has ended with much of its input unread.
            if file and line.startswith(b"error: "):
                raise typer.Exit(1)
        raise typer.Exit(process.wait())


def server_settings(url: str | None, backend: str | None, assignments: list[str] | None) -> "ServerSettings":
    from pydantic import ValidationError

    from oxherd_backends.contract.settings import SETTINGS_VARIABLE, ServerSettings
    from oxherd_backends.helpers.model import explain
    from oxherd_backends.registry import backend_for_url

    if url:
        name = backend.strip().lower() if backend else backend_for_url(url)
        if name is None:
            fail("--url has no scheme that names a backend, such as redis://")
        settings = ServerSettings(backend=name, url=url)
    elif SETTINGS_VARIABLE in os.environ:
        try:
            settings = ServerSettings.model_validate_json(os.environ[SETTINGS_VARIABLE])
        except ValidationError as error:
            fail(explain(error, SETTINGS_VARIABLE))
    else:
        fail("say which server with --server NAME, or with --url, such as redis://localhost")
    options = dict(settings.options)
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not equals:
            fail(f"--set {name}: write it as NAME=VALUE")
        options[name.strip()] = _setting(settings.backend, name.strip(), value)
    return settings.model_copy(update={"options": options})


def _setting(backend: str, name: str, text: str) -> object:
    """Only a setting that is a list is parsed, so that a prefix such as `[a]` stays text."""
    from oxherd_backends.registry import DRIVERS

    if not (text.lstrip().startswith("[") and backend in DRIVERS):
        return text
    import yaml

    schema = DRIVERS[backend].settings.model_json_schema()["properties"].get(name, {})
    if not any(choice.get("type") == "array" for choice in schema.get("anyOf", [schema])):
        return text
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError):
        fail(f"--set {name}: write the list as YAML, such as [1, 2]")
