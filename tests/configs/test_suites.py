"""Suites, dry runs and the Python functions."""

import json
from pathlib import Path

import pytest
import torch
from helpers import folder_of

import vtgbench
from vtgbench.api import UserError
from vtgbench.configs.grid import expand_grids
from vtgbench.configs.settings import Settings
from vtgbench.configs.sources import read_layers
from vtgbench.configs.suites import grids_of
from vtgbench.registry import Catalog

STUDY = """
backbone: pixels
data: shapes
train.epochs: 7
grids:
  main:
    head: [emb, vslnet]
    seed: [0, 1]
    exclude:
      - {head: vslnet, seed: 1}
  widths:
    head: emb
    variants:
      as it is: {}
      v0.5: {head.width: [16, 32], train.epochs: 2}
"""


def cells(*arguments):
    return expand_grids(grids_of(*read_layers(arguments)), Catalog(), Settings)


def shown(*arguments):
    return [tuple(c.values[key] for key in ("head", "seed", "variant", "train.epochs")) for c in cells(*arguments)]


@pytest.mark.parametrize("study", ["study.yaml", "suite=study.yaml"])
def test_grids_variants_and_exclusions(study):
    Path("study.yaml").write_text(STUDY)
    narrow = [("emb", 0, "v0.5", 2)] * 2
    assert shown(study) == [("emb", 0, None, 7), ("emb", 1, None, 7), ("vslnet", 0, None, 7), *narrow]
    assert shown(study, "grid=widths", "train.epochs=3") == [("emb", 0, None, 3), *narrow]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{head: vslnet,", "{haed: vslnet,", "line 10: An exclusion names haed"),
        ("head.width", "head.widht", "Did you mean 'head.width'"),
        ("as it is: {}", "as it is: yes", "should hold settings"),
        ("main:", "mian:", "no grid 'main'"),
    ],
)
def test_a_slip_in_a_suite_is_named(old, new, message):
    Path("study.yaml").write_text(STUDY.replace(old, new))
    with pytest.raises(UserError, match=message):
        cells("study.yaml", "grid=main,widths")


def test_the_papers_suites_pre_train_on_narration_alone():
    for size, corpus in [("small=false", "howto100m"), ("small=true", "narration")]:
        pretrained = [cell.values for cell in cells("suite=protege", size) if cell.values["backbone"] == "protege"]
        assert {values["backbone.corpus"] for values in pretrained} == {corpus}
        assert {values["head"] for values in pretrained} == {"2d-tan", "cpl", "cnm", "psvl", "moment-detr"}
    [cell] = cells(
        "suite=protege", "grid=zero-shot", "data=charades-sta", "backbone=protege", "backbone.base=swin-t", "seed=0"
    )
    assert [cell.values[f"backbone.{key}"] for key in ("corpus", "width", "pretrain.batch_size")] == [
        "howto100m",
        768,
        2048,
    ]


def test_a_suite_takes_another_backbone():
    found = cells("suite=gprank", "grid=ablations", "backbone=features", "backbone.path=i3d.hdf5", "seed=0")
    assert [cell.values["backbone"] for cell in found] == ["features"] * 9


@pytest.mark.slow
@pytest.mark.parametrize("suite", ["protege grid=weak,zero-shot,tacos,qvhighlights", "gprank"])
def test_the_papers_suites_run_to_their_tables(run, suite):
    sizes = ["data.train_videos=8", "data.test_videos=2", "train.epochs=1", "head.width=16"]
    results = run(
        *f"suite={suite}".split(), "small=true", *sizes, *["backbone.pretrain.epochs=1"] * (suite != "gprank")
    )
    board = Path("runs/leaderboard.md").read_text()
    assert all(result["head"] in board and result["overrides"].get("variant", "") in board for result in results)
    assert {result["supervision"] for result in results if result["head"] in ("cpl", "cnm", "psvl")} <= {"weak", "none"}


def test_a_dry_run_says_what_is_cached_and_missing_and_trains_nothing(cli, run, tiny):
    settings = [*tiny.protege, *tiny.small, "head=emb", "train.epochs=1"]

    def preview(*more):
        return json.loads(cli("run", "--json", "--dry-run", *settings, *more).out)

    [cell] = preview()
    assert (cell["state"], cell["encoder"]["cached"], Path("runs").exists()) == ("to run", False, False)
    run(*settings)
    assert [(cell["state"], cell["encoder"]["cached"]) for cell in preview("seed=0,1")] == [
        ("finished", True),
        ("to run", True),
    ]
    (tiny.features / "train3.npy").unlink()
    text = cli("run", "--dry-run", *settings, "seed=0,1").out
    assert (text.count("train3"), "2 runs: 2 blocked" in text) == (1, True)


def test_python_gives_what_the_command_line_does(run, score, tiny):
    small = {"head": {"name": "emb", "width": 16, "heads": 2}, "features.min_rows": 1, "text": "learned", "text.dim": 8}
    results = vtgbench.run(
        small,
        data="charades-cg",
        backbone={"name": "features", "path": tiny.features},
        seed=range(2),
        train={"epochs": 1},
    )
    assert results == run(*tiny.data, *tiny.small, "head=emb", "train.epochs=1", "seed=0,1")
    assert vtgbench.load_results("runs") == results
    predictions = folder_of(results[0]) / "predictions" / "novel-word.jsonl"
    scored = vtgbench.score(data="charades-cg", split="novel-word", predictions=predictions)
    assert scored["mIoU"] == results[0]["metrics"]["novel-word"]["mIoU"]


def test_python_raises_for_failed_cells_and_keeps_the_rest(tiny, seen):
    torch.set_float32_matmul_precision("highest")
    torch.set_deterministic_debug_mode(0)
    with pytest.raises(vtgbench.SweepError, match="not finite") as raised:
        vtgbench.run(*tiny.data, head=["exploding", "naive"], train={"epochs": 1})
    assert [result["head"] for result in raised.value.results] == ["naive"]
    assert (torch.get_float32_matmul_precision(), torch.get_deterministic_debug_mode()) == ("highest", 0)
    with pytest.raises(UserError, match="Did you mean 'seed'"):
        vtgbench.run(*tiny.data, head="naive", sead=1)


def test_a_runs_settings_file_is_the_same_run(run, tiny):
    files = ["data=files", f"data.train={tiny.root}/train.json", f"data.test={tiny.root}/novel_word.json"]
    [result] = run(*files, *tiny.data[1:], *tiny.small, "head=emb", "train.epochs=1")
    assert run(folder_of(result) / "settings.yaml") == [result]
