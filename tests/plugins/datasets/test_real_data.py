"""Runs when VTGBENCH_DATA is set. Besides every benchmark's annotations, that folder then holds:

charades-sta/Charades_v1_{train,test}.csv          from Charades' authors
features/charades_clip_b32_1fps.hdf5               CLIP ViT-B/32, one row a second, of Charades-STA's test videos
videos/*.mp4                                       a few of those videos
glove/*d.txt                                       GloVe vectors that cover Charades' words
predictions/sample_val_preds.jsonl                 from jayleicn/moment_detr, with its ..._metrics_raw.json
predictions/shuffling_charades_cd_ood.json         from haojc/ShufflingVideosForTSG
predictions/cg_detr_qvhighlights_test.jsonl        from wjun0830/CGDETR
predictions/timechat_charades_sta.json             from Disapole-Xiao/TimeChat
activitynet/val_2_original.json                    dataset/ActivityNet/test.json of MCG-NJU/MMN
"""

import json
import shutil
from pathlib import Path

import h5py
import pytest
from helpers import folder_of, predictions_of

from vtgbench.api import Choice, Video
from vtgbench.harness.data.protocol import divide
from vtgbench.harness.data.splits import read_split
from vtgbench.io.downloads import is_as_published
from vtgbench.plugins.backbones.pixels import Pixels
from vtgbench.plugins.datasets.charades import CharadesSTA
from vtgbench.registry import Catalog

COUNTS = {
    "charades-sta": {"train": 12408, "test": 3720},
    "charades-cd": {"train": 11071, "val": 859, "test-iid": 823, "test-ood": 3375},
    "charades-cg": {"train": 8281, "test-trivial": 3096, "novel-composition": 3442, "novel-word": 695},
    "activitynet": {"train": 37421, "val": 17505, "test": 17031},
    "activitynet-cd": {"val": 3521, "test-iid": 3443, "test-ood": 13578},
    "activitynet-cg": {"train": 36724, "test-trivial": 15712, "novel-composition": 12028, "novel-word": 3920},
    "tacos": {"train": 9790, "val": 4436, "test": 4001},
    "qvhighlights": {"train": 7218, "val": 1550, "test": 1542},
}
CLIP = "features/charades_clip_b32_1fps.hdf5"


@pytest.mark.slow
@pytest.mark.parametrize("name", COUNTS)
def test_every_split_has_its_published_count(real_data, name):
    dataset = Catalog().build(Choice("data", name))
    assert {split: len(read_split(dataset, split).queries) for split in COUNTS[name]} == COUNTS[name]
    files = [file for split in COUNTS[name] for file in dataset.files(split)]
    assert all(file.sha256 and is_as_published(file, file.path) for file in files)


def test_charades_sta_takes_its_durations_from_either_source(real_data):
    Path("csv").mkdir()
    for path in [*(real_data / "charades-sta").glob("*.txt"), *(real_data / "charades-sta").glob("*.csv")]:
        shutil.copy(path, "csv")
    usual, official = (read_split(CharadesSTA(root=root), "test") for root in (None, Path("csv")))
    assert usual.digest == official.digest
    assert len(usual.keeping("inside").queries) == 3158


def test_tacos_frames_become_seconds(real_data):
    test = read_split(Catalog().build(Choice("data", "tacos")), "test")
    assert test.queries[0].windows[0] == pytest.approx((141 / 29.4, 354 / 29.4))


def test_moment_detrs_predictions_score_as_under_the_official_evaluator(real_data, score):
    ours = score("data=qvhighlights", "split=val", f"predictions={real_data}/predictions/sample_val_preds.jsonl")
    assert (ours["queries"], ours["R1@0.5"], ours["R1@0.7"], ours["mAP"]) == (1550, 53.94, 34.84, 32.20)
    official = json.loads((real_data / "predictions/sample_val_preds_metrics_raw.json").read_text())
    expected = {
        f"{length}-{measure}@{threshold}".removeprefix("full-").removesuffix("@average"): value
        for length in ("full", "short", "middle", "long")
        for measure in ("mAP", "R1")
        for threshold, value in official[length][f"MR-{measure}"].items()
    }
    expected |= {name.replace("min-", ""): value for name, value in official["brief"].items() if "HL" in name}
    assert len(expected) == 90
    assert {name: ours[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (["score.clip=false", "score.strict=true"], {"R1@0.3": 63.85, "R1@0.5": 46.84, "R1@0.7": 27.47, "mIoU": 44.28}),
        ([], {"R1@0.3": 63.82, "R1@0.5": 47.79, "R1@0.7": 28.15, "mIoU": 44.51, "dR1@0.5": 43.25}),
    ],
)
def test_the_shuffling_predictions_score_as_known(real_data, score, rules, expected):
    file = real_data / "predictions/shuffling_charades_cd_ood.json"
    ours = score("data=charades-cd", "split=test-ood", f"predictions={file}", *rules)
    assert ours.items() >= (expected | {"queries": 3375}).items()


