"""The shapes of record that the matrix reads. Each generator writes the same JSON lines each time.

Only columns whose names start with `opt_` hold NULLs, which ClickHouse needs to know.
"""

import json
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import accumulate, cycle, islice
from pathlib import Path
from string import ascii_lowercase

from check import query, quoted

START = datetime(2026, 11, 26, tzinfo=UTC)
BEHAVIORS = ["pv"] * 17 + ["cart", "fav", "buy"]
CITIES = ["Berlin", "Hangzhou", "Lagos", "Lima", "New York", "Osaka", "Pune", "São Paulo"]


@dataclass(frozen=True)
class Shape:
    """`write(path, rows)` makes a file. `usual_rows` are about 250 MB, but 1.1 GB of user_log."""

    name: str
    columns: str
    usual_rows: int
    write: Callable[[Path, int], None]

    def rows(self, user_log_rows: int) -> int:
        """This shape's rows in a run with so many of user_log."""
        return max(self.usual_rows * user_log_rows // USER_LOG.usual_rows, min(user_log_rows, 4))


def from_lines(name: str, columns: str, rows: int, lines: Callable[[int], Iterator[str]]) -> Shape:
    def write(path: Path, count: int) -> None:
        with path.open("w", encoding="utf-8") as file:
            file.writelines(lines(count))

    return Shape(name, columns, rows, write)


def from_sql(name: str, rows: int, columns: list[tuple[str, str]]) -> Shape:
    """Each column has a DuckDB expression of the row number `i`, where `#` is a random number."""
    values = ", ".join(f"{value} AS {column.split()[0]}" for column, value in columns)
    first, *rest = values.split("#")
    values = first + "".join(
        f"(hash(i * 4099 + {seed}) >> 1)::BIGINT{text}" for seed, text in enumerate(rest)
    )

    def write(path: Path, count: int) -> None:
        query(f"COPY (SELECT {values} FROM range({count}) t(i)) TO {quoted(path)} (FORMAT json)")

    return Shape(name, ", ".join(column for column, _ in columns), rows, write)


def clock(millis: int) -> str:
    return (START + timedelta(milliseconds=millis)).isoformat(" ", "milliseconds")[:23]


def user_log_lines(rows: int) -> Iterator[str]:
    """Their times are up to 4 s out of order."""
    rng = random.Random(1)
    for index in range(rows):
        ts = clock(index * 3 + rng.randrange(4000))
        yield (
            f'{{"user_id":"{rng.randrange(1_000_000)}","item_id":"{rng.randrange(5_000_000)}",'
            f'"category_id":"{rng.randrange(5_000_000)}","behavior":"{rng.choice(BEHAVIORS)}",'
            f'"ts":"{ts}"}}\n'
        )


def prose(rng: random.Random, chinese_share: float) -> Callable[[int], str]:
    """Makes text of so many words. The frequent ones are far more frequent, as in real text."""

    def word() -> str:
        if rng.random() < chinese_share:
            return "".join(chr(0x4E00 + rng.randrange(3000)) for _ in range(rng.randint(1, 4)))
        return "".join(rng.choices(ascii_lowercase, k=rng.randint(2, 10)))

    marks = ["{}"] * 40 + ["{},", "{},", "{}.", "{}。", '"{}"', "{}.\n", "{}\t-", "C:\\{}"]
    words = [rng.choice(marks).format(word()) for _ in range(20_000)] + ["🙂"]
    weights = list(accumulate(1 / (rank + 50) for rank in range(len(words))))
    pool = rng.choices(words, cum_weights=weights, k=1 << 20)
    return lambda count: " ".join(rng.choices(pool, k=count))


def line(record: dict[str, object], *, only_ascii: bool = False) -> str:
    return json.dumps(record, ensure_ascii=only_ascii, separators=(",", ":")) + "\n"


def text_lines(rows: int) -> Iterator[str]:
    """One line in ten spells its Chinese with escapes, as Python does by default."""
    rng = random.Random(2)
    words = prose(rng, chinese_share=0.4)
    for index in range(rows):
        record: dict[str, object] = {"id": index, "author": words(1), "title": words(8)}
        record |= {"body": words(rng.randint(20, 500)), "ts": clock(index * 70)}
        yield line(record, only_ascii=index % 10 == 0)


def large_lines(rows: int) -> Iterator[str]:
    """Three quarters of each megabyte are one text, and the rest is one array."""
    rng = random.Random(3)
    words = prose(rng, chinese_share=0)
    for index in range(rows):
        samples = rng.choices(range(100_000), k=42_000)
        yield line({"id": index, "ts": clock(index), "body": words(102_000), "samples": samples})


def shuffled_lines(rows: int) -> Iterator[str]:
    """Six keys that are read and about 27 that aren't, in another order on each line."""
    rng = random.Random(4)
    kinds: list[Callable[[], object]] = [
        partial(rng.randrange, 10**9),
        lambda: f"{rng.getrandbits(64):x}",
        lambda: round(rng.random() * 1000, 3),
        lambda: rng.choice([True, False, None]),
        lambda: {"code": rng.randrange(600), "city": rng.choice(CITIES)},
        lambda: [rng.randrange(1000) for _ in range(rng.randrange(6))],
    ]
    names = ("trace", "span_id", "weight", "is_flagged", "context", "ab")
    unread = [
        [line({f"{name}_{at}": kind()})[1:-2] for _ in range(1000)]
        for at, (name, kind) in enumerate(islice(cycle(zip(names, kinds, strict=True)), 30))
    ]
    for index in range(rows):
        pairs = [rng.choice(choices) for choices in unread if rng.random() < 0.9]
        pairs += [
            f'"event_id":{index}',
            f'"user_id":"u{rng.randrange(1_000_000)}"',
            f'"action":"{rng.choice(BEHAVIORS)}"',
            f'"amount":{rng.randrange(100_000) / 100}',
            f'"status":{rng.choice((200, 200, 200, 302, 404, 500))}',
            f'"ts":"{clock(index * 20)}"',
        ]
        pairs.sort(key=lambda _: rng.random())
        yield f"{{{','.join(pairs)}}}\n"


def request_lines(rows: int) -> Iterator[str]:
    """As a gateway logs them. Some keys are long, and one is on few lines."""
    rng = random.Random(6)
    agents = [
        f"Mozilla/5.0 ({system}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{version}.0"
        for system in ("X11; Linux x86_64", "Windows NT 10.0; Win64; x64", "Linux; Android 15")
        for version in range(130, 150)
    ] + ["curl/8.11.1", "okhttp/4.12.0", "python-requests/2.32.3"] * 6
    sections = ["cart", "items", "search", "session", "users"]
    for index in range(rows):
        status = rng.choices((200, 204, 304, 404, 503), (80, 5, 8, 5, 2))[0]
        path = f"/api/v2/{rng.choice(sections)}/{rng.randrange(10 ** rng.randint(1, 7))}"
        record: dict[str, object] = {
            "received_at": clock(index * 2 + rng.randrange(900)),
            "request_id": f"{rng.getrandbits(64):016x}",
            "client_ip": ".".join(str(byte) for byte in rng.randbytes(4)),
            "verb": rng.choice(["GET"] * 6 + ["POST", "POST", "PUT", "DELETE"]),
            "url_path": path + rng.choice(["", "", f"?page={rng.randrange(40)}&sort=price,desc"]),
            "status": status,
            "response_bytes": int(rng.lognormvariate(8, 2)),
            "upstream_response_time_seconds": round(rng.lognormvariate(-3, 1) + 0.001, 3),
            "opt_referrer": f"https://shop.example{path}" if rng.random() < 0.4 else None,
            "user_agent": rng.choice(agents),
            "cache_hit": rng.random() < 0.6,
            "opt_account": rng.randrange(10**9) if rng.random() < 0.7 else None,
        }
        if status == 503:
            record["error"] = f'upstream "{rng.choice(sections)}" timed out'
        yield line(record)


TIME = "TIMESTAMP '2026-11-26' + to_milliseconds(i * 20 + # % 4000)"
CITY = f"{CITIES}[# % 8 + 1]"
PRICE = "(# % 1000000 / 100)::DECIMAL(10, 2)"
# Most doubles that people store are short. Those that were computed have all their digits.
SHORT_DOUBLE, FULL_DOUBLE = "# % 3600000 / 10000", "# / 9e15"

WIDE_KINDS = [
    ("count_{} INT", "# % 10000"),
    ("code_{} STRING", "'c' || # % 50000"),
    ("id_{} BIGINT", "# % 10000000000"),
    ("city_{} STRING", CITY),
    ("score_{} DOUBLE", SHORT_DOUBLE),
    ("flag_{} BOOLEAN", "# % 2 = 0"),
    ("price_{} DECIMAL(10, 2)", PRICE),
    ("opt_level_{} INT", "nullif(# % 4, 0)"),
    ("day_{} DATE", "DATE '2020-01-01' + (# % 3000)::INT"),
    ("seen_{} TIMESTAMP(3)", TIME),
]
NUMBERS = [
    ("id BIGINT", "i"),
    ("account BIGINT", "#"),
    ("venue INT", "# % 40"),
    ("quantity INT", "# % 5000"),
    ("delta INT", "# % 2000001 - 1000000"),
    ("opt_parent BIGINT", "CASE WHEN # % 3 = 0 THEN # % 1000000000 END"),
    ("price DECIMAL(10, 2)", PRICE),
    ("fee DECIMAL(10, 2)", "(# % 2000 / 100)::DECIMAL(10, 2)"),
    ("balance DECIMAL(18, 4)", "(# % 20000000000000 / 10000 - 1e9)::DECIMAL(18, 4)"),
    ("rate DECIMAL(28, 8)", "(# % 100000000000 / 100000000)::DECIMAL(28, 8)"),
    ("latitude DOUBLE", SHORT_DOUBLE),
    ("longitude DOUBLE", SHORT_DOUBLE),
    ("mean DOUBLE", FULL_DOUBLE),
    ("deviation DOUBLE", FULL_DOUBLE),
    ("ts TIMESTAMP(3)", TIME),
]
NESTED = [
    ("order_id BIGINT", "i"),
    ("ts TIMESTAMP(3)", TIME),
    (
        "place ROW<city STRING, lat DOUBLE, lon DOUBLE>",
        f"{{city: {CITY}, lat: {SHORT_DOUBLE}, lon: {SHORT_DOUBLE}}}",
    ),
    ("tags ARRAY<STRING>", "['tag' || hash(#, j) % 300 FOR j IN range(# % 5 + 1)]"),
    (
        "customer ROW<id BIGINT, name STRING, address ROW<street STRING, zip INT>, visits ARRAY<INT>>",
        (
            "{id: # % 1000000, name: 'customer ' || # % 1000000, "
            "address: {street: # % 200 || ' Main Street', zip: # % 100000}, "
            "visits: [hash(#, j) % 1000 FOR j IN range(# % 6)]}"
        ),
    ),
    (
        "items ARRAY<ROW<sku STRING, quantity INT, price DECIMAL(10, 2)>>",
        (
            "[{sku: 'sku-' || hash(#, j) % 90000, quantity: hash(#, j) % 9 + 1, "
            "price: (hash(#, j) % 100000 / 100)::DECIMAL(10, 2)} FOR j IN range(# % 5 + 1)]"
        ),
    ),
    (
        "labels MAP<STRING, STRING>",
        (
            "map_from_entries([('key' || j * 20 + (hash(#, j) % 20)::INT, 'v' || hash(#, j) % 1000) "
            "FOR j IN range(# % 6)])"
        ),
    ),
]

USER_LOG = from_lines(
    "user_log",
    "user_id STRING, item_id STRING, category_id STRING, behavior STRING, ts TIMESTAMP(3)",
    10_000_000,
    user_log_lines,
)
SHAPES = {
    shape.name: shape
    for shape in [
        USER_LOG,
        from_sql(
            "wide",
            64_000,
            [(column.format(at), value) for at in range(20) for column, value in WIDE_KINDS],
        ),
        from_sql("numbers", 820_000, NUMBERS),
        from_sql("nested", 540_000, NESTED),
        from_lines(
            "text",
            "id BIGINT, author STRING, title STRING, body STRING, ts TIMESTAMP(3)",
            110_000,
            text_lines,
        ),
        from_lines(
            "shuffled",
            "event_id BIGINT, user_id STRING, action STRING, amount DECIMAL(10, 2), status INT, "
            "ts TIMESTAMP(3)",
            310_000,
            shuffled_lines,
        ),
        from_lines(
            "large",
            "id BIGINT, ts TIMESTAMP(3), body STRING, samples ARRAY<INT>",
            250,
            large_lines,
        ),
        from_lines(
            "requests",
            "received_at TIMESTAMP(3), request_id STRING, client_ip STRING, verb STRING, "
            "url_path STRING, status INT, response_bytes BIGINT, "
            "upstream_response_time_seconds DOUBLE, opt_referrer STRING, user_agent STRING, "
            "cache_hit BOOLEAN, opt_account BIGINT",
            660_000,
            request_lines,
        ),
    ]
}
