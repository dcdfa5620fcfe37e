import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import folder_of
from report_case import table_under

import vtgbench
from vtgbench.registry import Catalog


def test_list(cli):
    listed = json.loads(cli("list", "--json").out)
    assert list(listed) == ["backbone", "head", "data", "text"]
    assert {"emb", "gprank", "prior", "predict-all"} <= set(listed["head"])
    assert "protege" in cli("list").out


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments", [["--help"], ["run", "--help"], ["list"], ["report", "runs"], ["score", "s.yaml"]]
)
def test_quick_commands_never_import_torch(run, tiny, arguments):
    [result] = run("data=charades-cg", "head=prior")
    predictions = folder_of(result) / "predictions" / "novel-word.jsonl"
    Path("s.yaml").write_text(f"{{data: charades-cg, split: novel-word, predictions: {predictions}, name: mine}}")
    command = [sys.executable, "-X", "importtime", "-m", "vtgbench", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "vtgbench.cli" in imports
    assert not re.search(r"\| +torch$", imports, re.MULTILINE)


@pytest.mark.slow
def test_a_terminal_without_the_letters_of_a_name_still_gets_its_table(run, tiny, monkeypatch):
    run(*tiny.data, *tiny.small, "head=emb", "train.epochs=1", "backbone.label=é")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert rb"features (\xe9)" in subprocess.check_output([sys.executable, "-m", "vtgbench", "report"])


def test_the_harness_names_no_method_or_dataset():
    catalog = Catalog()
    ordinary_words = {"features", "shapes", "files", "frames", "pixels", "external"}
    names = {name for kind in ("backbone", "head", "data") for name in catalog.names(kind)} - ordinary_words
    pattern = re.compile(rf"\b({'|'.join(names)}|charades|glove|roberta)\b", re.IGNORECASE)
    sources = list((Path(vtgbench.__file__).parent / "harness").rglob("*.py"))
    assert sources
    assert [(path.name, match[0]) for path in sources if (match := pattern.search(path.read_text()))] == []


def test_everything_missing_is_reported_at_once(cli):
    settings = ["data=charades-cg", "backbone=features", "backbone.path=i3d.hdf5", "head=emb,gprank"]
    reply = cli("run", "--json", *settings, "text=glove,roberta", "text.model=/no/such/model", status=2)
    annotations, features, glove, model = reply.err.split("error: ")[1:]
    assert all(part in annotations for part in ("train.json", "/YYJMJC/", str(Path("data/charades-cg"))))
    assert "i3d.hdf5" in features
    assert all(part in glove for part in ("nlp.stanford.edu", str(Path("data/glove/glove.840B.300d.txt"))))
    assert "/no/such/model" in model
    assert reply.out == ""
    assert not Path("runs").exists()


def test_missing_videos_are_named_with_their_source_and_place(cli, tiny):
    error = cli("run", "data=charades-cg", "backbone=pixels", "head=emb", "text=learned", status=2).err
    assert "41 of the 41 videos" in error
    assert "prior.allenai.org" in error
    assert str(Path("data/charades-sta/videos/train0.mp4")) in error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rnu"], "Did you mean 'run'"),
        (["run", "--epochs", "3"], "Unknown option --epochs"),
        (["run", "data=charades-cg", "head=emb", "text=learned"], "needs a backbone"),
        (["run", "data=charades-cg", "head=prior", "device=tpu"], "device=tpu is not available"),
        (["run", "data=charades-cg", "head=prior", "out=planted/train0.npy"], "Cannot write in"),
        (["report", "nowhere"], "no results in nowhere"),
    ],
)
def test_mistakes_exit_2(cli, tiny, arguments, message):
    assert message in cli(*arguments, status=2).err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"v": {"duration": 3,', "novel_word.json, line 1, column 22"),
        ('{"v": {"duration": 0, "timestamps": [], "sentences": []}}', "video v: the duration should be above 0"),
        ('{"v": {"duration": 3, "timestamps": [[0, 1]], "sentences": []}}', "video v: it has 1 'timestamps' for 0"),
        ('{"v": {"duration": 3, "timestamps": [[0, NaN]], "sentences": ["a"]}}', "video v: nan is not a time"),
    ],
)
def test_bad_annotations_are_placed(cli, tiny, text, message):
    (tiny.root / "novel_word.json").write_text(text)
    assert message in cli("run", "data=charades-cg", "head=prior", status=2).err


def test_the_leaderboard_averages_seeds_ranks_rows_and_keeps_text_as_text(cli, run, tiny):
    settings = [*tiny.data, *tiny.small, "head=emb", "train.epochs=1", "backbone.label=<b>a|b</b> *c*"]
    a, b = (result["metrics"]["novel-word"]["mIoU"] for result in run(*settings, "seed=0,1"))
    Path("runs/leaderboard.md").unlink()
    cli("report", "runs")
    rows = {row["Head"]: row for row in table_under("Fully supervised")}
    assert rows["emb"]["Backbone"] == r"features (\<b\>a\|b\</b\> \*c\*)"
    shown = [float(x) for x in rows["emb"]["novel-word mIoU"].strip("*").split("±")]
    assert shown == pytest.approx([(a + b) / 2, abs(a - b) / 2**0.5], abs=0.01)
    assert rows["emb"]["Seeds"] == "2"
    assert "train.epochs=1" in rows["emb"]["Notes"]
    figures = [float(row["test-trivial mIoU"].strip("*").split()[0]) for row in rows.values()]
    assert (sorted(rows), figures) == (["emb", "prior"], sorted(figures, reverse=True))


def test_an_unreadable_result_is_named_and_the_rest_reported(cli, run, tiny):
    prior, _ = run("data=charades-cg", "head=prior,predict-all", "baseline=none")
    (folder_of(prior) / "result.json").write_text(json.dumps(prior | {"format": 99}))
    assert "format 99, from a newer vtgbench" in cli("report", status=2).err
    assert [row["Head"] for row in table_under("Zero-shot")] == ["predict-all"]
