"""Runs when VTGBENCH_DATA points at the published annotations, CLIP features, videos and GloVe subset."""

import h5py
import pytest

from vtgbench.api import Choice, Video
from vtgbench.harness.splits import read_split
from vtgbench.plugins.backbones.pixels import Pixels
from vtgbench.registry import Catalog

COUNTS = {
    "charades-sta": {"train": 12408, "test": 3720},
    "charades-cd": {"train": 11071, "val": 859, "test-iid": 823, "test-ood": 3375},
    "charades-cg": {"train": 8281, "test-trivial": 3096, "novel-composition": 3442, "novel-word": 695},
}
CLIP = "features/charades_clip_b32_1fps.hdf5"


@pytest.mark.parametrize("name", COUNTS)
def test_every_split_has_its_published_count(real_data, name):
    dataset = Catalog().build(Choice("data", name))
    assert {split: len(read_split(dataset, split).queries) for split in dataset.splits} == COUNTS[name]


def test_the_whole_video_scores_what_is_published(real_data, run):
    metrics = run("data=charades-cd", "head=predict-all")[0]["metrics"]["test-ood"]
    assert (metrics["R1@0.5"], metrics["dR1@0.5"]) == (0.12, 0.06)


def test_the_main_job_on_real_features(real_data, run, tiny_roberta):
    [result] = run(
        *("backbone=protege", "backbone.base=features", f"backbone.base.path={real_data / CLIP}"),
        *("head=gprank", "data=charades-cg", "data.missing=skip"),
        *("backbone.text=glove", "backbone.pretrain.epochs=1", "backbone.width=32"),
        *(f"text.model={tiny_roberta}", "train.epochs=1", "head.width=16", "head.heads=1"),
    )
    assert [metrics["queries"] for metrics in result["metrics"].values()] == [847, 686, 173]
    assert result["training"]["queries"] + result["training"]["selected_on"]["queries"] == 1960


def test_pretraining_on_a_sister_dataset_is_refused(real_data, cli):
    settings = ["backbone=protege", "backbone.base=features", f"backbone.base.path={real_data / CLIP}"]
    settings += ["backbone.text=glove", "backbone.corpus=charades-cd", "data.missing=skip"]
    assert "test videos of charades-cg" in cli("run", *settings, "head=emb", "data=charades-cg", status=2).err


def test_real_videos_decode_to_their_length(real_data):
    paths = sorted((real_data / "videos").glob("*.mp4"))
    assert paths
    with h5py.File(real_data / CLIP) as seconds:
        for path in paths:
            clips = Pixels().features(Video(path.stem, 1.0, path))
            assert clips.spans[-1, 1] == pytest.approx(len(seconds[path.stem]), abs=1)
            assert (clips.values.std(0) > 0).mean() > 0.5
