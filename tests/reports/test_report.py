import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import SUPPORT, folder_of, predictions_of
from report_case import CG, COLUMNS, table_under, write_run

from vtgbench.cli.report import refresh_leaderboard
from vtgbench.formats.outcomes import read_outcomes, read_truth
from vtgbench.io.files import write_json
from vtgbench.registry import Catalog
from vtgbench.reports.published import all_published

RUNS = Path("runs")
ODD = r"=a|b <script>x</script> _c_ 50% & \d {e} $f$ #g ~^ [h](i) *j* `k` λ中"


@pytest.fixture
def report(cli):
    return lambda *folder: json.loads(cli("report", "--json", *folder).out)


def write_seeds(*names, seeds=3, **options):
    return [write_run(RUNS, *names, seed, **options) for seed in range(seeds)]


def pairs(board, kind):
    name = [(row["backbone"], row["head"], *row["overrides"].values()) for row in board["rows"]]
    return {(name[found["row"]], name[found["reference"]]) for found in board["differences"] if found["kind"] == kind}


def test_splits_stand_side_by_side_in_a_table_for_each_supervision(report):
    write_seeds("swin-t", "emb", error=2)
    write_seeds("swin-t", "2d-tan", error=3, seeds=1)
    write_seeds("swin-t", "cpl", error=5, supervision="weak")
    report()
    emb, tan, prior = table_under("Fully supervised")
    assert [key for key in emb if " " in key] == [f"{s} {m}" for s in CG for m in COLUMNS]
    assert re.fullmatch(r"\*\*\d+\.\d\d ± \d\.\d\d\*\*", emb["novel-word mIoU"])
    assert re.fullmatch(r"\d+\.\d\d", tan["novel-word mIoU"])
    assert (emb["Seeds"], emb["Training"], tan["Seeds"], prior["Head"]) == ("3", "3.4 min", "1", "prior")
    cpl, prior = table_under("Weakly supervised")
    assert cpl["novel-word mIoU"].startswith("**")
    assert prior["Notes"] == "blind, but fitted on timestamps"
    assert "novel-word: 90 queries" in (RUNS / "leaderboard.md").read_text()


def test_shared_settings_are_stated_once_and_variants_by_name(report):
    write_seeds("swin-t", "emb", seeds=1, error=1, overrides={"train.epochs": 2})
    write_seeds("swin-t", "emb", seeds=1, overrides={"train.epochs": 2, "variant": "fast", "train.lr": 0.1})
    report()
    assert [row["Notes"] for row in table_under("Fully supervised")] == ["", "fast, train.lr=0.1", "blind"]
    assert (RUNS / "leaderboard.md").read_text().count("train.epochs=2") == 1
    assert table_under("Settings, against the row closest to the recipe")[0]["Gain of"] == "fast"


def test_methods_are_held_against_what_they_build_on_even_when_they_lose(report):
    heads = {"vslnet": 1, "2d-tan": 2, "emb": 3, "gprank": 4}
    for head, error in heads.items():
        for backbone, more in {"swin-b": 0, "swin-t": 0.3, "protege (swin-b)": 2, "protege (swin-t)": 2}.items():
            write_seeds(backbone, head, error=error + 3 * more, seeds=1)
    write_seeds("swin-t", "gprank", seeds=1, overrides={"head.option0": 7})
    [board] = report()["boards"]
    assert pairs(board, "backbone") >= {((f"protege ({b})", h), (b, h)) for h in heads for b in ("swin-t", "swin-b")}
    assert pairs(board, "head") >= {((b, "gprank"), (b, "emb")) for b in ("swin-t", "protege (swin-b)")}
    assert (("swin-t", "gprank", 7), ("swin-t", "emb")) not in pairs(board, "head")
    assert pairs(board, "settings") == {(("swin-t", "gprank", 7), ("swin-t", "gprank"))}
    assert len(pairs(board, "head") | pairs(board, "backbone")) <= 2 * len(board["rows"])
    first = table_under("Heads, on the same backbone")[0]
    assert (first["Gain of"], first["Over"], first["Also differs in"]) == (
        "gprank: text=roberta",
        "emb: text=glove",
        "text",
    )


