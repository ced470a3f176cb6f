"""Tiny jobs: against a Flink that has to start too, and against peers that are already running."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import file_jobs
from harness import Bench, Run
from results import Result
from shapes import USER_LOG
from warm_flink import WarmFlink


def whole_flink(job: file_jobs.FileJob, out: Path) -> Run:
    return job.bench.time(job.bench.flink(job.sql(job.data, out), parallelism=1))


def run(bench: Bench) -> Iterator[Result]:
    for rows, name, limit in [(1, "A one-row job", 30), (1000, "A job of 1,000 rows", None)]:
        job = file_jobs.copy(bench, rows)
        ours, peers = bench.best("ours", job.ours), {}
        if bench.peers:
            flink = job.measure("Flink", partial(whole_flink, job), ordered=True)
            peers = {"Flink": flink.seconds * 1000}
        yield Result(f"{name}, start to exit", "ms", ours.seconds * 1000, peers, at_most=limit)
    warm = WarmFlink(bench)
    for route in ("json-csv", "json-parquet", "parquet-csv"):
        job = file_jobs.copy(bench, 1000, route=route)
        if bench.peers:
            # A first job loads Flink's classes.
            job.flink(warm, bench.fresh("out"))
        name = f"{file_jobs.title(USER_LOG, route)}, 1,000 rows, peers already running"
        yield job.contest(warm).result(name)
