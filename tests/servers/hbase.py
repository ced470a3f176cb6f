"""Standalone HBase and its Thrift2 gateway."""

import os
import shlex
import socket
from pathlib import Path

from .service import HOST, TESTS, Service, download_jars


class HBase(Service):
    name = "hbase"
    version = "2.6.1"
    listeners = ("thrift", "zookeeper", "master", "regionserver")

    def download(self) -> None:
        parts = ("hbase-server", "hbase-thrift")
        # Its own Hadoop, 2.10, uses the security manager, which Java 25 doesn't have.
        hadoop = ("hadoop-auth", "hadoop-common", "hadoop-hdfs", "hadoop-hdfs-client")
        download_jars(
            self.home,
            *(f"org.apache.hbase:{part}:{self.version}" for part in parts),
            *(f"org.apache.hadoop:{part}:3.5.0" for part in hadoop),
            "org.apache.commons:commons-lang3:3.20.0",
            "commons-io:commons-io:2.21.0",
        )
        # It would silence the log, by taking the place of our logger.
        for jar in self.home.glob("lib/slf4j-reload4j-*"):
            jar.unlink()

    def configure(self) -> None:
        settings = {
            "hbase.tmp.dir": self.state / "data",
            "hadoop.tmp.dir": self.state / "data",
            "hbase.unsafe.stream.capability.enforce": "false",
            "hbase.zookeeper.quorum": HOST,
            "hbase.zookeeper.property.clientPort": self.port("zookeeper"),
            "hbase.master.hostname": HOST,
            "hbase.master.ipc.address": HOST,
            "hbase.master.port": self.port("master"),
            "hbase.master.info.port": -1,
            "hbase.master.wait.on.regionservers.maxtostart": 1,
            "hbase.unsafe.regionserver.hostname": HOST,
            "hbase.regionserver.ipc.address": HOST,
            "hbase.regionserver.port": self.port("regionserver"),
            "hbase.regionserver.info.port": -1,
            "hbase.regionserver.thrift.ipaddress": HOST,
            "hbase.regionserver.thrift.port": self.port("thrift"),
            "hbase.thrift.info.port": -1,
        }
        properties = "".join(
            f"<property><name>{key}</name><value>{value}</value></property>\n"
            for key, value in settings.items()
        )
        site = self.state / "hbase-site.xml"
        site.write_text(f"<configuration>\n{properties}</configuration>\n")
        (self.state / "java.options").write_text(shlex.join(self.java_options()))

    def java_options(self) -> list[str]:
        packages = (
            "java.io java.lang java.lang.reflect java.nio java.util java.util.concurrent "
            "jdk.internal.misc jdk.internal.ref sun.net.dns sun.net.util sun.nio.ch"
        )
        return [
            *(f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in packages.split()),
            "-Dorg.apache.hbase.thirdparty.io.netty.tryReflectionSetAccessible=true",
            "-Djava.net.preferIPv4Stack=true",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            *("-cp", ":".join(map(str, [self.state, *self.home.glob("lib/*.jar")]))),
        ]

    def command(self) -> tuple[list[str | Path], dict[str, str]]:
        small = "-Xmx640m -XX:+UseSerialGC -XX:TieredStopAtLevel=1"
        tuning = shlex.split(os.environ.get("TEST_HBASE_JVM", small))
        options = f"@{self.state}/java.options"
        return ["java", *tuning, options, TESTS / "hbase/Standalone.java"], {}

    def is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port("thrift"))) == 0

    def exports(self) -> dict[str, str | Path]:
        return {
            "TEST_HBASE": self.address("thrift"),
            # `java @$TEST_HBASE_JAVA Program.java` runs a client of this HBase.
            "TEST_HBASE_JAVA": self.state / "java.options",
        }