def test_rows_are_paired_by_their_other_settings(report):
    for head in ("emb", "gprank"):
        for rate in (0.1, 0.2):
            write_seeds("swin-t", head, seeds=1, overrides={"train.lr": rate})
    assert pairs(report()["boards"][0], "head") == {(("swin-t", "gprank", x), ("swin-t", "emb", x)) for x in (0.1, 0.2)}


def test_verdicts_tell_gains_from_noise_and_own_up_to_one_seed(report):
    write_seeds("swin-t", "emb")
    write_seeds("protege (swin-t)", "emb")
    write_seeds("swin-t", "gprank", error=1)
    write_seeds("protege (swin-t)", "gprank", error=1, seeds=1)
    [board] = report()["boards"]
    on_first = [row for row in table_under("Heads, on the same backbone") if row["Split"] == CG[0]]
    verdicts = {row["Backbone"]: row["Verdict on mIoU"] for row in on_first}
    assert verdicts == {"swin-t": "higher", "protege (swin-t)": "higher in one run; seed noise unknown"}
    assert [row["Verdict on mIoU"] for row in table_under("Backbones, under the same head")].count("within noise") >= 5
    drops = [d for d in board["differences"] if d["kind"] == "drop" and d["row"] == 0]
    assert [(drop["reference_split"], drop["split"]) for drop in drops] == [(CG[0], CG[1]), (CG[0], CG[2])]
    means = {split: figures["mIoU"]["mean"] for split, figures in board["rows"][0]["metrics"].items()}
    low, high = drops[1]["metrics"]["mIoU"]["interval"]
    assert low < high < 0
    assert drops[1]["metrics"]["mIoU"]["value"] == pytest.approx(means[CG[2]] - means[CG[0]], abs=1e-3)


def test_a_one_seed_interval_is_the_paired_t_interval_over_videos(report):
    folders = [write_run(RUNS, "swin-t", head, splits=("test",)) for head in ("gprank", "emb")]
    a, b = (read_outcomes(folder / "queries.safetensors", "test", 90).ious for folder in folders)
    by_video = 100 * (a - b).reshape(30, 3).mean(1)
    half = 2.0452 * by_video.std(ddof=1) / 30**0.5
    [gain] = [found for found in report()["boards"][0]["differences"] if found["kind"] == "head"]
    assert gain["metrics"]["mIoU"]["interval"] == pytest.approx(by_video.mean() + np.array([-half, half]), abs=0.015)


def test_folders_merge_and_copies_count_once(report):
    write_seeds("swin-t", "emb")
    write_seeds("swin-t", "gprank")
    alone = report()
    shutil.copytree(RUNS, "merged/b")
    shutil.copytree(RUNS, "merged/a", ignore=shutil.ignore_patterns("*.safetensors", "run_seed2*"))
    assert report("merged") == alone


def test_result_files_alone_give_tables_and_differences_without_intervals(report):
    folders = write_seeds("swin-t", "emb") + write_seeds("swin-t", "gprank")
    report()
    for folder in folders:
        (folder / "queries.safetensors").unlink()
    report()
    assert len(table_under("Fully supervised")) == 3
    assert {row["Verdict on mIoU"] for row in table_under("Heads, on the same backbone")} == {"no interval"}
    assert sorted(path.stem.rpartition("-")[2] for path in RUNS.glob("leaderboard-plots/*")) == ["grid", "training"]


@pytest.mark.parametrize("damage", ["cut short", "another's", "newer"])
def test_a_bad_file_of_queries_is_named_and_the_rest_reported(cli, damage):
    write_seeds("swin-t", "emb")
    path = write_run(RUNS, "swin-t", "gprank") / "queries.safetensors"
    other = write_run(Path("elsewhere"), size=12) / path.name
    content = path.read_bytes()
    newer = content.replace(b'"format":"2"', b'"format":"3"')
    path.write_bytes({"cut short": content[:-9], "another's": other.read_bytes(), "newer": newer}[damage])
    error = cli("report", status=2).err
    assert error.count(str(path)) == 1
    assert ("from a newer vtgbench" if damage == "newer" else "Copy it again") in error
    assert len(table_under("Fully supervised")) == 3


