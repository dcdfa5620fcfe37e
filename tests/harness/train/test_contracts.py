"""What the harness gives to, and keeps from, each kind of head."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import SITE, folder_of, install, predictions_of, same_weights


def test_a_naive_head_just_works_and_is_told_the_epoch(run, tiny, seen):
    [result] = run(*tiny.data, "head=naive", "train.epochs=4", "train.lr=0.01")
    losses = [epoch["losses"]["loss"] for epoch in result["training"]["epochs"]]
    assert losses[-1] < losses[0]
    assert sorted(set(seen["epochs"])) == [(0, 0), (1, 0.25), (2, 0.5), (3, 0.75)]
    assert result["provenance"]["plugins"]["head"] == "toy-plugins 1.0"


def test_each_phase_updates_only_its_own_parameters(run, tiny, seen):
    [result] = run(*tiny.data, "head=twophase", "train.epochs=1")
    assert list(result["training"]["epochs"][0]["losses"]) == ["trunk loss", "mask loss"]
    (trunk0, span0), (trunk1, span1), (trunk2, span2) = seen["weights"][:3]
    assert (trunk0.equal(trunk1), span0.equal(span1)) == (False, True)
    assert (trunk1.equal(trunk2), span1.equal(span2)) == (True, False)


def test_a_weak_head_gets_no_timestamps_and_its_last_checkpoint(run, tiny, seen):
    [before] = run(*tiny.data, "head=twophase", "train.epochs=2")
    assert {target.windows for target in seen["targets"]} == {None}
    assert {query.windows for query in seen["examples"]} == {()}
    assert (before["training"]["videos"], before["training"]["selected_on"]) == (30, None)
    tiny.write("train", {name: record | {"timestamps": [[9, 2]] * 2} for name, record in tiny.read("train").items()})
    assert same_weights(before, run(*tiny.data, "head=twophase", "train.epochs=2", "baseline=none")[0])


def test_a_zero_shot_head_gets_no_sentences_and_rewrites_test_queries(run, tiny, seen):
    [before] = run(*tiny.data, "head=selftaught", "train.epochs=2")
    assert [(len(corpus.videos), corpus.queries) for corpus in seen["corpus"]] == [(30, ())]
    assert {batch.text.words.shape[1] for batch in seen["predict"]} == {2}
    assert before["supervision"] == "none"
    tiny.write("train", {name: record | {"sentences": ["x", "y"]} for name, record in tiny.read("train").items()})
    assert same_weights(before, run(*tiny.data, "head=selftaught", "train.epochs=2")[0])


def test_several_windows_and_saliency_go_in_and_come_out(run, seen):
    Path("rows").mkdir()
    for seed, name in enumerate(f"{split}{number}" for split in ("train", "test") for number in range(4)):
        np.save(f"rows/{name}.npy", np.random.default_rng(seed).normal(size=(8, 3)))
    settings = ["data=rated", "backbone=features", "backbone.path=rows", "head=setpredictor", "train.select=last"]
    plain, suppressed = run(*settings, "train.epochs=1", "predict.nms=none,0.5")
    target = seen["targets"][0]
    assert sorted(target.window_mask.sum(1).tolist()) == [1, 1, 2, 2]
    assert target.windows[target.window_mask[:, 1]].tolist() == [[[0, 0.25], [0.5, 1]]] * 2
    assert target.saliency.equal(torch.tensor([3.0, 3, 0, 0, 1, 1, 0, 0]).expand(4, -1))
    first = predictions_of(plain, "test")[0]
    assert first["pred_relevant_windows"] == [[0, 4, 0.9], [0, 3.6, 0.8], [4, 8, 0.7]]
    assert first["pred_saliency_scores"] == [1 / 8, 3 / 8, 5 / 8, 7 / 8]
    assert predictions_of(suppressed, "test")[0]["pred_relevant_windows"] == [[0, 4, 0.9], [4, 8, 0.7]]


def test_a_loss_that_is_not_finite_fails_its_run_and_no_other(cli, tiny, seen):
    error = cli("run", *tiny.data, "head=exploding,naive", "train.epochs=1", status=1).err
    assert "The loss is not finite in epoch 1 (broken)" in error
    assert [path.parent.name.split("_")[1] for path in Path("runs").rglob("result.json")] == ["naive"]


def test_a_plugin_that_cannot_be_imported_is_named(cli, tiny, seen):
    error = cli("run", *tiny.data, "head=unimportable", status=2).err
    assert "toy-plugins" in error
    assert "no_such_module" in error


def test_a_broken_package_takes_no_other_down(cli, seen, monkeypatch):
    install(monkeypatch, "broken", "raise ImportError('no luck')")
    listed = cli("list")
    assert "broken" in listed.err
    assert "naive" in listed.out


def test_a_name_clash_names_both_owners(cli, tiny, seen, monkeypatch):
    install(monkeypatch, "rival", (SITE / "toy_hook.py").read_text())
    assert "rival and toy-plugins both offer head=naive" in cli("run", *tiny.data, "head=naive", status=2).err


@pytest.mark.parametrize("name", ["random", "os.system"])
def test_only_registered_names_are_plugins(cli, tiny, name):
    assert f"Unknown head '{name}'" in cli("run", *tiny.data, f"head={name}", status=2).err


def test_editing_a_plugin_gives_a_new_run(run, tiny, monkeypatch):
    code = """
import torch
from vtgbench.api import Head, Prediction, Registration, hookimpl

class Guess(Head):
    uses_video = uses_text = False
    def predict(self, batch):
        size = len(batch.duration)
        return Prediction(torch.tensor([0, END]).expand(size, 1, 2), torch.ones(size, 1))

@hookimpl
def vtgbench_plugins():
    return [Registration("head", "guess", "edited:Guess")]
"""
    results = []
    for end in ("0.5", "0.25"):
        install(monkeypatch, "edited", code.replace("END", end))
        results += run("data=charades-cg", "head=guess")
    assert folder_of(results[0]) != folder_of(results[1])
    first, second = (predictions_of(result)[0]["pred_relevant_windows"][0][1] for result in results)
    assert first == 2 * second
