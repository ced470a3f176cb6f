"""JSON from one socket to CSV on another, as fast as it goes, and with a sink that stalls."""

from collections.abc import Callable, Iterator

import workload
from check import Expected, read_json
from harness import Bench, Command, Run
from loopback import Ends
from results import Result

STALL_S = 3


def run(bench: Bench) -> Iterator[Result]:
    data = workload.user_log(bench.rows)
    expected = Expected(read_json(data, workload.COLUMNS), workload.COLUMNS)

    def measure(who: str, job: Callable[[Ends], Command], stall_s: float = 0) -> Run:
        def attempt() -> Run:
            ends, out = Ends(), bench.fresh("out")
            timed = ends.pump(bench, job(ends), data, out, stall_s)
            expected.check_csv(who, out, ordered=True)
            return timed

        return bench.best(who, attempt)

    by_sql = measure("ours by SQL", lambda ends: bench.ours(ends.sql()))
    by_maps = measure("ours by option maps", Ends.option_maps)
    by_library = measure("ours as a library", Ends.library)
    stalled = measure("ours, stalled", Ends.option_maps, STALL_S)
    seconds, memory = {}, {}
    if bench.peers:
        flink = measure("Flink", lambda ends: bench.flink(ends.sql(), parallelism=1))
        seconds, memory = {"Flink": flink.seconds}, {"Flink": flink.peak_mb}
    for how, ours in {"SQL": by_sql, "option maps": by_maps, "library": by_library}.items():
        yield Result(f"Socket to socket, by {how}", "s", ours.seconds, seconds, times_better=15)
    yield Result("Peak memory, socket to socket", "MB", by_sql.peak_mb, memory, at_most=64)
    yield Result("Peak memory, with a stalled sink", "MB", stalled.peak_mb, at_most=64)