@pytest.mark.parametrize("edit", [{"metrics": None}, {"metrics": {}}, {"labels": {}}, {"seed": "0"}, {"task": {}}])
def test_an_edited_result_is_named_and_the_rest_reported(cli, edit):
    path = write_seeds("swin-t", "emb")[0] / "result.json"
    write_json(path, json.loads(path.read_text()) | edit)
    assert f"{path} is not a vtgbench result" in cli("report", status=2).err
    assert table_under("Fully supervised")[0]["Seeds"] == "2"


def fail(folder, error="The loss is not finite.", head="emb"):
    labels = {"data": "tacos", "backbone": "swin-t", "head": head, "text": "glove"}
    note = {"format": 1, "data": "charades-cg", "labels": labels, "seed": 4, "error": error, "log": "log.txt"}
    write_json(folder / "failed.json", note)


def test_failed_runs_are_listed_until_they_finish_anywhere(cli):
    name = write_run(Path("elsewhere")).name
    fail(RUNS / "here" / name)
    assert "leaderboard.md" in refresh_leaderboard(RUNS)
    [row] = table_under("Failed runs")
    assert (row["Seed"], row["Error"], row["Log"]) == ("4", "The loss is not finite.", f"here/{name}/log.txt")
    assert f"here/{name}/log.txt" in cli("report").out
    write_run(RUNS / "there")
    assert "Failed" not in cli("report").out + (RUNS / "leaderboard.md").read_text()


def test_a_folder_without_runs_is_left_as_it_is():
    RUNS.mkdir()
    assert refresh_leaderboard(RUNS) == refresh_leaderboard(Path("nowhere")) == ""
    assert list(Path().rglob("*")) == [RUNS]


def test_processes_that_refresh_at_once_lose_no_result():
    script = "import sys, pathlib, report_case, vtgbench.cli.report as r; out = pathlib.Path(sys.argv[1])\n"
    script += "for seed in range(4): report_case.write_run(out, 'b', sys.argv[2], seed); r.refresh_leaderboard(out)"
    command = [sys.executable, "-c", script, RUNS.absolute()]
    processes = [subprocess.Popen([*command, head], cwd=SUPPORT) for head in ("emb", "gprank")]
    assert [process.wait(120) for process in processes] == [0, 0]
    assert sorted(row["Seeds"] for row in table_under("Fully supervised")) == ["1", "4", "4"]


def test_published_figures_stand_apart(report):
    write_seeds("swin-t", "emb", seeds=1, data="charades-cd", splits=("test-iid", "test-ood"))
    found = report()
    assert [row["head"] for row in found["boards"][0]["rows"]] == ["emb", "prior"]
    emb, gprank = table_under("Published: charades-cd, fully supervised")
    assert (emb["test-iid R1@0.5"], gprank["test-ood R1@0.7"], gprank["Features"]) == ("62.33", "34.55", "I3D")
    assert "GPRank" not in (RUNS / "leaderboard.csv").read_text()
    write_seeds(
        "swin-t", "emb", seeds=1, data="charades-cd", splits=("test-iid", "test-ood"), overrides={"variant": "a"}
    )
    assert len(report()["published"]) == len(found["published"]) + 6


def test_published_figures_name_real_splits_and_fall_as_the_threshold_rises():
    catalog = Catalog()
    for entry in all_published():
        assert all([entry.source, entry.protocol, entry.features])
        for split, figures in entry.metrics.items():
            assert catalog.load("data", entry.data).splits[split] == "test"
            recalls = [value for name, value in sorted(figures.items()) if name.startswith("R1@")]
            assert recalls == sorted(recalls, reverse=True)


