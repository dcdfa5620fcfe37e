"""Groups results into boards, which share their queries, protocol and scorer, and a board's rows into rankings."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from vtgbench.errors import Problems
from vtgbench.formats.results import Result, SplitRecord, TrainedOn
from vtgbench.reports.folder import Run, read_folder
from vtgbench.reports.rows import Row
from vtgbench.reports.training_data import TrainingData, identify_training_data

LEVELS = ("full", "weak", "none", None)


@dataclass(frozen=True)
class Ranking:
    """The rows that may be ranked together, best first: one level of supervision, and one training set."""

    level: str | None
    training_data: TrainingData | None  # None where a title need not name it
    rows: list[Row]


@dataclass(eq=False)
class Board:
    """The results on one set of queries, under one protocol and scorer."""

    data: str  # the dataset's name
    label: str
    protocol: str
    scorer: dict[str, bool]
    task: str
    main: str  # the metric that ranks and judges
    columns: list[str] = field(default_factory=list)  # the metrics that are shown and compared
    splits: dict[str, SplitRecord] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)  # by training data, and then best first

    @cached_property
    def scored(self) -> list[str]:
        """The splits that have figures."""
        return [s for s in self.splits if any(row.values(s, metric) for row in self.rows for metric in self.columns)]

    @cached_property
    def groups(self) -> dict[TrainingData | None, list[Row]]:
        """The rows by training data, less the blind ones if there are others.

        Imported rows, and those that used no training data, join the largest of the dataset's own training sets.
        """
        rows = [row for row in self.rows if not row.blind] or self.rows
        default = next((row.training_data for row in rows if row.training_data and not _is_foreign(row)), None)
        groups = defaultdict(list)
        for row in rows:
            groups[row.training_data or default].append(row)
        return {data: self.ranked(group) for data, group in groups.items()}

    @cached_property
    def rankings(self) -> list[Ranking]:
        """A ranking for each level of supervision and training set. Blind rows stand in every level."""
        rankings = []
        for data, rows in self.groups.items():
            blind, sighted = self.blind_rows(data), [row for row in rows if not row.blind]
            levels = {row.supervision for row in sighted} or {min((row.supervision for row in rows), key=LEVELS.index)}
            for level in levels:
                members = [row for row in sighted if row.supervision == level]
                is_named = len(self.groups) > 1 or any(map(_is_foreign, rows))
                is_named = is_named and any(row.training_data for row in members or rows)
                rankings.append(Ranking(level, data if is_named else None, self.ranked(members + blind)))
        return sorted(rankings, key=lambda ranking: LEVELS.index(ranking.level))

    def blind_rows(self, data: TrainingData | None) -> list[Row]:
        """Return the blind rows for a group: its own first, then those of no group, then heads that it still lacks."""
        blind = [row for row in self.rows if row.blind]
        chosen = [row for row in blind if row.training_data is data]
        chosen += [r for r in blind if r not in chosen and not (r.training_data and r.training_data in self.groups)]
        for row in blind:
            if all(row.head != other.head for other in chosen):
                chosen.append(row)
        return chosen

    def ranked(self, rows: Sequence[Row]) -> list[Row]:
        """Sort rows by the main metric, on the first of the splits that most of them have."""
        splits = sorted(self.scored, key=lambda split: -sum(split in row.runs for row in rows))
        return sorted(rows, key=lambda row: [-(row.mean(split, self.main) or 0) for split in splits])

    def admits(self, result: Result) -> bool:
        """Return whether the result has the board's rules, and the same queries in each split that both have."""
        return (self.label, self.protocol, self.scorer, self.task, self.main) == _rules(result) and all(
            self.splits.get(name, record)["digest"] == record["digest"] for name, record in result["splits"].items()
        )


def load_results(folder: Path, problems: Problems) -> list[Result]:
    """Return every result below the folder, once. Files that cannot be read are left in `problems`."""
    runs, _ = read_folder(folder, problems)
    return [run.result for run in runs]


def build_tables(results: Iterable[Result]) -> list[Board]:
    """Return the boards of results that are in memory, without their single queries."""
    return build_boards(map(Run, results))


def build_boards(runs: Iterable[Run]) -> list[Board]:
    """Return the boards that the runs make up."""
    members: dict[Board, list[Run]] = {}
    for run in sorted(runs, key=_precedence):
        result = run.result
        fitting = [board for board in members if board.admits(result)]
        sharing = [board for board in fitting if board.splits.keys() & result["splits"].keys()]
        for board in sharing or fitting[:1] or [Board(result["data"], *_rules(result))]:
            board.splits |= result["splits"]
            board.columns = list(dict.fromkeys([*board.columns, *result["task"]["columns"], board.main]))
            members.setdefault(board, []).append(run)
    for board, group in members.items():
        board.rows = _rows(group)
        order = {data: place for place, data in enumerate(_training_sets(board.rows))}
        board.rows = sorted(board.ranked(board.rows), key=lambda row: order.get(row.training_data, 0))
    return sorted(members, key=lambda board: (board.label, board.protocol, sorted(board.scorer.items())))


