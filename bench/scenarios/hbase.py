"""A JSON file to HBase, beside HBase's own batch client, and a scan. HBase shares our cores."""

import subprocess
from collections.abc import Iterator
from itertools import count

import workload
from check import Expected, read_json
from harness import HERE, Bench, Run, files, table
from results import Result

TESTS = HERE.parent / "tests"
KEYED = f"id STRING PRIMARY KEY NOT ENFORCED, {workload.COLUMNS}"
KEY = "CONCAT(user_id, '-', item_id, '-', category_id)"


class Jobs:
    """Jobs on a fiftieth of the rows, since HBase sets the pace."""

    def __init__(self, bench: Bench, exports: dict[str, str]) -> None:
        self.bench, self.gateway, self.numbers = bench, exports["TEST_HBASE"], count()
        self.java = ["java", f"@{exports['TEST_HBASE_JAVA']}"]
        self.data = workload.user_log(max(bench.rows // 50, 1))
        self.expected = Expected(read_json(self.data, workload.COLUMNS), workload.COLUMNS)
        self.scans: list[Run] = []

    def load(self, who: str) -> Run:
        name = f"log_{next(self.numbers)}"
        client = [*self.java, str(TESTS / "hbase" / "Client.java")]
        create = f"create {name} f\n".encode()
        subprocess.run(client, input=create, capture_output=True, check=True)
        options: dict[str, object] = {"connector": "hbase", "thrift.address": self.gateway}
        stored = table("stored", KEYED, options | {"table-name": name, "column-family": "f"})
        if who == "ours":
            log = table("user_log", workload.COLUMNS, files(self.data, "json"))
            insert = f"INSERT INTO stored SELECT {KEY}, * FROM user_log;\n"
            run = self.bench.time(self.bench.ours(stored + log + insert))
        else:
            run = self.bench.time_peer([*self.java, HERE / "hbase" / "Load.java", name, self.data])
        self.scan(who, stored)
        return run

    def scan(self, who: str, stored: str) -> None:
        out = self.bench.fresh("out")
        copy = table("copied", workload.COLUMNS, files(out, "csv"))
        insert = (
            "INSERT INTO copied SELECT user_id, item_id, category_id, behavior, ts FROM stored;\n"
        )
        self.scans.append(self.bench.time(self.bench.ours(stored + copy + insert)))
        self.expected.check_csv(who, out, ordered=False)


def run(bench: Bench) -> Iterator[Result]:
    with bench.service("hbase", "TEST_HBASE_JVM=-Xmx3g") as exports:
        jobs = Jobs(bench, exports)
        ours = bench.best("ours", lambda: jobs.load("ours"))
        peer = "BufferedMutator"
        peers = {peer: bench.best(peer, lambda: jobs.load(peer))} if bench.peers else {}
    name = "JSON file to HBase"
    unable = {"Flink": "its HBase connector has no release for Flink 2"} if bench.peers else {}
    seconds = {who: it.seconds for who, it in peers.items()}
    yield Result(name, "s", ours.seconds, seconds, unable=unable)
    yield Result(
        f"{name}, peak memory", "MB", ours.peak_mb, {who: it.peak_mb for who, it in peers.items()}
    )
    yield Result("HBase to CSV file", "s", min(jobs.scans).seconds)
