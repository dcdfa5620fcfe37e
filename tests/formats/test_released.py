"""What the first release stored keeps opening. fixtures/released/README.md describes the files."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import FIXTURES

RECORDED = json.loads((FIXTURES / "released/recorded.json").read_text())
RUNS = RECORDED["runs"]
FILMED = ["data=files", "data.train=filmed-train.csv", "data.test=filmed-test.csv"]
SMALL = ["head=emb", "head.width=8", "head.heads=2", "text=learned", "text.dim=8", "train.epochs=1"]


@pytest.fixture(autouse=True)
def project(isolated, own_modules, tmp_path):
    """Fills the working directory, in which `cache` is the cache."""
    shutil.copytree(FIXTURES / "released/project", tmp_path, dirs_exist_ok=True)


def stamps(folder, pattern="*"):
    """Return what tells whether the files below a folder have been written again."""
    files = [path for path in Path(folder).rglob(pattern) if path.is_file()]
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}


def test_every_result_is_reported_with_its_numbers(cli):
    before = stamps("runs/files")
    report = cli("report", "runs", "--json")
    rows = [row for board in json.loads(report.out)["boards"] for row in board["rows"]]
    reported = [(row["head"], row["metrics"]["test"]["mIoU"]["mean"]) for row in rows]
    for run in RUNS.values():
        head = Path(run["folder"]).name.split("_")[-3]
        assert (head, run["metrics"]["mIoU"]) in reported
    assert [(row["head"], row["metrics"]["test"]["mIoU"]["mean"]) for row in rows if row["imported"]] == [
        ("Elsewhere (imported)", RECORDED["imported"]["metrics"]["mIoU"])
    ]
    assert [row["supervision"] for row in rows if row["head"] == "cpl"] == ["weak"]
    assert stamps("runs/files") == before


def test_a_rescored_result_is_reported_under_its_own_scorer(cli):
    boards = json.loads(cli("report", "runs", "--json").out)["boards"]
    [strict] = [board for board in boards if board["scorer"]["strict"]]
    [row] = [row for row in strict["rows"] if row["head"] == "emb"]
    for metric in ("R1@0.3", "R1@0.5", "mIoU"):
        assert row["metrics"]["test"][metric]["mean"] == RECORDED["rescored"]["metrics"][metric]


def test_a_failed_run_is_reported(cli):
    cli("report", "runs")
    assert "The loss is not finite in epoch 1" in Path("runs/leaderboard.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", RUNS)
def test_a_finished_run_predicts_what_it_did(cli, name):
    run = RUNS[name]
    answer = json.loads(cli("predict", "--json", f"run={run['folder']}", "device=cpu", *run["predict"]).out)
    assert answer["moments"] == [pytest.approx(moment, abs=1e-3) for moment in run["moments"]]


def test_the_interrupted_run_finishes_from_its_settings(run):
    interrupted = RECORDED["interrupted"]
    [result] = run(f"{interrupted['folder']}/settings.yaml")
    expected = [
        pytest.approx(epoch["losses"], rel=1e-3) for epoch in interrupted["uninterrupted"]["training"]["epochs"]
    ]
    assert [epoch["losses"] for epoch in result["training"]["epochs"]] == expected


def test_the_encoder_file_serves_a_new_run(cli):
    shutil.rmtree("cache")
    data = ["data=files", "data.train=train.csv", "data.test=test.csv"]
    backbone = ["backbone=protege", "backbone.base=features", "backbone.base.path=features"]
    done = cli(
        "run", "--json", "device=cpu", *data, *backbone, f"backbone.weights={RECORDED['encoder']['file']}", *SMALL
    )
    assert json.loads(done.out)[0]["pretraining"]["digest"] == RECORDED["encoder"]["digest"]
    assert "Pre-training" not in done.err


@pytest.mark.parametrize("export", ["exports/pixels.hdf5", "exports/pixels"])
def test_an_export_trains_like_the_backbone_that_made_it(run, export):
    before = stamps("exports")
    [direct] = run(*FILMED, "backbone=pixels", *SMALL, "train.select=last")
    [exported] = run(*FILMED, "backbone=features", f"backbone.path={export}", *SMALL, "train.select=last")
    assert exported["training"]["epochs"][0]["losses"] == pytest.approx(direct["training"]["epochs"][0]["losses"])
    assert stamps("exports") == before


@pytest.mark.parametrize("export", ["exports/pixels.hdf5", "exports/pixels"])
def test_an_export_is_added_to_by_the_same_backbone(cli, export):
    Path("more").mkdir()
    shutil.copy("videos/film0.mp4", "more/new.mp4")
    cli("extract", "backbone=pixels", "videos=more", f"export={export}", "device=cpu")
    if Path(export).is_dir():
        arrays = {path.stem: np.load(path) for path in Path(export).glob("*.npy")}
    else:
        with h5py.File(export) as file:
            arrays = {name: file[name][()] for name in ("film0", "new")}
    np.testing.assert_array_equal(arrays["new"], arrays["film0"])


@pytest.mark.parametrize("backbone", [["backbone=pixels"], ["--plugin", "thumbs.py", "backbone=thumbs"]])
def test_cached_features_are_not_extracted_again(cli, backbone):
    before = stamps("cache/features", "*.safetensors")
    found = json.loads(cli("extract", "--json", *backbone, "videos=videos", "device=cpu").out)
    assert (found["videos"], found["extracted"]) == (8, 0)
    assert stamps("cache/features", "*.safetensors") == before


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_finished_run_evaluates_to_its_figures(cli, name):
    plugin = [argument for argument in RUNS[name]["predict"] if "=" not in argument]
    [result] = json.loads(cli("evaluate", "--json", f"run={RUNS[name]['folder']}", "device=cpu", *plugin).out)
    assert "evaluations" in result["folder"]
    assert result["metrics"]["test"]["mIoU"] == pytest.approx(RUNS[name]["metrics"]["mIoU"], abs=0.01)


def test_its_training_videos_are_recalled_from_the_annotations(cli):
    asked = ["evaluate", f"run={RUNS['emb']['folder']}", "data=files", "data.test=seen.csv"]
    shutil.copy("train.csv", "seen.csv")
    assert "was trained on" in cli(*asked, status=2).err
    Path("train.csv").unlink()
    assert "does not list its training videos" in cli(*asked, status=2).err


def test_a_run_takes_its_encoder_from_the_cache_once(cli):
    run = next(run for run in RUNS.values() if "gprank" in run["folder"])
    asked = ["predict", f"run={run['folder']}", "device=cpu", *run["predict"]]
    before = cli(*asked).out
    shutil.rmtree("cache")
    assert cli(*asked).out == before


def test_the_interrupted_run_resumes_and_is_no_seed_of_new_runs(cli, run):
    file = f"{RECORDED['interrupted']['folder']}/settings.yaml"
    [other] = run(file, "seed=7")
    done = cli("run", "--json", "device=cpu", file)
    assert ("resuming after epoch 1" in done.err, "epoch 1/3" in done.err) == (True, False)
    assert json.loads(done.out)[0]["digests"]["variant"] != other["digests"]["variant"]


def test_a_checkpoint_of_other_data_is_not_resumed(cli):
    for path in Path("features").iterdir():
        np.save(path, np.load(path)[::-1])
    assert "epoch 1/3" in cli("run", "device=cpu", f"{RECORDED['interrupted']['folder']}/settings.yaml").err
