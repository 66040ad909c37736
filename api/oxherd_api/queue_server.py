"""The QueueServer resource."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, GetPydanticSchema
from pydantic_core.core_schema import literal_schema

from oxherd_api import limits
from oxherd_api.kinds import Json
from oxherd_api.names import QUEUE_SERVER
from oxherd_api.resource import (
    LONGER_THAN_ZERO,
    ByName,
    Column,
    ObjectName,
    PodTemplate,
    QueueName,
    QueueStatus,
    Reported,
    Resource,
    Status,
    embedded,
)
from oxherd_backends.brokers.imqueue.settings import ImqueueSettings
from oxherd_backends.brokers.kafka.settings import KafkaSettings
from oxherd_backends.brokers.nats.settings import NatsSettings
from oxherd_backends.brokers.pubsub.settings import PubSubSettings
from oxherd_backends.brokers.rabbitmq.settings import RabbitMqSettings
from oxherd_backends.brokers.rqueue.settings import RqueueSettings
from oxherd_backends.brokers.servicebus.settings import ServiceBusSettings
from oxherd_backends.brokers.sqs.settings import SqsSettings
from oxherd_backends.bullmq.postgres.settings import PostgresSettings
from oxherd_backends.bullmq.redis.settings import RedisSettings
from oxherd_backends.contract.options import Count, GroupId, JobDefaults, PositiveCount
from oxherd_backends.contract.parts import Provisioner, QueueControls, Trimming
from oxherd_backends.contract.settings import DeliveryRules
from oxherd_backends.frameworks.bull.settings import BullSettings
from oxherd_backends.frameworks.celery.settings import CelerySettings
from oxherd_backends.frameworks.rediskeys.settings import RedisKeysSettings
from oxherd_backends.frameworks.sidekiq.settings import SidekiqSettings
from oxherd_backends.frameworks.sql.settings import SqlSettings
from oxherd_backends.helpers.durations import Duration
from oxherd_backends.helpers.model import Model, rules, with_rules
from oxherd_backends.registry import DRIVERS

BackendName = Annotated[str, GetPydanticSchema(lambda *_: literal_schema(list(DRIVERS)))]
_URL_RULES = rules(
    ("self.matches('^[a-zA-Z][a-zA-Z0-9+.-]*://')", "must be a URL, such as redis://host:6379"),
    (
        "!self.matches('://[^@]*:.*@|(?i)[?&]password=')",
        "must not hold a password: use passwordFrom, or put the whole URL in a Secret and use urlFrom",
    ),
)


def _managed(spec: str, field: str, default: str) -> str:
    # Not `orValue`: the API server cannot bound the cost of comparing its results.
    return f"(has({spec}.managed) && has({spec}.managed.{field}) ? {spec}.managed.{field} : '{default}')"


def _unchanged(field: str, default: str, unless: str = "false") -> tuple[str, str]:
    return (
        f"{unless} || {_managed('self', field, default)} == {_managed('oldSelf', field, default)}",
        f"managed.{field} cannot be changed: the volume exists, so edit its PersistentVolumeClaim",
    )


def _offering(part: type) -> list[str]:
    return [name for name, driver in DRIVERS.items() if driver.capabilities.offers(part)]


def _only_for(names: list[str], path: str, is_unset: str, advice: str = "") -> tuple[str, str]:
    return f"self.backend in {names} || {is_unset}", f"{path} applies only to {', '.join(names)}{advice}"


def _in_queues_only_for(names: list[str], field: str) -> tuple[str, str]:
    is_unset = f"!has(self.queues) || self.queues.all(q, !has(q.{field}))"
    return _only_for(names, f"queues[].{field}", is_unset)


def backend_rules() -> Iterator[tuple[str, str]]:
    """The admission rules that follow from what each driver offers."""
    redelivering = [name for name, driver in DRIVERS.items() if issubclass(driver.settings, DeliveryRules)]
    with_options = [name for name, driver in DRIVERS.items() if driver.capabilities.takes_every_option()]
    with_colons = [name for name, driver in DRIVERS.items() if driver.capabilities.takes_queue("one:two")]
    for name in DRIVERS:
        yield f"!has(self.{name}) || self.backend == '{name}'", f"{name} applies only to backend: {name}"
    for field in ("paused", "concurrency", "rateLimit", "groups"):
        yield _in_queues_only_for(_offering(QueueControls), field)
    yield _in_queues_only_for(_offering(Trimming), "retention")
    yield _only_for(_offering(Trimming), "retention", "!has(self.retention)")
    for rule in DeliveryRules.model_fields.values():
        yield _in_queues_only_for(redelivering, str(rule.alias))
    yield _only_for(with_options, "defaults", "!has(self.defaults)", ": on a broker, set retryLimit")
    yield _only_for(_offering(Provisioner), "deletionPolicy: Delete", "self.deletionPolicy != 'Delete'")
    yield (
        f"self.backend in {with_colons} || !has(self.queues) || self.queues.all(q, !q.name.contains(':'))",
        "this backend allows no colon in queues[].name",
    )


class SecretKey(Model):
    name: ObjectName
    """The name of a Secret in the same namespace."""
    key: Annotated[str, Field(max_length=253, pattern=r"^[-._a-zA-Z0-9]+$")]
    """The key in that Secret."""


class Tls(Model):
    model_config = with_rules(
        ("has(self.certFrom) == has(self.keyFrom)", "set both certFrom and keyFrom"),
        (
            "!(has(self.caFrom) && has(self.insecureSkipVerify) && self.insecureSkipVerify)",
            "insecureSkipVerify would ignore caFrom: set only one of them",
        ),
    )

    ca_from: SecretKey | None = None
    """The PEM certificates of the authorities to trust. Default: the system's."""
    cert_from: SecretKey | None = None
    """A PEM client certificate."""
    key_from: SecretKey | None = None
    """That certificate's PEM key, unencrypted."""
    server_name: Annotated[str, Field(min_length=1, max_length=253)] | None = None
    """The name that the server's certificate must have. Default: the host."""
    insecure_skip_verify: bool | None = None
    """Accept any certificate, for a provider that publishes no CA, such as Heroku. Whoever is on the
    network path can then pose as the server and read the password. Default: false."""


