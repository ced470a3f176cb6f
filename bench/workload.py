"""The files that the benchmarks read. Each is made once, under target/bench."""

import os
import shutil
import subprocess
from collections.abc import Callable
from functools import cache, partial
from itertools import islice
from pathlib import Path

import schema
from check import connect, query, quoted, read_json, visible
from harness import CACHE, progress
from shapes import USER_LOG, Shape

COLUMNS = USER_LOG.columns
# The JSON that goes into one row group of a Parquet input.
ROW_GROUP_BYTES = 16 << 20


def made(name: str, make: Callable[[Path], object]) -> Path:
    """The file or folder of this name, which `make` writes unless it's there."""
    path, unfinished = CACHE / name, CACHE / f".{name}.{os.getpid()}"
    if not path.exists():
        progress(f"writing {path}")
        CACHE.mkdir(parents=True, exist_ok=True)
        make(unfinished)
        unfinished.rename(path)
    return path


@cache
def json_lines(shape: Shape, rows: int) -> Path:
    """$BENCH_DATA is taken for user_log, if it has just so many rows."""
    if shape == USER_LOG and (given := os.environ.get("BENCH_DATA")):
        with Path(given).open("rb") as data:
            if sum(1 for _ in islice(data, rows + 1)) == rows:
                return Path(given).resolve()
    return made(f"{shape.name}-{rows}.json", lambda path: shape.write(path, rows))


def user_log(rows: int) -> Path:
    return json_lines(USER_LOG, rows)


def write_parquet(source: Path, columns: str, target: Path) -> None:
    """PyArrow writes it, so that no engine reads a file of its own making."""
    from pyarrow import Table, parquet

    with source.open("rb") as file:
        rows = max(len(file.readlines(ROW_GROUP_BYTES)), 1)
    with connect() as db:
        groups = db.sql(f"FROM {read_json(source, columns)}").to_arrow_reader(rows)
        # As Spark and DuckDB write. With PyArrow's defaults, Flink can't read booleans and decimals.
        usual = {"store_decimal_as_integer": True, "data_page_version": "1.0"}
        with parquet.ParquetWriter(target, groups.schema, **usual) as writer:
            for group in groups:
                writer.write_table(Table.from_batches([group]))


def spoil(source: Path, target: Path) -> None:
    """Adds a bad line of user_log after every 99: in turn no JSON, and no timestamp."""
    with source.open("rb") as good, target.open("wb") as file:
        for at, lines in enumerate(iter(lambda: list(islice(good, 99)), [])):
            timeless = lines[0].partition(b'"ts":')[0] + b'"ts":"the clock was not set yet"}\n'
            file.writelines([*lines, timeless if at % 2 else b"502 Bad Gateway\n"])


def convert(source: Path, columns: str, suffix: str, target: Path) -> None:
    """Writes the JSON lines of `source` as the kind of file that `suffix` names."""
    if suffix == "csv":
        columns = schema.for_csv(columns)
        rows = schema.as_csv(read_json(source, columns), columns)
        query(f"COPY ({rows}) TO {quoted(target)} (FORMAT csv, HEADER false)")
    elif suffix == "parquet":
        write_parquet(source, columns, target)
    elif suffix == "bad.json":
        spoil(source, target)
    else:
        with target.open("wb") as file:
            tool = {"json.gz": "gzip", "json.zst": "zstd"}[suffix]
            subprocess.run([tool, "--stdout", source], stdout=file, check=True)


def one_file(shape: Shape, rows: int, suffix: str) -> Path:
    source = json_lines(shape, rows)
    if suffix == "json":
        return source
    return made(f"{shape.name}-{rows}.{suffix}", partial(convert, source, shape.columns, suffix))


def folder(shape: Shape, rows: int, suffix: str, count: int) -> Path:
    """The same rows in `count` files of equal size."""

    def make(path: Path) -> None:
        path.mkdir()
        if suffix == "json":
            names = ["-d", "-a5", "--elide-empty-files", "--additional-suffix=.json"]
            cut = ["split", f"--number=l/{count}", *names, str(json_lines(shape, rows)), "part-"]
            subprocess.run(cut, cwd=path, check=True)
        else:
            for part in visible(folder(shape, rows, "json", count)):
                convert(part, shape.columns, suffix, path / f"{part.stem}.{suffix}")

    return made(f"{shape.name}-{rows}-{suffix}-in-{count}", make)


def warm(path: Path) -> None:
    """Reads a file or a folder, so that whoever runs first doesn't wait for the disk."""
    with Path(os.devnull).open("wb") as nowhere:
        for part in visible(path) if path.is_dir() else [path]:
            with part.open("rb") as file:
                shutil.copyfileobj(file, nowhere, 1 << 20)
