"""Prediction files, in the JSONL format that the field's evaluators read."""

import json
from collections.abc import Sequence
from pathlib import Path

from vtgbench.api import Answer, UserError
from vtgbench.api.files import read_text
from vtgbench.harness.data.splits import Split
from vtgbench.io.files import write_text


def _path(folder: Path, split: Split) -> Path:
    return folder / "predictions" / f"{split.name}.jsonl"


def write_predictions(folder: Path, split: Split, answers: Sequence[Answer]) -> None:
    lines = []
    for query, answer in zip(split.queries, answers, strict=True):
        row: dict[str, object] = {"qid": query.id, "query": query.text, "vid": query.video}
        row["pred_relevant_windows"] = answer.windows
        if answer.saliency is not None:
            row["pred_saliency_scores"] = answer.saliency
        lines.append(json.dumps(row) + "\n")
    write_text(_path(folder, split), "".join(lines))


def read_predictions(folder: Path, split: Split) -> list[Answer]:
    """A file that `write_predictions` wrote for this very split."""
    path = _path(folder, split)
    try:
        rows = [json.loads(line) for line in read_text(path).splitlines()]
        if [row["qid"] for row in rows] == [query.id for query in split.queries]:
            return [Answer(row["pred_relevant_windows"], row.get("pred_saliency_scores")) for row in rows]
    except (ValueError, KeyError, TypeError):
        pass
    raise UserError(f"{path} has been changed since its run wrote it. Restore it, or use another out= folder.")