class Connection(Model):
    model_config = with_rules(("has(self.url) != has(self.urlFrom)", "set exactly one of url and urlFrom"))

    url: Annotated[str, Field(max_length=limits.LONGEST_URL, json_schema_extra=_URL_RULES)] | None = None
    """The server's address, such as `redis://host:6379/0` or `postgres://user@host/database`.
    A password in it is refused."""
    url_from: SecretKey | None = None
    """The address, from a Secret. Unlike `url`, it may hold credentials."""
    username_from: SecretKey | None = None
    """The user name, from a Secret."""
    password_from: SecretKey | None = None
    """The password, from a Secret. Special characters need no escaping."""
    tls: Tls | None = None
    """Use TLS, and verify the server. `{}` is enough for one with a public certificate."""


class RateLimit(Model):
    max: PositiveCount
    """How many jobs may start in each `duration`."""
    duration: Duration = Field(json_schema_extra=LONGER_THAN_ZERO)
    """The length of the window."""


class Groups(Model):
    concurrency: PositiveCount | None = None
    """How many jobs of one group may run at once, across all workers."""
    rate_limit: RateLimit | None = None
    """How fast the jobs of one group may start, across all workers."""
    paused: Annotated[list[GroupId], Field(max_length=1000)] | None = None
    """The groups whose jobs are held back."""


class Kept(Model):
    count: Count | None = None
    """Keep at most this many of the newest, in each queue."""
    age: Duration | None = None
    """Remove those that finished longer ago."""


class Retention(Model):
    completed: Kept | None = None
    """Which completed jobs are kept. `{}` keeps all. Default: all, except that a managed Redis removes the
    oldest once they crowd its memory."""
    failed: Kept | None = None
    """Which failed jobs are kept. A removed one cannot be retried, so prefer `age`. Default: all."""


