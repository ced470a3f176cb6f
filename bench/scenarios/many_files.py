"""Peak memory with very many input files, and with very many output partitions."""

from collections.abc import Iterator
from pathlib import Path

import file_jobs
import workload
from check import Expected, quoted, read_json
from harness import Bench, Run, files, table
from results import Result
from shapes import user_log_lines

INPUT_FILES = 100_000
PARTITIONS = 1_000
LIMIT_MB = 256


def many_inputs(bench: Bench) -> Run:
    """One row in each file, a thousand files in each folder, and a checkpoint every second."""
    rows, folder = min(bench.rows, INPUT_FILES), bench.fresh("in")
    for number, line in enumerate(user_log_lines(rows)):
        path = folder / f"batch-{number // 1000:03}" / f"user-log-{number:06}.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(line)
    job = file_jobs.copy(bench, rows)

    def attempt(out: Path) -> Run:
        return bench.time(bench.ours(bench.checkpoints("1 s") + job.sql(folder, out)))

    return bench.best("ours", lambda: job.measure("ours", attempt))


def many_partitions(bench: Bench, format_name: str) -> Run:
    """The rows go to the partitions at random, so that all of them are being written at once."""
    data, columns = workload.user_log(bench.rows), workload.COLUMNS
    bucket = f"CAST(user_id AS INT) % {PARTITIONS}"
    expected = Expected(
        f"(SELECT user_id, item_id, {bucket} FROM {read_json(data, columns)})", columns
    )

    def attempt() -> Run:
        out = bench.fresh("out")
        sink = table(
            "`output`",
            "user_id STRING, item_id STRING, ts TIMESTAMP(3), bucket INT",
            files(out, format_name),
        )
        sql = (
            table("`input`", columns, files(data, "json"))
            + sink.replace(") WITH (", ") PARTITIONED BY (bucket) WITH (", 1)
            + f"INSERT INTO `output` SELECT user_id, item_id, ts, {bucket} FROM `input`;\n"
        )
        timed = bench.time(bench.ours(sql))
        parts = f"read_{format_name}({quoted(out / '*' / 'part-*')}, hive_partitioning=true)"
        found = f"(SELECT user_id::STRING, item_id::STRING, bucket::INT FROM {parts})"
        expected.check("ours", found, ordered=False)
        return timed

    return bench.best("ours", attempt)


def run(bench: Bench) -> Iterator[Result]:
    measure = f"Peak memory, {min(bench.rows, INPUT_FILES):,} input files"
    yield Result(measure, "MB", many_inputs(bench).peak_mb, at_most=LIMIT_MB)
    for format_name in ("json", "parquet"):
        measure = f"Peak memory, {PARTITIONS:,} output partitions of {format_name}"
        yield Result(measure, "MB", many_partitions(bench, format_name).peak_mb, at_most=LIMIT_MB)
