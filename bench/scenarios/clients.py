"""Peak memory with 1,000 clients on one listener, as a source and as a sink, plain and with TLS."""

import json
import socket
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness import Bench, BenchError, progress, table
from network import Certificates, Job, connect, endpoint, free_port, running, wait_until
from results import Result

CLIENTS = 1000
# For all clients together, more than twice what the listener may keep.
LONG_RECORD = 300_000
STALLED_READERS, ROWS_PAST_THE_STALLED = 10, 3_000_000
READY = b"ready\n"
MAX_MB = 256


def rows(client: int, count: int, length: int = 100) -> bytes:
    padding = b"x" * (length - 14)
    return b"".join(b"%04d %08d%s\n" % (client, number, padding) for number in range(count))


@dataclass
class Setup:
    """A job between two listeners. `crowd` is the clients of one, and `single` that of the other."""

    job: Job
    crowd: list[socket.socket]
    single: socket.socket
    pool: ThreadPoolExecutor
    rejects: Path

    def stop(self) -> float:
        peak_mb = self.job.megabytes("VmHWM")
        self.job.stop()
        return peak_mb


@contextmanager
def listening(bench: Bench, tls: Certificates | None, crowded: str) -> Iterator[Setup]:
    ports = {"source": free_port(), "sink": free_port()}
    rejects = bench.fresh("rejects") / "rejects.jsonl"
    options = {name: endpoint("listen", port, "raw") for name, port in ports.items()}
    options["source"] |= {"rejects.path": rejects}
    options[crowded] |= tls.options if tls else {}
    sql = "".join(table(f"the_{name}", "line STRING", its) for name, its in options.items())
    sql += "INSERT INTO the_sink SELECT * FROM the_source;\n"
    # The job ends first, so that no thread is left waiting for it.
    with (
        ExitStack() as sockets,
        ThreadPoolExecutor(CLIENTS + 1) as pool,
        running(bench, sql, listeners=2) as job,
    ):
        port, context = ports.pop(crowded), tls.client if tls else None
        crowd = [sockets.enter_context(connect(port, context)) for _ in range(CLIENTS)]
        single = sockets.enter_context(connect(ports.popitem()[1]))
        yield Setup(job, crowd, single, pool, rejects)


def gather(setup: Setup, count: int, length: int) -> float:
    """Every client sends at once, and each one's rows must arrive whole and in order."""
    template = rows(0, count, length)

    def send(client: int) -> None:
        setup.crowd[client].sendall(template.replace(b"0000 ", b"%04d " % client))

    sent, arrived = setup.pool.map(send, range(CLIENTS)), [0] * CLIENTS
    with setup.single.makefile("rb") as lines:
        for _ in range(CLIENTS * count):
            line = lines.readline()
            if len(line) != length or int(line[5:13]) != arrived[int(line[:4])]:
                raise BenchError(f"a row is wrong or out of order: {line[:40]!r}")
            arrived[int(line[:4])] += 1
        list(sent)
        peak_mb = setup.stop()
        if lines.read() or setup.rejects.exists():
            raise BenchError("there were more records than were sent")
    return peak_mb


def gather_past_the_stalled(setup: Setup, count: int) -> float:
    """All clients but one stop in a long record. That one's rows must still arrive."""
    healthy, *stalled = setup.crowd

    def stall(client: socket.socket) -> None:
        # The listener may cut it off already.
        with suppress(OSError):
            client.sendall(b"x" * LONG_RECORD)

    list(setup.pool.map(stall, stalled))
    wait_until("the listener is full", setup.rejects.exists)
    text = rows(0, count) + rows(0, 3, LONG_RECORD)
    sent = setup.pool.submit(healthy.sendall, text)
    with setup.single.makefile("rb") as lines:
        if lines.read(len(text)) != text:
            raise BenchError("the healthy client's rows are wrong")
    sent.result()
    peak_mb = setup.stop()
    with setup.rejects.open() as rejects:
        if sum(json.loads(line)["partial"] for line in rejects) != len(stalled):
            raise BenchError("not every unfinished record is in the rejects file")
    return peak_mb


def scatter(setup: Setup, count: int, readers: int, stalled: int) -> float:
    """Every client that reads must get every row, whatever the stalled ones do."""
    for client in setup.crowd[readers + stalled :]:
        client.close()
    text, ready = rows(0, count), list[socket.socket]()

    def receive(client: socket.socket) -> int:
        with client.makefile("rb") as stream:
            stream.readline()
            ready.append(client)
            while (line := stream.readline()) == READY:
                pass
            checksum, left = zlib.crc32(line), len(text) - len(line)
            while left and (block := stream.read(min(left, 1 << 16))):
                checksum, left = zlib.crc32(block, checksum), left - len(block)
        return checksum

    def is_everyone_served() -> bool:
        setup.single.sendall(READY)
        time.sleep(0.1)
        return len(ready) == readers

    checksums = setup.pool.map(receive, setup.crowd[:readers])
    wait_until("every client gets rows", is_everyone_served)
    setup.single.sendall(text)
    if set(checksums) != {zlib.crc32(text)}:
        raise BenchError("a client's rows are wrong")
    return setup.stop()


def run(bench: Bench) -> Iterator[Result]:
    count, certificates = max(bench.rows // CLIENTS, 1), Certificates(bench.scratch)
    cases: list[tuple[str, str, Callable[[Setup], float]]] = [
        ("source", "1,000 clients", lambda it: gather(it, count, 100)),
        ("source", "1,000 clients with long records", lambda it: gather(it, 1, LONG_RECORD)),
        ("source", "999 clients that stall", lambda it: gather_past_the_stalled(it, count)),
        ("sink", "1,000 clients", lambda it: scatter(it, count, CLIENTS, 0)),
        (
            "sink",
            f"{STALLED_READERS} clients that stall",
            lambda it: scatter(it, ROWS_PAST_THE_STALLED, 1, STALLED_READERS),
        ),
    ]
    for crowded, who, case in cases:
        for tls in (None, certificates):
            label = f"Peak memory of a {crowded} with {who}{', TLS' if tls else ''}"
            with listening(bench, tls, crowded) as setup:
                peak_mb = case(setup)
            progress(f"{label}: {peak_mb:.0f} MB")
            yield Result(label, "MB", peak_mb, at_most=MAX_MB)