@pytest.mark.parametrize(
    ("name", "split", "expected"),
    [
        ("activitynet-cd", "test-iid", {"R1@0.5": 26.55, "R1@0.7": 13.77, "dR1@0.5": 20.10, "dR1@0.7": 12.45}),
        ("charades-cd", "test-ood", {"R1@0.5": 0.12, "dR1@0.5": 0.06}),
    ],
)
def test_the_whole_video_scores_what_is_published(real_data, score, name, split, expected):
    data = read_split(Catalog().build(Choice("data", name)), split)
    rows = [
        {"vid": q.video, "query": q.text, "pred_relevant_windows": [[0, data.videos[q.video].duration, 1]]}
        for q in data.queries
    ]
    Path("whole.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert score(f"data={name}", f"split={split}", "predictions=whole.jsonl").items() >= expected.items()


def test_cg_detrs_predictions_score_its_papers_row_on_test(real_data, score):
    ours = score(
        "data=qvhighlights", "split=test", f"predictions={real_data}/predictions/cg_detr_qvhighlights_test.jsonl"
    )
    assert (ours["queries"], ours["R1@0.5"], ours["R1@0.7"], ours["mAP"]) == (1542, 65.43, 48.38, 42.86)


def test_timechats_file_is_read_as_it_is(real_data, score):
    ours = score(
        "data=charades-sta", f"predictions={real_data}/predictions/timechat_charades_sta.json", "score.clip=false"
    )
    assert (ours["queries"], ours["R1@0.3"], ours["R1@0.5"], ours["R1@0.7"]) == (3720, 48.31, 29.70, 13.28)


@pytest.mark.slow
def test_predictions_from_the_usual_activitynet_annotations_are_matched(real_data, score, cli):
    usual = real_data / "activitynet/val_2_original.json"
    rows = [
        {"vid": video, "query": sentence, "pred_relevant_windows": [span]}
        for video, record in json.loads(usual.read_text()).items()
        for sentence, span in zip(record["sentences"], record["timestamps"], strict=True)
    ]
    Path("oracle.json").write_text(json.dumps(rows))
    ours = score("data=activitynet", "predictions=oracle.json", "score.bootstrap=0")
    assert (ours["queries"], ours["missing"], ours["mIoU"]) == (17031, 0, 100)
    assert "repeats the labels" in cli("score", "data=activitynet", f"predictions={usual}", status=2).err


@pytest.mark.slow
def test_qvhighlights_reports_val_and_test(real_data, run, score):
    [result] = run("data=qvhighlights", "head=prior")
    assert result["training"]["queries"] < 7218 * 0.91  # a tenth is held out, since val is reported
    assert result["metrics"]["val"]["mAP"] > 0
    assert result["metrics"]["test"]["queries"] == len(predictions_of(result, "test")) == 1542
    again = score("data=qvhighlights", "split=test", f"predictions={folder_of(result)}/predictions/test.jsonl")
    assert again["mAP"] == result["metrics"]["test"]["mAP"] > 0


@pytest.mark.slow
def test_qvhighlights_authors_select_on_val(real_data):
    dataset = Catalog().build(Choice("data", "qvhighlights"))
    assert divide([read_split(dataset, name) for name in dataset.splits], "test").selection.name == "val"


@pytest.mark.slow
def test_activitynets_val_is_not_selected_on_since_it_shares_videos_with_test(real_data):
    dataset = Catalog().build(Choice("data", "activitynet"))
    assert divide([read_split(dataset, name) for name in dataset.splits], "val").selection.name.startswith("held-out")


@pytest.mark.slow
def test_the_main_job_on_real_features(real_data, run, tiny_roberta):
    [result] = run(
        *("backbone=protege", "backbone.base=features", f"backbone.base.path={real_data / CLIP}"),
        *("head=gprank", "data=charades-cg", "data.missing=skip"),
        *("backbone.text=glove", "backbone.pretrain.epochs=1", "backbone.width=32"),
        *(f"text.model={tiny_roberta}", "train.epochs=1", "head.width=16", "head.heads=1"),
    )
    assert [metrics["queries"] for metrics in result["metrics"].values()] == [847, 686, 173]
    assert result["training"]["queries"] + result["training"]["selected_on"]["queries"] == 1960


@pytest.mark.slow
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
