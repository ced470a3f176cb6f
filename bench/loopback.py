"""The two ends of a socket-to-socket job."""

import mmap
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import workload
from harness import Bench, Command, Run, library_examples, runner, table

PATIENCE_S = 60
WATERMARK = "WATERMARK FOR ts AS ts - INTERVAL '5' SECOND"


class Ends:
    """Two listening ports: one that the job reads JSON from, and one that it writes CSV to."""

    def __init__(self) -> None:
        self.servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
        self.source, self.sink = (
            {"connector": "socket", "hostname": "127.0.0.1", "port": server.getsockname()[1]}
            for server in self.servers
        )
        self.source |= {"format": "json", "reconnect": "false"}
        self.sink |= {"format": "csv"}

    def sql(self) -> str:
        return (
            table("user_log", f"{workload.COLUMNS}, {WATERMARK}", self.source)
            + table("socket_sink", workload.COLUMNS, self.sink)
            + "INSERT INTO socket_sink SELECT * FROM user_log;\n"
        )

    def option_maps(self) -> Command:
        source, sink = ([f"{k}={v}" for k, v in end.items()] for end in (self.source, self.sink))
        schema = f"{workload.COLUMNS}, {WATERMARK}"
        return [runner(), "run", "--schema", schema, "--source", *source, "--sink", *sink]

    def library(self) -> Command:
        ports = [str(end["port"]) for end in (self.source, self.sink)]
        return [library_examples() / "library-example", workload.COLUMNS, *ports]

    @contextmanager
    def connected(self) -> Iterator[tuple[socket.socket, socket.socket]]:
        """The job's two connections, once it has made them."""
        with self.servers[0] as source, self.servers[1] as sink:
            source.settimeout(PATIENCE_S)
            sink.settimeout(PATIENCE_S)
            with source.accept()[0] as feed, sink.accept()[0] as drain:
                feed.settimeout(PATIENCE_S)
                drain.settimeout(PATIENCE_S)
                yield feed, drain

    def pump(self, bench: Bench, job: Command, data: Path, out: Path, stall_s: float = 0) -> Run:
        """Times `job` from the first byte sent to the last received, which go to the folder `out`.

        This shares the cores with the job, so while the clock runs it only sends a file and
        receives into memory that is already mapped. It reads nothing for the first `stall_s`.
        """

        def send(feed: socket.socket) -> None:
            with data.open("rb") as file:
                feed.sendfile(file)
            feed.shutdown(socket.SHUT_WR)

        received = mmap.mmap(-1, data.stat().st_size, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
        space, length = memoryview(received), 0
        with ThreadPoolExecutor(1) as pool, bench.started(job) as run, self.connected() as both:
            feed, drain = both
            start = end = time.perf_counter()
            sent = pool.submit(send, feed)
            time.sleep(stall_s)
            while count := drain.recv_into(space[length:]):
                length, end = length + count, time.perf_counter()
            sent.result()
        (out / "received.csv").write_bytes(space[:length])
        return Run(end - start, run.peak_mb)
