"""Flink's column lists, taken apart and respelt for DuckDB, which writes and checks all files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Type:
    """A ROW has `fields`. An ARRAY has an `item`, and so has a MAP, whose keys are strings."""

    name: str
    item: Type | None = None
    fields: dict[str, Type] = field(default_factory=dict)

    def children(self) -> list[Type]:
        return [self.item] if self.item else list(self.fields.values())

    def fits_csv(self) -> bool:
        return self.name != "MAP" and not any(child.children() for child in self.children())


def split(columns: str) -> list[str]:
    """Splits at the commas that stand outside all brackets."""
    parts, depth = [""], 0
    for piece in re.split(r"([<>(),])", columns):
        depth += (piece in ("<", "(")) - (piece in (">", ")"))
        if piece == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += piece
    return [part.strip() for part in parts]


def parse_type(text: str) -> Type:
    name, _, inner = text.removesuffix(">").partition("<")
    if name == "ROW":
        return Type(name, fields=parse(inner))
    return Type(name, parse_type(split(inner)[-1]) if inner else None)


def parse(columns: str) -> dict[str, Type]:
    pairs = (column.split(maxsplit=1) for column in split(columns))
    return {name: parse_type(text) for name, text in pairs}


def for_csv(columns: str) -> str:
    """The columns that Flink's CSV can hold: no MAP, and no ARRAY or ROW inside another."""
    pairs = zip(split(columns), parse(columns).values(), strict=True)
    return ", ".join(text for text, kind in pairs if kind.fits_csv())


def duckdb_type(kind: Type) -> str:
    if kind.fields:
        fields = (f"{name} {duckdb_type(inner)}" for name, inner in kind.fields.items())
        return f"STRUCT({', '.join(fields)})"
    if kind.item:
        return ("MAP(STRING, {})" if kind.name == "MAP" else "{}[]").format(duckdb_type(kind.item))
    return kind.name.replace("TIMESTAMP(3)", "TIMESTAMP")


def typed(columns: str) -> dict[str, str]:
    """What DuckDB's readers take as `columns`."""
    return {name: duckdb_type(kind) for name, kind in parse(columns).items()}


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def from_csv_field(name: str, kind: Type) -> str:
    """In Flink's CSV, an ARRAY or a ROW is one field with `;` between its values."""
    values = f"string_split({name}, ';')"
    if kind.fields:
        fields = (f"{inner}: {values}[{at}]" for at, inner in enumerate(kind.fields, 1))
        return f"{{{', '.join(fields)}}}::{duckdb_type(kind)} AS {name}"
    return f"{values}::{duckdb_type(kind)} AS {name}" if kind.item else name


def to_csv_field(name: str, kind: Type) -> str:
    if kind.fields:
        return f"concat_ws(';', {', '.join(f'{name}.{inner}' for inner in kind.fields)})"
    return f"array_to_string({name}, ';')" if kind.item else name


def read(paths: Sequence[Path | str], format_name: str, columns: str, options: str = "") -> str:
    """A DuckDB relation with these columns of the files. `options` start with a comma."""
    names, kinds = f"[{', '.join(map(literal, paths))}]", parse(columns)
    if format_name == "json":
        return f"read_json({names}, format='newline_delimited', columns={typed(columns)}{options})"
    if format_name == "parquet":
        casts = (f"{name}::{kind} AS {name}" for name, kind in typed(columns).items())
        return f"(SELECT {', '.join(casts)} FROM read_parquet({names}))"
    flat = typed(columns) | {name: "STRING" for name, kind in kinds.items() if kind.children()}
    dialect = "header=false, auto_detect=false, quote='\"', escape='\"'"
    fields = ", ".join(from_csv_field(name, kind) for name, kind in kinds.items())
    return f"(SELECT {fields} FROM read_csv({names}, {dialect}, columns={flat}{options}))"


def as_csv(relation: str, columns: str) -> str:
    """A DuckDB query with the fields that Flink's CSV would have."""
    fields = (to_csv_field(name, kind) for name, kind in parse(columns).items())
    return f"SELECT {', '.join(fields)} FROM {relation}"
