"""What a scenario reports, how it's saved, and the tables that show it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

OURS = "ours"
# The limit that the machine sets. It stands among the peers, but no ratio counts it.
PLAIN_COPY = "Plain copy"


def amount(value: float, unit: str) -> str:
    if unit == "s" and 0 < value < 0.1:
        value, unit = value * 1000, "ms"
    digits = 0 if value >= 100 or unit == "rows" else 1 if value >= 10 else 2
    return f"{value:,.{digits}f}{'' if unit == 'x' else ' '}{unit}"


@dataclass(frozen=True)
class Result:
    """One measure, of which less is better unless it has the target `at_least`.

    `times_better` is a target against the best peer. `unable` says why a peer has no figure.
    `details` go only to the JSON file.
    """

    measure: str
    unit: str
    ours: float
    peers: dict[str, float] = field(default_factory=dict)
    times_better: float | None = None
    at_most: float | None = None
    at_least: float | None = None
    times_flink: float | None = None
    unable: dict[str, str] = field(default_factory=dict)
    details: dict[str, dict[str, float]] = field(default_factory=dict)

    def ratios(self) -> dict[str, float]:
        """How many times better we are than each peer."""
        rivals = {who: value for who, value in self.peers.items() if who != PLAIN_COPY}
        return {who: value / self.ours for who, value in rivals.items()} if self.ours else {}

    def best_ratio(self) -> float | None:
        return min(self.ratios().values(), default=None)

    def targets(self) -> list[tuple[str, bool | None]]:
        """Each in words, and whether it's met. That is unknown if its peer has no figure."""
        found: list[tuple[str, bool | None]] = []
        for words, target, ratio in [
            ("x", self.times_better, self.best_ratio()),
            ("x Flink", self.times_flink, self.ratios().get("Flink")),
        ]:
            if target is not None:
                found.append((f"{target:g}{words}", None if ratio is None else ratio >= target))
        unit = self.unit if self.unit == "x" else f" {self.unit}"
        if self.at_most is not None:
            found.append((f"at most {self.at_most:g}{unit}", self.ours <= self.at_most))
        if self.at_least is not None:
            found.append((f"at least {self.at_least:g}{unit}", self.ours >= self.at_least))
        return found

    def cells(self) -> dict[str, str]:
        cells = {"Measure": self.measure, "Ours": amount(self.ours, self.unit)}
        cells |= {who: amount(value, self.unit) for who, value in self.peers.items()}
        cells |= dict.fromkeys(self.unable, "see below")
        ratios = {"Against the best": self.best_ratio()}
        if len(self.ratios()) > 1:
            ratios["Against Flink"] = self.ratios().get("Flink")
        cells |= {name: amount(ratio, "x") for name, ratio in ratios.items() if ratio is not None}
        verdicts = {None: "", True: ": met", False: ": **missed**"}
        if targets := self.targets():
            cells["Target"] = "; ".join(words + verdicts[met] for words, met in targets)
        return cells

    def line(self) -> str:
        cells = self.cells() | self.unable
        return " | ".join([cells.pop("Measure"), *(f"{name} {it}" for name, it in cells.items())])


def table(results: list[Result]) -> str:
    """It has the columns that its rows use, and a note for each peer without a figure."""
    rows = [result.cells() for result in results]
    last = [PLAIN_COPY, "Against the best", "Against Flink", "Target"]
    used = list(dict.fromkeys(name for row in rows for name in row))
    head = [name for name in used if name not in last] + [name for name in last if name in used]
    lines = [head, ["---"] * len(head), *([row.get(name, "") for name in head] for row in rows)]
    notes: dict[tuple[str, str], list[str]] = {}
    for result in results:
        for note in result.unable.items():
            notes.setdefault(note, []).append(result.measure)
    listed = (f"\n- {who} on {'; '.join(jobs)}: `{why}`" for (who, why), jobs in notes.items())
    return ("".join(f"| {' | '.join(line)} |\n" for line in lines) + "".join(listed)).rstrip()


@dataclass
class Report:
    """The results of each scenario, and the errors of those that failed."""

    setting: str
    scenarios: dict[str, list[Result]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    def add_saved(self, path: Path) -> None:
        """Its rows take the place of those with the same measure."""
        saved = json.loads(path.read_text())
        if self.setting not in ("", saved["setting"]):
            raise ValueError(f"{path} is for {saved['setting']}, not {self.setting}")
        self.setting = saved["setting"]
        for name, rows in saved["scenarios"].items():
            both = self.scenarios.get(name, []) + [Result(**row) for row in rows]
            self.scenarios[name] = list({result.measure: result for result in both}.values())
            self.failures.pop(name, None)
        self.failures |= saved["failures"]

    def markdown(self) -> str:
        tables = [f"### {name}\n\n{table(rows)}" for name, rows in self.scenarios.items() if rows]
        failures = [f"**{name} failed:** {error}" for name, error in self.failures.items()]
        return "\n\n".join([f"{self.setting}.", *tables, *failures])
