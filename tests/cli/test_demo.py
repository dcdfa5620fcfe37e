import json
from pathlib import Path

import pytest
from report_case import table_under

from vtgbench.plugins.datasets.shapes.dataset import Shapes
from vtgbench.plugins.datasets.shapes.script import NOVEL_PAIRS


@pytest.mark.slow
def test_the_demo_goes_from_video_files_to_a_leaderboard(cli):
    results = json.loads(cli("demo", "--json").out)
    assert [(r["backbone"], r["head"]) for r in results] == [
        (backbone, head) for backbone in ("pixels", "protege") for head in ("emb", "gprank")
    ]
    assert len(list(Path("cache/shapes").rglob("*.mp4"))) == 390
    for result in results:
        for split, metrics in result["metrics"].items():
            assert metrics["mIoU"] > result["baseline"]["metrics"][split]["mIoU"] + 25

    # ProTéGé's grid alone, on the validation videos, against the best blind guess.
    grid = results[-1]["pretraining"]["held_out"]
    assert grid["queries"] == len(list(Shapes().queries("val")))
    assert grid["mIoU"] > results[-1]["baseline"]["metrics"]["test"]["mIoU"] + 35
    assert grid["R1@0.5"] > 60

    leaderboard = Path("runs/leaderboard.md").read_text()
    assert "pre-trained on shapes narration" in leaderboard
    assert [row["Head"] for row in table_under("Fully supervised")][-1] == "prior"
    assert {row["Over"] for row in table_under("Backbones, under the same head")} == {"pixels"}
    assert {row["Gain of"].partition(":")[0] for row in table_under("Heads, on the same backbone")} == {"gprank"}


def test_shapes_has_unseen_compositions_distractors_and_noisy_narration():
    shapes = Shapes()

    def novel(query):
        return any(colour in query.text and query.text.endswith(way) for colour, way in NOVEL_PAIRS)

    assert not any(novel(query) for split in ("train", "val", "test") for query in shapes.queries(split))
    assert [novel(query) for query in shapes.queries("novel-composition")] == [True] * 50
    for script in shapes.scripts["train"].values():
        actions = [set(event.action) for event in script.events]
        assert max(len(a & b) for i, a in enumerate(actions) for b in actions[:i]) == 2
    labelled = {(query.video, query.windows) for query in shapes.queries("train")}
    spoken = [(line.video, line.windows) for line in shapes.narration("train")]
    assert sum(line in labelled for line in spoken) < 0.01 * len(spoken)


@pytest.mark.slow
def test_the_other_heads_clearly_beat_the_blind_guess(run):
    """But for `cnm`, which needs five times the videos."""
    margins = {"2d-tan": 25, "vslnet": 25, "moment-detr": 25, "cpl": 20, "psvl": 5}
    for result in run("data=shapes", "backbone=pixels", f"head={','.join(margins)}"):
        gain = result["metrics"]["test"]["mIoU"] - result["baseline"]["metrics"]["test"]["mIoU"]
        assert gain > margins[result["head"]], result["head"]
