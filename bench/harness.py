"""What every scenario needs: the commands of our binary and of its peers, and a stopwatch."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = HERE.parent / "target" / "bench"
PATIENCE_S = 600

Command = Sequence[str | Path]


class BenchError(Exception):
    """A job failed, or its output was wrong."""


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@cache
def runner() -> Path:
    """Our binary: $BENCH_RUNNER, or a fresh release build."""
    if given := os.environ.get("BENCH_RUNNER"):
        return Path(given).resolve()
    target = HERE.parent / "target"
    build: Command = ["cargo", "build", "--release", "--locked", "-p", "runner"]
    subprocess.run([*build, "--target-dir", target], cwd=HERE.parent, check=True)
    return target / "release" / "runner"


@cache
def library_examples() -> Path:
    """The folder with the programs of examples/library: $BENCH_LIBRARY, or a fresh release build."""
    if given := os.environ.get("BENCH_LIBRARY"):
        return Path(given).resolve()
    folder = HERE.parent / "examples" / "library"
    subprocess.run(["cargo", "build", "--release", "--all-features"], cwd=folder, check=True)
    return folder / "target" / "release"


def output_of(command: Command) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise BenchError(f"{command[0]} failed: {done.stdout}{done.stderr}")
    return done.stdout


def jar(artifact: str) -> Path:
    """A jar from Maven Central, downloaded once."""
    _, name, version = artifact.split(":")
    path = CACHE / "jars" / f"{name}-{version}.jar"
    if not path.exists():
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy"
        output_of(
            ["mvn", "-B", "-q", goal, f"-Dartifact={artifact}", f"-DoutputDirectory={path.parent}"]
        )
    return path


def flink_lib() -> str:
    return os.environ.get("FLINK_LIB", f"{sysconfig.get_path('purelib')}/pyflink/lib")


def flink_command(script: str | Path, parallelism: int, jars: Sequence[Path]) -> Command:
    run = HERE / "flink" / "run"
    return ["env", f"FLINK_LIB={flink_lib()}", run, script, str(parallelism), *jars]


def table(name: str, columns: str, options: dict[str, object]) -> str:
    """A CREATE TABLE statement."""
    quoted = {key: str(value).replace("'", "''") for key, value in options.items()}
    pairs = ", ".join(f"'{key}' = '{value}'" for key, value in quoted.items())
    return f"CREATE TABLE {name} ({columns}) WITH ({pairs});\n"


def files(path: Path | str, format_name: str) -> dict[str, object]:
    """The options of a filesystem table."""
    return {"connector": "filesystem", "path": path, "format": format_name}


@dataclass(order=True)
class Run:
    """One finished job."""

    seconds: float = 0
    peak_mb: float = 0
    cpu_seconds: float = 0
    stdout: str = ""
    output_mb: float = 0


# Runs a job once, and checks its output.
Attempt = Callable[[], Run]


def best_of(runs: Sequence[Run]) -> Run:
    """The least time, and the most memory."""
    return replace(min(runs), peak_mb=max(run.peak_mb for run in runs))


@dataclass(frozen=True)
class Bench:
    """The settings of this run. `scratch` is an empty folder in memory, for one scenario."""

    rows: int
    cores: int
    runs: int
    peers: bool
    scratch: Path
    shapes: Sequence[str] = ()
    routes: Sequence[str] = ()
    # Noise matters less in a job that takes longer than this, so it runs only once.
    long_s: float = 4
    # Unwound when the scenario ends.
    cleanup: ExitStack = field(default_factory=ExitStack)

    @contextmanager
    def service(self, name: str, *variables: str) -> Iterator[dict[str, str]]:
        """Runs a server of tests/services, given `NAME=value` variables, and yields its exports."""
        script: Command = ["env", *variables, HERE.parent / "tests" / "services"]
        instance: Command = [name, "--dir", self.scratch]
        try:
            words = shlex.split(output_of([*script, "start", *instance]))
            yield dict(word.split("=", 1) for word in words if word != "export")
        finally:
            output_of([*script, "stop", *instance])

    def fresh(self, name: str) -> Path:
        """An empty folder."""
        shutil.rmtree(self.scratch / name, ignore_errors=True)
        (self.scratch / name).mkdir()
        return self.scratch / name

    def script(self, sql: str) -> Path:
        (self.scratch / "job.sql").write_text(sql)
        return self.scratch / "job.sql"

    def ours(self, sql: str) -> Command:
        return [runner(), "run", self.script(sql)]

    def flink(self, sql: str, parallelism: int, jars: Sequence[Path] = ()) -> Command:
        """It prints the seconds of the last INSERT, without the JVM's start-up."""
        return flink_command(self.script(sql), parallelism, jars)

    def checkpoints(self, interval: str) -> str:
        """SET statements for new checkpoints. They're on disk, so that each waits for it."""
        shutil.rmtree(CACHE / "checkpoints", ignore_errors=True)
        return (
            f"SET 'execution.checkpointing.dir' = '{CACHE / 'checkpoints'}';\n"
            f"SET 'execution.checkpointing.interval' = '{interval}';\n"
        )

    @contextmanager
    def started(self, command: Command) -> Iterator[Run]:
        """Runs `command` during the block, waits for it to end well, then fills in the Run."""
        run = Run()
        with tempfile.NamedTemporaryFile("r", dir=self.scratch) as usage:
            # A child of Python would inherit Python's peak memory. A child of time(1) doesn't.
            timed = ["time", "--format=%M %U %S", f"--output={usage.name}", *command]
            with tempfile.TemporaryFile("w+") as errors:
                start = time.perf_counter()
                process = subprocess.Popen(
                    timed,
                    cwd=self.scratch,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    text=True,
                    start_new_session=True,
                )
                try:
                    yield run
                    run.stdout = process.communicate(timeout=PATIENCE_S)[0]
                    run.seconds = time.perf_counter() - start
                finally:
                    if process.poll() is None:
                        os.killpg(process.pid, signal.SIGKILL)
                    if process.wait() != 0:
                        errors.seek(0)
                        complaint = errors.read()[-4000:].strip()
                        progress(complaint)
            if process.returncode != 0:
                last_line = complaint.rpartition("\n")[2]
                raise BenchError(last_line or f"{command[0]} exited with {process.returncode}")
            peak_kb, user, system = map(float, usage.read().split())
            run.peak_mb, run.cpu_seconds = peak_kb * 1024 / 1e6, user + system

    def time(self, command: Command) -> Run:
        """Runs `command`, timed from its start to its exit."""
        with self.started(command) as run:
            pass
        return run

    def time_peer(self, command: Command) -> Run:
        """Runs a peer that prints its own seconds, which leave out its start-up."""
        run = self.time(command)
        run.seconds = float(run.stdout.split()[-1])
        return run

    def in_turns(self, attempts: Mapping[str, Attempt]) -> dict[str, Run]:
        """The best run of each. They take turns, so that a slow spell doesn't fall on one alone."""
        runs = {name: [attempt()] for name, attempt in attempts.items()}
        short = [name for name in runs if runs[name][0].seconds < self.long_s]
        for name in short * (self.runs - 1):
            runs[name].append(attempts[name]())
        for name, all_runs in runs.items():
            progress(f"  {name}: {', '.join(f'{run.seconds:.3f} s' for run in all_runs)}")
        return {name: best_of(all_runs) for name, all_runs in runs.items()}

    def best(self, name: str, attempt: Attempt) -> Run:
        return self.in_turns({name: attempt})[name]