@pytest.fixture
def odd_names(report):
    write_seeds(ODD, "emb", seeds=2, data="-_%|", splits=("test", "novel-<&>"))
    write_seeds(ODD, "@gprank\n\x1b", seeds=2, data="-_%|", splits=("test", "novel-<&>"), overrides={"variant": ODD})
    fail(RUNS / "a_b", ODD, head="[x]")
    return report()


def test_names_stay_text(odd_names):
    assert odd_names["boards"][0]["rows"][0]["backbone"] == ODD
    shown = table_under("Fully supervised")[0]["Backbone"]
    assert re.sub(r"\\(.)", r"\1", shown) == ODD
    assert not re.search(r"[|<>*`\[\]$&~]", re.sub(r"\\.", "", shown))
    for name in ("leaderboard.csv", "leaderboard-differences.csv"):
        with (RUNS / name).open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        assert (rows[0]["backbone"], rows[0]["data"]) == (f"'{ODD}", "'-_%|")
        assert {row["head"] for row in rows} == {"emb", "'@gprank  ", "prior"}
    assert min(float(row["mIoU"]) for row in rows) < 0  # a negative difference is still a number
    plots = list(RUNS.glob("leaderboard-plots/*.svg"))
    assert len(plots) == 5
    for plot in plots:
        assert "<script>x</script>" in "".join(ElementTree.parse(plot).getroot().itertext())
    tex = (RUNS / "leaderboard.tex").read_text(encoding="utf-8")
    assert r"=a\textbar{}b \textless{}script\textgreater{}x\textless{}/script\textgreater{} \_c\_ 50\% \&" in tex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_the_latex_compiles(odd_names):
    command = ["pdflatex", "-draftmode", "-halt-on-error", "-no-shell-escape", "leaderboard.tex"]
    done = subprocess.run(command, cwd=RUNS, stdin=subprocess.DEVNULL, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stdout[-2000:]


def test_runs_rescored_runs_and_imports_keep_their_queries(run, score, report, tiny):
    [result] = run("data=charades-cg", "head=predict-all")
    run("data=charades-cg", "head=predict-all", "score.strict=true")
    for split in CG[1:]:
        file = folder_of(result) / "predictions" / f"{split}.jsonl"
        score("data=charades-cg", f"split={split}", f"predictions={file}", "name=mine")
    paths = list(RUNS.rglob("result.json"))
    assert len(paths) == 4
    for path in paths:
        stored, kept = json.loads(path.read_text()), path.with_name("queries.safetensors")
        for split, metrics in stored["metrics"].items():
            outcomes, rows = read_outcomes(kept, split, metrics["queries"]), predictions_of(result, split)
            assert 100 * outcomes.ious.mean() == pytest.approx(metrics["mIoU"], abs=0.005)
            assert outcomes.spans.tolist() == [row["pred_relevant_windows"][0][:2] for row in rows]
            assert read_truth(kept, split, len(rows)).sentences == [row["query"] for row in rows]
            if stored["baseline"]:
                guesses = read_outcomes(kept, split, len(rows), baseline=True).ious
                assert 100 * guesses.mean() == pytest.approx(stored["baseline"]["metrics"][split]["mIoU"], abs=0.005)
    default, strict = report()["boards"]
    assert [list(row["metrics"]) for row in default["rows"] if row["imported"]] == [list(CG[1:])]
    assert not any(row["imported"] for row in strict["rows"])


@pytest.mark.slow
def test_real_runs_know_what_they_build_on(run, report, tiny):
    settings = [*tiny.small, "train.epochs=1", "score.bootstrap=0"]
    run(*tiny.data, *settings, "head=emb,gprank")
    run(*tiny.protege, *settings, "head=emb")
    report()
    assert {row["Gain of"][:7] for row in table_under("Backbones, under the same head")} == {"protege"}
    assert {row["Gain of"] for row in table_under("Heads, on the same backbone")} == {"gprank"}
    origins = [json.loads(path.read_text())["provenance"] for path in RUNS.rglob("result.json")]
    assert len({origin["base_features"] for origin in origins}) == 1
    emb, gprank = sorted({tuple(origin["head_classes"]) for origin in origins}, key=len)
    assert gprank[1:] == emb
