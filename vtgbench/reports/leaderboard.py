"""Groups results into boards. Only results on the same queries, protocol and scorer share one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vtgbench.api.records import Supervision
from vtgbench.errors import Problems
from vtgbench.formats.results import Result, SplitRecord
from vtgbench.reports.folder import Run, read_folder
from vtgbench.reports.rows import Row

LEVELS = ("full", "weak", "none", None)


@dataclass(eq=False)
class Board:
    data: str  # the dataset's name
    label: str
    protocol: str
    scorer: dict[str, bool]
    splits: dict[str, SplitRecord] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)  # best first

    @property
    def scored(self) -> list[str]:
        """The splits that have figures."""
        return [split for split in self.splits if any(row.values(split, "mIoU") for row in self.rows)]

    def tables(self) -> dict[str | None, list[Row]]:
        """The rows of each level of supervision. Blind rows stand in all of them."""
        levels = {row.supervision for row in self.rows if not row.blind}
        if not levels:
            levels = {min((row.supervision for row in self.rows), key=LEVELS.index)}
        return {
            level: _ranked([row for row in self.rows if row.blind or row.supervision == level], self.scored)
            for level in LEVELS
            if level in levels
        }

    def admits(self, result: Result) -> bool:
        return (self.label, self.protocol, self.scorer) == _rules(result) and all(
            self.splits.get(name, record)["digest"] == record["digest"] for name, record in result["splits"].items()
        )


def load_results(folder: Path, problems: Problems) -> list[Result]:
    """Every result below the folder, once. Files that cannot be read are left in `problems`."""
    return [run.result for run in read_folder(folder, problems).runs]


def build_tables(results: Iterable[Result]) -> list[Board]:
    return build_boards(map(Run, results))


def build_boards(runs: Iterable[Run]) -> list[Board]:
    members: dict[Board, list[Run]] = {}
    for run in sorted(runs, key=_precedence):
        result = run.result
        fitting = [board for board in members if board.admits(result)]
        sharing = [board for board in fitting if board.splits.keys() & result["splits"].keys()]
        for board in sharing or fitting[:1] or [Board(result["data"], *_rules(result))]:
            board.splits |= result["splits"]
            members.setdefault(board, []).append(run)
    for board, group in members.items():
        board.rows = _rows(group)
        board.rows = _ranked(board.rows, board.scored)
    return sorted(members, key=lambda board: (board.label, board.protocol, sorted(board.scorer.items())))


def _precedence(run: Run) -> tuple[object, ...]:
    """An imported result has one split. It comes last, and joins every board that has those very queries."""
    splits = run.result["splits"]
    return -len(splits), [(not name.startswith("test"), name) for name in splits], run.outcomes is None


def _ranked(rows: Sequence[Row], splits: Sequence[str]) -> list[Row]:
    """By mIoU, on the first of the splits that most rows have."""
    splits = sorted(splits, key=lambda split: -sum(split in row.runs for row in rows))
    return sorted(rows, key=lambda row: [-(row.mean(split, "mIoU") or 0) for split in splits])


def _rules(result: Result) -> tuple[str, str, dict[str, bool]]:
    return result["labels"]["data"], result["protocol"], result["scorer"]


def _rows(runs: Sequence[Run]) -> list[Row]:
    """One row per configuration, over its seeds, and one for each baseline that was not run as a head."""
    rows: dict[object, Row] = {}
    whole = _whole_imports(runs)
    for run in runs:
        result = run.result
        name = result["head"], result["supervision"]
        key = name if result["imported"] and name in whole else result["digests"]["variant"]
        (rows.get(key) or rows.setdefault(key, Row.of(result))).add(run)
    _tell_apart(rows.values())
    heads = {run.result["head"] for run in runs if not run.result["imported"]}
    for run in runs:
        if (baseline := run.result["baseline"]) and baseline["head"] not in heads:
            heads.add(baseline["head"])
            rows[baseline["head"]] = Row.beside(run)
    return list(rows.values())


def _whole_imports(runs: Sequence[Run]) -> set[tuple[str, Supervision | None]]:
    """The names under which no split was imported twice, so that their splits make one row."""
    imported = [run.result for run in runs if run.result["imported"]]
    versions = {
        (r["head"], r["supervision"], split, r["digests"]["variant"]) for r in imported for split in r["splits"]
    }
    counts = Counter(version[:3] for version in versions)
    return {key[:2] for key in counts} - {key[:2] for key, count in counts.items() if count > 1}


def _tell_apart(rows: Iterable[Row]) -> None:
    """Rows that read alike, yet differ in their files or code, show their digests."""
    alike: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for row in rows:
        alike[row.backbone, row.head, row.text, *row.notes()].append(row)
    for group in alike.values():
        for row in group:
            row.ambiguous = len(group) > 1
