"""One Flink JVM for many jobs. Its start-up isn't timed anyway, and its compiled code stays warm."""

import os
import re
import select
import subprocess
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from harness import PATIENCE_S, Bench, BenchError, Run, flink_command, jar

PARQUET_JARS = [
    "org.apache.flink:flink-sql-parquet:2.3.0",
    "org.apache.hadoop:hadoop-client-api:3.5.0",
    "org.apache.hadoop:hadoop-client-runtime:3.5.0",
    "commons-logging:commons-logging:1.2",
]


class WarmFlink:
    """Starts with its first job, and ends with the scenario. `variables` are `NAME=value`."""

    def __init__(
        self, bench: Bench, artifacts: Sequence[str] = PARQUET_JARS, variables: Sequence[str] = ()
    ) -> None:
        self.bench, self.artifacts, self.variables = bench, artifacts, variables

    @cached_property
    def jvm(self) -> subprocess.Popen[str]:
        command = flink_command("-", self.bench.cores, [jar(name) for name in self.artifacts])
        pipe = subprocess.PIPE
        jvm = subprocess.Popen(
            ["env", *self.variables, *command], stdin=pipe, stdout=pipe, text=True, bufsize=1
        )
        self.bench.cleanup.enter_context(jvm)
        self.bench.cleanup.callback(jvm.kill)
        return jvm

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.jvm.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def run(self, sql: str) -> Run:
        """The peak memory is that of all jobs so far."""
        assert self.jvm.stdin and self.jvm.stdout
        cpu = self.cpu_seconds()
        print(self.bench.script(sql), file=self.jvm.stdin)
        answered = select.select([self.jvm.stdout], [], [], PATIENCE_S)[0]
        kind, _, answer = (self.jvm.stdout.readline() if answered else "").strip().partition(" ")
        if kind != "seconds":
            # What a failed job leaves behind mustn't slow the next.
            self.jvm.kill()
            del self.jvm
            raise BenchError(answer or "it gave no answer")
        peak_kb = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.jvm.pid}/status").read_text())
        return Run(float(answer), int(peak_kb[0]) * 1024 / 1e6, self.cpu_seconds() - cpu)
