"""QVHighlights (Lei et al., NeurIPS 2021)."""

from typing import ClassVar

from vtgbench.api import Measures
from vtgbench.plugins.datasets.annotations import CLIP_SECONDS
from vtgbench.plugins.datasets.published import File, Published, github

MEASURES = Measures(
    mean_ap=True,
    lengths={"short": (0, 10), "middle": (10, 30), "long": (30, 150)},
    saliency_seconds=CLIP_SECONDS,
    saliency_levels={"Fair": 2, "Good": 3, "VeryGood": 4},
)


class QVHighlights(Published):
    """QVHighlights: moments and highlights. Papers report `val` too, so both it and `test` are test splits."""

    folder = "qvhighlights"
    address = github("jayleicn/moment_detr", "b7e553ac3b0c898ee6b85e03ee507c064eab89ca") + "/data"
    video_source = "the videos linked from https://github.com/jayleicn/moment_detr"
    feature_source = "the CLIP and SlowFast features linked from https://github.com/jayleicn/moment_detr"
    measures = MEASURES
    splits = {"train": "train", "val": "test", "test": "test"}
    published: ClassVar = {
        "train": File(
            "highlight_train_release.jsonl", "fd28404187468f57cf99242be2963127dc9b4aef26c7de3cb9469569801f2625"
        ),
        "val": File("highlight_val_release.jsonl", "f668a1eaea156ec5315e14718999cea043a8cf948d3cafbd8e8d655318c3cd02"),
        "test": File(
            "highlight_test_with_gt.jsonl", "bd50ec6bb5dd3f72571126ba5fdc7418efdd9219a9487984e483a02e2ce5d493"
        ),
    }
