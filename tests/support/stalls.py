"""What half a minute without a worker would do to its jobs, done at once."""

from tests.support.servers.postgres import PostgresServer


async def check_for_stalls(backend, queue):
    store = backend.driver.queue(queue)
    return await store.recover_stalled(await store.check_writes())


async def recover_now(server, backend, queue):
    """Let every lock expire, and run BullMQ's two passes over the stalled jobs. Returns those recovered."""
    is_postgres = isinstance(server, PostgresServer)
    recovered = []
    for _ in range(2):
        if is_postgres:
            server.call("UPDATE job SET locked_until_ms = 0 WHERE queue = $1 AND state = 'active'", queue)
            server.call("DELETE FROM meta WHERE queue = $1 AND field = 'stalled-check'", queue)
        else:
            server.call("DEL", f"bull:{queue}:stalled-check", *server.call("KEYS", f"bull:{queue}:*:lock"))
        recovered += await check_for_stalls(backend, queue)
    return recovered
