"""A job with a filter, JSON_VALUE, a regular expression, casts and DATE_FORMAT, from file to file."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import clicks
import workload
from check import Expected, query, quoted, read_json
from engines import Task
from file_jobs import FileJob
from harness import Bench
from results import Result
from shapes import Shape
from warm_flink import WarmFlink


def write_clicks(path: Path, rows: int) -> None:
    user_log = read_json(workload.user_log(rows), workload.COLUMNS)
    query(f"COPY ({clicks.FROM_USER_LOG.format(user_log)}) TO {quoted(path)} (FORMAT json)")


CLICKS = Shape("clicks", f"{workload.COLUMNS}, {clicks.MORE_COLUMNS}", 5_000_000, write_clicks)


class Report(FileJob):
    def task(self, out: Path) -> Task:
        return replace(super().task(out), reports_clicks=True)


def run(bench: Bench) -> Iterator[Result]:
    rows = CLICKS.rows(bench.rows)
    data = workload.json_lines(CLICKS, rows)
    parts = partial(workload.folder, CLICKS, rows, "json", bench.cores)
    expected = Expected(f"({clicks.DUCKDB.format(read_json(data, CLICKS.columns))})", clicks.REPORT)
    job = Report(bench, data, parts, CLICKS.columns, expected, query=clicks.FLINK)
    name = "Filter, JSON_VALUE, regex, casts, DATE_FORMAT"
    yield job.contest(WarmFlink(bench)).result(name, times_flink=8)
