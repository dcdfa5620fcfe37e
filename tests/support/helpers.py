"""Small settings for each head, and reading what a run leaves behind."""

import json
import re
import sys
from pathlib import Path

from safetensors.torch import load_file

SUPPORT = Path(__file__).parent
ROOT, SITE, FIXTURES = SUPPORT.parents[1], SUPPORT.with_name("site"), SUPPORT.with_name("fixtures")


def folder_of(result):
    [folder] = Path(result["settings"]["out"]).glob(f"*/*_{result['digests']['run'][:12]}")
    return folder


def weights_of(result):
    return load_file(folder_of(result) / "model.safetensors")


def same_weights(a, b):
    a, b = weights_of(a), weights_of(b)
    return a.keys() == b.keys() and all(a[name].equal(b[name]) for name in a)


def predictions_of(result, split="test-trivial"):
    lines = (Path(result["folder"]) / "predictions" / f"{split}.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


SMALL = {
    "2d-tan": "head.clips=8 head.rows=16 head.layers=2 head.kernel=3",
    "cnm": "head.heads=2 head.layers=2 head.rows=16",
    "cpl": "head.heads=2 head.layers=2 head.rows=64",
    "emb": "head.heads=2 features.min_rows=1",
    "gprank": "head.heads=2 features.min_rows=1",
    "moment-detr": "head.heads=2",
    "psvl": "features.max_rows=24 train.drop_last=false head.pseudo.verbs=0 head.pseudo.detections=seen.csv",
    "vslnet": "head.heads=2 head.letter_width=4",
}


def write_detections(videos, seconds=22):
    rows = [f"{video},{time},{('door', 'box')[time % 5 // 3]}\n" for video in videos for time in range(seconds)]
    Path("seen.csv").write_text("video,time,label\n" + "".join(rows))


def small(head, tiny=None, text=("text=learned", "text.dim=8")):
    if tiny:
        write_detections(tiny.read("train"))
    return [f"head={head}", "head.width=8", *SMALL[head].split(), *text]


def without_draws(head):
    detr = ["head.dropout=0", "head.input_dropout=0", "head.saliency_weight=0"]
    return {"2d-tan": [], "moment-detr": detr}.get(head, ["head.dropout=0"])


def losses(result):
    return [value for epoch in result["training"]["epochs"] for value in epoch["losses"].values()]


SMALL_PROTEGE = [
    *("backbone=protege", "backbone.text=learned", "backbone.text.dim=8", "backbone.width=8", "backbone.heads=2"),
    *("backbone.layers=1", "backbone.max_clips=8", "backbone.pretrain.batch_size=8", "backbone.pretrain.epochs=2"),
]


def install(monkeypatch, name, code):
    info = Path(name, f"{name}-1.0.dist-info")
    info.mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[vtgbench]\ntoy = {name}\n")
    Path(name, f"{name}.py").write_text(code)
    monkeypatch.syspath_prepend(Path(name).absolute())
    monkeypatch.delitem(sys.modules, name, raising=False)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)