class QueueSettings(DeliveryRules):
    """Oxherd leaves a setting that is not given here alone, and undoes one that is removed from here."""

    name: QueueName
    """The queue's name."""
    paused: bool | None = None
    """True holds back waiting jobs; running ones finish. False also undoes a pause by anyone else."""
    concurrency: PositiveCount | None = None
    """How many of its jobs may run at once, across all workers."""
    rate_limit: RateLimit | None = None
    """How fast its jobs may start, across all workers."""
    groups: Groups | None = None
    """Take jobs from the queue's groups in round-robin order, within these limits for each group. `{}`
    turns that on with no limits."""
    retention: Retention | None = None
    """This queue's own `completed` or `failed`, in place of that of `spec.retention`."""
    shared: bool | None = None
    """True says that other QueueServers are meant to declare this queue too. That is then not reported as a
    conflict, and `retention` applies to it."""


class Managed(Model):
    storage: Annotated[str, Field(max_length=32, pattern=r"^[0-9]+(\.[0-9]+)?([KMGTP]i|[kMGTP])$")] = "1Gi"
    """The size of the volume. Redis may use a quarter of it as memory. Immutable."""
    storage_class_name: ObjectName | None = None
    """The volume's storage class. Default: the cluster's. It can be added while the volume's claim is pending
    for want of one, and cannot be changed."""
    resources: Annotated[Json, embedded("V1ResourceRequirements")] | None = None
    """The Redis container's `requests` and `limits`, as in a pod. A memory limit can lower `maxmemory`."""
    template: PodTemplate | None = None
    """A pod template, merged over that of the Redis pod, for placement and annotations. The `args` of its
    container `redis` are further options of `redis-server`."""


class QueueServerSpec(Model):
    """Where the queues are. An empty spec gives a Redis that Oxherd runs."""

    model_config = with_rules(
        ("!(has(self.connection) && has(self.managed))", "set at most one of connection and managed"),
        (
            "has(self.connection) || !has(self.redis) || self.redis.mode == 'standalone'",
            "redis.mode needs a connection: the managed Redis is standalone",
        ),
        ("self.backend == oldSelf.backend", "backend cannot be changed: make another QueueServer"),
        (
            "has(self.connection) == has(oldSelf.connection)",
            "connection cannot be added or removed, as jobs would stay behind: make another QueueServer",
        ),
        (
            "has(self.connection) || self.backend == 'redis'",
            "connection is required: only a redis backend can be managed",
        ),
        ("self.backend != 'sql' || has(self.sql)", "backend sql needs sql.query"),
        *backend_rules(),
        _unchanged("storage", "1Gi"),
        _unchanged("storageClassName", "", unless=f"{_managed('oldSelf', 'storageClassName', '')} == ''"),
    )

    backend: BackendName = "redis"
    """The kind of server: BullMQ on Redis or on PostgreSQL, a broker, or a framework whose own workers
    run the jobs. Immutable."""
    connection: Connection | None = None
    """An existing server. Without it, Oxherd runs a Redis. It cannot be added or removed later."""
    managed: Managed | None = None
    """The Redis that Oxherd runs: one pod with a password, an append-only file and no eviction.
    Producers find `url`, `host`, `port` and `password` in the Secret `<name>-redis`.
    Unless `deletionPolicy` says otherwise, the volume outlives the QueueServer, and one of the same name
    finds it again."""
    redis: RedisSettings | None = None
    postgres: PostgresSettings | None = None
    rabbitmq: RabbitMqSettings | None = None
    nats: NatsSettings | None = None
    sqs: SqsSettings | None = None
    kafka: KafkaSettings | None = None
    pubsub: PubSubSettings | None = None
    servicebus: ServiceBusSettings | None = None
    imqueue: ImqueueSettings | None = None
    rqueue: RqueueSettings | None = None
    celery: CelerySettings | None = None
    sidekiq: SidekiqSettings | None = None
    bull: BullSettings | None = None
    rediskeys: RedisKeysSettings | None = None
    sql: SqlSettings | None = None
    defaults: JobDefaults | None = None
    """Options for the jobs that Oxherd adds. A job's own options win."""
    retention: Retention | None = None
    """Which finished jobs are kept, whoever added them. It applies to the queues that this QueueServer, its
    Workers and its JobSchedulers name, and to every queue of a managed Redis."""
    queues: Annotated[ByName[QueueSettings], Field(max_length=1000)] | None = None
    """Settings of single queues. A queue needs no entry to be used."""
    deletion_policy: Literal["Retain", "Delete"] = "Retain"
    """With `Delete`, deleting the QueueServer deletes the managed volume, or on an existing server the
    queues in `status.ownedQueues`, with all their jobs. A queue that another QueueServer declares stays."""
    max_pods: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """How many pods its autoscaled Workers may have together. They share them by demand.
    Default: no limit."""
    scheduler_replicas: Annotated[int, Field(ge=1, le=2)] | None = None
    """How many scheduler pods to run. With 2, one stands by, on another node if it can. Default: 1."""
    scheduler_template: PodTemplate | None = None
    """A pod template, merged over that of the scheduler pod, for placement, pull secrets and resources.
    Its containers are `scheduler` and `status-sidecar`."""


