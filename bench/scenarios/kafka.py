"""A Kafka topic of JSON to another topic and to Parquet files. The broker shares our cores."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import workload
from check import Expected, read_json
from file_jobs import SINK_OPTIONS
from harness import HERE, Bench, Run, files, jar, output_of, table
from results import Result
from warm_flink import PARQUET_JARS

CLIENT = [
    "org.apache.kafka:kafka-clients:4.4.0",
    "org.slf4j:slf4j-api:1.7.36",
    "org.slf4j:slf4j-nop:1.7.36",
]
FLINK_JARS = ["org.apache.flink:flink-sql-connector-kafka:5.0.0-2.2", *PARQUET_JARS]
PARTITIONS = 4
# Both get these, since the Java client's default batches are only 16 KiB.
TUNING = {"properties.batch.size": 1_000_000, "properties.linger.ms": 20}


@contextmanager
def broker(bench: Bench) -> Iterator[str]:
    """Yields the address of a broker whose JVM has the usual settings."""
    with bench.service("kafka", "TEST_KAFKA_JVM=-Xmx1g") as exports:
        yield exports["TEST_KAFKA"]


class Jobs:
    """Jobs that read all of the topic `input`."""

    def __init__(self, bench: Bench, servers: str) -> None:
        self.bench, self.servers, self.numbers = bench, servers, count()
        data = workload.user_log(bench.rows)
        self.expected = Expected(read_json(data, workload.COLUMNS), workload.COLUMNS)
        self.client("create", "input", str(PARTITIONS))
        self.client("load", "input", data)

    def client(self, *arguments: str | Path) -> None:
        jars = ":".join(str(jar(artifact)) for artifact in CLIENT)
        output_of(["java", "-cp", jars, HERE / "kafka" / "Topics.java", self.servers, *arguments])

    def topic(self, name: str) -> dict[str, object]:
        address = {"properties.bootstrap.servers": self.servers}
        return {"connector": "kafka", "topic": name, "format": "json", **address, **TUNING}

    def time(self, who: str, sink: dict[str, object], settings: str = "") -> Run:
        whole = {"scan.startup.mode": "earliest-offset", "scan.bounded.mode": "latest-offset"}
        sql = (
            settings
            + table("`input`", workload.COLUMNS, self.topic("input") | whole)
            + table("`output`", workload.COLUMNS, sink)
            + "INSERT INTO `output` SELECT * FROM `input`;\n"
        )
        if who != "Flink":
            return self.bench.time(self.bench.ours(sql))
        jars = [jar(artifact) for artifact in FLINK_JARS]
        return self.bench.time_peer(self.bench.flink(sql, self.bench.cores, jars))

    def to_kafka(self, who: str, *, exactly_once: bool = False) -> Run:
        name = f"output-{next(self.numbers)}"
        self.client("create", name, str(PARTITIONS))
        sink, settings = self.topic(name), ""
        if exactly_once:
            sink |= {
                "sink.delivery-guarantee": "exactly-once",
                "sink.transactional-id-prefix": name,
            }
            settings = self.bench.checkpoints("1 s")
        run = self.time(who, sink, settings)
        dump = self.bench.scratch / "dump.json"
        self.client("dump", name, dump)
        self.client("delete", name)
        self.expected.check(who, read_json(dump, workload.COLUMNS), ordered=False)
        dump.unlink()
        return run

    def to_parquet(self, who: str) -> Run:
        out = self.bench.fresh("out")
        run = self.time(who, files(out, "parquet") | SINK_OPTIONS["parquet"])
        self.expected.check_files(who, out, "parquet", ordered=False)
        return run


def compare(bench: Bench, name: str, job: Callable[[str], Run]) -> Iterator[Result]:
    ours = bench.best("ours", lambda: job("ours"))
    peers = {"Flink": bench.best("Flink", lambda: job("Flink"))} if bench.peers else {}
    yield Result(
        name, "s", ours.seconds, {who: it.seconds for who, it in peers.items()}, times_better=3
    )
    cpu = {who: it.cpu_seconds for who, it in peers.items()}
    yield Result(f"{name}, CPU", "CPU s", ours.cpu_seconds, cpu, times_better=5)
    yield Result(
        f"{name}, peak memory", "MB", ours.peak_mb, {who: it.peak_mb for who, it in peers.items()}
    )


def run(bench: Bench) -> Iterator[Result]:
    with broker(bench) as servers:
        jobs = Jobs(bench, servers)
        yield from compare(bench, "Kafka to Kafka", jobs.to_kafka)
        yield from compare(bench, "Kafka to Parquet", jobs.to_parquet)
        exact = bench.best("ours", lambda: jobs.to_kafka("ours", exactly_once=True))
        yield Result("Kafka to Kafka, exactly once", "s", exact.seconds)
        yield Result("Kafka to Kafka, exactly once, peak memory", "MB", exact.peak_mb)
