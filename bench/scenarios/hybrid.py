"""JSON files, then a Kafka topic that overlaps them by a million rows, to CSV files."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice

import workload
from check import query, read_json
from harness import HERE, Bench, BenchError, Run, files, flink_lib, jar, output_of, table
from results import Result
from scenarios.kafka import CLIENT, FLINK_JARS, PARTITIONS, broker
from schema import literal, read

HISTORY_FILES = 10
WATERMARK = "WATERMARK FOR ts AS ts - INTERVAL '5' SECOND"


class Jobs:
    """The topic holds the end of the history and a few more rows."""

    def __init__(self, bench: Bench, servers: str) -> None:
        self.bench, self.servers = bench, servers
        self.data = workload.user_log(bench.rows)
        self.hashes = literal(bench.scratch / "hashes.parquet")
        rows = read_json(self.data, workload.COLUMNS)
        query(f"COPY (SELECT hash(r) AS h FROM {rows} r) TO {self.hashes}")
        self.archived = bench.rows - min(10_000, bench.rows // 10)
        self.overlap = min(1_000_000, self.archived // 2)
        self.history, live = bench.fresh("history"), bench.scratch / "live.json"
        with self.data.open("rb") as data, live.open("wb") as topic:
            topic.writelines(islice(data, self.archived - self.overlap, None))
        jars = ":".join(str(jar(artifact)) for artifact in CLIENT)
        load = HERE / "hybrid" / "Load.java"
        output_of(["java", "-cp", jars, load, servers, "live", str(PARTITIONS), live])
        live.unlink()

    def cut(self, *, by_time: bool) -> None:
        """Writes the history: the rows before a certain one, or those that are older than it."""
        with self.data.open("rb") as data, ExitStack() as stack:
            limit = event_time(next(islice(data, self.archived, None)))
            data.seek(0)
            names = [self.history / f"{number}.json" for number in range(HISTORY_FILES)]
            parts = [stack.enter_context(name.open("wb")) for name in names]
            for index, line in enumerate(data):
                if event_time(line) < limit if by_time else index < self.archived:
                    parts[index * HISTORY_FILES // self.bench.rows].write(line)

    def hybrid(self, **handoff: object) -> dict[str, object]:
        return {
            "connector": "hybrid",
            "source-identifiers": "history,live",
            **{f"handoff.{key}": value for key, value in handoff.items()},
            **{f"history.{key}": value for key, value in files(self.history, "json").items()},
            "live.connector": "kafka",
            "live.topic": "live",
            "live.format": "json",
            "live.properties.bootstrap.servers": self.servers,
            "live.scan.bounded.mode": "latest-offset",
        }

    def ours(self, source: dict[str, object], *, only_history: bool = False) -> Run:
        """With `only_history`, the job ends just before the switch."""
        limit = f" LIMIT {self.archived}" if only_history else ""
        expected = (self.bench.rows - self.archived if only_history else 0, 0)

        def attempt() -> Run:
            sql = (
                table("`input`", f"{workload.COLUMNS}, {WATERMARK}", source)
                + table("`output`", workload.COLUMNS, files(self.bench.fresh("out"), "csv"))
                + f"INSERT INTO `output` SELECT * FROM `input`{limit};\n"
            )
            run = self.bench.time(self.bench.ours(sql))
            if (found := self.lost_and_doubled()) != expected:
                raise BenchError(f"we lost {found[0] - expected[0]} rows and doubled {found[1]}")
            return run

        return self.bench.best(f"ours, {source['connector']}{limit}", attempt)

    def flink(self) -> Run:
        history = read_json(self.history / "*.json", workload.COLUMNS)
        newest = query(f"SELECT epoch_ms(max(ts::TIMESTAMP)) FROM {history}")[0][0]
        jars = f"{flink_lib()}/*:{jar(FLINK_JARS[0])}"
        classes, recipe = self.bench.fresh("classes"), HERE / "hybrid" / "Recipe.java"
        output_of(["javac", "-nowarn", "-proc:none", "-cp", jars, "-d", classes, recipe])
        java = ["java", "-XX:+UseParallelGC", "-cp", f"{jars}:{classes}", "Recipe"]
        source = [workload.COLUMNS, str(self.history), str(newest), self.servers, "live"]
        return self.bench.best(
            "Flink",
            lambda: self.bench.time_peer(
                [*java, *source, self.bench.fresh("out"), str(self.bench.cores)]
            ),
        )

    def lost_and_doubled(self) -> tuple[int, int]:
        """Compares the last job's output with the whole input."""
        paths = (self.bench.scratch / "out").rglob("[!._]*")
        output = read([path for path in paths if path.is_file()], "csv", workload.COLUMNS)
        signed = f"SELECT h, 1 AS n FROM {self.hashes} UNION ALL SELECT hash(r), -1 FROM {output} r"
        balances = f"SELECT sum(n) AS n FROM ({signed}) GROUP BY h"
        sums = query(f"SELECT sum(greatest(n, 0)), sum(greatest(-n, 0)) FROM ({balances})")
        lost, doubled = (int(str(total)) for total in sums[0])
        return lost, doubled


def event_time(line: bytes) -> bytes:
    return line.rpartition(b'"ts":')[2]


def against_flink(jobs: Jobs, cut: str, ours: Run) -> Iterator[Result]:
    peers = {"Flink": (jobs.flink(), *jobs.lost_and_doubled())} if jobs.bench.peers else {}
    name = f"Hybrid, history cut at {cut}"
    yield Result(name, "s", ours.seconds, {who: it[0].seconds for who, it in peers.items()})
    # Our run has failed unless it was exact.
    yield Result(f"{name}, lost", "rows", 0, {who: it[1] for who, it in peers.items()})
    yield Result(f"{name}, doubled", "rows", 0, {who: it[2] for who, it in peers.items()})


def run(bench: Bench) -> Iterator[Result]:
    with broker(bench) as servers:
        jobs = Jobs(bench, servers)
        jobs.cut(by_time=False)
        plain = jobs.ours(files(jobs.history, "json"), only_history=True)
        history = jobs.ours(jobs.hybrid(), only_history=True)
        share = 100 * history.seconds / plain.seconds
        yield Result("Hybrid history's time, of the filesystem source's", "%", share, at_most=110)

        whole, thorough = jobs.ours(jobs.hybrid()), jobs.ours(jobs.hybrid(lookback=jobs.overlap))
        for how, timed in {"": whole, ", all compared": thorough}.items():
            name = f"Hybrid switch, {jobs.overlap:,} rows overlap{how}"
            yield Result(name, "s", timed.seconds - history.seconds, at_most=2)
            yield Result(f"{name}, peak memory", "MB", timed.peak_mb)
        yield from against_flink(jobs, "an offset", whole)

        jobs.cut(by_time=True)
        yield from against_flink(jobs, "a time", jobs.ours(jobs.hybrid()))
