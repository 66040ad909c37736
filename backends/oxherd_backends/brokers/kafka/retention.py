"""How long the topics keep their records.

Kafka's retention takes no notice of whether a job has run. So Oxherd lifts it from its own topics, and
`trimming` removes only the records that the group has passed.
"""

from oxherd_backends.brokers.kafka.topics import Config

TIME = "retention.ms"
FOR_EVER = {TIME: "-1", "retention.bytes": "-1"}
# A queue's topic gets 225 years on top of the broker's default. That tells it from a value set by hand, and
# keeps the default, which Kafka shows no more once a topic has a value of its own.
_LIFT_MS, _LONGEST_DEFAULT_MS = 7_100_000_000_000, 10**11


def do_letters_expire(letters: Config) -> bool:
    """Whether the topic drops records by a setting that it only inherits from the broker."""
    return any(name not in letters.own and letters.values.get(name, "-1") != "-1" for name in FOR_EVER)


def do_jobs_expire(jobs: Config) -> bool:
    """The broker's limit of size does not count: it has none by default, and one guards a shared disk."""
    return TIME not in jobs.own and 0 <= int(jobs.values.get(TIME) or -1) < _LONGEST_DEFAULT_MS


def lifted(jobs: Config) -> dict[str, str]:
    return {TIME: str(_LIFT_MS + int(jobs.values[TIME]))}


def finished_jobs_kept_ms(jobs: Config) -> int | None:
    """None unless Oxherd has lifted the topic's retention."""
    kept_ms = int(jobs.own.get(TIME, -1)) - _LIFT_MS
    return kept_ms if 0 <= kept_ms < _LONGEST_DEFAULT_MS else None
