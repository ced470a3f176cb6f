"""user_log from S3 to S3. MinIO shares our cores, and keeps its objects in memory."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from unittest import mock

import file_jobs
from engines import Task
from file_jobs import FileJob
from harness import Bench, Command, Run, jar
from results import Result
from shapes import USER_LOG
from warm_flink import WarmFlink

FLINK_PLUGIN = "org.apache.flink:flink-s3-fs-native:2.3.0"
REGION = "us-east-1"
CHUNK = 8 << 20


class Bucket:
    def __init__(self, exports: dict[str, str]) -> None:
        from pyarrow import fs

        self.name, self.endpoint, self.key, self.secret = (
            exports[f"TEST_S3_{name}"]
            for name in ("BUCKET", "ENDPOINT", "ACCESS_KEY", "SECRET_KEY")
        )
        self.url = f"s3://{self.name}"
        self.client = fs.S3FileSystem(
            access_key=self.key,
            secret_key=self.secret,
            endpoint_override=self.endpoint,
            region=REGION,
        )
        self.settings = {
            "s3.endpoint": self.endpoint,
            "s3.endpoint.region": REGION,
            "s3.access-key": self.key,
            "s3.secret-key": self.secret,
            "s3.path.style.access": "true",
        }

    def upload(self, path: Path) -> None:
        for part in path.iterdir() if path.is_dir() else [path]:
            name = f"{self.name}/in/{part.relative_to(path.parent)}"
            with part.open("rb") as file, self.client.open_output_stream(name) as stored:
                stored.upload(file, CHUNK)

    def take_output(self, out: Path) -> None:
        from pyarrow import fs

        listing = fs.FileSelector(f"{self.name}/out", allow_not_found=True)
        for found in self.client.get_file_info(listing):
            if found.is_file:
                with self.client.open_input_file(found.path) as stored:
                    stored.download(str(out / found.base_name), CHUNK)
        self.client.delete_dir_contents(f"{self.name}/out", missing_dir_ok=True)


@dataclass(frozen=True)
class OnS3(FileJob):
    bucket: Bucket = field(kw_only=True)

    def places(self, data: Path) -> tuple[str, str]:
        return f"{self.bucket.url}/in/{data.name}", f"{self.bucket.url}/out"

    def our_command(self, out: Path) -> Command:
        settings = "".join(f"SET '{k}' = '{v}';\n" for k, v in self.bucket.settings.items())
        return self.bench.ours(settings + self.sql(*self.places(self.data)))

    def flink_sql(self, out: Path) -> str:
        self.bucket.upload(self.parts())
        options = file_jobs.FLINK_SOURCE_OPTIONS.get(self.reads, {})
        source, target = self.places(self.parts())
        return self.sql(source, target, **options)

    def task(self, out: Path) -> Task:
        source, target = self.places(self.data)
        s3 = {"access_key_id": self.bucket.key, "secret_access_key": self.bucket.secret}
        s3 |= {"endpoint": self.bucket.endpoint, "region": REGION}
        return replace(super().task(out), source=source, target=target, s3=s3)

    def plain_copy(self) -> Run:
        """Down and up again, since a copy within the server would skip the network."""
        source, target = (url.removeprefix("s3://") for url in self.places(self.data))
        client, start = self.bucket.client, time.perf_counter()
        with client.open_input_file(source) as old, client.open_output_stream(f"{target}/a") as new:
            new.upload(old, CHUNK)
        seconds = time.perf_counter() - start
        client.delete_dir_contents(target)
        return Run(seconds)

    def check(self, who: str, out: Path, *, ordered: bool) -> None:
        self.bucket.take_output(out)
        super().check(who, out, ordered=ordered)


def flink_for(bench: Bench, bucket: Bucket) -> WarmFlink:
    home = bench.fresh("flink")
    # At the end of a streaming job it may complete an upload twice, which fails the job.
    settings = bucket.settings | {"execution.runtime-mode": "batch", "s3.region": REGION}
    (home / "config.yaml").write_text("".join(f"{k}: {v}\n" for k, v in settings.items()))
    (home / "plugins" / "s3").mkdir(parents=True)
    if bench.peers:
        (home / "plugins" / "s3" / "s3.jar").symlink_to(jar(FLINK_PLUGIN))
    places = [f"FLINK_CONF_DIR={home}", f"FLINK_PLUGINS_DIR={home / 'plugins'}"]
    return WarmFlink(bench, variables=places)


def run(bench: Bench) -> Iterator[Result]:
    # No client may look for the user's credentials, or ask a cloud's metadata address for some.
    clean = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    clean |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": REGION}
    clean |= dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull)
    with mock.patch.dict(os.environ, clean, clear=True), bench.service("s3") as exports:
        bucket = Bucket(exports)
        flink = flink_for(bench, bucket)
        for route in ("json-parquet", "parquet-csv"):
            local = file_jobs.copy(bench, max(bench.rows // 2, 1), route=route)
            bucket.upload(local.data)
            contest = OnS3(**vars(local), bucket=bucket).contest(flink)
            yield contest.result(f"{file_jobs.title(USER_LOG, route)}, on S3", times_better=1)
