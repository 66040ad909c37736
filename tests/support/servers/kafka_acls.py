"""The rights that the manual lists, and granting them. The client library has no call for that."""

import socket
import struct

from hack.waiting import wait_until

# Each is a right, a kind of resource, and what follows the queue's name in that resource's name.
ROLES = {
    "consuming": [("Read", "topic", ""), ("Read", "group", ""), ("Write", "topic", ".dlq")],
    "adding": [("Write", "topic", "")],
    "counting": [("Describe", kind, end) for kind in ("topic", "group") for end in ("", ".dlq")],
    "provisioning": [
        (right, "topic", end) for right in ("Create", "Describe", "DescribeConfigs") for end in ("", ".dlq")
    ],
    "declaring": [("Read", "topic", ""), ("Read", "group", ".oxherd")],
    "keeping": [("AlterConfigs", "topic", end) for end in ("", ".dlq")] + [("Delete", "topic", "")],
    "deleting": [(right, "topic", end) for right in ("Delete", "DescribeConfigs") for end in ("", ".dlq")],
    "replaying": [
        ("Read", "topic", ".dlq"),
        ("Read", "group", ".dlq"),
        ("Write", "topic", ""),
        ("Describe", "group", ""),
    ],
}
_RIGHTS = {
    "Read": 3,
    "Write": 4,
    "Create": 5,
    "Delete": 6,
    "Describe": 8,
    "DescribeConfigs": 10,
    "AlterConfigs": 11,
}
_KINDS = {"topic": 2, "group": 3}
_DESCRIBE, _CREATE, _LITERAL, _ALLOW = 29, 30, 3, 3


def _text(value):
    return struct.pack(">h", len(value)) + value.encode()


def _call(port, api, body):
    request = struct.pack(">hhi", api, 1, 0) + _text("test") + body
    with socket.create_connection(("127.0.0.1", port), timeout=60) as link, link.makefile("rb") as answers:
        link.sendall(struct.pack(">i", len(request)) + request)
        return answers.read(int.from_bytes(answers.read(4)))


def grant(port, user, rights):
    """`rights` are of the form ("Read", "topic", name). It returns once the broker applies them."""
    who = bytes([_LITERAL]) + _text(f"User:{user}") + _text("*")
    acls = [
        bytes([_KINDS[kind]]) + _text(name) + who + bytes([_RIGHTS[right], _ALLOW])
        for right, kind, name in rights
    ]
    _call(port, _CREATE, struct.pack(">i", len(acls)) + b"".join(acls))
    wait_until(lambda: all(user.encode() in _call(port, _DESCRIBE, acl) for acl in acls), interval=0.02)
