"""Evaluates any predictor on any splits, and writes the result. Nothing that is stored is done again."""

import logging
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, cast

from vtgbench.api import Answer
from vtgbench.configs.settings import Scoring
from vtgbench.formats.results import FAILURE_FILE, RESULT_FILE, RESULT_FORMAT, Result, read_result
from vtgbench.harness.data.splits import Split
from vtgbench.harness.evaluate.outcomes import Answers, keep_outcomes
from vtgbench.harness.evaluate.predictions import predictions_path, read_predictions, write_predictions
from vtgbench.harness.evaluate.scoring import summarise
from vtgbench.harness.identity import now
from vtgbench.harness.workspace import locked
from vtgbench.io.files import write_json

log = logging.getLogger(__name__)

PART_QUERIES = 8192  # answers are stored in parts of so many, from which an interrupted evaluation goes on


class Predictor(Protocol):
    """Whatever turns queries into answers: a trained head, an external codebase, or a file."""

    def predict(self, split: Split) -> list[Answer]:
        """Return one answer for each of the split's queries, in their order."""


@dataclass(frozen=True)
class Evaluation:
    """One predictor's answers to some splits, and how they are scored.

    Under `home`, the model's other answers lie in evaluations/, and other scores of the same answers in rescored/.
    """

    splits: Sequence[Split]
    scoring: Scoring
    about: Mapping[str, Any]  # the keys of the result that do not come from scoring
    home: Path
    may_take_home: bool = True  # if `home` has no result yet, this one goes there
    baseline: Callable[[], tuple[dict[str, Any], Answers] | None] = lambda: None  # its record and its answers
    counts: Mapping[str, int] = field(default_factory=dict)  # to stand among the metrics
    in_parts: bool = True  # False: the answers cost nothing, so none are kept for resuming

    @property
    def answers_folder(self) -> Path:
        """Where the predictions are, or will be."""
        wanted, path = self.about["digests"]["answers"], self.home / RESULT_FILE
        at_home = read_result(path)["digests"]["answers"] == wanted if path.exists() else self.may_take_home
        return self.home if at_home else self.home / "evaluations" / wanted[:12]

    @property
    def folder(self) -> Path:
        """Where the result is, or will be."""
        folder, wanted = self.answers_folder, self.about["digests"]["score"]
        if (folder / RESULT_FILE).exists() and read_result(folder / RESULT_FILE)["digests"]["score"] != wanted:
            return folder / "rescored" / wanted
        return folder

    @property
    def answered(self) -> bool:
        """Whether the predictions are stored."""
        return (self.answers_folder / RESULT_FILE).exists()

    @property
    def finished(self) -> bool:
        """Whether the result is stored."""
        return (self.folder / RESULT_FILE).exists()


def evaluate(predictor: Callable[[], Predictor], evaluation: Evaluation) -> Result:
    """Return the result. The `predictor` is made only if its answers are not stored."""
    if evaluation.finished:
        log.info("  finished earlier, in %s", evaluation.folder)
    else:
        with locked(evaluation.home):
            if not evaluation.finished:  # another process may have finished it while this one waited
                _write_result(evaluation, _answers(predictor, evaluation))
                shutil.rmtree(_parts(evaluation), ignore_errors=True)
                (evaluation.home / FAILURE_FILE).unlink(missing_ok=True)
    return _renamed(read_result(evaluation.folder / RESULT_FILE), evaluation.about)


def _parts(evaluation: Evaluation) -> Path:
    return evaluation.home / f".parts-{evaluation.about['digests']['answers']}"


def _answers(make: Callable[[], Predictor], evaluation: Evaluation) -> Answers:
    folder, splits = evaluation.answers_folder, evaluation.splits
    if evaluation.answered:
        log.info("  scoring the predictions in %s again", folder)
        return {split.name: read_predictions(predictions_path(folder, split.name), split) for split in splits}
    predictor, answers = make(), dict[str, list[Answer]]()
    for split in splits:
        in_parts = evaluation.in_parts
        answers[split.name] = _in_parts(predictor, split, _parts(evaluation)) if in_parts else predictor.predict(split)
        write_predictions(predictions_path(folder, split.name), split, answers[split.name])
    return answers


def _in_parts(predictor: Predictor, split: Split, folder: Path) -> list[Answer]:
    answers: list[Answer] = []
    for start in range(0, len(split.queries), PART_QUERIES):
        part = replace(split, queries=split.queries[start : start + PART_QUERIES])
        if (path := folder / f"{split.name}-{start}.jsonl").exists():
            answers += read_predictions(path, part)
        else:
            answers += (found := predictor.predict(part))
            write_predictions(path, part, found)
    return answers


def _write_result(evaluation: Evaluation, answers: Answers) -> None:
    folder, splits, scoring = evaluation.folder, evaluation.splits, evaluation.scoring
    baseline, guesses = evaluation.baseline() or (None, {})
    figures, blind_figures = keep_outcomes(folder, splits, answers, guesses, scoring)
    if baseline is not None:
        baseline = baseline | {"metrics": {split.name: summarise(split, blind_figures[split.name]) for split in splits}}
    result = {
        "format": RESULT_FORMAT,
        "folder": str(folder),
        **evaluation.about,
        "task": splits[0].task_record,
        "control": None,
        "scorer": scoring.rules,
        "metrics": {s.name: summarise(s, figures[s.name], scoring.bootstrap) | dict(evaluation.counts) for s in splits},
        "splits": {split.name: split.record for split in splits},
        "baseline": baseline,
    }
    write_json(folder / RESULT_FILE, result)


def _renamed(result: Result, about: Mapping[str, Any]) -> Result:
    """Give a stored result the names of the latest command. They enter no digest, and no figure changes."""
    if (result["labels"], result["overrides"].get("variant")) == (about["labels"], about["overrides"].get("variant")):
        return result
    settings = {key: x for key, x in about["settings"].items() if key.rpartition(".")[2] in ("variant", "label")}
    overrides = {key: x for key, x in result["overrides"].items() if key != "variant"}
    overrides |= {key: x for key, x in about["overrides"].items() if key == "variant"}
    names = {"labels": about["labels"], "overrides": overrides, "settings": result["settings"] | settings}
    result = cast(Result, {**result, **names, "provenance": result["provenance"] | {"named": now()}})
    with suppress(OSError):
        write_json(Path(result["folder"], RESULT_FILE), result)
    return result
