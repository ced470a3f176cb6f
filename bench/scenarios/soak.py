"""One job with every kind of socket, whose peers keep failing, for half an hour."""

import fcntl
import json
import os
import random
import re
import socket
import ssl
import statistics
import termios
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress

from harness import Bench, BenchError, files, progress, table
from network import (
    HOST,
    PATIENCE_S,
    Certificates,
    Job,
    connect,
    endpoint,
    free_port,
    reset,
    running,
    wait_until,
)
from results import Result

TICK_S = 0.1
ROWS_PER_TICK = 20
MAX_RECORD = 4096
COLUMNS = "id BIGINT, quantity INT, note STRING"
MAX_GROWTH_MB, MAX_GROWTH_FILES = 2, 2
# What must become of a record.
WRITTEN, REJECTED = 1, 2


class Route:
    """The records that were sent to one source table. A record's id is its place in `fates`."""

    def __init__(self, name: str) -> None:
        self.name, self.fates, self.good = name, bytearray(), 0
        self.written: list[int] = []
        self.random = random.Random(name)

    def record(self, fate: int, quantity: str = "1", length: int = 40) -> bytes:
        self.fates.append(fate)
        self.good += fate == WRITTEN
        note = "n" * length
        return f'{{"id":{len(self.fates) - 1},"quantity":{quantity},"note":"{note}"}}\n'.encode()

    def any_record(self) -> bytes:
        dice = self.random.random()
        if dice < 0.01:
            return self.record(REJECTED, quantity=self.random.choice(['"many"', "[", "1.5"]))
        if dice < 0.0105:
            return self.record(REJECTED, length=10 * MAX_RECORD)
        return self.record(WRITTEN, length=self.random.randrange(100))

    def check(self, rejected: list[int]) -> None:
        for fate, found in ((WRITTEN, self.written), (REJECTED, rejected)):
            wanted = [number for number, it in enumerate(self.fates) if it == fate]
            if sorted(found) != wanted:
                lost, extra = Counter(wanted) - Counter(found), Counter(found) - Counter(wanted)
                kind = "written" if fate == WRITTEN else "rejected"
                raise BenchError(
                    f"{self.name}: {lost.total()} not {kind}, {extra.total()} too many"
                )


def hang_up(connection: socket.socket, how: str) -> None:
    if how == "reset":
        return reset(connection)
    if how == "orderly" and isinstance(connection, ssl.SSLSocket):
        connection.setblocking(False)
        with suppress(ssl.SSLError):
            connection.unwrap()
    return connection.close()


class Sender:
    """Sends rows, and every few seconds ends its connection, often in the middle of a record."""

    def __init__(self, route: Route, dial: Callable[[], socket.socket]) -> None:
        self.route, self.dial, self.connection, self.endings = route, dial, dial(), 0

    def tick(self) -> None:
        route, connection = self.route, self.connection
        connection.sendall(b"".join(route.any_record() for _ in range(ROWS_PER_TICK)))
        if route.random.random() > TICK_S / 3:
            return
        how = route.random.choice(["reset", "orderly", "close"])
        is_cut = how == "reset" or (how == "close" and isinstance(connection, ssl.SSLSocket))
        # Only the delimiter is missing, so the way of ending alone decides this record's fate.
        connection.sendall(route.record(REJECTED if is_cut else WRITTEN)[:-1])
        wait_until("the job's kernel has every byte", self.is_delivered)
        hang_up(connection, how)
        self.connection, self.endings = self.dial(), self.endings + 1

    def is_delivered(self) -> bool:
        return not any(fcntl.ioctl(self.connection, termios.TIOCOUTQ, bytes(4)))


class Receiver(threading.Thread):
    """Reads a sink's rows, and ends its connection when told to."""

    def __init__(self, route: Route, dial: Callable[[], socket.socket]) -> None:
        super().__init__(daemon=True)
        self.route, self.dial, self.endings = route, dial, 0
        self.ending: str | None = None
        self.start()

    def run(self) -> None:
        while True:
            connection, rest = self.dial(), b""
            connection.settimeout(TICK_S)
            while not self.ending:
                with suppress(TimeoutError):
                    if not (block := connection.recv(1 << 16)):
                        return connection.close()
                    *lines, rest = (rest + block).split(b"\n")
                    self.route.written += [int(line.split(b",")[0]) for line in lines]
            hang_up(connection, self.ending)
            self.ending, self.endings = None, self.endings + 1

    def catch_up(self) -> None:
        route = self.route
        wait_until(f"{route.name}'s rows have arrived", lambda: len(route.written) >= route.good)

    def tick(self) -> None:
        if self.route.random.random() < TICK_S / 10:
            # A peer that leaves with rows unread loses them, as TCP has acknowledged them.
            self.catch_up()
            self.ending = self.route.random.choice(["reset", "orderly", "close"])
            wait_until("the receiver has hung up", lambda: self.ending is None)


class Stranger:
    """Comes to a TLS port, and stays silent, talks plainly or leaves at once."""

    def __init__(self, port: int) -> None:
        self.port, self.random = port, random.Random(0)
        self.silent: socket.socket | None = None

    def tick(self) -> None:
        if self.random.random() < TICK_S / 5:
            with connect(self.port) as stranger:
                stranger.sendall(self.random.choice([b"", b"GET / HTTP/1.0\r\n\r\n"]))
        if self.random.random() < TICK_S / 15:
            if self.silent:
                self.silent.close()
            self.silent = connect(self.port)


