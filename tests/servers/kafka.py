"""A one-node Kafka broker, with TLS and SASL."""

import os
import shlex
from pathlib import Path

from .service import HOST, PASSWORD, USER, Service, download_jars, run


class Kafka(Service):
    name = "kafka"
    version = "4.4.0"
    listeners = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL", "CONTROLLER")

    def download(self) -> None:
        download_jars(self.home, f"org.apache.kafka:kafka_2.13:{self.version}")
        self.make_certificate()

    def make_certificate(self) -> None:
        """One self-signed certificate serves as the broker's, the client's and the CA."""

        def keytool(store: str, arguments: str, *more: str | Path) -> None:
            where = ["-keystore", str(self.home / store), "-storepass", PASSWORD]
            run("keytool", *arguments.split(), *more, "-alias", "broker", *where)

        ca = self.home / "ca.pem"
        subject = f"-dname CN=localhost -ext san=ip:{HOST}"
        keytool("keystore.p12", f"-genkeypair -keyalg RSA -validity 3650 {subject}")
        keytool("keystore.p12", "-exportcert -rfc -file", ca)
        keytool("truststore.jks", "-importcert -noprompt -storetype JKS -file", ca)
        keytool("truststore.p12", "-importcert -noprompt -storetype PKCS12 -file", ca)

    def configure(self) -> None:
        urls = [f"{name}://{self.address(name)}" for name in self.listeners]
        protocols = [f"{name}:{name}" for name in self.listeners[:-1]]
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self.address('CONTROLLER')}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listeners": ",".join(urls),
            "advertised.listeners": ",".join(urls),
            "listener.security.protocol.map": ",".join(
                [*protocols, "CONTROLLER:PLAINTEXT"]
            ),
            "log.dirs": self.state / "data",
            "log.retention.ms": -1,
            "log.index.size.max.bytes": 1 << 20,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "share.coordinator.state.topic.min.isr": 1,
            "share.coordinator.state.topic.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.location": self.home / "keystore.p12",
            "ssl.keystore.password": PASSWORD,
            "ssl.truststore.location": self.home / "truststore.jks",
            "ssl.truststore.password": PASSWORD,
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        }
        modules = "org.apache.kafka.common.security"
        logins = {
            "plain": f'{modules}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";',
            "scram-sha-256": f"{modules}.scram.ScramLoginModule required;",
            "scram-sha-512": f"{modules}.scram.ScramLoginModule required;",
        }
        for listener in ("sasl_plaintext", "sasl_ssl"):
            for mechanism, login in logins.items():
                key = f"listener.name.{listener}.{mechanism}.sasl.jaas.config"
                settings[key] = login
        file = self.state / "server.properties"
        file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        users = [
            f"--add-scram=SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]"
            for bits in (256, 512)
        ]
        tool = self.java("kafka.tools.StorageTool")
        run(*tool, "format", "-t", "Y29ubmVjdG9yLXRlc3RzIQ", "-c", file, *users)

    def java(self, main: str) -> list[str]:
        small = "-Xmx384m -XX:+UseSerialGC -XX:TieredStopAtLevel=1"
        return [
            "java",
            *shlex.split(os.environ.get("TEST_KAFKA_JVM", small)),
            "-Djava.net.preferIPv4Stack=true",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
            *("-cp", f"{self.home}/lib/*", main),
        ]

    def command(self) -> tuple[list[str | Path], dict[str, str]]:
        return [*self.java("kafka.Kafka"), self.state / "server.properties"], {}

    def is_ready(self) -> bool:
        return "Kafka Server started" in self.log.read_text()

    def exports(self) -> dict[str, str | Path]:
        return {
            "TEST_KAFKA": self.address("PLAINTEXT"),
            # The SSL listener asks for a client certificate; SASL_SSL doesn't.
            "TEST_KAFKA_SSL": self.address("SSL"),
            "TEST_KAFKA_SASL_PLAINTEXT": self.address("SASL_PLAINTEXT"),
            "TEST_KAFKA_SASL_SSL": self.address("SASL_SSL"),
            "TEST_KAFKA_USER": USER,
            "TEST_KAFKA_PASSWORD": PASSWORD,
            # Holds ca.pem, keystore.p12, truststore.jks and truststore.p12.
            "TEST_KAFKA_CERTIFICATES": self.home,
        }
