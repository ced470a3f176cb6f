"""user_log from JSON to CSV, when it's compressed, in many small files, or mixed with bad records."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import file_jobs
import workload
from engines import Task
from file_jobs import FileJob
from harness import Bench, BenchError, Command
from results import OURS, Result
from shapes import USER_LOG
from warm_flink import PARQUET_JARS, WarmFlink

SMALL_FILES = 10_000
ZSTD_JAR = "com.github.luben:zstd-jni:1.6.0-3"


class WithBadRecords(FileJob):
    """The peers drop them, and we also keep them in a rejects file."""

    def our_command(self, out: Path) -> Command:
        options = {"on-error": "reject", "rejects.path": out / "_rejects"}
        return self.bench.ours(self.sql(self.data, out, **options))

    def flink_sql(self, out: Path) -> str:
        job = replace(self, query="SELECT * FROM {} WHERE ts IS NOT NULL")
        return job.sql(self.parts(), out, **{"json.ignore-parse-errors": "true"})

    def task(self, out: Path) -> Task:
        return replace(super().task(out), skips_bad_rows=True)

    def check(self, who: str, out: Path, *, ordered: bool) -> None:
        super().check(who, out, ordered=ordered)
        bad = -(-self.bench.rows // 99)
        if who == OURS and (kept := (out / "_rejects").read_bytes().count(b"\n")) != bad:
            raise BenchError(f"we kept {kept} bad records, not {bad}")


def run(bench: Bench) -> Iterator[Result]:
    flink = WarmFlink(bench, [*PARQUET_JARS, ZSTD_JAR])
    for name, suffix in {"gzip": "gz", "zstd": "zst"}.items():
        job = file_jobs.copy(bench, bench.rows, route=f"json.{suffix}-csv")
        yield job.contest(flink).result(f"user_log, {name} JSON to CSV", times_better=1)

    rows = max(bench.rows // 10, 1)
    count = min(SMALL_FILES, rows)
    folder = workload.folder(USER_LOG, rows, "json", count)
    job = replace(file_jobs.copy(bench, rows), data=folder, parts=lambda: folder)
    yield job.contest(flink).result(f"user_log, {count:,} small JSON files to CSV", 2, 8)

    job = WithBadRecords(**vars(file_jobs.copy(bench, bench.rows, route="bad.json-csv")))
    yield job.contest(flink).result("user_log, JSON with 1% bad records to CSV", 2, 8)
