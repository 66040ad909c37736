"""The boundary between a server's bytes and text. Whatever may not be UTF-8 is converted here.

No conversion here fails, so another client's bytes cannot stop a worker. What a driver stores again, in a
retry, a dead letter or a backup, it takes from the bytes that it received and never from this text.
"""


def text_of(data: bytes) -> str:
    """For names, headers and all that is shown. What is not UTF-8 becomes U+FFFD."""
    return data.decode("utf-8", "replace")


def id_of(data: bytes) -> str:
    """For a broker's ids and keys. What is not UTF-8 is spelled as in `\\xff`, so that two stay apart."""
    return data.decode("utf-8", "backslashreplace")


def bytes_of(text: str) -> bytes:
    """Half of a surrogate pair, which JSON and Python allow and UTF-8 does not, becomes a question mark."""
    return text.encode("utf-8", "replace")
