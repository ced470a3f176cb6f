"""An endless job that is watched from outside, and the certificates and sockets of its peers."""

import re
import resource
import socket
import ssl
import struct
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import Bench, BenchError, progress

HOST = "127.0.0.1"
PATIENCE_S = 120


def wait_until(what: str, is_done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not is_done():
        if time.monotonic() > deadline:
            raise BenchError(f"gave up waiting until {what}")
        time.sleep(0.01)


def free_port() -> int:
    with socket.create_server((HOST, 0)) as server:
        return int(server.getsockname()[1])


def endpoint(mode: str, port: int, format_name: str) -> dict[str, object]:
    """The options of a socket table."""
    place = {"connector": "socket", "hostname": HOST, "port": port}
    return {**place, "mode": mode, "format": format_name}


def connect(port: int, tls: ssl.SSLContext | None = None) -> socket.socket:
    client = socket.create_connection((HOST, port), PATIENCE_S)
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return tls.wrap_socket(client, server_hostname=HOST) if tls else client


def reset(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


class Certificates:
    """A new authority, and one certificate from it that every side shows and requires."""

    def __init__(self, folder: Path) -> None:
        ca, own, key = (folder / name for name in ("ca.pem", "own.pem", "own.key"))
        new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        for arguments in (
            "-subj /CN=authority -out ca.pem -keyout ca.key -addext keyUsage=keyCertSign",
            "-subj /CN=bench -out own.pem -keyout own.key -CA ca.pem -CAkey ca.key"
            + f" -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{HOST}",
        ):
            subprocess.run(
                f"{new} {arguments}".split(), cwd=folder, check=True, capture_output=True
            )
        self.options: dict[str, object] = {"tls": "true", "tls.ca-file": ca}
        self.options |= {"tls.cert-file": own, "tls.key-file": key}
        self.client = ssl.create_default_context(ssl.Purpose.SERVER_AUTH, cafile=ca)
        self.server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=ca)
        self.server.verify_mode = ssl.CERT_REQUIRED
        for context in (self.client, self.server):
            context.load_cert_chain(own, key)


class Job:
    """A running process of our binary."""

    def __init__(self, process: subprocess.Popen[bytes], log: Path) -> None:
        self.process, self.log = process, log

    def check_alive(self) -> None:
        if self.process.poll() is not None:
            raise BenchError(f"the job exited with {self.process.returncode}")

    def megabytes(self, field: str) -> float:
        """`VmHWM` is its peak. `RssAnon` is its memory now, less the code, which can be evicted."""
        self.check_alive()
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6

    def open_files(self) -> int:
        return len(list(Path(f"/proc/{self.process.pid}/fd").iterdir()))

    def stop(self) -> None:
        self.process.terminate()
        if self.process.wait(PATIENCE_S) != 0:
            raise BenchError(f"the job exited with {self.process.returncode}")


@contextmanager
def running(bench: Bench, sql: str, listeners: int) -> Iterator[Job]:
    """Starts `sql`, and waits until it listens. It's killed unless the block stops it."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    log = bench.scratch / "job.log"
    with log.open("wb") as errors:
        process = subprocess.Popen(
            bench.ours(sql), cwd=bench.scratch, stdin=subprocess.DEVNULL, stderr=errors
        )
    job = Job(process, log)

    def is_listening() -> bool:
        job.check_alive()
        return log.read_text().count("listening on") >= listeners

    try:
        wait_until("the job listens", is_listening)
        yield job
    finally:
        process.kill()
        if process.wait() != 0:
            progress(log.read_text()[-4000:])
