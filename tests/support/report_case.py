"""Result folders of random spans, as full as those of real runs, for the tests and the benchmark of reports."""

import re
import zlib
from functools import cache
from pathlib import Path

import numpy as np

from vtgbench.api.digests import digest
from vtgbench.api.windows import iou
from vtgbench.formats.outcomes import Outcomes, Truth, write_outcomes
from vtgbench.io.files import write_json
from vtgbench.plugins.tasks.moment_metrics import RECALL_METRICS

CG = ("test-trivial", "novel-composition", "novel-word")
PARENTS = {"gprank": ["emb"]}
RECIPE = {"train.epochs": 20, "train.lr": 0.001, **{f"head.option{number}": number for number in range(90)}}


def _rng(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


@cache
def truth_of(split, size, sentence="a person opens the door and then sits down on a chair"):
    rng = _rng(split)
    durations = rng.uniform(20, 40, size // 3 + 1).astype(np.float32).repeat(3)[:size]
    starts = rng.beta(1, 2, size) * 0.8
    windows = np.stack([starts, (starts + rng.uniform(0.1, 0.45, size)).clip(0, 1)], 1) * durations[:, None]
    videos, sentences = [f"{split}{n // 3}" for n in range(size)], [f"{sentence} {n}" for n in range(size)]
    return Truth(videos, sentences, durations, np.ones(size, np.int32), windows.astype(np.float32))


def _outcomes(truth, spans):
    spans = np.sort(spans.clip(0, truth.durations[:, None]), 1).astype(np.float32)
    return Outcomes(spans, iou(spans.astype(float), truth.windows.astype(float)), np.empty(0, np.float32))


def _metrics(ious):
    figures = {name: ious if name == "mIoU" else ious >= float(name[-3:]) - 1e-9 for name in RECALL_METRICS}
    return {"queries": len(ious)} | {name: round(100 * float(values.mean()), 2) for name, values in figures.items()}


def write_run(out, backbone="swin-t", head="emb", seed=0, *, error=4.0, data="charades-cg", splits=CG, size=90, **more):
    """A run whose spans are off by about `error` seconds, and by more on each later split. Returns its folder.

    A backbone "protege (X)" is pre-trained on X. `more` may give `overrides`, `supervision`, `text` and `sentence`.
    """
    overrides, text = more.get("overrides", {}), more.get("text", "roberta" if head == "gprank" else "glove")
    variant = digest([data, backbone, head, text, overrides])
    run = digest([variant, seed])
    truth = {split: truth_of(split, size, *([more["sentence"]] if "sentence" in more else [])) for split in splits}
    model = {
        split: _outcomes(known, known.windows + _rng(run, split).normal(0, error * (1 + place / 2), (size, 2)))
        for place, (split, known) in enumerate(truth.items())
    }
    guesses = {split: _outcomes(known, known.durations[:, None] * [0, 0.35]) for split, known in truth.items()}
    metrics = {split: _metrics(found.ious) for split, found in model.items()}
    settings = RECIPE | overrides
    epochs = [
        {
            "epoch": n,
            "losses": {"span": error / n**0.5, "rank": 1 / n},
            "selection": metrics[splits[0]] | {"mIoU": 60 - 5 * error / n**0.3},
        }
        for n in range(1, settings["train.epochs"] + 1)
    ]
    base = backbone.removeprefix("protege (").removesuffix(")")
    folder = out / data / f"run_seed{seed}_{run[:12]}"
    write_outcomes(folder, truth, model, guesses)
    result = {
        **{"format": 1, "data": data, "backbone": backbone, "head": head, "text": text, "seed": seed},
        **{"protocol": "clean", "supervision": more.get("supervision", "full"), "imported": False},
        "labels": {"data": data, "backbone": backbone, "head": head, "text": text},
        "overrides": overrides,
        "scorer": {"clip": True, "strict": False},
        "metrics": {s: m | {"intervals": {name: [0.0, 100.0] for name in RECALL_METRICS}} for s, m in metrics.items()},
        "splits": {split: {"queries": size, "published": size, "digest": digest([split, size])} for split in splits},
        "baseline": {
            "head": "prior",
            "supervision": "full",
            "metrics": {s: _metrics(o.ious) for s, o in guesses.items()},
        },
        "training": {"epochs": epochs, "seconds": 200.0 + seed},
        "pretraining": None if base == backbone else {"epochs": epochs, "seconds": 900.0},
        "digests": {"features": digest(backbone), "variant": variant, "run": run, "score": run},
        "settings": settings,
        "provenance": {"device": "cpu", "head_classes": [head, *PARENTS.get(head, [])], "base_features": digest(base)},
    }
    write_json(folder / "result.json", result)
    return folder


def table_under(heading, folder="runs"):
    """The first table below that heading of leaderboard.md, as a dictionary for each row."""
    section = Path(folder, "leaderboard.md").read_text(encoding="utf-8").split(f"# {heading}\n")[1]
    lines = next(part for part in section.split("\n\n") if part.lstrip().startswith("|")).strip().splitlines()
    names, _, *rows = ([cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines)
    return [dict(zip(names, row, strict=True)) for row in rows]
