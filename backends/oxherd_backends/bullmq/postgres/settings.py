"""A QueueServer's `spec.postgres`."""

from typing import Annotated

from pydantic import Field

from oxherd_backends.bullmq.engine.capabilities import of_bullmq
from oxherd_backends.connections.postgres.tls_demands import asks_for_tls
from oxherd_backends.contract.parts import TransactionalPublisher
from oxherd_backends.contract.settings import BackendSettings

CAPABILITIES = of_bullmq("PostgreSQL 18", TransactionalPublisher)


class PostgresSettings(BackendSettings):
    """Settings of the `postgres` backend."""

    standard_port = 5432

    # The pattern allows the same schema names as BullMQ's other clients do.
    schema_name: str = Field("bullmq", alias="schema", max_length=63, pattern=r"^[A-Za-z_][A-Za-z0-9_$]*$")
    """The schema that holds BullMQ's tables, for producers too. Letter case counts."""
    pool_size: Annotated[int, Field(ge=1, le=100)] = 4
    """How many connections a process may open for statements. A worker has up to two more."""
    migrate: bool = True
    """Whether the scheduler pod creates the schema and brings it up to date."""

    def requires_tls(self, scheme: str, query: dict[str, str]) -> bool:
        return asks_for_tls(query)

    def environment(self) -> dict[str, str | None]:
        return {"SCHEMA": self.schema_name}
