"""How long a row takes from socket to socket, at 1,000 rows a second."""

import select
import socket
import statistics
import time
from collections.abc import Iterator

import workload
from check import Expected, read_json
from harness import Bench, BenchError
from loopback import PATIENCE_S, Ends
from results import Result

RATE = 1000
MAX_ROWS = 5000


def exchange(
    feed: socket.socket, drain: socket.socket, lines: list[bytes]
) -> tuple[list[float], bytes]:
    """Each line's delay, and all replies. Lines leave on time, whether or not replies are late."""
    feed.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sent: list[float] = []
    arrived: list[float] = []
    replies, start = bytearray(), time.perf_counter()
    while len(arrived) < len(lines):
        more = len(sent) < len(lines)
        wait = start + len(sent) / RATE - time.perf_counter() if more else PATIENCE_S
        if select.select([drain], [], [], max(wait, 0))[0] and (reply := drain.recv(1 << 16)):
            arrived += [time.perf_counter()] * reply.count(b"\n")
            replies += reply
        elif more:
            sent.append(time.perf_counter())
            feed.sendall(lines[len(sent) - 1])
        else:
            raise BenchError(f"{len(arrived)} of {len(lines)} rows arrived")
    return [end - begin for begin, end in zip(sent, arrived, strict=False)], bytes(replies)


def run(bench: Bench) -> Iterator[Result]:
    data, ends = workload.user_log(min(max(bench.rows, 2), MAX_ROWS)), Ends()
    lines = data.read_bytes().splitlines(keepends=True)
    with bench.started(bench.ours(ends.sql())), ends.connected() as (feed, drain):
        delays, replies = exchange(feed, drain, lines)
        feed.shutdown(socket.SHUT_WR)
        replies += b"".join(iter(lambda: drain.recv(1 << 16), b""))
    out = bench.fresh("out")
    (out / "received.csv").write_bytes(replies)
    Expected(read_json(data, workload.COLUMNS), workload.COLUMNS).check_csv(
        "ours", out, ordered=True
    )
    percentiles = statistics.quantiles(delays, n=100, method="inclusive")
    yield Result("Latency at 1,000 rows a second, median", "ms", percentiles[49] * 1000)
    yield Result("Latency at 1,000 rows a second, p99", "ms", percentiles[98] * 1000, at_most=1)
