"""Runs our release binary beside its peers, checks every output, and prints Markdown tables."""

import argparse
import importlib
import os
import platform
import re
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from pathlib import Path

from file_jobs import ROUTES
from harness import CACHE, HERE, Bench, BenchError, progress
from results import Report
from shapes import SHAPES, USER_LOG

FIRST = ["files", "inputs", "expressions", "s3", "sockets", "kafka", "hybrid", "jdbc", "hbase"]
ONLY_BY_NAME = ["soak"]


def machine(cores: int) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{cores} cores of {model[1] if model else platform.machine()}"


def some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"no {min(unknown)}; there are {','.join(known)}")
        return text.split(",")

    return parse


def arguments() -> argparse.Namespace:
    known = sorted(path.stem for path in HERE.glob("scenarios/[a-z]*.py"))
    usual = FIRST + [name for name in known if name not in FIRST + ONLY_BY_NAME]
    saved = CACHE / time.strftime("results-%Y%m%d-%H%M%S.json")
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    option, default = parser.add_argument, "default: %(default)s"
    option("names", nargs="*", default=usual, metavar="SCENARIO", help=default)
    option("--shapes", type=some_of(SHAPES), default=",".join(SHAPES), help=default)
    option("--routes", type=some_of(ROUTES), default=",".join(ROUTES), help=default)
    option("--rows", type=int, default=USER_LOG.usual_rows, help=f"of user_log; {default}")
    option("--cores", type=int, default=2, help=default)
    option("--runs", type=int, default=2, help=f"of a short job; the best counts; {default}")
    option("--no-peers", action="store_true", help="time only our binary")
    option("--json", type=Path, default=saved, metavar="FILE", help=f"for the results; {default}")
    args = parser.parse_args()
    if unknown := set(args.names) - set(known):
        parser.error(f"no scenario {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    if min(args.rows, args.cores, args.runs) < 1:
        parser.error("--rows, --cores and --runs must be at least 1")
    return args


def main() -> int:
    args = arguments()
    # Unwinding stops the jobs and servers that a scenario has started.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cores = sorted(os.sched_getaffinity(0))[: args.cores]
    os.sched_setaffinity(0, cores)
    settings = (args.rows, len(cores), args.runs, not args.no_peers)
    report = Report(f"{args.rows:,} rows of user_log, on {machine(len(cores))}")
    for name in args.names:
        progress(f"== {name}, at {time.strftime('%X')}")
        scenario = importlib.import_module(f"scenarios.{name}")
        results = report.scenarios.setdefault(name, [])
        with tempfile.TemporaryDirectory(dir=os.environ.get("BENCH_TMP", "/dev/shm")) as scratch:
            bench = Bench(*settings, Path(scratch), args.shapes, args.routes)
            try:
                with bench.cleanup:
                    for result in scenario.run(bench):
                        progress(result.line())
                        results.append(result)
                        report.save(args.json)
            except (BenchError, OSError) as error:
                progress(f"{name} failed: {error}")
                report.failures[name] = str(error)
                report.save(args.json)
    print(report.markdown())
    progress(f"The results are in {args.json}")
    return int(bool(report.failures))


if __name__ == "__main__":
    sys.exit(main())
