"""A task without spans, whose metrics reports have never heard of."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from report_case import edit, table_under, write_run

import vtgbench
from vtgbench.api import Answer, Query, Video
from vtgbench.api.task import Task
from vtgbench.configs.settings import ScoreSettings
from vtgbench.harness.data.splits import Split
from vtgbench.harness.evaluate.outcomes import keep_outcomes
from vtgbench.harness.evaluate.scoring import score, summarise
from vtgbench.io.files import write_json
from vtgbench.registry import Catalog
from vtgbench.reports.render import metric_table

RUNS, SIZE = Path("runs"), 60


class Parity(Task):
    """Classifies a query's id as odd or even. An answer's one saliency score is the class."""

    name = "parity"
    main_metric = "Accuracy"
    columns = ("Accuracy", "Odd-recall")

    def figures(self, queries, videos, answers, rules):
        labels = np.array([query.id % 2 for query in queries])
        right = (labels == [answer.saliency[0] for answer in answers]).astype(float)
        return {"Accuracy": right, "Odd-recall": np.where(labels == 1, right, np.nan)}


class Labelled(Split):
    labelled = True


def write_classifier(head, right):
    """A run that is right on those queries. Its baseline always says even."""
    videos = {f"v{n}": Video(f"v{n}", 10) for n in range(SIZE // 2)}
    queries = tuple(Query(n, f"v{n // 2}", "which?") for n in range(SIZE))
    split = Labelled("test", "test", videos, queries, SIZE, Parity())
    answers, guesses = [Answer([], [(n + (n not in right)) % 2]) for n in range(SIZE)], [Answer([], [0])] * SIZE
    folder = write_run(RUNS, "pixels", head, data="parities", splits=("test",), size=SIZE)
    model, baseline = keep_outcomes(folder, [split], {"test": answers}, {"test": guesses}, ScoreSettings())
    metrics = summarise(split, model["test"], 100)
    assert metrics == score(split, answers, ScoreSettings(), 100)
    edit(
        folder,
        task={"name": "parity", "main": "Accuracy", "columns": Parity.columns},
        metrics={"test": metrics},
        baseline={"head": "majority", "metrics": {"test": summarise(split, baseline["test"])}},
        training={"epochs": [{"epoch": n, "losses": {"ce": 1 / n}, "selection": {"Accuracy": n}} for n in (1, 2)]},
    )
    write_json(folder / "result.json", json.loads((folder / "result.json").read_text()) | {"scorer": {}})
    return metrics


def test_another_tasks_results_reach_every_format(cli):
    write_classifier("weaker", range(36))
    assert "Odd-recall" in metric_table(write_classifier("stronger", range(54)))
    texts = [cli("report").out, *(path.read_text() for path in RUNS.glob("leaderboard*.*"))]
    texts += [path.read_text() for path in RUNS.glob("leaderboard-plots/*")]
    assert len(texts) == 9  # the terminal, six files, the heat map and the training curves
    assert all("Accuracy" in text for text in texts)
    assert not any(re.search(r"mIoU|R1@|clipped|class=\"browser", text) for text in texts)
    assert [(row["Head"], row["Accuracy"], row["Odd-recall"]) for row in table_under("Fully supervised")] == [
        ("stronger", "**90.00**", "**90.00**"),
        ("weaker", "60.00", "60.00"),
        ("majority", "50.00", "0.00"),
    ]
    assert table_under("Heads, on the same backbone")[0]["Verdict on Accuracy"].startswith("higher")
    gain = json.loads((RUNS / "leaderboard.json").read_text())["boards"][0]["differences"][0]
    half = 2.0452 * np.std([100] * 9 + [0] * 21, ddof=1) / 30**0.5
    for figure in gain["metrics"].values():
        assert figure["interval"] == pytest.approx([30 - half, 30 + half], abs=0.01)


def test_reports_and_the_scorer_name_no_metric_method_or_dataset():
    package, catalog = Path(vtgbench.__file__).parent, Catalog()
    words = {"files", "features", "frames", "external", "pixels"}  # plugins that are also plain words
    names = {name for kind in ("data", "backbone", "head") for name in catalog.names(kind)} - words
    pattern = re.compile(rf"\b(mIoU|mAP|R[15]@|{'|'.join(map(re.escape, names))})\b")
    files = [*package.glob("reports/*.py"), *(package / f"harness/evaluate/{n}.py" for n in ("scoring", "outcomes"))]
    assert {file.name: found for file in files if (found := pattern.findall(file.read_text(encoding="utf-8")))} == {}
