"""Each client library's private parts are used in one `patches.py`, and are still as it expects them."""

import ast
import asyncio
import hashlib
from importlib.metadata import distribution
from pathlib import Path

import pamqp.frame
import pytest
from aiormq import spec
from aiormq.exceptions import AMQPConnectionError, InvalidFrameError
from pamqp.exceptions import UnmarshalingException
from pamqp.header import ContentHeader

import oxherd_backends
from oxherd_backends.connections.amqp import patches

pytestmark = pytest.mark.unit

BACKENDS = Path(oxherd_backends.__file__).parent
# For each library: the folder of its patches, the files that they rely on, the other functions there that
# they rely on, and a digest of that code.
LIBRARIES = {
    "aiormq": ("connections/amqp", ["aiormq/connection.py"], {"get_frame"}, "b185627d3e4a"),
    "pamqp": (
        "connections/amqp",
        ["pamqp/base.py", "pamqp/decode.py", "pamqp/frame.py"],
        {"unmarshal", "marshal", "short_str", "long_str", "field_table"},
        "fec1152348a5",
    ),
    "nats-py": ("brokers/nats", ["nats/aio/client.py"], set(), "bee5b33da608"),
    "aiokafka": (
        "brokers/kafka",
        [
            *("aiokafka/client.py", "aiokafka/cluster.py"),
            *("aiokafka/protocol/commit.py", "aiokafka/protocol/group.py"),
            *(f"aiokafka/consumer/{name}.py" for name in ("consumer", "fetcher", "group_coordinator")),
        ],
        {"fetch_committed_offsets", "request_rejoin"},
        "406ecc94307d",
    ),
    "azure-servicebus": (
        "brokers/servicebus",
        [
            *("azure/servicebus/exceptions.py", "azure/servicebus/aio/_base_handler_async.py"),
            *("azure/servicebus/aio/_servicebus_receiver_async.py", "azure/servicebus/_pyamqp/aio/_*.py"),
        ],
        set(),
        "c8f62830fb22",
    ),
    "redis": ("connections/redis", ["redis/asyncio/connection.py"], set(), "a7e13d8556f5"),
    "asyncpg": ("connections/postgres", ["asyncpg/connection.py"], {"__init__"}, "9874b1332d74"),
}


def private_names(node):
    """The private attributes and methods that some code uses or defines, without Python's name mangling."""
    names = set()
    for each in ast.walk(node):
        for field in ("attr", "name", "value"):  # a value is the text that `getattr` is given
            name = getattr(each, field, None)
            if isinstance(name, str) and name.startswith("_") and name.isidentifier():
                names.add(name.removeprefix("_Connection"))
    return {name for name in names if not name.endswith("__")}


def code_relied_on(library):
    folder, patterns, functions, _ = LIBRARIES[library]
    used = private_names(ast.parse((BACKENDS / folder / "patches.py").read_text()))
    for pattern in patterns:
        paths = sorted(Path(distribution(library).locate_file("")).glob(pattern))
        assert paths, f"{library} no longer has {pattern}"
        for path in paths:
            source = path.read_text(encoding="utf-8")
            lines = source.splitlines()
            for node in ast.walk(ast.parse(source)):
                is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
                if is_function and (node.name in functions or private_names(node) & used):
                    yield from lines[node.lineno - 1 : node.end_lineno]


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_code_behind_a_librarys_private_parts_has_not_changed(library):
    folder, *_, expected = LIBRARIES[library]
    code = "\n".join(code_relied_on(library))
    assert code
    assert hashlib.sha256(code.encode()).hexdigest()[:12] == expected, (
        f"{library} has changed code that {folder}/patches.py relies on. Read the change, run that driver's "
        "tests, and then update the digest here and the pin in pyproject.toml"
    )


def test_only_patches_use_a_private_name_of_another_package():
    modules = {path: ast.parse(path.read_text()) for path in BACKENDS.rglob("*.py")}
    others = {path: list(ast.walk(tree)) for path, tree in modules.items() if path.name != "patches.py"}
    ours, used = {"_asdict", "_replace"}, {}  # a named tuple's two are public
    for path, nodes in others.items():
        for node in nodes:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                ours.add(node.name)
            elif isinstance(node, ast.Attribute) and node.attr[0] == "_" and not node.attr.endswith("__"):
                if isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self":
                    ours.add(node.attr)
                used[node.attr] = path
    assert {name: path for name, path in used.items() if name not in ours} == {}
    found = {str(path.parent.relative_to(BACKENDS)) for path in modules.keys() - others.keys()}
    assert found == {folder for folder, *_ in LIBRARIES.values()}


async def frames_in(data):
    stream = asyncio.StreamReader()
    stream.feed_data(data)
    stream.feed_eof()
    return [frame async for _, _, frame in patches._frames(stream)]


def binary_header():
    headers = {"name\udcff": "value\udcfe", "list": ["\udcfd", 7], "text": "é"}
    properties = patches.Properties(correlation_id="c\udcff", headers=headers)
    return pamqp.frame.marshal(ContentHeader(0, 1, properties), 1)


async def test_amqp_strings_that_are_not_utf8_are_read_and_written_back_as_they_came():
    deliver = pamqp.frame.marshal(spec.Basic.Deliver("tag", 1, False, "", "key?"), 1).replace(b"?", b"\xff")
    assert b"c\xff" in binary_header()
    method, header = await frames_in(deliver + binary_header())
    assert patches.octets_of(method.routing_key) == b"key\xff"
    copy = patches.Properties(
        correlation_id=header.properties.correlation_id, headers=header.properties.headers
    )
    assert pamqp.frame.marshal(ContentHeader(0, 1, copy), 1) == binary_header()


async def test_an_applications_own_pamqp_decodes_as_it_would_without_oxherd():
    import oxherd_backends.brokers.rabbitmq.driver  # noqa: F401

    await frames_in(binary_header())
    assert pamqp.decode.METHODS["shortstr"] is pamqp.decode.short_str
    with pytest.raises(UnmarshalingException):
        pamqp.frame.unmarshal(binary_header())


async def test_a_broken_amqp_stream_raises_aiormqs_own_errors():
    with pytest.raises(AMQPConnectionError):
        await frames_in(binary_header()[:-3])
    with pytest.raises(InvalidFrameError):
        await frames_in(binary_header()[:-1] + b"?")
