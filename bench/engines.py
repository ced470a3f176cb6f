"""Times a batch engine on a job from files to files: engines.py ENGINE TASK_AS_JSON

Prints the CPU seconds and the seconds that the query took, without the engine's start-up. Each
engine is imported only when it runs, so that its peak memory is its own. All get the schema and
one thread for each core, may write the rows in any order, and write Parquet as we do: with Snappy,
and without Bloom filters and checksums.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory
from typing import Any

import clicks
import schema
from schema import Type, literal

CORES = len(os.sched_getaffinity(0))
CLICKHOUSE_FORMATS = {"json": "JSONEachRow", "csv": "CSV", "parquet": "Parquet"}
Query = Callable[[], object]


@dataclass(frozen=True)
class Task:
    """`source` is a file or a glob, and `target` a folder. Both are on S3 if it has `s3` settings."""

    columns: str
    source: str
    reads: str
    target: str
    writes: str
    skips_bad_rows: bool = False
    reports_clicks: bool = False
    s3: dict[str, str] = field(default_factory=dict)


def duckdb(task: Task) -> Query:
    import duckdb

    if task.s3:
        sys.exit("not run, as its Python package lacks the extension for S3")
    settings: dict[str, Any] = {"threads": CORES, "preserve_insertion_order": False}
    db = duckdb.connect(config={"autoinstall_known_extensions": False} | settings)
    db.execute("SET enable_progress_bar = false")
    lenient = ", ignore_errors=true" if task.skips_bad_rows else ""
    rows = schema.read([task.source], task.reads, task.columns, lenient)
    select = schema.as_csv(rows, task.columns) if task.writes == "csv" else f"FROM {rows}"
    if task.reports_clicks:
        select = clicks.DUCKDB.format(rows)
    if task.skips_bad_rows:
        select += " WHERE ts IS NOT NULL"
    options = {"csv": ", HEADER false", "parquet": ", COMPRESSION snappy, WRITE_BLOOM_FILTER false"}
    how = f"FORMAT {task.writes}, PER_THREAD_OUTPUT{options.get(task.writes, '')}"
    return lambda: db.execute(f"COPY ({select}) TO {literal(task.target)} ({how})")


def polars(task: Task) -> Query:
    os.environ["POLARS_MAX_THREADS"] = str(CORES)
    import polars as pl

    def dtype(kind: Type, *, in_json: bool = False) -> Any:
        if kind.fields:
            return pl.Struct({name: dtype(it, in_json=in_json) for name, it in kind.fields.items()})
        if kind.item:
            item = dtype(kind.item, in_json=in_json)
            return pl.Map(pl.String, item) if kind.name == "MAP" else pl.List(item)
        if kind.name.startswith("DECIMAL"):
            # Its JSON reader takes no number as a decimal.
            return pl.Float64 if in_json else pl.Decimal(*json.loads(f"[{kind.name[8:-1]}]"))
        numbers = {"INT": pl.Int32, "BIGINT": pl.Int64, "DOUBLE": pl.Float64}
        return (numbers | {"BOOLEAN": pl.Boolean}).get(kind.name, pl.String)

    def parsed(name: str, kind: Type) -> Any:
        """Times are read as text first, which is several times faster."""
        column = pl.col(name)
        how: dict[str, Any] = {"cache": False, "strict": not task.skips_bad_rows}
        if kind.name == "TIMESTAMP(3)":
            return column.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="ms", **how)
        if kind.name == "DATE":
            return column.str.to_date("%Y-%m-%d", **how)
        if task.reads == "csv" and kind.fields:
            column = column.str.split_exact(";", len(kind.fields) - 1)
            column = column.struct.rename_fields(list(kind.fields))
        elif task.reads == "csv" and kind.item:
            column = column.str.split(";")
        return column.cast(dtype(kind))

    def joined(name: str, kind: Type) -> Any:
        if kind.fields:
            return pl.concat_str(pl.col(name).struct.unnest(), separator=";").alias(name)
        return pl.col(name).cast(pl.List(pl.String)).list.join(";") if kind.item else pl.col(name)

    kinds = schema.parse(task.columns)
    store: dict[str, Any] = {"credential_provider": None}
    if task.s3:
        store["storage_options"] = task.s3 | {"allow_http": "true"}

    def run() -> None:
        if task.reads == "parquet":
            rows = pl.scan_parquet(task.source, **store).select(list(kinds))
        else:
            if task.reads == "json":
                types = {name: dtype(kind, in_json=True) for name, kind in kinds.items()}
                lenient = task.skips_bad_rows
                rows = pl.scan_ndjson(task.source, schema=types, ignore_errors=lenient, **store)
            else:
                types = {n: pl.String if it.children() else dtype(it) for n, it in kinds.items()}
                rows = pl.scan_csv(task.source, has_header=False, schema=types, **store)
            rows = rows.select(parsed(name, kind) for name, kind in kinds.items())
        if task.skips_bad_rows:
            rows = rows.drop_nulls("ts")
        if task.reports_clicks:
            rows = clicks.in_polars(rows)
        elif task.writes == "csv":
            rows = rows.select(joined(name, kind) for name, kind in kinds.items())
        target = f"{task.target}/rows"
        if task.writes == "csv":
            rows.sink_csv(target, include_header=False, maintain_order=False, **store)
        elif task.writes == "json":
            rows.sink_ndjson(target, maintain_order=False, **store)
        else:
            rows.sink_parquet(target, compression="snappy", maintain_order=False, **store)

    return run


def clickhouse_type(kind: Type) -> str:
    if kind.fields:
        return f"Tuple({', '.join(f'{n} {clickhouse_type(it)}' for n, it in kind.fields.items())})"
    if kind.item:
        outer = "Map(String, {})" if kind.name == "MAP" else "Array({})"
        return outer.format(clickhouse_type(kind.item))
    names = {"STRING": "String", "BOOLEAN": "Bool", "TIMESTAMP(3)": "DateTime64(3, 'UTC')"}
    return names.get(kind.name, kind.name)


def clickhouse(task: Task) -> Query:
    from chdb import session

    def declared(name: str, kind: Type) -> str:
        spelt = "String" if task.reads == "csv" and kind.children() else clickhouse_type(kind)
        return f"{name} Nullable({spelt})" if name.startswith("opt_") else f"{name} {spelt}"

    def selected(name: str, kind: Type) -> str:
        values = f"splitByChar(';', {name})"
        if task.reads == "csv" and kind.children():
            if kind.fields:
                values = f"({', '.join(f'{values}[{at + 1}]' for at in range(len(kind.fields)))})"
            return f"CAST({values} AS {clickhouse_type(kind)}) AS {name}"
        if task.writes == "csv" and kind.fields:
            return f"concatWithSeparator(';', {', '.join(f'{name}.{it}' for it in kind.fields)})"
        return f"arrayStringConcat({name}, ';')" if task.writes == "csv" and kind.item else name

    def place(path: str, format_name: str, *more: str) -> str:
        spelt, where = CLICKHOUSE_FORMATS[format_name], [path]
        if task.s3:
            url = path.replace("s3:/", task.s3["endpoint"])
            where = [url, task.s3["access_key_id"], task.s3["secret_access_key"]]
        return f"{'s3' if task.s3 else 'file'}({', '.join(map(literal, [*where, spelt, *more]))})"

    kinds = schema.parse(task.columns).items()
    rows = place(task.source, task.reads, ", ".join(declared(*column) for column in kinds))
    select = f"SELECT {', '.join(selected(*column) for column in kinds)} FROM {rows}"
    if task.reports_clicks:
        select = clicks.CLICKHOUSE.format(rows)
    settings = {
        "max_threads": CORES,
        "date_time_input_format": "basic",
        "format_csv_null_representation": "",
        "input_format_csv_detect_header": 0,
        "input_format_allow_errors_ratio": int(task.skips_bad_rows),
        "output_format_parquet_compression_method": "snappy",
        "output_format_parquet_write_bloom_filter": 0,
        "output_format_parquet_write_checksums": 0,
    }
    connect: Any = session.Session
    db = connect()
    db.query(f"SET {', '.join(f'{key} = {value!r}' for key, value in settings.items())}")
    # The first use of a format loads more of the engine, which belongs to its start-up.
    with TemporaryDirectory() as folder:
        for name in (task.reads, task.writes):
            trial = f"file({literal(f'{folder}/{name}')}, {CLICKHOUSE_FORMATS[name]})"
            db.query(f"INSERT INTO FUNCTION {trial} SELECT 1.5 AS a, now64(3, 'UTC') AS b")
            db.query(f"SELECT * FROM {trial}")
    target = place(f"{task.target}/rows", task.writes)
    return lambda: db.query(f"INSERT INTO FUNCTION {target} {select}")


ENGINES = {"DuckDB": duckdb, "ClickHouse": clickhouse, "Polars": polars}

if __name__ == "__main__":
    query = ENGINES[sys.argv[1]](Task(**json.loads(sys.argv[2])))
    start, cpu = time.perf_counter(), time.process_time()
    try:
        query()
    except Exception as error:  # noqa: BLE001 (each engine has its own)
        sys.exit(str(error).partition("\n")[0])
    print(f"{time.process_time() - cpu:.4f} {time.perf_counter() - start:.4f}")
