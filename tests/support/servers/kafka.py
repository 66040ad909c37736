"""One Apache Kafka node, which is its own KRaft controller and checks ACLs.

`settings()` logs in with just the rights that the manual lists. `address` needs no login and has every
right. A third port asks for TLS.
"""

import contextlib

from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from cryptography.hazmat.primitives import serialization

from hack.commands import run
from oxherd_backends.contract.settings import ServerSettings
from tests.support.servers.certificates import plain_authority
from tests.support.servers.kafka_acls import ROLES, grant
from tests.support.servers.kafka_java import install, java
from tests.support.servers.process import ServerProcess, free_port

USERNAME, PASSWORD = "jobs", "a-secret"
GUESTS = [*ROLES, "guest"]
"""Users with no rights until a test grants some."""
CLUSTER_ID = "--cluster-id=b3hoZXJkLXRlc3Qta2Fma2"
SMALL = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "log.cleaner.dedupe.buffer.size": 2**21,
    "log.index.size.max.bytes": 2**16,
    "group.initial.rebalance.delay.ms": 0,
}


@contextlib.asynccontextmanager
async def administering(server):
    admin = AIOKafkaAdminClient(bootstrap_servers=server.address)
    await admin.start()
    try:
        yield admin
    finally:
        await admin.close()


class KafkaServer(ServerProcess):
    def __init__(self):
        super().__init__()
        self.sasl_port, self._login_port, self._controller_port = free_port(), free_port(), free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"kafka://{self.address}"

    def _properties(self):
        listeners = f"PLAINTEXT://{self.address},SASL_SSL://127.0.0.1:{self.sasl_port}"
        listeners += f",SASL_PLAINTEXT://127.0.0.1:{self._login_port}"
        security, sasl = "org.apache.kafka.common.security", "listener.name.sasl_ssl"
        scram = f"{security}.scram.ScramLoginModule required;"
        return SMALL | {
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{self._controller_port}",
            "listeners": f"{listeners},CONTROLLER://127.0.0.1:{self._controller_port}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT"
            ),
            "log.dirs": self.folder / "data",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "create.topic.policy.class.name": "CloudPolicy",
            "log.initial.task.delay.ms": 0,
            "log.retention.check.interval.ms": 1000,
            "offsets.retention.check.interval.ms": 1000,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.folder / "server.pem",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
            "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "SCRAM-SHA-256",
            "listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config": scram,
            # It takes unsigned tokens, and closes a connection when its token expires.
            f"{sasl}.oauthbearer.sasl.jaas.config": (
                f'{security}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="me";'
            ),
            f"{sasl}.oauthbearer.connections.max.reauth.ms": 3_600_000,
            f"{sasl}.plain.sasl.jaas.config": (
                f'{security}.plain.PlainLoginModule required user_{USERNAME}="{PASSWORD}";'
            ),
            f"{sasl}.scram-sha-512.sasl.jaas.config": scram,
        }

    def _issue_certificate(self):
        authority = plain_authority()
        authority.cert_pem.write_to_path(self.folder / "ca")
        issued = authority.issue_cert("kafka.test")
        key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,  # the only form that Kafka reads
            serialization.NoEncryption(),
        )
        (self.folder / "server.pem").write_bytes(key + issued.cert_chain_pems[0].bytes())

    def start(self):
        if (file := self.folder / "server.properties").exists():
            return super().start()
        install()
        self._issue_certificate()
        file.write_text("".join(f"{name}={value}\n" for name, value in self._properties().items()))
        logins = [(512, USERNAME), *((256, name) for name in (USERNAME, *GUESTS))]
        users = [f"--add-scram=SCRAM-SHA-{bits}=[name={name},password={PASSWORD}]" for bits, name in logins]
        run(*java("kafka.tools.StorageTool", "format", CLUSTER_ID, f"--config={file}", *users))
        super().start()
        self.grant(USERNAME, {(right, kind, "*") for rights in ROLES.values() for right, kind, _ in rights})
        return self

    def grant(self, user, rights):
        grant(self.port, user, rights)

    def command(self):
        return java("kafka.Kafka", "server.properties")

    def answers(self):
        return all(map(self.listens, (self.port, self.sasl_port, self._login_port)))

    def restart(self):
        self.process.terminate()
        self.process.wait()
        self.start()

    def settings(self, user=USERNAME, options=None, **fields):
        url = f"kafka://{user}:{PASSWORD}@127.0.0.1:{self._login_port}"
        options = ({} if "url" in fields else {"saslMechanism": "SCRAM-SHA-256"}) | (options or {})
        return ServerSettings(**{"backend": "kafka", "url": url, "options": options, **fields})

    async def send_natively(self, queue, body, headers):
        async with AIOKafkaProducer(bootstrap_servers=self.address) as producer:
            native = [(name, value.encode()) for name, value in headers.items()]
            await producer.send_and_wait(queue, body, headers=native)
