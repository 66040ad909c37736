from datetime import timedelta
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oxherd_backends.connections.urls import resolve_url
from oxherd_backends.contract.errors import InvalidSettings, SecretMissing
from oxherd_backends.contract.settings import SecretFile, ServerSettings
from oxherd_backends.helpers.durations import format_duration, parse_duration

pytestmark = pytest.mark.unit


def resolve(url, **fields):
    return resolve_url(ServerSettings(url=url, **fields), ("redis", "rediss"), 6379)


@given(st.integers(0, 10**11))
def test_a_duration_survives_being_written(ms):
    assert parse_duration(format_duration(timedelta(milliseconds=ms))) == timedelta(milliseconds=ms)


@pytest.mark.parametrize(
    "value", ["", "5", "5w", "-1s", "1e3s", "s", True, None, -1, "999999h", float("nan")]
)
def test_what_is_no_duration_is_refused(value):
    with pytest.raises(ValueError, match="is not"):
        parse_duration(value)


@given(st.text(min_size=1))
def test_an_escaped_password_is_read_back(password):
    url = resolve(f"redis://me:{quote(password, safe='')}@db:1/2")
    assert (url.username, url.password, url.addresses, url.path) == ("me", password, (("db", 1),), "2")


def test_no_part_of_an_unescaped_password_is_taken_for_the_host():
    url = resolve(" REDIS://:p@ss/w#rd:%?@db, [::1]:7000\n")
    assert (url.password, url.addresses) == ("p@ss/w#rd:%?", (("db", 6379), ("::1", 7000)))


@pytest.mark.parametrize("url", ["http://:s3cret@db", "redis://:s3cret", "redis://me:s3cret/0", "redis://"])
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(InvalidSettings) as refused:
        resolve(url)
    assert "s3cret" not in str(refused.value)


def test_a_password_file_is_read_at_each_use_and_wins_over_the_url(tmp_path):
    secrets = {"password": SecretFile(path=tmp_path / "password", missing="Secret redis has no key")}
    with pytest.raises(SecretMissing, match="Secret redis has no key"):
        resolve("redis://:old@db", secrets=secrets)
    (tmp_path / "password").write_text(" new \r\n")
    assert resolve("redis://:old@db", secrets=secrets).password == " new "
