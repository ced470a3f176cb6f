"""Times jobs that read files and write files, on our binary and on each peer."""

import json
import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Self

import schema
import workload
from check import Expected, read_json, visible
from engines import ENGINES, Task
from harness import HERE, Attempt, Bench, BenchError, Command, Run, files, progress, table
from results import OURS, PLAIN_COPY, Result
from shapes import USER_LOG, Shape
from warm_flink import WarmFlink

FORMATS = {"json": "JSON", "csv": "CSV", "parquet": "Parquet"}
ROUTES = [f"{reads}-{writes}" for reads in FORMATS for writes in FORMATS if reads != writes]
# The other peers write INT64 timestamps too.
SINK_OPTIONS: dict[str, dict[str, object]] = {
    "parquet": {
        "parquet.write.int64.timestamp": "true",
        "parquet.utc-timezone": "true",
        "parquet.compression": "SNAPPY",
    }
}
# The batch engines read an empty field as NULL, even in a column of text.
SOURCE_OPTIONS: dict[str, dict[str, object]] = {"csv": {"csv.null-literal": ""}}
FLINK_SOURCE_OPTIONS: dict[str, dict[str, object]] = {"parquet": {"parquet.utc-timezone": "true"}}


@dataclass
class Contest:
    """The best run of each contestant, and why others have none."""

    runs: dict[str, Run]
    unable: dict[str, str]

    @classmethod
    def held(cls, bench: Bench, ours: Mapping[str, Attempt], peers: Mapping[str, Attempt]) -> Self:
        """A peer that fails, or whose output is wrong, is shown as such."""
        unable: dict[str, str] = {}

        def excused(who: str) -> Run:
            try:
                return peers[who]()
            except BenchError as error:
                progress(f"  {who}: {error}")
                unable[who] = str(error).removeprefix(f"{who} ").partition("\n")[0][:160]
                return Run(math.inf)

        runs = bench.in_turns({**ours, **{w: partial(excused, w) for w in peers if bench.peers}})
        return cls({who: run for who, run in runs.items() if who not in unable}, unable)

    def result(
        self, name: str, times_better: float | None = None, times_flink: float | None = None
    ) -> Result:
        seconds = {who: run.seconds for who, run in self.runs.items()}
        details = {
            who: {"cpu_seconds": run.cpu_seconds, "peak_mb": run.peak_mb, "out_mb": run.output_mb}
            for who, run in self.runs.items()
        }
        return Result(
            name,
            "s",
            seconds.pop(OURS),
            seconds,
            times_better,
            times_flink=times_flink,
            unable=self.unable,
            details=details,
        )


@dataclass(frozen=True)
class FileJob:
    """`query` reads `{}`, which is `data` with these `columns`.

    Flink reads a file with only one core, so it gets the same rows in the folder `parts()`.
    """

    bench: Bench
    data: Path
    parts: Callable[[], Path]
    columns: str
    expected: Expected
    reads: str = "json"
    writes: str = "csv"
    query: str = "SELECT * FROM {}"

    def sql(self, source: Path | str, out: Path | str, **source_options: object) -> str:
        source_options |= SOURCE_OPTIONS.get(self.reads, {})
        sink = files(out, self.writes) | SINK_OPTIONS.get(self.writes, {})
        return (
            table("`input`", self.columns, files(source, self.reads) | source_options)
            + table("`output`", self.expected.columns, sink)
            + f"INSERT INTO `output` {self.query.format('`input`')};\n"
        )

    def our_command(self, out: Path) -> Command:
        return self.bench.ours(self.sql(self.data, out))

    def flink_sql(self, out: Path) -> str:
        return self.sql(self.parts(), out, **FLINK_SOURCE_OPTIONS.get(self.reads, {}))

    def task(self, out: Path) -> Task:
        source = self.data / "*" if self.data.is_dir() else self.data
        return Task(self.columns, str(source), self.reads, str(out), self.writes)

    def ours(self, job: Callable[[Path], Command] | None = None) -> Run:
        """Runs the SQL, or the command that `job` makes for an output folder."""
        workload.warm(self.data)
        command = job or self.our_command
        return self.measure(OURS, lambda out: self.bench.time(command(out)), ordered=True)

    def engine(self, name: str, out: Path) -> Run:
        task = json.dumps(asdict(self.task(out)))
        run = self.bench.time([sys.executable, HERE / "engines.py", name, task])
        run.cpu_seconds, run.seconds = map(float, run.stdout.split()[-2:])
        return run

    def flink(self, jvm: WarmFlink, out: Path) -> Run:
        workload.warm(self.parts())
        return jvm.run(self.flink_sql(out))

    def plain_copy(self) -> Run:
        self.bench.fresh("out")
        copy = ["cp", "--recursive", "--dereference", "--reflink=never"]
        return self.bench.time([*copy, self.data, "out"])

    def peers(self, flink: WarmFlink) -> dict[str, Attempt]:
        timed = {name: partial(self.engine, name) for name in ENGINES}
        timed["Flink"] = partial(self.flink, flink)
        checked = {who: partial(self.measure, who, job) for who, job in timed.items()}
        return {**checked, PLAIN_COPY: self.plain_copy}

    def contest(self, flink: WarmFlink) -> Contest:
        return Contest.held(self.bench, {OURS: self.ours}, self.peers(flink))

    def check(self, who: str, out: Path, *, ordered: bool) -> None:
        self.expected.check_files(who, out, self.writes, ordered=ordered)

    def measure(self, who: str, timed: Callable[[Path], Run], *, ordered: bool = False) -> Run:
        out = self.bench.fresh("out")
        run = timed(out)
        self.check(who, out, ordered=ordered)
        run.output_mb = sum(part.stat().st_size for part in visible(out)) / 1e6
        return run


def title(shape: Shape, route: str) -> str:
    return f"{shape.name}, {' to '.join(FORMATS[name] for name in route.split('-'))}"


def copy(bench: Bench, rows: int, shape: Shape = USER_LOG, route: str = "json-csv") -> FileJob:
    """The job that copies `rows` rows. A route may start with a suffix such as `json.gz`."""
    suffix, writes = route.split("-")
    (reads,) = set(suffix.split(".")) & set(FORMATS)
    columns = schema.for_csv(shape.columns) if "csv" in (reads, writes) else shape.columns
    expected = Expected(read_json(workload.json_lines(shape, rows), columns), columns)
    parts = partial(workload.folder, shape, rows, suffix, bench.cores)
    data = workload.one_file(shape, rows, suffix)
    return FileJob(bench, data, parts, columns, expected, reads, writes)
