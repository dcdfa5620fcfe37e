"""Prediction files, in the JSONL format that the field's evaluators read."""

import json
from collections.abc import Sequence
from pathlib import Path

from vtgbench.api import Answer, UserError
from vtgbench.api.files import read_text
from vtgbench.harness.data.splits import Split
from vtgbench.io.files import write_text


def predictions_path(folder: Path, name: str) -> Path:
    """Return where a result's folder keeps the predictions for the split `name`."""
    return folder / "predictions" / f"{name}.jsonl"


def write_predictions(path: Path, split: Split, answers: Sequence[Answer]) -> None:
    """Write one line for each of the split's queries."""
    pairs = zip(split.queries, answers, strict=True)
    records = ({"qid": q.id, "query": q.text, "vid": q.video, **split.task.to_json(answer)} for q, answer in pairs)
    write_text(path, "".join(json.dumps(record) + "\n" for record in records))


def read_predictions(path: Path, split: Split) -> list[Answer]:
    """Read a file that `write_predictions` wrote for this very split."""
    try:
        records = [json.loads(line) for line in read_text(path).splitlines()]
        if [record["qid"] for record in records] == [query.id for query in split.queries]:
            return list(map(split.task.from_json, records))
    except (ValueError, KeyError, TypeError):
        pass
    raise UserError(f"{path} has been changed since its run wrote it. Restore it, or use another out= folder.")
