"""Compares a job's output with what DuckDB makes of its input, after the clock has stopped.

Values are compared, not bytes, because each engine quotes and trims in its own way.
"""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

import duckdb

from harness import BenchError
from schema import literal, parse, read


def connect() -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    return db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")


def query(sql: str) -> list[tuple[Any, ...]]:
    with connect() as db:
        return db.execute(sql).fetchall()


def quoted(path: Path) -> str:
    return literal(path)


def read_json(path: Path, columns: str) -> str:
    return read([path], "json", columns)


def visible(folder: Path) -> list[Path]:
    """The files that a job has published, in the order of their numbers."""
    return sorted(folder.glob("[!._]*"), key=lambda part: (len(part.name), part.name))


def fingerprint(relation: str, *, ordered: bool) -> tuple[int, ...]:
    """The number of rows, a hash of them in any order, and perhaps one of them in their order."""
    if not ordered:
        return query(f"SELECT count(*), sum(hash(r)) FROM {relation} r")[0]
    numbered = f"SELECT hash(r) AS h, row_number() OVER () AS n FROM {relation} r"
    return query(f"SELECT count(*), sum(h), sum(hash(h, n)) FROM ({numbered})")[0]


@cache
def input_fingerprint(relation: str) -> tuple[int, ...]:
    return fingerprint(relation, ordered=True)


def digest(parts: list[Path]) -> bytes:
    whole = hashlib.sha256()
    for part in parts:
        with part.open("rb") as file:
            hashlib.file_digest(file, lambda: whole)
    return whole.digest()


class Expected:
    """The rows of a DuckDB relation, such as `read_json(...)`, or so many `copies` of them."""

    def __init__(self, relation: str, columns: str, copies: int = 1) -> None:
        self.columns = columns
        once = input_fingerprint(self.with_sorted_maps(relation))
        self.fingerprint = tuple(number * copies for number in once)
        self.right_outputs: set[bytes] = set()

    def with_sorted_maps(self, relation: str) -> str:
        """The order of a map's entries means nothing."""
        maps = [name for name, kind in parse(self.columns).items() if kind.name == "MAP"]
        entries = ", ".join(f"list_sort(map_entries({name})) AS {name}" for name in maps)
        return f"(SELECT * REPLACE ({entries}) FROM {relation})" if maps else relation

    def check_csv(self, who: str, output: Path, *, ordered: bool) -> None:
        self.check_files(who, output, "csv", ordered=ordered)

    def check_files(self, who: str, output: Path, format_name: str, *, ordered: bool) -> None:
        """Fails unless the visible files in the folder `output` hold just these rows."""
        parts = visible(output)
        relation = read(parts, format_name, self.columns)
        if not ordered:
            self.check(who, relation, ordered=False)
        elif (found := digest(parts)) not in self.right_outputs:
            self.check(who, relation, ordered=True)
            self.right_outputs.add(found)

    def check(self, who: str, relation: str, *, ordered: bool) -> None:
        """Fails unless a DuckDB relation holds just these rows."""
        try:
            found = fingerprint(self.with_sorted_maps(relation), ordered=ordered)
        except duckdb.Error as error:
            raise BenchError(f"the output of {who} can't be read: {error}") from error
        complaints = [f"{found[0]} rows, not {self.fingerprint[0]}", "wrong values"]
        complaints += ["rows in another order"]
        for got, wanted, complaint in zip(found, self.fingerprint, complaints, strict=False):
            if got != wanted:
                raise BenchError(f"{who} wrote {complaint}")
