"""Every shape, from each of JSON, CSV and Parquet to the other two."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import file_jobs
from file_jobs import Contest, FileJob
from harness import Attempt, Bench, Command, library_examples, runner
from results import OURS, PLAIN_COPY, Result
from shapes import SHAPES, USER_LOG
from warm_flink import WarmFlink


def headline(job: FileJob, name: str, flink: WarmFlink) -> Iterator[Result]:
    def option_maps(out: Path) -> Command:
        source = ["--source", "connector=filesystem", f"path={job.data}", "format=json"]
        sink = ["--sink", "connector=filesystem", f"path={out}", "format=csv"]
        return [runner(), "run", "--schema", job.columns, *source, *sink]

    def library(out: Path) -> Command:
        return [library_examples() / "library-files", job.columns, job.data, out]

    ours: dict[str, Attempt] = {
        name: job.ours,
        f"{name}, by option maps": partial(job.ours, option_maps),
        f"{name}, by library": partial(job.ours, library),
    }
    contest = Contest.held(job.bench, ours, job.peers(flink))
    runs = {measure: contest.runs.pop(measure) for measure in ours}
    for measure, run in runs.items():
        one = replace(contest, runs=contest.runs | {OURS: run})
        yield one.result(measure, times_better=3, times_flink=8)
    memory = {who: run.peak_mb for who, run in contest.runs.items() if who != PLAIN_COPY}
    yield Result(f"{name}, peak memory", "MB", runs[name].peak_mb, memory, at_most=64)


def run(bench: Bench) -> Iterator[Result]:
    flink = WarmFlink(bench)
    for shape in (SHAPES[name] for name in bench.shapes):
        for route in bench.routes:
            job = file_jobs.copy(bench, shape.rows(bench.rows), shape, route)
            name = file_jobs.title(shape, route)
            if shape == USER_LOG and route == "json-csv":
                yield from headline(job, name, flink)
            elif "parquet" in route:
                yield job.contest(flink).result(name, times_better=1)
            else:
                yield job.contest(flink).result(name, times_better=2, times_flink=8)
