"""`vtgbench evaluate`, and a run's folder as a model of its own."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import SMALL_PROTEGE, folder_of, predictions_of, small

import vtgbench
from vtgbench.harness.evaluate import evaluation
from vtgbench.harness.evaluate.predictor import HeadPredictor
from vtgbench.harness.train.trainer import Trainer

PROTEGE = [*SMALL_PROTEGE, "backbone.base=features", "backbone.base.path=f"]


@pytest.fixture
def evaluate(cli):
    return lambda *settings: json.loads(cli("evaluate", "--json", "device=cpu", *settings).out)


def test_a_copied_folder_gives_its_figures_without_the_cache(run, evaluate, own, monkeypatch):
    [trained] = run(*own.data[:3], *PROTEGE, *small("gprank"), "train.epochs=2")
    expected = predictions_of(trained, "test")
    shutil.copytree(folder_of(trained), "model", ignore=shutil.ignore_patterns("predictions", "result.json"))
    for folder in ("runs", "cache"):
        shutil.rmtree(folder)
    monkeypatch.delattr(Trainer, "fit")
    [again] = evaluate("run=model")
    assert (again["metrics"], again["baseline"], again["control"]) == (trained["metrics"], trained["baseline"], None)
    assert again["digests"] == trained["digests"]
    assert list(map(json.loads, Path(again["folder"], "predictions/test.jsonl").read_text().splitlines())) == expected
    values = np.load("f/test0.npy")
    shutil.rmtree("f")
    found = vtgbench.load("model", "cpu").predict(None, expected[0]["query"], features=values, duration=20, top_k=10)
    np.testing.assert_allclose(found, expected[0]["pred_relevant_windows"], atol=2e-4)


def test_other_data_is_marked_and_seen_videos_are_refused_or_left_out(cli, run, evaluate, own):
    [trained] = run(*own.emb)
    held_out = json.loads((folder_of(trained) / "predictions/validation.jsonl").read_text().splitlines()[0])["vid"]
    own.write("mine", ["new0", "new1", "copy"])
    own.write("mine", ["new0", "new1", "copy", held_out], features=False)
    shutil.copy(
        next(path for path in sorted(Path("f").glob("train*")) if path.stem in trained_videos(trained, own)),
        "f/copy.npy",
    )
    asked = ["run=runs", "data=files", "data.test=mine.csv"]
    error = cli("evaluate", *asked, status=2).err
    assert ("trained on 1 of the 4 videos" in error, "selected on 1 of the 4 videos" in error) == (True, True)
    [result] = evaluate(*asked, "data.overlap=skip")
    assert (result["splits"]["test"]["queries"], result["splits"]["test"]["published"]) == (2, 4)
    assert (result["trained_on"]["label"], result["trained_on"]["same_data"]) == ("files (train.csv)", False)
    assert "trained on files (train.csv)" in Path("runs/leaderboard.md").read_text().partition("## files (mine.csv)")[2]
    assert vtgbench.evaluate(
        "runs", data="files", **{"data.test": "mine.csv", "data.overlap": "skip"}, device="cpu"
    ) == [result]
    assert "was trained on" in cli("evaluate", "run=runs", "split=train", status=2).err


def trained_videos(result, own):
    lines = (folder_of(result) / "predictions/validation.jsonl").read_text().splitlines()
    return {f"train{number}" for number in range(20)} - {json.loads(line)["vid"] for line in lines}


def test_videos_that_the_encoder_saw_are_refused(cli, run, own):
    own.write("extra", ["extra0", "extra1"])
    corpus = ["backbone.corpus=files", "backbone.corpus.train=extra.csv"]
    run(*own.data[:3], *PROTEGE, *corpus, *small("emb"), "train.epochs=1")
    assert "was pre-trained on 2 of the 2" in cli("evaluate", "run=runs", "data.test=extra.csv", status=2).err


def test_a_head_that_learns_nothing_has_seen_nothing(run, evaluate, own):
    run(*own.data[:3], "head=predict-all")
    assert evaluate("run=runs", "split=train")[0]["metrics"]["train"]["mIoU"] == 25


def test_an_allowed_overlap_is_not_allowed_for_other_data(cli, run, own):
    run(*own.emb, "data.overlap=allow")
    assert "was trained on" in cli("evaluate", "run=runs", "data.test=train.csv", status=2).err


def test_decoding_settings_and_names_never_train_again(run, evaluate, own, monkeypatch):
    settings = [*own.data, *small("gprank"), "train.epochs=1"]
    [first] = run(*settings, "head.lambda=1")
    monkeypatch.delattr(Trainer, "fit")
    swept = run(*settings, "head.lambda=0,1", "predict.top_k=3,10")
    assert {result["digests"]["run"] for result in swept} == {first["digests"]["run"]}
    assert (swept[3], len({result["digests"]["variant"] for result in swept})) == (first, 4)
    spans = [Path(result["folder"], "predictions/test.jsonl").read_text() for result in swept]
    assert len(set(spans)) == 4
    [fresh] = evaluate(f"run={first['folder']}", "head.lambda=0", "out=fresh")
    assert Path(fresh["folder"], "predictions/test.jsonl").read_text() == spans[1]
    assert evaluate(f"run={swept[0]['folder']}") == [swept[0]]

    monkeypatch.delattr(HeadPredictor, "predict")
    [named] = run(*settings, "head.lambda=1", "backbone.label=I3D", "variant=mine")
    assert (named["folder"], named["labels"]["backbone"]) == (first["folder"], "features (I3D)")
    assert "mine" in Path("runs/leaderboard.md").read_text()


def test_what_needs_training_is_refused(cli, run, own):
    run(*own.emb)
    for change in ("head.width=16", "train.lr=1", "features.scale=l2", "seed=3", "head=gprank", "text=roberta"):
        assert "cannot change without training" in cli("evaluate", "run=runs", change, status=2).err


def test_other_features_are_refused_and_moved_ones_taken(cli, run, evaluate, own):
    [trained] = run(*own.emb)
    Path("f").rename("moved")
    assert "features f are missing" in cli("evaluate", "run=runs", status=2).err
    assert evaluate("run=runs", "backbone.path=moved", "out=again")[0]["metrics"] == trained["metrics"]
    for path in Path("moved").iterdir():
        np.save(path, np.load(path)[:, ::-1])
    assert "are not those that" in cli("evaluate", "run=runs", "backbone.path=moved", status=2).err


def test_another_encoder_is_refused(cli, run, own):
    first, second = run(*own.data[:3], *PROTEGE, *small("emb"), "train.epochs=1", "backbone.seed=0,1")
    shutil.copy(folder_of(second) / "encoder.safetensors", "other")
    Path("other").replace(folder_of(first) / "encoder.safetensors")
    assert "is not the encoder" in cli("evaluate", f"run={folder_of(first)}", "out=again", status=2).err


def test_all_that_is_missing_is_named_at_once(cli, run, own):
    Path("v.txt").write_text("a 1 2\nlight 3 4\nis 5 6\non 7 8\n")
    run(*own.data, *small("emb", text=["text=glove", "text.vectors=v.txt"]), "train.epochs=1")
    for path in ("v.txt", "test.csv"):
        Path(path).unlink()
    shutil.rmtree("f")
    error = cli("evaluate", "run=runs", status=2).err
    assert [name in error for name in ("v.txt", "test.csv", "features f")] == [True] * 3


def test_an_interrupted_evaluation_resumes(cli, run, evaluate, own, monkeypatch):
    [whole] = run(*own.emb)
    monkeypatch.setattr(evaluation, "PART_QUERIES", 2)
    asked, predict = [], HeadPredictor.predict

    def interrupted(self, split):
        asked.append(split.queries[0].id)
        if len(asked) == 2:
            raise KeyboardInterrupt
        return predict(self, split)

    monkeypatch.setattr(HeadPredictor, "predict", interrupted)
    cli("evaluate", "run=runs", "out=again", "baseline=none", status=130)
    [resumed] = evaluate("run=runs", "out=again", "baseline=none")
    assert (asked, resumed["metrics"]) == ([0, 2, 2, 4], whole["metrics"])
    assert not list(Path("again").rglob(".parts*"))


def test_a_model_loads_from_the_hub(run, own, monkeypatch):
    [trained] = run(*own.emb)
    repository = Path("hub/models--lab--model").absolute()
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text("c" * 40)
    shutil.copytree(folder_of(trained), repository / "snapshots" / ("c" * 40))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(repository.parent))
    stored = predictions_of(trained, "test")[0]
    [best] = vtgbench.load("lab/model", "cpu").predict("test0", stored["query"], features="f", duration=20, top_k=1)
    assert best == pytest.approx(stored["pred_relevant_windows"][0], abs=2e-4)
    with pytest.raises(vtgbench.api.UserError, match=r"cannot be fetched from huggingface\.co"):
        vtgbench.load("lab/absent")


def test_files_follow_the_umask(run, own):
    before = os.umask(0o002)
    try:
        run(*own.data[:3], *PROTEGE, *small("emb"), "train.epochs=1")
    finally:
        os.umask(before)
    files = [path for folder in ("runs", "cache") for path in Path(folder).rglob("*") if path.is_file()]
    assert {path.name: oct(path.stat().st_mode) for path in files if path.stat().st_mode & 0o777 != 0o664} == {}


@pytest.mark.parametrize("data", ["data=shapes backbone=pixels", "data=tacos backbone=swin-t", None])
def test_a_dry_run_writes_nothing(cli, own, data):
    settings = [*data.split(), "head=gprank"] if data else [*own.data[:3], *PROTEGE, *small("emb")]
    before = sorted(Path().rglob("*"))
    [run] = json.loads(cli("run", "--json", "--dry-run", *settings).out)
    assert (run["state"], bool(run["pending"]), sorted(Path().rglob("*"))) == ("to run", bool(data), before)


def test_models_in_folders_of_one_name_keep_their_own_figures(run, evaluate, own):
    for result in run(*own.emb, "seed=0,1"):
        copy = shutil.copytree(folder_of(result), f"{result['seed']}/model")
        [again] = evaluate(f"run={copy}", "out=both")
        assert (again["seed"], again["metrics"]) == (result["seed"], result["metrics"])
        assert evaluate(f"run={again['folder']}", "out=both") == [again]


def test_the_settings_of_pretraining_and_text_cannot_change(cli, run, own):
    run(*own.data[:3], *PROTEGE, *small("emb"), "train.epochs=1")
    for change in ("backbone.weights=other", "backbone.pretrain.epochs=50", "backbone.seed=7", "text.dim=99"):
        assert "cannot change without training" in cli("evaluate", "run=runs", change, status=2).err


def test_evaluating_a_copy_of_the_features_leaves_the_run_usable(run, evaluate, own):
    [trained] = run(*own.emb)
    shutil.copytree("f", "copy")
    evaluate("run=runs", "backbone.path=copy")
    shutil.rmtree("copy")
    Path("train.csv").unlink()
    assert evaluate("run=runs", "out=again")[0]["metrics"] == trained["metrics"]


def test_only_a_model_of_the_published_files_is_excused_its_benchmarks_overlap(cli, run, tiny, monkeypatch):
    shutil.copytree(tiny.root, "mine")
    Path("mine/train.json").write_text(json.dumps(tiny.read("train") | tiny.read("novel_word")))
    Path("mine/novel_word.json").write_text(json.dumps(tiny.read("novel_composition")))
    monkeypatch.setattr("vtgbench.harness.data.loading.is_as_published", lambda _, path: "mine" not in path.parts)
    run("data=charades-cg", "data.root=mine", "head=prior", "train.select=last")
    assert "was trained on 2" in cli("evaluate", "run=runs", f"data.root={tiny.root}", status=2).err


def test_a_model_that_was_selected_on_test_evaluates_on_it(run, evaluate, own):
    [trained] = run(*own.emb, "train.select=test", "data.overlap=skip")
    assert evaluate("run=runs", "out=again")[0]["metrics"] == trained["metrics"]


def test_predict_refuses_a_file_of_other_features(cli, run, own):
    run(*own.emb)
    for path in Path("f").iterdir():
        np.save(path, np.load(path)[:, ::-1])
    asked = ["predict", "run=runs", "features=f", "video=test0", "duration=20", "query=a"]
    assert "are not those that" in cli(*asked, status=2).err
