"""What a checkpoint every second adds to a job from a JSON file to CSV files."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import file_jobs
from harness import Bench, Command
from results import Result


def run(bench: Bench) -> Iterator[Result]:
    job = file_jobs.copy(bench, bench.rows)

    def with_checkpoints(out: Path) -> Command:
        return bench.ours(bench.checkpoints("1 s") + job.sql(job.data, out))

    without, saved = bench.in_turns(
        {"without": job.ours, "with checkpoints": partial(job.ours, with_checkpoints)}
    ).values()
    extra = 100 * (saved.seconds / without.seconds - 1)
    yield Result("Extra time with a checkpoint every second", "%", extra, at_most=5)
