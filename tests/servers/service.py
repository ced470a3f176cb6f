"""What every server needs: a download, ports, a process and a log."""

import fcntl
import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
HOST = "127.0.0.1"
USER, PASSWORD = "tester", "tester-secret"
CACHE = Path(
    os.environ.get("TEST_SERVICES_CACHE")
    or Path.home() / ".cache/connector-test-services"
).absolute()


def run(*command: str | Path) -> None:
    """Standard output is kept for the exports, and a command is quiet unless it fails."""
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def free_ports(names: list[str]) -> dict[str, int]:
    held = {name: socket.create_server((HOST, 0)) for name in names}
    ports = {name: server.getsockname()[1] for name, server in held.items()}
    for server in held.values():
        server.close()
    return ports


def download_jars(home: Path, *artifacts: str) -> None:
    """Puts each `group:artifact:version`, all that it needs and a logger in `home/lib`."""
    home.mkdir()
    dependencies = "".join(
        "<dependency><groupId>{}</groupId><artifactId>{}</artifactId>"
        "<version>{}</version></dependency>".format(*artifact.split(":"))
        for artifact in (*artifacts, "org.slf4j:slf4j-simple:1.7.36")
    )
    pom = home / "pom.xml"
    pom.write_text(
        "<project><modelVersion>4.0.0</modelVersion><groupId>tests</groupId>"
        "<artifactId>server</artifactId><version>1</version>"
        f"<dependencies>{dependencies}</dependencies></project>"
    )
    goal = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
    run("mvn", "-B", "-q", "-f", pom, goal, f"-DoutputDirectory={home}/lib")


def download_packages(home: Path, *packages: str) -> None:
    """Puts the programs of these conda-forge packages in `home/bin`."""
    channel = ["--override-channels", "-c", "conda-forge"]
    run("micromamba", "create", "-y", "-p", home, *channel, *packages)


def fetch(url: str, tls: ssl.SSLContext | None = None) -> bytes | None:
    """The body of a good answer, with no proxy in between."""
    direct = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
    )
    try:
        with direct.open(url, timeout=5) as answer:
            return answer.read()
    except OSError:
        return None


def make_certificates(folder: Path) -> None:
    """A CA, and the server's certificate, which is for the address and for no name."""
    new = ["openssl", "req", "-x509", "-nodes", "-days", "3650", "-newkey", "rsa:2048"]
    ca, key = folder / "ca.pem", folder / "ca.key"
    run(*new, "-subj", "/CN=tests", "-out", ca, "-keyout", key)
    run(
        *new,
        *("-subj", "/CN=server", "-CA", ca, "-CAkey", key),
        *("-addext", f"subjectAltName=IP:{HOST}"),
        *("-addext", "basicConstraints=CA:FALSE"),
        *("-out", folder / "server.pem", "-keyout", folder / "server.key"),
    )


class Service:
    """One server, with its data, log, ports and process id in a directory of its own."""

    name: str
    version: str
    listeners: tuple[str, ...]

    def __init__(self, instance: Path) -> None:
        self.home = CACHE / f"{self.name}-{self.version}"
        self.state = instance / self.name
        self.log = self.state / "log"

    def download(self) -> None:
        raise NotImplementedError

    def configure(self) -> None:
        raise NotImplementedError

    def command(self) -> tuple[list[str | Path], dict[str, str]]:
        """The program with its arguments, which must name `state`, and its environment."""
        raise NotImplementedError

    def is_ready(self) -> bool:
        raise NotImplementedError

    def exports(self) -> dict[str, str | Path]:
        raise NotImplementedError

    def port(self, listener: str) -> int:
        return json.loads((self.state / "ports").read_text())[listener]

    def address(self, listener: str) -> str:
        return f"{HOST}:{self.port(listener)}"

    def install(self) -> None:
        CACHE.mkdir(parents=True, exist_ok=True)
        with open(CACHE / f"{self.name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (self.home / "installed").exists():
                print(f"installing {self.home}", file=sys.stderr)
                shutil.rmtree(self.home, ignore_errors=True)
                self.download()
                (self.home / "installed").touch()

    def pid(self) -> int | None:
        """The recorded process, unless it has ended or its id now belongs to another."""
        if not (self.state / "pid").exists():
            return None
        pid = (self.state / "pid").read_text()
        ps = ["ps", "-ww", "-o", "args=", "-p", pid]
        arguments = subprocess.run(ps, capture_output=True, text=True, check=False)
        return int(pid) if f"{self.state}/" in arguments.stdout else None

    def start(self) -> None:
        if self.pid():
            return
        self.install()
        if not (self.state / "configured").exists():
            self.state.mkdir(parents=True, exist_ok=True)
            ports = free_ports(list(self.listeners))
            (self.state / "ports").write_text(json.dumps(ports))
            self.configure()
            (self.state / "configured").touch()
        command, environment = self.command()
        with open(self.log, "w") as log:
            process = subprocess.Popen(
                command,
                env={
                    "PATH": os.environ["PATH"],
                    "HOME": str(self.state),
                    **environment,
                },
                cwd=self.state,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        (self.state / "pid").write_text(str(process.pid))
        settled = wait_until(lambda: process.poll() is not None or self.is_ready(), 300)
        if not settled or process.poll() is not None:
            process.kill()
            sys.exit(f"{self.name} didn't start:\n{self.log.read_text()[-4000:]}")

    def halt(self, how: signal.Signals = signal.SIGTERM) -> None:
        if pid := self.pid():
            os.kill(pid, how)
            if not wait_until(lambda: not self.pid(), 60):
                self.halt(signal.SIGKILL)

    def restart(self) -> None:
        self.halt()
        self.start()

    def stop(self) -> None:
        self.halt(signal.SIGKILL)
        if (self.state / "ports").exists():
            shutil.rmtree(self.state)
