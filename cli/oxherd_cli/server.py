"""How a command reaches the administration service: directly, or in a QueueServer's scheduler pod."""

import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack
from typing import TYPE_CHECKING, Any, TypeVar

from oxherd_admin.calls import Denied, Level
from oxherd_backends.contract.errors import NotConnected, Unreachable
from oxherd_cli import target
from oxherd_cli.common import errors_as_one_line, fail

if TYPE_CHECKING:
    import asyncio

    from oxherd_admin.proxy import Route
    from oxherd_admin.service import Admin
    from oxherd_backends.contract.settings import ServerSettings

T = TypeVar("T")
Use = Callable[["Admin"], Awaitable[T]]


class Server:
    """No event loop runs between two of its calls, so a command can print or ask a question there."""

    def __init__(
        self, runner: "asyncio.Runner", opened: Callable[[], AbstractAsyncContextManager["Admin"]]
    ) -> None:
        self._runner = runner
        self._opened = opened

    def ask(self, use: Use[T]) -> T:
        async def run() -> T:
            async with self._opened() as admin:
                return await use(admin)

        return self._runner.run(run())

    def change(self, queue: str, use: Use[T], advice: str) -> T:
        """As `ask`, for a change. `advice` is printed if the server's answer is lost."""
        from oxherd_backends.contract.jobs import FlowInDoubt

        async def run(admin: "Admin") -> T:
            is_connected = await admin.connect(queue)
            try:
                return await use(admin)
            except FlowInDoubt as error:
                fail(
                    f"{error}. The outcome is unknown: the flow was added whole or not at all. "
                    f"`oxherd show {error.root.queue} {error.root.id}` tells which"
                )
            except Unreachable as error:
                if isinstance(error, NotConnected) and not is_connected:
                    raise
                fail(f"{error}. The outcome is unknown: {advice}")

        return self.ask(run)


def administering(command: Callable[..., None], level: Level) -> Callable[..., None]:
    """The command, with the options that name a server in place of its first parameter, a `Server`.

    `level` is the highest of its calls. The route is chosen before the command starts, so nothing runs twice.
    """

    @functools.wraps(command)
    def run(given: dict[str, Any], /, **arguments: Any) -> None:
        with errors_as_one_line(), ExitStack() as stack:
            if not target.is_elsewhere(name := given["queue_server"]):
                server: Server | None = _direct(stack, target.settings_of(given))
            else:
                server = (
                    None
                    if target.overrides(given)
                    else _forwarded(stack, target.kubectl_of(given), name, level)
                )
            if server is None:
                target.run_in_pod(given, arguments.get("file"))
            command(server, **arguments)

    return target.naming_a_server(run)


@contextlib.contextmanager
def reading(given: dict[str, Any]) -> Iterator[Server]:
    """For a command that has to stay on this machine."""
    with errors_as_one_line(), ExitStack() as stack:
        if target.is_elsewhere(name := given["queue_server"]):
            yield reader_in_pod(stack, target.kubectl_of(given), name, target.overrides(given))
        else:
            yield _direct(stack, target.settings_of(given))


def reader_in_pod(stack: ExitStack, kubectl: list[str], name: str, overrides: Sequence[str] = ()) -> Server:
    from oxherd_admin.routes import standard_streams

    if not overrides and (server := _forwarded(stack, kubectl, name, Level.READ)):
        return server
    command = target.exec_command(kubectl, name, ["serve-reads", *overrides])
    return _proxied(stack, name, functools.partial(standard_streams, command), Level.READ)


def serve_reads(settings: "ServerSettings") -> None:
    """The other end of `reader_in_pod`, for a user who may exec in the pod but not forward a port."""
    import asyncio

    from oxherd_admin.server import serve_reads_on_standard_streams

    asyncio.run(serve_reads_on_standard_streams(settings))


def _direct(stack: ExitStack, settings: "ServerSettings") -> Server:
    import asyncio

    from oxherd_admin.service import Admin
    from oxherd_backends.registry import open_backend

    # Each call connects anew, since a connection may not last while the user thinks about a question.
    return Server(
        stack.enter_context(asyncio.Runner()), lambda: contextlib.aclosing(Admin(open_backend(settings)))
    )


def _forwarded(stack: ExitStack, kubectl: list[str], name: str, level: Level) -> Server | None:
    """Returns None if the service is out of reach and the user may exec in the pod instead."""
    import asyncio

    from oxherd_admin.access import rights_for
    from oxherd_admin.routes import forwarded_port, may_exec

    name = name.strip().lower()
    # Unless the chart's supportRoles is on, a read needs a key too.
    route = functools.partial(forwarded_port, kubectl, name, [max(level, Level.MEND)])
    try:
        return _proxied(stack, name, route, level)
    except NotConnected as error:
        if asyncio.run(may_exec(kubectl)):
            return None
        if isinstance(error, Denied):
            rights = rights_for(name, level)
            raise Denied(
                f"QueueServer {name}: you may neither exec in its scheduler pod, nor do you have {rights}"
            ) from None
        raise


def _proxied(stack: ExitStack, name: str, route: "Route", level: Level) -> Server:
    import asyncio

    from oxherd_admin.proxy import AdminProxy

    with ExitStack() as opening:
        runner, proxy = opening.enter_context(asyncio.Runner()), AdminProxy(name, route)
        opening.callback(lambda: runner.run(proxy.aclose()))
        runner.run(proxy.open(level))
        stack.push(opening.pop_all())

    @contextlib.asynccontextmanager
    async def opened() -> AsyncIterator[AdminProxy]:
        # A read finds out whether the pod went away during a question. The change then connects anew.
        with contextlib.suppress(Unreachable):
            await proxy.now()
        yield proxy

    return Server(runner, opened)
