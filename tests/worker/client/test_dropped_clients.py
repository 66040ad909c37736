"""A client that nobody holds any more closes its connections."""

import gc

import psutil
import pytest

import oxherd
from hack.waiting import eventually


def sockets_to(server):
    return {
        each.laddr for each in psutil.Process().net_connections("tcp") if each.raddr[1:] == (server.port,)
    }


@pytest.mark.parametrize("connect", [oxherd.connect, oxherd.connect_sync])
async def test_a_dropped_client_closes_its_connections(in_a_pod, server, queue, connect, caplog):
    async def done(call):
        return await call if connect is oxherd.connect else call

    before, client = sockets_to(server), connect()
    job_id = await done(client.add(queue, 1))
    with pytest.raises(TimeoutError):
        await done(client.result(queue, job_id, 0.05))  # waiting has a connection of its own
    assert sockets_to(server) - before
    del client

    def all_closed():
        gc.collect()
        return sockets_to(server) <= before

    await eventually(all_closed)
    assert caplog.text == ""
