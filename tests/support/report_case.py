"""Result folders of random spans, as full as those of real runs, for the tests and the benchmark of reports."""

import json
import re
import zlib
from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from vtgbench.api.digests import digest
from vtgbench.api.windows import iou
from vtgbench.formats.outcomes import Outcomes, Truth, write_outcomes
from vtgbench.io.files import write_json
from vtgbench.plugins.tasks.moment_metrics import RECALL_METRICS

CG = ("test-trivial", "novel-composition", "novel-word")
COLUMNS = ["R1@0.3", "R1@0.5", "R1@0.7", "mIoU"]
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
    return Truth(videos, sentences, videos, durations, np.ones(size, np.int32), windows.astype(np.float32))


def _outcomes(truth, spans):
    spans = np.sort(spans.clip(0, truth.durations[:, None]), 1).astype(np.float32)
    ious = iou(spans.astype(float), truth.windows.astype(float))
    return Outcomes({name: _figures(name, ious).astype(np.float32) for name in COLUMNS}, spans, ious)


def _figures(name, ious):
    return ious if name == "mIoU" else ious >= float(name[-3:]) - 1e-9


def _metrics(ious):
    figures = {name: _figures(name, ious) for name in RECALL_METRICS}
    return {"queries": len(ious)} | {name: round(100 * float(values.mean()), 2) for name, values in figures.items()}


def trained_on(queries=600, published=None, label="charades-cg", *, content="", same_data=True):
    """The record of a training split with three queries a video."""
    sizes = {"videos": queries // 3, "queries": queries, "published": published or queries}
    return {"label": label, **sizes, "digest": digest([label, queries, content]), "same_data": same_data}


def edit(folder, **changes):
    """Change a stored result. A dictionary is merged into the one that it replaces."""
    result = json.loads((folder / "result.json").read_text())
    for key, value in changes.items():
        result[key] = result[key] | value if isinstance(value, dict) and result.get(key) else value
    write_json(folder / "result.json", result)
    return folder


def _write_format_1(folder, truth, model, guesses):
    tensors = {}
    for split, known in truth.items():
        parts = {"text": np.frombuffer(json.dumps([known.videos, known.sentences]).encode(), np.uint8)}
        parts |= {"durations": known.durations, "counts": known.counts, "windows": known.windows}
        for owner, found in (("model", model[split]), ("baseline", guesses[split])):
            parts |= {f"{owner}.spans": found.spans, f"{owner}.ious": found.ious, f"{owner}.precisions": np.empty(0)}
        tensors |= {f"{name}/{split}": values for name, values in parts.items()}
    folder.mkdir(parents=True)
    save_file(tensors, folder / "queries.safetensors", {"format": "1"})


def write_run(out, backbone="swin-t", head="emb", seed=0, *, error=4.0, data="charades-cg", splits=CG, size=90, **more):
    """A run whose spans are off by about `error` seconds, and by more on each later split. Returns its folder.

    A backbone "protege (X)" is pre-trained on X. `more` may give `overrides`, `settings` (which no user set),
    `supervision`, `text`, `sentence`, `trained_on`, `truth` (a function like `truth_of`) and `released` (format 1).
    """
    overrides, text = more.get("overrides", {}), more.get("text", "roberta" if head == "gprank" else "glove")
    released, training = more.get("released", False), more.get("trained_on", trained_on(label=data))
    draw = digest([digest([data, backbone, head, text, overrides]), seed])
    variant = digest([data, backbone, head, text, overrides, more.get("settings"), released, training])
    run = digest([variant, seed])
    truth = {
        split: more.get("truth", truth_of)(split, size, *([more["sentence"]] if "sentence" in more else []))
        for split in splits
    }
    model = {
        split: _outcomes(known, known.windows + _rng(draw, split).normal(0, error * (1 + place / 2), (size, 2)))
        for place, (split, known) in enumerate(truth.items())
    }
    guesses = {split: _outcomes(known, known.durations[:, None] * [0, 0.35]) for split, known in truth.items()}
    metrics = {split: _metrics(found.ious) for split, found in model.items()}
    settings = RECIPE | more.get("settings", {}) | overrides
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
    (_write_format_1 if released else write_outcomes)(folder, truth, model, guesses)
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
    if released:
        result["training"] |= {key: training[key] for key in ("videos", "queries")} | {"dropped": 0}
    else:
        result |= {"format": 2, "task": {"name": "moments", "main": "mIoU", "columns": COLUMNS}, "blind": False}
        result |= {"trained_on": training, "overlap": [], "control": None}
    write_json(folder / "result.json", result)
    return folder


def table_under(heading, folder="runs"):
    """The first table below that heading of leaderboard.md, as a dictionary for each row."""
    section = Path(folder, "leaderboard.md").read_text(encoding="utf-8").split(f"# {heading}\n")[1]
    lines = next(part for part in section.split("\n\n") if part.lstrip().startswith("|")).strip().splitlines()
    names, _, *rows = ([cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines)
    return [dict(zip(names, row, strict=True)) for row in rows]