def acceptor(tls: ssl.SSLContext) -> tuple[int, Callable[[], socket.socket]]:
    server = socket.create_server((HOST, 0))
    server.settimeout(PATIENCE_S)

    def accept() -> socket.socket:
        connection = server.accept()[0]
        connection.settimeout(PATIENCE_S)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return tls.wrap_socket(connection, server_side=True)

    return server.getsockname()[1], accept


def keep_going(job: Job, ticks: list[Callable[[], None]], seconds: float) -> list[list[float]]:
    """Returns the samples of memory and of open files."""
    start, memory, open_files = time.monotonic(), list[float](), list[float]()
    while (elapsed := time.monotonic() - start) < seconds:
        for tick in ticks:
            tick()
        memory.append(job.megabytes("RssAnon"))
        open_files.append(job.open_files())
        if len(memory) % 600 == 0:
            progress(f"{elapsed / 60:.1f} min: {memory[-1]:.1f} MB, {open_files[-1]} open files")
        time.sleep(TICK_S - (time.monotonic() - start) % TICK_S)
    return [memory, open_files]


def growth(samples: list[float]) -> float:
    """From the second sixth of the run, when it has warmed up, to the last."""
    sixth = len(samples) // 6
    return statistics.median(samples[-sixth:]) - statistics.median(samples[sixth : 2 * sixth])


def run(bench: Bench) -> Iterator[Result]:
    minutes = float(os.environ.get("BENCH_SOAK_MINUTES", "30"))
    tls, out = Certificates(bench.scratch), bench.fresh("out")
    plain_in, tls_in, plain_out = free_port(), free_port(), free_port()
    (feed_port, accept_feed), (drain_port, accept_drain) = (acceptor(tls.server) for _ in range(2))
    dialling = tls.options | {"retry.interval": "20 ms"}
    rolling = {"sink.rolling-policy.rollover-interval": "10 s"}
    tables = {
        "to_files": (endpoint("listen", plain_in, "json"), files(out, "csv") | rolling),
        "to_server": (
            endpoint("listen", tls_in, "json") | tls.options,
            endpoint("connect", drain_port, "csv") | dialling,
        ),
        "to_client": (
            endpoint("connect", feed_port, "json") | dialling,
            endpoint("listen", plain_out, "csv"),
        ),
    }
    sql = bench.checkpoints("2 s")
    for name, (source, sink) in tables.items():
        sql += table(name, COLUMNS, source | {"max-record-size": MAX_RECORD})
        sql += table(f"{name}_sink", COLUMNS, sink)
    inserts = "".join(f"INSERT INTO {name}_sink SELECT * FROM {name};\n" for name in tables)
    sql += f"EXECUTE STATEMENT SET BEGIN\n{inserts}END;\n"

    to_files, to_server, to_client = routes = [Route(name) for name in tables]
    receivers = [Receiver(to_server, accept_drain)]
    with running(bench, sql, listeners=3) as job:
        receivers.append(Receiver(to_client, lambda: connect(plain_out)))
        senders = [Sender(to_client, accept_feed)]
        for _ in range(2):
            senders.append(Sender(to_files, lambda: connect(plain_in)))
            senders.append(Sender(to_server, lambda: connect(tls_in, tls.client)))
        ticks = [peer.tick for peer in senders] + [peer.tick for peer in receivers]
        memory, open_files = keep_going(job, [*ticks, Stranger(tls_in).tick], minutes * 60)
        for receiver in receivers:
            receiver.catch_up()
        peak_mb = job.megabytes("VmHWM")
        job.stop()
    for receiver in receivers:
        receiver.join(PATIENCE_S)

    for part in out.glob("part-*"):
        to_files.written += [int(line.split(",")[0]) for line in part.read_text().splitlines()]
    for route in routes:
        with (bench.scratch / f"{route.name}.rejects.jsonl").open() as lines:
            records = [json.loads(line)["record"] for line in lines]
        route.check([int(re.findall(r"\d+", record)[0]) for record in records])
    sent, written = sum(len(it.fates) for it in routes), sum(it.good for it in routes)
    endings = sum(it.endings for it in senders) + sum(it.endings for it in receivers)
    progress(f"{sent:,} sent = {written:,} written + {sent - written:,} rejected")
    progress(f"{endings:,} reconnects; {min(open_files)} to {max(open_files)} open files")

    label, grown_mb, grown_files = (
        f"Soak of {minutes:g} minutes",
        growth(memory),
        growth(open_files),
    )
    yield Result(f"{label}, peak memory", "MB", peak_mb)
    yield Result(f"{label}, growth of memory", "MB", grown_mb, at_most=MAX_GROWTH_MB)
    yield Result(f"{label}, growth of open files", "files", grown_files, at_most=MAX_GROWTH_FILES)
    if grown_mb > MAX_GROWTH_MB or grown_files > MAX_GROWTH_FILES:
        raise BenchError("memory or open files didn't stay flat")
