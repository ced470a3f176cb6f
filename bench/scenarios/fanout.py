"""One JSON file to three outputs, and the memory that it takes while one of them is down."""

import socket
from collections.abc import Iterator

import file_jobs
from harness import Bench, BenchError, Run, files, table
from results import Result


def run(bench: Bench) -> Iterator[Result]:
    job = file_jobs.copy(bench, bench.rows)

    def measure(who: str, formats: list[str], down: dict[str, object]) -> Run:
        def attempt() -> Run:
            out = bench.fresh("out")
            children = {f"c{at}": files(out / str(at), name) for at, name in enumerate(formats)}
            children |= {"down": down | {"rejects.path": out / "rejects"}} if down else {}
            options: dict[str, object] = {
                f"{name}.{key}": value
                for name, child in children.items()
                for key, value in child.items()
            }
            options |= {"connector": "fanout", "sink-identifiers": ",".join(children)}
            # A child that is down has every row rejected.
            sql = "SET 'rejects.max-size' = '1 tb';\n"
            sql += table("source", job.columns, files(job.data, "json"))
            sql += table("sink", job.columns, options) + "INSERT INTO sink SELECT * FROM source;"
            timed = bench.time(bench.ours(sql))
            for at, name in enumerate(formats):
                job.expected.check_files(who, out / str(at), name, ordered=True)
            if down:
                with (out / "rejects").open("rb") as rejects:
                    if sum(1 for _ in rejects) != bench.rows:
                        raise BenchError(f"{who}: the rejects file lacks rows")
            return timed

        return bench.best(who, attempt)

    for formats in (["csv"], ["csv"] * 3, ["csv", "csv", "json"]):
        title = f"Fan-out to {', '.join(formats)}"
        timed = measure(title, formats, {})
        yield Result(title, "s", timed.seconds)
        yield Result(f"{title}, CPU", "CPU s", timed.cpu_seconds)

    # Bound, so that nothing else takes the port, and not listening.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down: dict[str, object] = {"connector": "socket", "format": "csv", "required": "false"}
        down |= {"hostname": "127.0.0.1", "port": closed.getsockname()[1], "max.retry": 1}
        timed = measure("one output down", ["csv", "csv"], down)
    yield Result("Peak memory, fan-out with one output down", "MB", timed.peak_mb, at_most=128)
