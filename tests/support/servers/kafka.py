"""One Apache Kafka node, which is its own KRaft controller. A second port asks for TLS and SASL."""

import trustme
from aiokafka import AIOKafkaProducer
from cryptography.hazmat.primitives import serialization

from oxherd_backends.settings import ServerSettings
from tests.support.commands import locked, once, run
from tests.support.maven import fetch_libraries
from tests.support.servers.process import ServerProcess, free_port
from tests.support.tools import CACHE, tool

VERSION = "4.1.0"
HOME = CACHE / "kafka"
PROJECT = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>oxherd</groupId><artifactId>test-kafka</artifactId><version>1</version>
  <dependencies><dependency>
    <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version>
  </dependency></dependencies>
</project>
"""
USERNAME, PASSWORD = "jobs", "a-secret"


def install():
    HOME.mkdir(parents=True, exist_ok=True)
    with locked("kafka"):
        once(
            HOME / "installed",
            [PROJECT],
            f"Fetching Apache Kafka {VERSION}",
            lambda: fetch_libraries(PROJECT, HOME),
        )


def _java(*arguments):
    options = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    return [tool("java"), *options, "-cp", f"{HOME}/libs/*", *arguments]


class KafkaServer(ServerProcess):
    def __init__(self):
        super().__init__()
        self.sasl_port, self._controller_port = free_port(), free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"kafka://{self.address}"

    def _properties(self):
        listeners = f"PLAINTEXT://{self.address},SASL_SSL://127.0.0.1:{self.sasl_port}"
        security, sasl = "org.apache.kafka.common.security", "listener.name.sasl_ssl"
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{self._controller_port}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://127.0.0.1:{self._controller_port}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ("PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT"),
            "log.dirs": self.folder / "data",
            "log.cleaner.dedupe.buffer.size": 2**21,
            "log.index.size.max.bytes": 2**16,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.folder / "server.pem",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            f"{sasl}.plain.sasl.jaas.config": (
                f'{security}.plain.PlainLoginModule required user_{USERNAME}="{PASSWORD}";'
            ),
            f"{sasl}.scram-sha-512.sasl.jaas.config": f"{security}.scram.ScramLoginModule required;",
        }

    def _issue_certificate(self):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.folder / "ca")
        issued = authority.issue_cert("kafka.test")
        key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,  # the only form that Kafka reads
            serialization.NoEncryption(),
        )
        (self.folder / "server.pem").write_bytes(key + issued.cert_chain_pems[0].bytes())

    def start(self):
        if not (file := self.folder / "server.properties").exists():
            install()
            self._issue_certificate()
            file.write_text("".join(f"{name}={value}\n" for name, value in self._properties().items()))
            user = f"--add-scram=SCRAM-SHA-512=[name={USERNAME},password={PASSWORD}]"
            cluster = "--cluster-id=b3hoZXJkLXRlc3Qta2Fma2"
            run(*_java("kafka.tools.StorageTool", "format", cluster, f"--config={file}", user))
        return super().start()

    def command(self):
        return _java("kafka.Kafka", "server.properties")

    def answers(self):
        return self.listens() and self.listens(self.sasl_port)

    def restart(self):
        self.process.terminate()
        self.process.wait()
        self.start()

    def settings(self, **fields):
        return ServerSettings(**{"backend": "kafka", "url": self.url, **fields})

    async def send_natively(self, queue, body, headers):
        async with AIOKafkaProducer(bootstrap_servers=self.address) as producer:
            native = [(name, value.encode()) for name, value in headers.items()]
            await producer.send_and_wait(queue, body, headers=native)