class BackendStatus(Reported):
    version: str
    """The server's version."""


class Credentials(Reported):
    check: str
    """Six digits of a slow, salted hash: enough to notice a change, and too few to identify a password."""
    rotated_at: datetime | None = None
    """When changed credentials were last found to work. Workers with their own image are restarted then."""


class NamedQueueStatus(QueueStatus):
    name: str
    """The queue's name."""


class QueueProblem(Model):
    name: str
    """The queue's name."""
    reason: str
    """The cause, as one word that programs can match."""
    message: str
    """What is wrong."""


class SharedQueue(Model):
    name: str
    """The queue's name."""
    servers: list[str]
    """The other QueueServers, as `namespace/name`. They may be in other clusters."""


class QueueServerStatus(Status):
    """What Oxherd observed."""

    backend: BackendStatus | None = None
    """What the server reports about itself. Absent while it cannot be reached."""
    queues: ByName[NamedQueueStatus] | None = None
    """The queues of `spec.queues`, and of its Workers and JobSchedulers.
    Absent while it cannot be reached. Of more than 200, those with the most unfinished jobs."""
    omitted_queues: int | None = None
    """How many queues `queues` leaves out. Their Workers' statuses and the metrics have their counts."""
    unreadable_queues: ByName[QueueProblem] | None = None
    """The queues that cannot be counted, although the server answers. At most 200 are listed."""
    unprovisioned_queues: ByName[QueueProblem] | None = None
    """The queues that cannot be set up. Workers of other queues are not affected."""
    provisioned_queues: list[str] | None = None
    """The queues to which `spec.queues` has been applied."""
    owned_queues: list[str] | None = None
    """The queues that are deleted with the QueueServer: all that it, a Worker or a JobScheduler has named
    while `deletionPolicy` was `Delete`."""
    declared_queues: int | None = None
    """How many queues the backend records as declared by this QueueServer. Absent for a managed Redis."""
    shared_queues: ByName[SharedQueue] | None = None
    """The queues that other QueueServers declare too, without `queues[].shared`. At most 200 are listed."""
    queues_to_mark: list[str] | None = None
    """On a broker, the queues of an earlier release that are still to be marked as Oxherd's."""
    credentials: Credentials | None = None
    """A fingerprint of the connection's Secrets, by which the sidecar notices a change."""
    volume_bytes: Annotated[int, Field(json_schema_extra={"format": "int64"})] | None = None
    """The size of the managed Redis's volume."""


class QueueServer(Resource[QueueServerSpec, QueueServerStatus]):
    """A server that holds queues: an existing one, or a Redis that Oxherd runs."""

    KIND = QUEUE_SERVER
    SPEC = QueueServerSpec
    COLUMNS = (Column("Backend", ".spec.backend"), Column("Version", ".status.backend.version"))