def _precedence(run: Run) -> tuple[object, ...]:
    """Sort imported results last: each has one split, and joins every board that has those very queries."""
    splits = run.result["splits"]
    return -len(splits), [(not name.startswith("test"), name) for name in splits], run.outcomes is None


def _rules(result: Result) -> tuple[str, str, dict[str, bool], str, str]:
    task = result["task"]
    return result["labels"]["data"], result["protocol"], result["scorer"], task["name"], task["main"]


def _is_foreign(row: Row) -> bool:
    return row.training_data is not None and row.training_data.is_foreign


def _training_sets(rows: Sequence[Row]) -> list[TrainingData | None]:
    """Return the rows' training data: the dataset's own before others', and the largest first."""
    found = {row.training_data for row in rows if row.training_data}
    return [*sorted(found, key=lambda data: (data.is_foreign, -(data.record["queries"] or 0), data.text))]


def _rows(runs: Sequence[Run]) -> list[Row]:
    """Return one row per configuration, over its seeds, and the baselines' rows."""
    configurations = defaultdict(list)
    whole = _whole_imports(runs)
    for run in runs:
        result, name = run.result, _import_name(run.result)
        key = name if result["imported"] and name in whole else result["digests"]["variant"]
        configurations[key, result["control"], result["provenance"].get("release")].append(run)
    rows = [Row(group) for group in configurations.values()]
    for row, data in zip(rows, identify_training_data([row.result for row in rows]), strict=True):
        row.training_data = data
    _mark(rows)
    rows += _baselines(rows)
    sets = _training_sets(rows)
    if len(sets) > 1 or any(data.is_subset or data.is_foreign for data in sets if data):
        for row in rows:
            unknown = "not stated" if row.imported else "none"
            row.training_note = row.training_data.text if row.training_data else unknown
    return rows


def _baselines(rows: Sequence[Row]) -> list[Row]:
    """Return a row for each baseline and training set, unless that baseline was also run as a head."""
    known = {(row.result["head"], row.training_data) for row in rows if row.blind}
    heads = {row.result["head"] for row in rows if row.blind and not _is_foreign(row)}
    baselines = []
    for row in sorted(rows, key=lambda row: (_is_foreign(row), bool(row.release))):
        if run := next((run for run in row.seeds.values() if run.result["baseline"]), None):
            baseline = Row([run], is_baseline=True)
            data = None if baseline.supervision == "none" else row.training_data
            is_new = (baseline.head, data) not in known
            if data and data.is_foreign:  # unlike the model, the baseline was fitted on the evaluated dataset
                data, is_new = _evaluated_training_split(run.result), baseline.head not in heads
            if is_new:
                baseline.training_data = data
                baselines.append(baseline)
                known.add((baseline.head, data))
                heads.add(baseline.head)
    return baselines


def _evaluated_training_split(result: Result) -> TrainingData:
    label = result["labels"]["data"]
    record = TrainedOn(label=label, videos=None, queries=None, published=None, digest=None, same_data=True)
    return TrainingData(record, text=label)


def _import_name(result: Result) -> tuple[str | None, ...]:
    return result["head"], result["supervision"], result["provenance"].get("release")


def _whole_imports(runs: Sequence[Run]) -> set[tuple[str | None, ...]]:
    """Return the names under which no split was imported twice, so that their splits make one row."""
    imported = [run.result for run in runs if run.result["imported"]]
    versions = {(_import_name(r), split, r["digests"]["variant"]) for r in imported for split in r["splits"]}
    counts = Counter((name, split) for name, split, _ in versions)
    return {name for name, _ in counts} - {name for (name, _), count in counts.items() if count > 1}


def _mark(rows: Sequence[Row]) -> None:
    """Mark the rows of an older release among newer ones, and add digests to rows that still read alike."""
    mixed = len({row.release for row in rows}) > 1
    alike = defaultdict(list)
    for row in rows:
        if mixed and row.release:
            row.marks.append(f"from vtgbench {row.release}")
        alike[row.backbone, row.head, row.text, row.training_data, *row.notes()].append(row)
    for group in alike.values():
        for row in group if len(group) > 1 else ():
            row.marks.append(f"digest {str(row.result['digests']['variant'])[:8]}")
