"""`vtgbench predict` and `Grounder`."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from films import image_text_model, write
from helpers import folder_of, predictions_of

from vtgbench.api import UserError
from vtgbench.harness.evaluate.grounder import Grounder

SMALL = ["head.width=16", "head.heads=2", "text=learned", "text.dim=8", "train.epochs=2", "train.select=last"]
PROTEGE = "backbone=protege backbone.base=pixels backbone.text=learned backbone.width=8 backbone.pretrain.epochs=1"


@pytest.fixture
def predict(cli):
    return lambda *settings: json.loads(cli("predict", "--json", "device=cpu", *settings).out)


def assert_same(moments, row):
    stored = row["pred_relevant_windows"]
    np.testing.assert_allclose(moments[: len(stored)], stored, atol=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        ["backbone=pixels", "head=emb", *SMALL],
        [*PROTEGE.split(), "head=gprank", *SMALL],
        ["backbone=frames", "backbone.model=model", "backbone.fps=4", "head=similarity"],
        ["head=prior"],
    ],
    ids=["emb", "protege", "similarity", "blind"],
)
def test_the_answers_are_the_runs_own_without_its_data_and_from_elsewhere(run, filmed, model, monkeypatch, tmp_path):
    if "head=similarity" in model:
        image_text_model(Path("model"), "siglip")
    [result] = run(*filmed, *model)
    rows = predictions_of(result, "test")
    for file in Path().glob("*.csv"):
        file.unlink()
    shutil.rmtree("cache/features", ignore_errors=True)
    monkeypatch.chdir("videos")
    grounder = Grounder(tmp_path / "runs", "cpu")
    for row in rows:
        assert_same(grounder.predict(f"{row['vid']}.mp4", row["query"], top_k=10), row)


@pytest.mark.slow
def test_the_command_takes_text_as_typed_and_draws(cli, run, predict, filmed):
    [result] = run(*filmed, "backbone=pixels", "head=emb", *SMALL)
    row = predictions_of(result, "test")[0]
    shutil.copy("videos/v3.mp4", "[a], é.mp4")
    asked = [f"run={folder_of(result)}", "video=[a], é.mp4"]
    reply = predict(*asked, f"query={row['query']}", "top_k=10", "plot=figure.png")
    assert_same([list(moment.values()) for moment in reply["moments"]], row)
    scores = [moment["score"] for moment in reply["moments"]]  # EMB names one span, and its map gives the others
    assert scores == sorted(scores, reverse=True)
    assert len({(moment["start"], moment["end"]) for moment in reply["moments"]}) == 10
    assert Path("figure.png").read_bytes().startswith(b"\x89PNG")
    assert "start (s)" in cli("predict", *asked, 'query="$5^$ 门", it\'s: a.yaml', "plot=figure.svg").out

    Path("empty.mp4").touch()
    for settings, words in [
        ([*asked, "query=a", "door"], "in quotes"),
        ([*asked, "query= "], "query is empty"),
        ([*asked, "query=a", "plot=a.txt"], "plot= takes"),
        (["run=runs", "query=a"], "video=FILE"),
        (["run=runs", "query=a", "video=empty.mp4"], "empty.mp4 is empty"),
        (["run=videos", "query=a", "video=videos/v3.mp4"], "no finished run"),
    ]:
        assert words in cli("predict", *settings, status=2).err
    run(*filmed, "head=predict-all")
    assert "holds 2 runs" in cli("predict", "run=runs", "query=a", "video=videos/v3.mp4", status=2).err


def test_a_run_on_foreign_features_needs_them(cli, run, tiny):
    [result] = run(*tiny.data, *tiny.small, "head=emb", "train.epochs=1")
    row = predictions_of(result)[0]
    values = np.load(tiny.features / f"{row['vid']}.npy")
    shutil.rmtree(tiny.features)
    grounder = Grounder("runs", "cpu")
    assert_same(grounder.predict(None, row["query"], features=values, duration=len(values), top_k=10), row)
    with pytest.raises(UserError, match="features=FILE"):
        grounder.predict(write("a.mp4", range(5)), "a")
    for wrong, words in [(values[:, :3], "3 dimensions"), (values * np.nan, "finite"), ("a.mp4", "HDF5")]:
        with pytest.raises(UserError, match=words):
            grounder.predict("a.mp4", "a", features=wrong)


def test_windows_find_a_short_moment_in_a_long_video(run, filmed, cli):
    image_text_model(Path("model"), "clip")
    cli("extract", "backbone=frames", "backbone.model=model", "videos=videos", "export=rows")
    settings = ["backbone=features", "backbone.path=rows", "head=similarity", "head.same_space=true"]
    run(*filmed, *settings, "text.model=model")
    grounder = Grounder("runs", "cpu")
    values = np.random.default_rng(0).normal(0, 0.01, (7200, 16)) + np.eye(16)[0]
    values[5000:5012] = grounder.model.encoder.image_text.embed_texts(["a cup"]).numpy()
    whole = grounder.predict(None, "a cup", features=values, duration=7200)[0]
    assert whole.start - 15 < 5000 < 5012 < whole.end + 15
    found = grounder.ground(None, "a cup", features=values, duration=7200, window=60)
    assert found.moments[0][:2] == (5000, 5012)
    assert found.shown[0] <= 5000 < 5012 <= found.shown[1]
    assert len({moment[:2] for moment in found.moments}) == 5  # two windows find it, and it is listed once


def test_a_model_that_has_moved_is_named_and_another_refused(cli, run, predict, filmed):
    image_text_model(Path("model"), "clip")
    run(*filmed, "backbone=frames", "backbone.model=model", "head=similarity")
    asked = ["run=runs", "video=videos/v3.mp4", "query=a"]
    before = predict(*asked)
    Path("model").rename("moved")
    image_text_model(Path("model"), "clip", seed=1)
    assert "text model is not the one" in cli("predict", *asked, status=2).err
    assert "backbone model is not the one" in cli("predict", *asked, "text.model=moved", status=2).err
    assert predict(*asked, "text.model=moved", "backbone.model=moved") == before


def test_a_pretrained_backbones_features_are_exported_from_its_run(cli, run, filmed):
    [own] = run(*filmed, *PROTEGE.split(), "head=emb", *SMALL)
    cli("extract", "run=runs", "videos=videos", "export=protege.h5")
    [again] = run(*filmed, "backbone=features", "backbone.path=protege.h5", "head=emb", *SMALL, "out=again")
    assert predictions_of(again, "test") == predictions_of(own, "test")


def test_features_are_prepared_as_in_training_and_read_from_its_hdf5_file(run, predict, own):
    for name, columns in (("a", slice(0, 2)), ("b", slice(2, 4))):
        with h5py.File(f"{name}.h5", "w") as file:
            file.update({path.stem: 9 * np.load(path)[:, columns] for path in Path("f").iterdir()})
    [result] = run(*own.data[:4], "backbone.path=[a.h5,b.h5]", "backbone.unit_streams=true", *own.emb[5:])
    row = predictions_of(result, "test")[1]
    np.save("joined.npy", 9 * np.load("f/test1.npy"))
    for given in (["features=joined.npy"], ["features=[a.h5,b.h5]", "video=test1"]):
        reply = predict("run=runs", f"query={row['query']}", "duration=20", "top_k=10", *given)
        assert_same([list(moment.values()) for moment in reply["moments"]], row)
