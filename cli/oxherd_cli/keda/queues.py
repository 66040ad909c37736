"""An object's triggers, as the queues of one QueueServer."""

from collections.abc import Callable, Collection

from oxherd_api.limits import MOST_QUEUES
from oxherd_cli.keda import brokers, clouds, postgres, redis
from oxherd_cli.keda.clues import Clues
from oxherd_cli.keda.fields import Fields, Json
from oxherd_cli.keda.leftovers import report_leftovers
from oxherd_cli.keda.notes import Notes, Unconvertible, Unrendered
from oxherd_cli.keda.programs import program_of
from oxherd_cli.keda.redis_keys import is_shared_key
from oxherd_cli.keda.server import Queue, Server
from oxherd_cli.keda.trigger import Trigger
from oxherd_cli.keda.workload import Workload

_READERS: dict[str, Callable[[Trigger], Queue]] = {
    **dict.fromkeys(redis.LIST_TYPES, redis.redis_list),
    **{f"{kind}-streams": redis.redis_stream for kind in redis.LIST_TYPES},
    "postgresql": postgres.postgresql,
    "rabbitmq": brokers.rabbitmq,
    "kafka": brokers.kafka,
    "apache-kafka": brokers.kafka,
    "nats-jetstream": brokers.nats_jetstream,
    "aws-sqs-queue": clouds.aws_sqs_queue,
    "gcp-pubsub": clouds.gcp_pubsub,
    "azure-servicebus": clouds.azure_servicebus,
}
_KEY_FIELDS = dict.fromkeys(redis.LIST_TYPES, "listName") | {"rabbitmq": "queueName"}
_MAX_TRIGGERS = 500


class Queues:
    def __init__(self, workload: Workload, flags: Collection[str], notes: Notes) -> None:
        self.program = None if "none" in flags else program_of(workload, notes)
        self.of_triggers: list[Queue] = []
        self.names: list[str] = []
        self._workload = workload
        self._flags = flags
        self._notes = notes

    @property
    def server(self) -> Server:
        return self.of_triggers[0].server

    def read(self, spec: Fields, read_cron: Callable[[Fields], None]) -> None:
        """A trigger that has no equivalent is reported and left out."""
        triggers = spec.children("triggers")
        spec.skip("triggers")
        if not 0 < len(triggers) <= _MAX_TRIGGERS:
            raise Unconvertible(f"spec.triggers must have from 1 to {_MAX_TRIGGERS} triggers")
        keys = [_key_of(each) for each in triggers]
        clues = Clues([key for key in keys if key], self._workload, self.program, self._flags)
        # A key that all queues share is judged last, when the framework is known.
        for fields, key in sorted(zip(triggers, keys, strict=True), key=lambda pair: is_shared_key(pair[1])):
            if self.of_triggers and is_shared_key(key, self.server.backend):
                self._notes.dropped(fields.path, "not needed, since Oxherd counts this key's jobs by queue")
                continue
            try:
                if fields.required("type") == "cron":
                    read_cron(fields)
                else:
                    self._read_trigger(fields, clues)
            except Unrendered:
                raise
            except Unconvertible as error:
                self._notes.dropped(f"{fields.path} ({fields.raw('type') or 'no type'})", str(error))
        if not self.of_triggers and all(each.raw("type") == "cron" for each in triggers):
            raise Unconvertible("a Worker needs a queue, and cron triggers alone name none")
        if not self.of_triggers:
            raise Unconvertible("no trigger is left that names a queue")

    def add_the_programs(self) -> None:
        """A pod that runs a job of a queue which is not counted would look idle."""
        if not self.program or self.program.framework != self.of_triggers[0].framework:
            return
        if self.program.names_all_queues and (
            unread := [name for name in self.names if name not in self.program.queues]
        ):
            self._notes.check(f"by its command, {self._workload} takes no jobs from {', '.join(unread)}")
        if not (others := [name for name in self.program.queues if name not in self.names]):
            return
        try:
            self._add(self.server, others)
        except Unconvertible as error:
            self._notes.to_do(f"{self._workload} has queues whose running jobs are not seen: {error}")
        else:
            self._notes.check(
                f"{self._workload} also takes jobs from {', '.join(others)}, which no trigger names. "
                "The Worker counts those too, so that their running jobs keep their pods"
            )

    def in_worker(self) -> Json:
        names = self.names
        return {"serverRef": {"name": self.server.name()}} | (
            {"queue": names[0]} if len(names) == 1 else {"queues": [{"name": name} for name in names]}
        )

    def target(self) -> int | None:
        """KEDA's number of jobs for each pod. Of several, it is the lowest for waiting jobs."""
        deciding = [queue for queue in self.of_triggers if queue.sets_concurrency] or self.of_triggers
        return min((queue.jobs_per_pod for queue in deciding if queue.jobs_per_pod), default=None)

    def _read_trigger(self, fields: Fields, clues: Clues) -> None:
        if (kind := fields.required("type")) not in _READERS:
            raise Unconvertible("Oxherd scales by the jobs in a queue, and has no backend for this trigger")
        trigger = Trigger(fields, clues)
        queue = _READERS[kind](trigger)
        if fields.text("metricType") not in (None, "AverageValue"):
            trigger.notes.dropped(fields.at("metricType"), "the target is taken to be for each pod")
        for name in trigger.metadata:
            if name.startswith("activation"):
                trigger.drop_unless(name, "0", "one job is enough to start a pod")
        self._add(queue.server, queue.names)
        report_leftovers(trigger.unread(), trigger.notes)
        self._notes.extend(trigger.notes)
        self.of_triggers.append(queue)

    def _add(self, server: Server, names: Collection[str]) -> None:
        if len(together := list(dict.fromkeys([*self.names, *names]))) > MOST_QUEUES:
            raise Unconvertible(f"a Worker has at most {MOST_QUEUES} queues")
        for name in names:
            server.check(name)
        if self.of_triggers and server.name() != self.server.name():
            raise Unconvertible(
                "it needs another QueueServer than an earlier trigger does, and a Worker has only one"
            )
        self.names = together


def _key_of(trigger: Fields) -> str:
    name = _KEY_FIELDS.get(trigger.raw("type") or "")
    return (name and trigger.child("metadata").raw(name)) or ""
