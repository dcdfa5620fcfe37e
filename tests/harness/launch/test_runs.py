"""Run folders, resuming, and the protocol."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import folder_of, predictions_of, same_weights, weights_of

from vtgbench.harness.train.trainer import Trainer


@pytest.fixture
def emb(tiny):
    return [*tiny.data, *tiny.small, "head=emb"]


def start(*settings):
    command = [sys.executable, "-m", "vtgbench", "run", "--json", "device=cpu", *settings]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def kill_at_checkpoint(process, folder):
    deadline = time.monotonic() + 300
    while not list(Path(folder).rglob("checkpoint.pt")):
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.005)
    process.kill()
    process.communicate()
    assert process.returncode == -signal.SIGKILL


@pytest.mark.slow
def test_a_run_killed_in_pretraining_and_in_training_resumes_to_the_same_bits(
    cli, run, tiny, tiny_roberta, monkeypatch
):
    settings = [setting for setting in tiny.protege if not setting.startswith(("backbone.text", "backbone.pretrain"))]
    settings += [f"backbone.text.model={tiny_roberta}", "backbone.pretrain.epochs=30", "train.epochs=8"]
    settings += ["head=gprank", "head.width=16", f"text.model={tiny_roberta}"]
    kill_at_checkpoint(start(*settings), "cache")
    assert not list(Path("cache").rglob("model.safetensors"))
    kill_at_checkpoint(start(*settings), "runs")
    assert not list(Path("runs").rglob("result.json"))
    [resumed] = run(*settings)
    assert (folder_of(resumed) / "log.txt").read_text().count("resuming after epoch") == 2

    monkeypatch.setenv("VTGBENCH_CACHE", "other-cache")
    [whole] = run(*settings, "out=whole")
    assert same_weights(resumed, whole)
    assert predictions_of(resumed) == predictions_of(whole)
    assert resumed["training"]["epochs"] == whole["training"]["epochs"]


@pytest.mark.slow
def test_two_processes_on_one_run_train_it_once(emb):
    processes = [start(*emb, "train.epochs=3") for _ in range(2)]
    (first, _), (second, _) = (process.communicate() for process in processes)
    assert json.loads(first) == json.loads(second)
    assert (folder_of(json.loads(first)[0]) / "log.txt").read_text().count("epoch 1/3") == 1


def test_a_finished_run_is_returned_and_rescored_but_never_trained_or_overwritten(run, emb, monkeypatch):
    [first] = run(*emb, "train.epochs=1")
    files = {path: path.read_bytes() for path in folder_of(first).rglob("*") if path.is_file()}
    assert {"settings.yaml", "log.txt", "model.safetensors", "novel-word.jsonl"} < {path.name for path in files}
    monkeypatch.delattr(Trainer, "fit")
    assert run(*emb, "train.epochs=1", "predict.batch_size=3") == [first]
    [strict] = run(*emb, "train.epochs=1", "score.strict=true")
    assert (strict["digests"]["run"], strict["scorer"]["strict"]) == (first["digests"]["run"], True)
    assert files == {path: path.read_bytes() for path in files}
    assert Path("runs/leaderboard.md").read_text().count("## charades-cg\n") == 2


def test_a_runs_settings_file_names_the_same_run(cli, run, tiny):
    [first] = run(*tiny.protege, *tiny.small, "head=gprank", "train.epochs=1")
    assert json.loads(cli("run", "--json", folder_of(first) / "settings.yaml").out) == [first]


@pytest.mark.slow
def test_a_run_is_named_by_content_and_not_by_place(run, tiny, emb):
    def digest(*settings):
        return run(*settings, "train.epochs=1")[0]["digests"]["run"]

    original = digest(*emb)
    moved = shutil.copytree(tiny.features, "moved/planted")
    assert digest(*(setting.replace(str(tiny.features), str(moved)) for setting in emb)) == original
    np.save(tiny.features / "train3.npy", np.load(tiny.features / "train3.npy") + 1)
    new_features = digest(*emb)
    records = tiny.read("train")
    records["train3"]["sentences"][0] = "edited"
    tiny.write("train", records)
    assert len({original, new_features, digest(*emb), digest(*emb, "seed=1")}) == 4


@pytest.mark.slow
def test_nothing_is_fitted_on_test_data(run, tiny):
    settings = [*tiny.protege, *tiny.small, "head=gprank", "train.epochs=2"]
    [before] = run(*settings)
    records = tiny.read("test_trivial")
    for name, record in records.items():
        record |= {"sentences": ["brand new words"] * 2, "timestamps": [[0, 1], [1, 2]]}
        np.save(tiny.features / f"{name}.npy", 50 + np.load(tiny.features / f"{name}.npy"))
    tiny.write("test_trivial", records)
    shutil.rmtree("cache")
    [after] = run(*settings, "out=after")
    assert before["digests"]["run"] == after["digests"]["run"]
    assert before["metrics"] != after["metrics"]
    assert same_weights(before, after)


def test_statistics_come_from_the_training_videos_less_the_held_out_tenth(run, tiny, emb):
    from vtgbench.harness.data.protocol import divide
    from vtgbench.harness.data.splits import read_split
    from vtgbench.plugins.datasets.charades import CharadesCG

    division = divide([read_split(CharadesCG(), name) for name in CharadesCG.splits], "val")
    assert (len(division.train.videos), len(division.selection.videos)) == (27, 3)
    assert division.train.videos.keys().isdisjoint(division.selection.videos)
    rows = np.concatenate([np.load(tiny.features / f"{name}.npy") for name in division.train.videos])
    for result in run(*emb, "train.epochs=1", "seed=0,1"):
        np.testing.assert_allclose(weights_of(result)["scaler.mean"], rows.mean(0), rtol=1e-4)
        np.testing.assert_allclose(weights_of(result)["scaler.std"], rows.std(0), rtol=1e-4)


@pytest.mark.slow
def test_the_best_epoch_is_the_one_that_is_kept(run, emb):
    [result] = run(*emb, "train.epochs=8", "train.select=test", "train.lr=0.3", "train.schedule=constant")
    figures = [epoch["selection"]["mIoU"] for epoch in result["training"]["epochs"]]
    assert figures[-1] < max(figures) == result["metrics"]["test-trivial"]["mIoU"]
    assert result["training"]["selected_epoch"] == 1 + figures.index(max(figures))
    assert "train.select=test" in Path("runs/leaderboard.md").read_text()


def test_selecting_the_last_epoch_holds_nothing_out(run, emb):
    held, last = (result["training"] for result in run(*emb, "train.epochs=1", "train.select=val,last"))
    assert (held["queries"], held["selected_on"]["queries"]) == (54, 6)
    assert (last["queries"], last["selected_on"]) == (60, None)


def test_rows_without_extent_are_dropped_from_training_and_stay_in_test(run, tiny):
    for split, name in (("train", "train0"), ("novel_word", "novel_word0")):
        records = tiny.read(split)
        records[name]["timestamps"] = [[5, 3], [90, 95]]
        tiny.write(split, records)
    [result] = run("data=charades-cg", "head=prior", "train.select=last")
    assert (result["training"]["queries"], result["training"]["dropped"]) == (58, 2)
    assert result["metrics"]["novel-word"]["queries"] == 4


def test_skipping_videos_marks_the_subset_and_shows_an_empty_split(cli, run, tiny, emb):
    for name in ("test_trivial0", "novel_word0", "novel_word1"):
        (tiny.features / f"{name}.npy").unlink()
    error = cli("run", *emb, status=2).err
    assert "3 of the 41 videos" in error
    assert "data.missing=skip" in error
    settings = [*tiny.data, *tiny.small, "head=prior,emb", "train.epochs=1", "data.missing=skip", "score.bootstrap=0"]
    prior, emb = run(*settings)
    assert prior["splits"] == emb["splits"]
    assert prior["metrics"] == emb["baseline"]["metrics"]
    assert (emb["splits"]["test-trivial"]["queries"], emb["splits"]["test-trivial"]["published"]) == (10, 12)
    assert (emb["metrics"]["novel-word"]["queries"], emb["metrics"]["novel-word"]["mIoU"]) == (0, None)
    run("data=charades-cg", "head=predict-all")
    leaderboard = Path("runs/leaderboard.md").read_text()
    assert "a subset, 10 of 12 queries" in leaderboard
    assert "Empty: none of its 4 queries" in leaderboard
    assert leaderboard.count("## charades-cg\n") == 2


@pytest.mark.slow
def test_features_left_on_disk_give_the_same_run(run, emb, monkeypatch):
    [resident] = run(*emb, "train.epochs=2")
    [mapped] = run(*emb, "train.epochs=2", "memory_gb=0", "out=mapped")
    monkeypatch.setattr("vtgbench.harness.data.ragged.SPILL_BYTES", 500)
    [spilled] = run(*emb, "train.epochs=2", "out=spilled")
    assert same_weights(resident, mapped)
    assert same_weights(resident, spilled)


@pytest.mark.slow
def test_predictions_do_not_depend_on_the_batch(run, tiny):
    settings = [*tiny.data, *tiny.small, "head=gprank", "train.epochs=2"]
    one, many = (predictions_of(run(*settings, f"predict.batch_size={n}", f"out={n}")[0]) for n in (1, 64))
    windows = [[row["pred_relevant_windows"] for row in rows] for rows in (one, many)]
    np.testing.assert_allclose(*windows, atol=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["train.precision=bf16", "train.optimizer=sgd", "features.scale=l2"])
def test_other_ways_of_training_learn_too(run, tiny, setting):
    lr = "train.lr=0.05" if "sgd" in setting else "train.lr=0.005"
    [result] = run(*tiny.data, *tiny.small, "head=gprank", "train.epochs=5", lr, setting)
    first, *_, last = (sum(epoch["losses"].values()) for epoch in result["training"]["epochs"])
    assert last < first - 0.5


def test_the_prior_is_the_best_constant_guess(run, tiny):
    records = tiny.read("train")
    for record in records.values():
        record["timestamps"] = [[0.2 * record["duration"], 0.5 * record["duration"]]] * 2
    tiny.write("train", records)
    prior, everything = run("data=charades-cg", "head=prior,predict-all")
    duration = tiny.read("test_trivial")["test_trivial0"]["duration"]
    assert predictions_of(prior)[0]["pred_relevant_windows"][0] == pytest.approx([0.2 * duration, 0.5 * duration, 1])
    assert predictions_of(everything)[0]["pred_relevant_windows"] == [[0, duration, 1]]
