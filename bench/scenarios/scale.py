"""Ten times the input, two cores against one, and two shards against one."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import file_jobs
import workload
from check import Expected, read_json
from file_jobs import FileJob
from harness import Attempt, Bench, Command, Run
from results import OURS, PLAIN_COPY, Result
from shapes import SHAPES, USER_LOG, Shape

COPIES = 10
# What counts as the same memory, since a peak varies from run to run.
SAME_MEMORY = 1.25
SHARDED_FILES = 200


def pinned(core: int, command: Command) -> Command:
    return ["taskset", "--cpu-list", str(sorted(os.sched_getaffinity(0))[core]), *command]


def ten_times(job: FileJob, shape: Shape) -> FileJob:
    """Links to one file stand in for ten files, which might not fit in the page cache."""
    folder = job.bench.fresh("copies")
    for number in range(COPIES):
        (folder / f"{number}.{job.reads}").symlink_to(job.data)
    rows = read_json(workload.json_lines(shape, shape.rows(job.bench.rows)), job.columns)
    return replace(job, data=folder, expected=Expected(rows, job.columns, COPIES))


def one_input(bench: Bench, shape: Shape, route: str) -> Iterator[Result]:
    job = file_jobs.copy(bench, shape.rows(bench.rows), shape, route)
    name, large_job = file_jobs.title(shape, route), ten_times(job, shape)
    attempts: dict[str, Attempt] = {
        "usual": job.ours,
        "ten times": lambda: large_job.measure(
            OURS, lambda out: bench.time(large_job.our_command(out))
        ),
    }
    if bench.cores == 2:
        attempts["one core"] = partial(job.ours, lambda out: pinned(0, job.our_command(out)))
    if bench.peers and route == "json-csv":
        attempts |= {"copy": job.plain_copy, "ten copies": large_job.plain_copy}
    runs = bench.in_turns(attempts)
    usual, large = runs["usual"], runs["ten times"]
    if "one core" in runs:
        gain = runs["one core"].seconds / usual.seconds
        yield Result(f"{name}: two cores against one", "x", gain, at_least=1.8)
    longer, more = large.seconds / usual.seconds, large.peak_mb / usual.peak_mb
    copied = {}
    if "copy" in runs:
        copied = {PLAIN_COPY: runs["ten copies"].seconds / runs["copy"].seconds}
    yield Result(f"{name}: time of ten times the input", "x", longer, copied, at_most=11)
    peaks = {"usual": {"peak_mb": usual.peak_mb}, "ten times": {"peak_mb": large.peak_mb}}
    name = f"{name}: memory of ten times the input"
    yield Result(name, "x", more, at_most=SAME_MEMORY, details=peaks)


def shards(bench: Bench, count: int) -> Run:
    """Each has one core, and takes its share of the files. The time is that of the slowest."""
    job = file_jobs.copy(bench, bench.rows)
    job = replace(job, data=workload.folder(USER_LOG, bench.rows, "json", SHARDED_FILES))

    def together(out: Path) -> Run:
        command, start = job.our_command(out), time.perf_counter()
        with ExitStack() as running:
            for at in range(count):
                shard = pinned(at, [*command, "--shard", f"{at}/{count}"])
                running.enter_context(bench.started(shard))
        return Run(time.perf_counter() - start)

    workload.warm(job.data)
    return job.measure(f"{count} shards", together)


def run(bench: Bench) -> Iterator[Result]:
    # Each ratio is of two times of ours, so both must be the best of equally many runs.
    bench = replace(bench, long_s=math.inf)
    for shape in (SHAPES[name] for name in bench.shapes):
        routes = ["json-csv", "json-parquet", "parquet-csv"] if shape == USER_LOG else ["json-csv"]
        for route in (route for route in routes if route in bench.routes):
            yield from one_input(bench, shape, route)
    if bench.cores >= 2:
        counts = {"one shard": 1, "two shards": 2}
        one, two = bench.in_turns(
            {k: partial(shards, bench, n) for k, n in counts.items()}
        ).values()
        gain = one.seconds / two.seconds
        yield Result("Two shards against one, on one core each", "x", gain, at_least=1.8)
