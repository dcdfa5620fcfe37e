"""The same video on both sides of a split, under any name."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import SMALL_PROTEGE, folder_of, small

from vtgbench.api import Query, Video
from vtgbench.harness.data.protocol import divide
from vtgbench.harness.data.splits import Split
from vtgbench.io.ids import source_id

YOUTUBE = "a_b-cdefghi"


@pytest.mark.parametrize(
    "name",
    [
        *(f"v_{YOUTUBE}", f"{YOUTUBE}.MP4", f"cooking/{YOUTUBE}.m4v", f"C:\\videos\\{YOUTUBE}.mkv"),
        *(
            f"{YOUTUBE}_60.0_210.0",
            f"clips/{YOUTUBE}_0.0_150.0.mp4",
            f"{YOUTUBE}_000010_000020",
            f"v_{YOUTUBE}_seg_5_15",
        ),
    ],
)
def test_spellings_and_clips_name_their_source_video(name):
    assert source_id(name) == YOUTUBE


@pytest.mark.parametrize("name", ["cam_1_2", "s13-d21", "take_2.5", "VID_20240101_120000"])
def test_other_numbers_in_a_name_are_part_of_it(name):
    assert source_id(name) == name


@pytest.mark.parametrize("name", ["old/train3.mp4", "v_train3", "train3_10.0_40.0"])
def test_a_training_video_under_another_name_is_refused_as_a_test_video(cli, own, name):
    own.write("test", ["test0", name], features=False)
    assert "1 test videos are also training videos" in cli("run", *own.data[:3], "head=prior", status=2).err


def test_copied_features_are_refused_left_out_or_counted(cli, run, own):
    np.save("f/test1.npy", np.load("f/train3.npy").astype(np.float64))
    assert "(test1)" in cli("run", *own.emb, status=2).err
    assert "(test1)" in cli("check", *own.data, status=2).err
    allowed, skipped = run(*own.emb, "data.overlap=allow,skip", "train.select=last")
    assert (allowed["metrics"]["test"]["queries"], skipped["metrics"]["test"]["queries"]) == (6, 5)
    assert allowed["digests"]["run"] == skipped["digests"]["run"]
    for result, left_out in ((allowed, False), (skipped, True)):
        assert result["overlap"] == [{"split": "test", "seen_in": "training", "videos": 1, "left_out": left_out}]


def test_copied_video_files_are_refused(cli, filmed):
    shutil.copy("videos/v0.mp4", "videos/v4.mp4")
    assert "(v4)" in cli("run", *filmed, "backbone=pixels", *small("emb"), status=2).err


def test_blank_features_are_no_copies(run, own):
    for name in ("train0", "test0"):
        np.save(f"f/{name}.npy", np.ones((20, 4)))
    assert run(*own.emb, "backbone.padding=none")[0]["overlap"] == []


@pytest.mark.parametrize(
    ("shared", "words"), [("train0", "validation videos are also training"), ("test0", "also validation")]
)
def test_validation_data_shares_no_video_with_another_split(cli, run, own, shared, words):
    own.write("val", ["val0", "val1"])
    own.write("val", ["val0", "val1", shared], features=False)
    assert words in cli("run", *own.emb, "data.val=val.csv", status=2).err
    [result] = run(*own.emb, "data.val=val.csv", "data.overlap=skip")
    assert result["training"]["selected_on"] == {"split": "val", "queries": 2}


def test_a_published_benchmarks_own_overlap_is_counted(run, tiny, monkeypatch):
    shutil.copy(tiny.features / "train3.npy", tiny.features / "novel_word0.npy")
    monkeypatch.setattr("vtgbench.harness.data.loading.is_as_published", lambda *_: True)
    [result] = run(*tiny.data, *small("emb"), "train.epochs=1", "train.select=last", "features.check_length=false")
    assert result["overlap"] == [{"split": "novel-word", "seen_in": "training", "videos": 1, "left_out": False}]
    assert "1 novel-word video seen in training and kept" in Path("runs/leaderboard.md").read_text()


def split_of(role, names):
    return Split.of(role, role, [Video(x, 10) for x in names], [Query(x, x, "a", ((1, 2),)) for x in names])


def test_whole_source_videos_are_held_out():
    clips = [f"film{number}_{start}.0_{start + 10}.0" for number in range(40) for start in (0, 10, 20)]
    data = divide([split_of("train", clips), split_of("test", ["other"])], "val")
    assert (len(data.selection.videos), len(data.train.videos)) == (12, 108)
    assert set(data.selection.sources).isdisjoint(data.train.sources)


def test_intervals_resample_source_videos(run, own):
    own.write("test", ["film_0.0_20.0", "film_20.0_40.0"])
    assert run(*own.data[:3], "head=prior")[0]["metrics"]["test"]["intervals"]["mIoU"] is None  # one video gives none


def test_a_corpus_is_compared_by_source_video_and_by_content(cli, own):
    own.write("test", ["film_0.0_20.0", "test1", "test2"])
    rng, names = np.random.default_rng(1), ["film", "renamed", "a", "b"]
    for name in names:
        np.save(f"f/{name}.npy", rng.normal(size=(20, 4)))
    shutil.copy("f/test1.npy", "f/renamed.npy")
    base = [*SMALL_PROTEGE[:-2], "backbone.pretrain.batch_size=2", "backbone.pretrain.epochs=1"]
    base += ["backbone.base=features", "backbone.base.path=f", "backbone.base.rate=1", "device=cpu"]

    def captions(names):
        Path("c.json").write_text(json.dumps({name: {"start": [1], "end": [5], "text": ["a"]} for name in names}))

    captions(names)
    [encoder] = json.loads(cli("pretrain", "--json", "data=howto100m", "data.captions=c.json", *base).out)
    downstream = ["run", *own.data[:3], *small("emb"), *base]
    assert (
        "2 test videos of files (film_0.0_20.0, test1)"
        in cli(*downstream, f"backbone.weights={encoder['file']}", status=2).err
    )
    captions(names[1:])
    assert "(test1)" in cli(*downstream, "backbone.corpus=howto100m", "backbone.corpus.captions=c.json", status=2).err


@pytest.mark.parametrize(("select", "supervision"), [("last", "weak"), ("val", "full"), ("test", "full")])
def test_a_weak_head_whose_checkpoint_is_chosen_uses_timestamps(run, own, select, supervision):
    [result] = run(*own.data, *small("cpl"), "train.epochs=1", f"train.select={select}")
    assert result["supervision"] == supervision
    assert (folder_of(result) / "predictions/validation.jsonl").exists() == (select == "val")
