"""The built-in plugins keep the promises that they declare to the harness."""

import inspect
import json
import re
from pathlib import Path

import head_cases as case
import pytest
import torch
from head_subjects import psvl_labels

from vtgbench.api import Choice, ExternalHead, Inputs, Query
from vtgbench.errors import NotFetched, UserError
from vtgbench.io.cache import dry_run
from vtgbench.nn.hub import model_folder
from vtgbench.plugins.heads.blind import Prior
from vtgbench.plugins.heads.psvl.supervision import PSEUDO_PREFIX, Pseudo
from vtgbench.plugins.text.glove import GloVe
from vtgbench.registry import Catalog

INPUTS = Inputs(case.VIDEO_DIM, case.TEXT_DIM, 64)
EXAMPLES = [Query(number, "v", sentence, ((1, 2 + number),)) for number, sentence in enumerate(case.SENTENCES)]
ATTENTION = {"width": 8, "heads": 2}
HEADS = {
    "2d-tan": {"width": 8, "clips": 8, "rows": 16, "layers": 1, "kernel": 3},
    "cnm": ATTENTION | {"layers": 1, "rows": 16, "word_list": Path("words.txt")},
    "cpl": ATTENTION | {"layers": 1, "rows": 32, "vote": True},
    "emb": ATTENTION,
    "gprank": ATTENTION,
    "moment-detr": ATTENTION,
    "predict-all": {},
    "prior": {"steps": 10},
    "psvl": {"width": 8, "labels": Path("labels.json"), "pseudo": Pseudo(detections=Path("seen.csv"))},
    "vslnet": ATTENTION | {"letter_width": 4},
}
DECODING = {
    "cpl": {"vote": False, "voters": "all"},
    "gprank": {"lambda_": 0.9, "fused_decoding": False},
    "moment-detr": {"snap_seconds": 2.0},
    "psvl": {"reductions": Path("reductions.json")},
}


def build(name, **changes):
    return Catalog().load("head", name)(INPUTS, **HEADS[name] | changes)


def trained(name, **changes):
    """One step of gradient descent from a fixed seed."""
    torch.manual_seed(0)
    head = build(name, **changes)
    head.fit(EXAMPLES, {"v": 10})
    for phase in head.phases():
        loss = phase.loss(case.annotated(head), case.target())
        (sum(loss.values()) if isinstance(loss, dict) else loss).backward()
        torch.optim.SGD(phase.parameters, lr=0.1).step()
    return head.eval()


@torch.no_grad()
def answers(head):
    prediction = head.predict(case.annotated(head))
    return prediction.spans.tolist(), prediction.scores.tolist(), [head.rewrite(text) for text in case.SENTENCES]


@pytest.mark.parametrize(("name", "setting"), [(name, key) for name, values in DECODING.items() for key in values])
def test_a_decoding_setting_changes_predictions_and_no_weight(name, setting):
    Path("reductions.json").write_text(json.dumps([{"sentence": "sits down", "tokens": ["rest"]}]))
    usual, after_usual = trained(name), torch.get_rng_state()
    changed = trained(name, **{setting: DECODING[name][setting]})
    assert torch.get_rng_state().equal(after_usual)
    torch.testing.assert_close(changed.state_dict(), usual.state_dict(), rtol=0, atol=0)
    assert changed.rewrite(PSEUDO_PREFIX + "sits down") == usual.rewrite(PSEUDO_PREFIX + "sits down")
    assert answers(changed) != answers(usual)


def test_every_decoding_setting_is_tested_and_is_an_argument():
    catalog = Catalog()
    for name in catalog.names("head"):
        kind = catalog.load("head", name)
        assert set(kind.decoding_settings) == set(DECODING.get(name, ()))
        assert set(kind.decoding_settings) <= set(inspect.signature(kind).parameters)


@pytest.mark.parametrize("name", HEADS)
def test_a_head_predicts_from_its_state_dict_without_the_files_of_training(name):
    Path("words.txt").write_text("\n".join(case.WORDS))
    Path("labels.json").write_text(json.dumps(psvl_labels()))
    head = trained(name)
    Path("words.txt").unlink()
    Path("labels.json").unlink()
    restored = build(name).eval()
    restored.load_state_dict(head.state_dict())
    assert answers(restored) == answers(head)


def test_only_those_who_say_so_keep_their_fit_in_the_state_dict():
    catalog = Catalog()
    assert all(catalog.load(kind, name).fit_in_state_dict for kind in ("head", "text") for name in catalog.names(kind))
    assert type("Same", (Prior,), {}).fit_in_state_dict
    assert not type("Refitted", (Prior,), {"fit": lambda *_: None}).fit_in_state_dict


def test_a_trained_head_names_its_paper_and_explains_its_settings():
    for name in HEADS.keys() - {"predict-all", "prior"}:
        kind = type(build(name))
        assert re.search(r'"[^"]+",\s+(\w+ et al\., \w+ 20\d\d|an anonymous)', kind.__doc__), name
        settings = [each.removesuffix("_") for each in inspect.getfullargspec(kind.__init__).kwonlyargs]
        assert [each for each in settings if each not in kind.__init__.__doc__] == []


def test_heads_that_resample_a_video_say_to_how_many_rows():
    assert {name: rows for name in HEADS if (rows := build(name).pooled_rows)} == {"2d-tan": 8, "cnm": 16, "cpl": 32}
    assert type("Capped", (ExternalHead,), {"max_rows": 75})(INPUTS).pooled_rows == 75


def test_a_dry_run_fetches_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    Path("v.txt").write_text("a 1 2\ndoor 3 4\n")
    catalog = Catalog()
    with dry_run():
        for kind, name in [("text", "roberta"), ("text", "tower"), ("backbone", "frames"), ("backbone", "swin-t")]:
            with pytest.raises(NotFetched, match="The run will download"):
                catalog.build(Choice(kind, name)).check()
        with pytest.raises(NotFetched, match="will generate 4 videos"):
            catalog.build(Choice("data", "shapes", {"train_videos": 1, "test_videos": 1})).prepare_videos()
        with pytest.raises(UserError, match="is not a folder"):
            model_folder("no/such/folder")
        glove = GloVe(vectors=Path("v.txt"))
        glove.load()
        assert glove.tokenize(["a door"])["ids"][0].tolist() == [2, 3]
    assert [path.name for path in tmp_path.iterdir()] == ["v.txt"]


def test_a_dry_run_finds_a_model_that_is_already_fetched(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    repository = tmp_path / "hub" / "models--lab--model"
    snapshot = repository / "snapshots" / ("0" * 40)
    for file in (repository / "refs" / "main", snapshot / "config.json", snapshot / "model.safetensors"):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(snapshot.name)
    with dry_run():
        assert model_folder("lab/model") == snapshot
