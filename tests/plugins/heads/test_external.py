"""`head=external`, on a stand-in repository."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import yaml
from helpers import SITE, folder_of, predictions_of

from vtgbench.api import RunError
from vtgbench.plugins.heads.external.process import run_command

GUESS = """
import json, sys
rows = [json.loads(line) for line in open(sys.argv[1])]
lines = [{"qid": row["qid"], "pred_relevant_windows": [[0, row["duration"] / 2]],
          "pred_saliency_scores": list(range(int(row["duration"] / 2)))} for row in rows]
open("out.jsonl", "w").write("\\n".join(map(json.dumps, lines)))
"""


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", "-C", "repo", *identity, *arguments], text=True).strip()


@pytest.fixture
def describe():
    shutil.copytree(SITE / "standin", "repo", ignore=shutil.ignore_patterns("__pycache__"))
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Start")

    def write(layout="cpl", file=None, **changes):
        script = ["$python", "$checkout/ground.py"]
        spec = {"name": f"stand-in {layout}", "checkout": "repo", "python": sys.executable, "layout": layout}
        spec["train"] = [*script, "train", layout, "$train", "$features", "model-$seed.json"]
        spec["predict"] = [*script, "predict", layout, "$test", "$features", "$checkpoint", "out.jsonl"]
        spec |= {"checkpoint": "$work/model-*.json", "predictions": "out.jsonl"} | changes
        path = Path(file or f"{layout}.yaml")
        path.write_text(yaml.safe_dump({key: value for key, value in spec.items() if value is not None}))
        return ["head=external", f"head.spec={path}"]

    return write


@pytest.fixture
def guesser(describe):
    """A codebase with one command, which answers the first half of each video."""
    Path("guess.py").write_text(GUESS)
    command = ["$python", "$here/guess.py", "$test"]
    return lambda **changes: [
        *describe("moment-detr", **{"train": command, "checkpoint": None, "predict": None} | changes),
        "text=learned",
    ]


def exported(result, name):
    return [json.loads(line) for line in (folder_of(result) / f"work/data/{name}.jsonl").read_text().splitlines()]


@pytest.mark.slow
def test_codebases_of_every_layout_learn_in_one_sweep_with_other_heads(run, tiny, describe):
    layouts = ["moment-detr", "vslnet", "2d-tan", "cpl"]
    specs = ",".join(describe(layout)[1].removeprefix("head.spec=") for layout in layouts)
    *results, prior = run(*tiny.data, "head=external,prior", f"head.spec={specs}", "text=learned")
    assert [result["labels"]["head"] for result in results] == [f"external (stand-in {x})" for x in layouts]
    assert [result["labels"]["text"] for result in results] == ["learned (frozen)", "", "", ""]
    for result in results:
        assert all(metrics["mIoU"] > 90 for metrics in result["metrics"].values())
        assert result["splits"] == prior["splits"]
        assert result["provenance"]["code"]["commit"] == git("rev-parse", "HEAD")
        assert "train starts" in (folder_of(result) / "train.log").read_text()
    assert git("status", "--porcelain") == ""


def test_test_labels_are_withheld_and_selection_uses_held_out_videos(run, tiny, guesser):
    [result] = run(*tiny.data, *guesser())
    train, val, test = (exported(result, name) for name in ("train", "val", "test"))
    assert [len(rows) for rows in (train, val, test)] == [54, 6, 22]
    assert all(row["relevant_windows"] == [[0, row["duration"]]] for row in test[1:])
    assert all(row["relevant_windows"] != [[0, row["duration"]]] for row in train + val)
    assert not {row["vid"] for row in val} & {row["vid"] for row in train + test}
    lengths = [end - start for row in val for start, end in row["relevant_windows"]]
    assert set(np.digitize(lengths, [10, 30], right=True)) == {0, 1, 2}
    assert [row["qid"] for row in test + val + train] == list(range(82))
    assert result["training"]["selected_on"] == {"split": "held-out tenth of train", "queries": 6}


@pytest.mark.parametrize("supervision", ["weak", "none"])
def test_less_supervision_withholds_more(run, tiny, guesser, supervision):
    [result] = run(*tiny.data, *guesser(supervision=supervision))
    rows = exported(result, "train") + exported(result, "val")
    assert all(row["relevant_windows"][0] == [0, row["duration"]] for row in rows)
    assert any(row["query"] for row in rows) == (supervision == "weak")
    assert len({row["vid"] for row in rows}) == 30
    assert (result["supervision"], result["settings"]["train.select"]) == (supervision, "last")


def test_eval_holds_the_selection_queries_and_then_the_test_queries(run, tiny, guesser):
    keep = ["$python", "-c", "import shutil, sys; shutil.copy(sys.argv[1], 'data/kept.jsonl')", "$eval"]
    [result] = run(*tiny.data, *guesser(train=keep, predict=["$python", "$here/guess.py", "$eval"]))
    assert exported(result, "kept") == exported(result, "val")
    assert exported(result, "eval") == exported(result, "test")


def test_times_and_ratings_go_to_the_codebases_clock_and_back(run, seen, guesser):
    Path("rows").mkdir()
    for seed, name in enumerate(f"{split}{number}" for split in ("train", "test") for number in range(4)):
        np.save(f"rows/{name}.npy", np.random.default_rng(seed).normal(size=(32, 3)))
    data = ["data=rated", "backbone=features", "backbone.path=rows", "train.select=last"]
    [result] = run(*data, *guesser(max_rows=8))
    row = next(row for row in exported(result, "train") if len(row["relevant_windows"]) == 2)
    assert (row["duration"], row["relevant_windows"]) == (16, [[0, 4], [8, 16]])
    assert row["relevant_clip_ids"] == [0, 1, 4, 5, 6, 7]
    assert row["saliency_scores"] == [[4, 2], [4, 2], [1, 1], [1, 1], [0, 0], [0, 0]]
    answer = predictions_of(result, "test")[0]
    assert (answer["pred_relevant_windows"], answer["pred_saliency_scores"]) == ([[0, 4, 0]], [1, 3, 5, 7])


@pytest.mark.slow
def test_the_digest_covers_the_yaml_the_scripts_and_the_checkout(run, tiny, guesser):
    def once(**changes):
        return run(*tiny.data, *guesser(**changes), "out=repo/runs", "baseline=none")[0]

    results = [once()]
    assert once() == results[0]
    results.append(once(env={"MODE": "other"}))
    Path("guess.py").write_text(GUESS + "# edited")
    results.append(once())
    Path("repo/ground.py").write_text("# edited")
    results.append(once())
    assert results[-1]["provenance"]["code"]["changed"] == ["ground.py"]
    assert "+# edited" in (folder_of(results[-1]) / "changes.patch").read_text()
    git("commit", "-qam", "Edit")
    results.append(once())
    Path("repo/new.py").write_text("")
    results.append(once())
    assert len({result["digests"]["run"] for result in results}) == 6


def test_a_failed_prediction_shows_the_log_and_keeps_the_training(cli, tiny, describe, monkeypatch):
    script = "import os, runpy, sys; assert 'MENDED' in os.environ, 'no luck'\n"
    script += "runpy.run_path(sys.argv.pop(1), {}, '__main__')"
    predict = ["$python", "-c", script, "$checkout/ground.py", "predict", "cpl", "$test", "$features", "$checkpoint"]
    settings = [*tiny.data, *describe(predict=[*predict, "out.jsonl"])]
    assert "AssertionError: no luck" in cli("run", *settings, status=1).err
    monkeypatch.setenv("MENDED", "")
    cli("run", *settings)
    [log] = Path("runs").rglob("train.log")
    assert log.read_text().count("train starts") == 1
    assert not list(Path("runs").rglob("failed.json"))


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("pass", "wrote no file that matches"),
        (GUESS.replace("in rows]", "in rows[1:]]"), "no prediction for 1 of the 22 test queries"),
        (GUESS.replace('row["qid"],', 'row["qid"] + 1,'), "match no query"),
    ],
)
def test_absent_or_partial_predictions_fail_the_run(cli, tiny, guesser, script, complaint):
    settings = guesser()
    Path("guess.py").write_text(script)
    assert complaint in cli("run", *tiny.data, *settings, status=1).err


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"train": "python train.py && echo"}, "is a list of arguments"),
        ({"train": ["$python", "$HOME"]}, "$HOME means nothing here"),
        ({"train": ["$python", "$checkout/trian.py"]}, "trian.py, which is missing"),
        ({"predictons": "x"}, "Did you mean 'predictions'?"),
        ({"predictions": None}, "lacks the key 'predictions'"),
        ({"checkout": "elsewhere"}, "is not a folder"),
        ({"python": "env/bin/python"}, "is not a program"),
        ({"links": {"../out": "repo"}}, "inside $work"),
        ({"format": 2}, "Upgrade"),
    ],
)
def test_a_slip_in_the_yaml_is_named_before_anything_runs(cli, tiny, describe, changes, complaint):
    error = cli("run", *tiny.data, *describe(**changes), status=2).err
    assert complaint in error
    assert "cpl.yaml" in error
    assert not Path("runs").exists()


def test_arguments_meet_no_shell_and_our_variables_stay_behind(run, tiny, guesser):
    script = GUESS + "import os; print(sys.argv[2:], [name for name in os.environ if 'VTGBENCH' in name])"
    settings = guesser(train=["$python", "$here/guess.py", "$test", "a; touch b", "*", "$$x", "007"])
    Path("guess.py").write_text(script)
    [result] = run(*tiny.data, *settings)
    assert "['a; touch b', '*', '$x', '007'] []" in (folder_of(result) / "train.log").read_text()


def test_check_runs_a_codebase_on_planted_data(cli, guesser):
    assert "on the planted moments" in cli("check", *guesser()[:2]).out


FAMILY = """
import os, subprocess, sys, time
daemon = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"], start_new_session=True)
open("pids.partial", "w").write(f"{os.getpid()} {daemon.pid}")
os.rename("pids.partial", "pids")
time.sleep(float(sys.argv[1]))
"""


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def family_is_gone():
    return not any(map(psutil.pid_exists, map(int, Path("pids").read_text().split())))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the supervisor")
def test_a_command_that_ends_leaves_no_daemon():
    run_command([sys.executable, "-c", FAMILY, "0"], Path(), os.environ, Path("log"), 1)
    assert family_is_gone()


@pytest.mark.slow
def test_the_time_limit_ends_the_whole_tree():
    with pytest.raises(RunError, match="stopped at its limit"):
        run_command([sys.executable, "-c", FAMILY, "60"], Path(), os.environ, Path("log"), 2 / 3600)
    assert family_is_gone()


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_tree_ends_with_the_harness(ending):
    code = (
        "import os, signal, sys; from pathlib import Path; from vtgbench.plugins.heads.external import process;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "process.run_command([sys.executable, '-c', sys.argv[1], '60'], Path(), os.environ, Path('log'), 1)"
    )
    with subprocess.Popen([sys.executable, "-c", code, FAMILY], stderr=subprocess.DEVNULL) as harness:
        assert wait_for(Path("pids").exists)
        harness.send_signal(ending)
    assert wait_for(family_is_gone)


def test_an_external_run_is_scored_again_but_has_no_model(cli, run, tiny, guesser):
    [result] = run(*tiny.data, *guesser())
    [strict] = json.loads(cli("evaluate", "--json", "run=runs", "score.strict=true").out)
    assert (strict["scorer"]["strict"], strict["digests"]["answers"]) == (True, result["digests"]["answers"])
    assert "only its stored predictions" in cli("evaluate", "run=runs", "split=novel-word", status=2).err
