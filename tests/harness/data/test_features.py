"""Feature files in every layout, and bad ones."""

import os
from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from helpers import same_weights

from vtgbench.api import Clips, UserError, Video
from vtgbench.harness.data.feature_table import Scaler, resample
from vtgbench.plugins.backbones.features import Features

VALUES = np.arange(12, dtype=np.float32).reshape(4, 3)


def hdf5(name, values=VALUES, **more):
    with h5py.File("f.hdf5", "w") as file:
        file.update({name: values, **more})
    return Path("f.hdf5")


def folder(name, save, values=VALUES, parent="f"):
    Path(parent).mkdir(exist_ok=True)
    save(Path(parent, name), values)
    return Path(parent)


LAYOUTS = {
    "flat hdf5": lambda: hdf5("00607"),
    "nested hdf5": lambda: hdf5("00607/c3d_features"),
    "v_ prefix": lambda: hdf5("v_00607/c3d_features"),
    "avi ending": lambda: hdf5("00607.avi"),
    "float16": lambda: hdf5("00607", VALUES.astype(np.float16)),
    "npy": lambda: folder("00607.npy", np.save),
    "npy of a video's name": lambda: folder("00607.avi.npy", np.save),
    "(n, 1, 1, D)": lambda: folder("00607.npy", np.save, VALUES[:, None, None]),
    "(n, D, 1, 1)": lambda: folder("00607.npy", np.save, VALUES[..., None, None]),
    "(1, n, D)": lambda: folder("00607.npy", np.save, VALUES[None]),
    "npz": lambda: folder("00607.npz", lambda path, v: np.savez(path, features=v, timestamps=v[:, 0])),
    "pt": lambda: folder("00607.pt", lambda path, v: torch.save(torch.tensor(v).bfloat16(), path)),
    "pt dict": lambda: folder("00607.pt", lambda path, v: torch.save({"features": torch.tensor(v)}, path)),
}


def read(*paths, video="00607", **settings):
    backbone = Features(path=paths, **settings)
    backbone.check()
    assert backbone.locate(Video(video, 8.0))
    return backbone.features(Video(video, 8.0))


