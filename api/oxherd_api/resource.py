"""What the three resources have in common.

A spec is parsed apart from the metadata and the status. An object whose spec the models refuse can
then still be given a status that says so, and can still be deleted.
"""

from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, TypeVar, cast

from pydantic import ConfigDict, Field, ValidationError

from oxherd_api.errors import TerminalError
from oxherd_api.kinds import Json, Key, Kind
from oxherd_api.names import GROUP, LONGEST_NAME, NAME_PATTERN
from oxherd_backends.helpers.model import Model, explain, rules

FINALIZER = f"{GROUP}/schedules"
TARGET_FINALIZER = f"{GROUP}/scale-target"


def _keyed_by(key: str) -> Any:
    """Make a list a map, so that several field managers can each own some of its items."""
    return Field(json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]})


def embedded(model: str) -> Any:
    """Mark a plain dict whose schema is that of a model in Kubernetes' own client."""
    return Field(json_schema_extra={"x-embedded": model})


ObjectName = Annotated[str, Field(max_length=LONGEST_NAME, pattern=NAME_PATTERN)]
OneLine = Annotated[str, Field(min_length=1, max_length=255, pattern=r"^[^\x00-\x1f\x7f]*$")]
QueueName = OneLine
PodTemplate = Annotated[Json, embedded("V1PodTemplateSpec")]
LONGER_THAN_ZERO = rules(("duration(self) >= duration('1ms')", "must be at least 1ms"))
ItemT = TypeVar("ItemT")
ByName = Annotated[list[ItemT], _keyed_by("name")]


class ServerRef(Model):
    name: ObjectName
    """The name of a QueueServer in the same namespace."""


class Reported(Model):
    """A model that controllers write, not users.

    Unknown fields are ignored, as a newer release may add some.
    """

    model_config = ConfigDict(extra="ignore")

    def to_json(self) -> Json:
        return self.model_dump(mode="json", exclude_none=True)


class Metadata(Reported):
    name: str
    namespace: str
    uid: str
    resource_version: str
    generation: int
    creation_timestamp: datetime
    deletion_timestamp: datetime | None = None
    finalizers: list[str] = Field(default_factory=list)


class Condition(Reported):
    type: str
    """What the condition is about."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """The cause, as one word that programs can match."""
    message: str
    """The cause, for people."""
    observed_generation: int | None = None
    """The `metadata.generation` that it describes."""
    last_transition_time: datetime
    """When `status` last changed."""

    @property
    def holds(self) -> bool:
        return self.status == "True"


class Status(Reported):
    observed_generation: int = -1
    """The `metadata.generation` that the operator last acted on."""
    conditions: Annotated[list[Condition], _keyed_by("type")] = Field(default_factory=list)
    """`Ready`, `Reconciling` and `Stalled` follow kstatus. The others give their causes."""

    def condition(self, type_: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == type_), None)


class QueueStatus(Reported):
    """A queue's counts. A count that the backend cannot give is absent, never 0."""

    waiting: int | None = None
    """Jobs that could start now, prioritized ones included."""
    active: int | None = None
    """Jobs that a worker holds."""
    delayed: int | None = None
    """Jobs that wait for their time: delays, retries and the next run of each schedule."""
    due: int | None = None
    """Delayed jobs that are due, and that no worker has asked for yet."""
    held_back: int | None = None
    """Waiting jobs that their group's pause or limits keep from starting. For a Worker of several queues,
    also those that their queue's pause or limits keep from starting. Autoscaling adds no pods for them."""
    waiting_children: int | None = None
    """Parents that wait for their child jobs."""
    completed: int | None = None
    """Completed jobs that are still kept."""
    failed: int | None = None
    """Failed jobs that are still kept."""
    dead_lettered: int | None = None
    """On a broker, the messages in the dead-letter queue."""
    paused: bool | None = None
    """Whether the queue is paused."""
    oldest_waiting_since: datetime | None = None
    """Since when the oldest waiting job has waited."""
    next_due_at: datetime | None = None
    """When the first delayed job is due."""
    sampled_at: datetime | None = None
    """When the counts were taken, on a backend whose counts lag."""

    @property
    def startable(self) -> int:
        """The jobs that a worker could start now."""
        return 0 if self.paused else (self.waiting or 0) + (self.due or 0) - (self.held_back or 0)


class Column(NamedTuple):
    """A column of `kubectl get`."""

    name: str
    path: str
    type: str = "string"
    wide: bool = False


SpecT = TypeVar("SpecT", bound=Model)
StatusT = TypeVar("StatusT", bound=Status)


class Resource(Reported, Generic[SpecT, StatusT]):
    KIND: ClassVar[Kind]
    SPEC: ClassVar[type[Model]]
    COLUMNS: ClassVar[tuple[Column, ...]]
    SCALES: ClassVar[bool] = False

    metadata: Metadata
    raw_spec: Json = Field(alias="spec", default_factory=dict)
    status: StatusT = Field(default=cast(Any, {}), validate_default=True)

    @cached_property
    def spec(self) -> SpecT:
        try:
            return cast(SpecT, self.SPEC.model_validate(self.raw_spec))
        except ValidationError as error:
            raise TerminalError("InvalidSpec", explain(error, "spec")) from None

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def key(self) -> Key:
        return Key(self.metadata.namespace, self.name)

    @property
    def deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def reference(self) -> Json:
        return {
            "apiVersion": self.KIND.api_version,
            "kind": self.KIND.name,
            "name": self.name,
            "uid": self.metadata.uid,
        }

    def current(self, type_: str) -> Condition | None:
        """The condition of that type, or None if it is absent or describes an earlier generation."""
        condition = self.status.condition(type_)
        return condition if condition and condition.observed_generation == self.metadata.generation else None


AnyResource = Resource[Any, Any]


def server_key(body: Json) -> Key:
    """The QueueServer of a Worker or a JobScheduler."""
    return Key(body["metadata"]["namespace"], body["spec"]["serverRef"]["name"])
