import contextlib

import pytest

from oxherd_backends.registry import open_backend


@pytest.fixture
async def open_for_test():
    """`open_for_test(settings)` opens a backend, until the test ends."""
    async with contextlib.AsyncExitStack() as stack:

        def opened(settings):
            backend = open_backend(settings)
            stack.push_async_callback(backend.close)
            return backend

        yield opened
