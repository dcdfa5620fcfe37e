"""The short trainings behind fixtures/loss_curves.json. Running this file records them anew.

Record again only after a deliberate change to a head's training, and say so in the changelog.
"""

import io
import json
import os
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
from helpers import FIXTURES

from vtgbench.cli import main

CURVES_FILE = FIXTURES / "loss_curves.json"
VERBS = ("opens", "closes", "throws", "washes")
OBJECTS = ("door", "box", "ball", "cup")

# Dropout is off throughout, because builds of torch draw its masks differently.
COMMON = (
    "data=files data.train=train.csv data.test=test.csv device=cpu baseline=none score.bootstrap=0 "
    "text=learned text.dim=8 head.width=8 train.select=last train.epochs=3 train.batch_size=8 train.lr=5e-3"
)
FEATURES = "backbone=features backbone.path=features"
ATTENTION = "head.heads=2 head.dropout=0"
CASES = {
    "2d-tan": f"{FEATURES} head=2d-tan head.clips=8 head.rows=16 head.layers=2 head.kernel=3",
    "cnm": f"{FEATURES} head=cnm {ATTENTION} head.layers=2 head.rows=16 train.warmup_steps=4",
    "cpl": f"{FEATURES} head=cpl {ATTENTION} head.layers=2 head.rows=64 train.warmup_steps=4",
    "emb": f"{FEATURES} head=emb {ATTENTION}",
    "gprank": f"{FEATURES} head=gprank {ATTENTION}",
    "moment-detr": f"{FEATURES} head=moment-detr {ATTENTION} head.input_dropout=0",
    "psvl": (
        f"{FEATURES} head=psvl head.dropout=0 features.max_rows=24 train.drop_last=false "
        "head.pseudo.verbs=0 head.pseudo.detections=detections.csv"
    ),
    "vslnet": f"{FEATURES} head=vslnet {ATTENTION} head.letter_width=4",
    "protege": (
        "backbone=protege backbone.base=features backbone.base.path=features backbone.text=learned backbone.text.dim=8 "
        "backbone.width=8 backbone.heads=2 backbone.layers=1 backbone.max_clips=8 backbone.dropout=0 "
        "backbone.input_dropout=0 backbone.pretrain.epochs=3 backbone.pretrain.batch_size=8 backbone.pretrain.lr=5e-3 "
        f"head=vslnet {ATTENTION} head.letter_width=4"
    ),
}


def write_data():
    """Write features of one row a second, in which each moment's verb raises one dimension."""
    rng = np.random.RandomState(0)  # the one generator whose stream NumPy never changes
    detections = ["video,time,label"]
    Path("features").mkdir()
    for split, count in {"train": 16, "test": 2}.items():
        lines = ["video,duration,start,end,query"]
        for number in range(count):
            video, seconds = f"{split}{number}", rng.randint(15, 23)
            values = rng.normal(0, 0.2, (seconds, 4)).astype(np.float32)
            for start, verb in zip((rng.randint(3), rng.randint(7, 11)), rng.permutation(4), strict=False):
                values[start : start + 4, verb] += 1
                # Ends lie off the rows' borders and middles, where rounding would be a matter of the last bit.
                sentence = f"a person {VERBS[verb]} the {OBJECTS[verb]}{' again' * (start % 2)}."
                lines.append(f"{video},{seconds},{start + 0.137},{start + 3.829},{sentence}")
                detections += [f"{video},{time},{OBJECTS[verb]}" for time in range(start, start + 4)]
            np.save(f"features/{video}.npy", values)
        Path(f"{split}.csv").write_text("\n".join(lines))
    Path("detections.csv").write_text("\n".join(detections))


def train(case, *changes):
    """Run one case in the working directory, and return each loss term's value by epoch."""
    settings = dict(setting.split("=") for setting in [*COMMON.split(), *CASES[case].split(), *changes])
    with redirect_stdout(io.StringIO()) as out:
        assert main(["run", "--json", *(f"{key}={value}" for key, value in settings.items())]) == 0
    [result] = json.loads(out.getvalue())
    epochs = result["pretraining" if case == "protege" else "training"]["epochs"]
    return {term: [epoch["losses"][term] for epoch in epochs] for term in epochs[0]["losses"]}


if __name__ == "__main__":
    os.environ.update(VTGBENCH_CACHE="cache", VTGBENCH_DATA="data", HF_HUB_OFFLINE="1")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_data()
        CURVES_FILE.write_text(json.dumps({case: train(case) for case in CASES}, indent=1) + "\n")