@pytest.mark.parametrize("video", ["00607", "v_00607", "00607.avi"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_clips(layout, video):
    clips = read(LAYOUTS[layout](), video=video)
    assert clips.values.tolist() == VALUES.tolist()
    assert clips.spans.tolist() == [[0, 2], [2, 4], [4, 6], [6, 8]]


def test_streams_join_in_the_order_given_and_are_cut_to_the_shorter():
    first, second = hdf5("00607"), folder("00607.npy", np.save, np.ones((5, 1)))
    assert read(second, first).values.tolist() == np.c_[np.ones(4), VALUES].tolist()
    with pytest.raises(UserError, match=r"00607 cannot be joined.*\(4, 3\) and \(9, 1\)"):
        read(first, folder("00607.npy", np.save, np.ones((9, 1))))


def test_a_choice_of_arrays_or_files_is_never_guessed():
    path = hdf5("00607/rgb", **{"00607/flow": -VALUES})
    with pytest.raises(UserError, match="flow, rgb"):
        read(path)
    assert read(path, key="flow").values.tolist() == (-VALUES).tolist()
    folder("00607.npz", np.savez)
    with pytest.raises(UserError, match=r"both 00607\.npy and 00607\.npz"):
        read(folder("00607.npy", np.save))


class Payload:
    def __reduce__(self):
        return os.mkdir, ("executed",)


@pytest.mark.parametrize(
    ("name", "save"),
    [("00607.pt", lambda path, v: torch.save(v, path)), ("00607.npy", lambda path, v: np.save(path, np.array([v])))],
)
def test_a_feature_file_cannot_run_code(name, save):
    with pytest.raises(UserError, match=r"video 00607.*more than plain arrays"):
        read(folder(name, save, Payload()))
    assert not Path("executed").exists()


def test_bad_features_are_all_named_before_any_training(cli, tiny):
    good = np.load(tiny.features / "train1.npy")
    np.save(tiny.features / "train1.npy", np.where(np.arange(len(good))[:, None] == 3, np.nan, good))
    np.save(tiny.features / "train2.npy", np.zeros((0, 6)))
    np.save(tiny.features / "novel_word1.npy", good[:, :5])
    np.save(tiny.features / "train4.npy", good[:2])
    np.save(tiny.features / "train5.npy", np.zeros((17, 2, 6)))
    (tiny.features / "train6.npy").write_bytes((tiny.features / "train6.npy").read_bytes()[:200])
    lines = cli("run", *tiny.protege, *tiny.small, "head=prior,emb", status=2).err.splitlines()
    faults = {"train1": "NaN", "train2": "empty", "novel_word1": "5 dimensions", "train4": "2 rows"}
    faults |= {"train5": "(17, 2, 6)", "train6": "cannot be read"}
    assert len(lines) == len(faults)
    for video, fault in faults.items():
        assert any(f"video {video}" in line and fault in line for line in lines), video
    assert not list(Path().glob("runs/*"))


def test_each_dataset_of_a_sweep_has_its_own_rate(run, tiny):
    for seed, name in enumerate("abc"):
        np.save(tiny.features / f"{name}.npy", np.random.default_rng(seed).normal(size=(60, 6)))
    Path("train.csv").write_text("video,start,end,query,duration\na,1,5,x,15\nb,1,5,x,15")
    Path("test.csv").write_text("video,start,end,query,duration\nc,1,5,x,15")
    settings = ["data=charades-cg,files", "data.train=train.csv", "data.test=test.csv", *tiny.data[1:], *tiny.small]
    assert [result["data"] for result in run(*settings, "head=emb", "train.epochs=1")] == ["charades-cg", "files"]


def test_a_wrong_rate_is_noticed(cli, tiny):
    assert "but it lasts" in cli("run", *tiny.data, *tiny.small, "head=emb", "backbone.rate=3", status=2).err


def test_features_of_one_fixed_length_pass(run, tiny):
    for path in tiny.features.iterdir():
        np.save(path, np.load(path)[:12])
    [result] = run(*tiny.data, *tiny.small, "head=gprank", "train.epochs=1")
    assert result["metrics"]["novel-word"]["queries"] == 4


def test_values_beyond_half_precision_are_refused_unless_scaled(cli, tiny):
    for path in tiny.features.iterdir():
        np.save(path, 1e6 * np.load(path))
    settings = [*tiny.data, *tiny.small, "head=emb", "train.epochs=1"]
    assert "half precision cannot hold" in cli("run", *settings, "features.scale=none", status=2).err
    cli("run", *settings)


@pytest.mark.parametrize("count", [129, 192, 200, 320, 583])
def test_pooling_follows_vslnets_rule(count):
    values = np.random.default_rng(0).normal(size=(count, 3)).astype(np.float32)
    edges = [min(round(k / 128 * count), count - 1) for k in range(129)]
    literal = [values[a:b].mean(0) if a < b else values[a] for a, b in pairwise(edges)]
    np.testing.assert_allclose(resample(Clips.evenly(values, 31.7), 31.7, 128), literal, atol=1e-6)


def test_stretching_goes_by_the_clips_own_times():
    clips = Clips.evenly(np.array([[0.0], [1], [2]]), 6)  # the last clip runs past the video's 5 s
    assert resample(clips, 5, 10)[:, 0].tolist() == [0, 0, 0, 0, 1, 1, 1, 1, 2, 2]


def test_a_dimension_that_is_constant_in_training_stays_tame():
    scaler = Scaler.fit("standard", [np.array([[1.0, 5], [3, 5]])])
    assert scaler(np.array([[3.0, 5], [1, 5.01]])) == pytest.approx(np.array([[1, 0], [-1, 0]]), abs=1e-3)


@pytest.mark.slow
def test_prepared_rows_are_kept_made_again_if_torn_and_deleted_when_old(run, tiny, monkeypatch):
    settings = [*tiny.data, *tiny.small, "head=emb", "train.epochs=1"]
    [first] = run(*settings)
    table = max(Path("cache/tables/v1").iterdir(), key=lambda path: path.stat().st_size)
    with monkeypatch.context() as patch:
        patch.setattr("vtgbench.harness.data.table_file._write", None)
        assert same_weights(first, run(*settings, "out=warm")[0])
    table.write_bytes(table.read_bytes()[:-40])
    assert same_weights(first, run(*settings, "out=torn")[0])
    monkeypatch.setattr("vtgbench.harness.data.table_file.KEPT_BYTES", 1)
    assert not same_weights(first, run(*settings, "features.scale=l2")[0])
    assert not table.exists()


def test_features_that_are_padded_in_front_are_refused(cli, own):
    np.save("f/train1.npy", np.load("f/train1.npy") * (np.arange(20) >= 6)[:, None])
    assert "train1 begin with zeros" in cli("check", *own.data, status=2).err
    cli("check", *own.data, "backbone.padding=none")
