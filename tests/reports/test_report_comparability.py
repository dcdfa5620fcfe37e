"""What is ranked and paired with what, and what the tables say about it."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from report_case import edit, table_under, trained_on, truth_of, write_run

from vtgbench.formats.outcomes import read_outcomes
from vtgbench.formats.results import read_result
from vtgbench.io.files import write_json

RUNS = Path("runs")
FILES = ("md", "html", "tex", "csv", "json")
HEADS, BACKBONES = "Heads, on the same backbone", "Backbones, under the same head"
SUBSET = "a subset, 18 of 600 queries, 6 videos"


def write(backbone="swin-t", head="emb", seed=0, out=RUNS, **options):
    return write_run(out, backbone, head, seed, splits=("test",), **options)


@pytest.fixture
def board(cli):
    def report(*folder):
        [found] = json.loads(cli("report", "--json", *folder).out)["boards"]
        return found

    return report


@pytest.fixture
def outputs(cli):
    """The terminal's text, and that of each file."""
    return lambda: [cli("report").out, *((RUNS / f"leaderboard.{ending}").read_text() for ending in FILES)]


def rankings(board):
    return [sorted(board["rows"][place]["head"] for place in each["rows"]) for each in board["rankings"]]


def kinds(board):
    return {difference["kind"] for difference in board["differences"]}


def blind(folder, head):
    labels = {"backbone": "", "head": head, "text": ""}
    return edit(folder, blind=True, head=head, labels=labels, training={"epochs": [], "seconds": 0}, baseline=None)


@pytest.mark.parametrize("released", [False, True])
def test_runs_on_other_training_data_are_neither_ranked_nor_paired(board, released):
    write("protege (swin-t)", released=released)
    write("swin-t", trained_on=trained_on(18, 600), released=released)
    write("swin-t", "gprank", trained_on=trained_on(18, 600), released=released)
    found = board()
    assert rankings(found) == [["emb", "prior"], ["emb", "gprank", "prior"]]
    assert kinds(found) == {"head", "baseline"}
    for difference in found["differences"]:
        assert len({found["rows"][difference[side]]["training_data"] for side in ("row", "reference")}) == 1
    assert "18" in table_under(HEADS)[0]["Backbone"]


def test_training_sets_of_one_size_are_told_apart_by_their_digests(board):
    for head in ("emb", "gprank"):
        write(head=head, trained_on=trained_on(content=head))
    found = board()
    assert kinds(found) == {"baseline"}
    assert len({ranking["title"] for ranking in found["rankings"]}) == 2


def test_training_data_that_a_title_names_has_no_column(board):
    write()
    write(head="gprank", trained_on=trained_on(18, 600))
    for ranking in board()["rankings"]:
        assert "trained on" in ranking["title"]
        assert "Training data" not in table_under(ranking["title"])[0]


def test_a_subset_is_shown_in_every_format_and_the_whole_split_in_no_table(outputs):
    folder = write()
    assert not any("Training data" in text for text in outputs())
    shutil.rmtree(folder)
    write(trained_on=trained_on(18, 600))
    terminal, *files = outputs()
    assert "a subset, 18 of 600" in terminal
    assert all(SUBSET in text for text in [*files, (RUNS / "leaderboard-differences.csv").read_text()])
    assert [row["Training data"] for row in table_under("Fully supervised")] == [SUBSET, SUBSET]


@pytest.mark.parametrize("alone", [False, True])
def test_a_model_from_another_dataset_has_a_table_of_its_own(board, outputs, alone):
    write(head="gprank", trained_on=trained_on(300, label="tacos", same_data=False))
    if not alone:
        write()
    assert all("trained on tacos" in text for text in outputs())
    found = board()
    assert rankings(found) == [["emb", "prior"], ["gprank", "prior"]][alone:]
    assert kinds(found) == {"baseline"}
    data = {
        row["Head"]: row["Training data"]
        for row in table_under("Fully supervised, trained on tacos, 300 queries, 100 videos")
    }
    assert data["prior"] == ("charades-cg" if alone else "600 queries, 200 videos")


def test_blind_rows_say_what_they_were_fitted_on(board):
    edit(write(trained_on=trained_on(18, 600)), baseline=None)
    blind(write(head="a"), "prior")
    blind(write(head="b", supervision="none"), "predict-all")
    found = board()
    assert {row["Head"]: row["Training data"] for row in table_under("Fully supervised")} == {
        "emb": SUBSET,
        "prior": "600 queries, 200 videos",
        "predict-all": "none",
    }
    assert kinds(found) == {"baseline"}


def test_imported_rows_join_the_datasets_own_largest_training_set(board):
    write()
    write(head="gprank", trained_on=trained_on(18, 600))
    write(head="vslnet", trained_on=trained_on(900, label="tacos", same_data=False))
    edit(write(head="mine", trained_on=None), imported=True, baseline=None)
    assert rankings(board()) == [["emb", "mine", "prior"], ["gprank", "prior"], ["prior", "vslnet"]]
    rows = table_under("Fully supervised, trained on 600 queries, 200 videos")
    assert next(row["Training data"] for row in rows if row["Head"] == "mine") == "not stated"
    edit(write(head="theirs", trained_on=None, supervision=None), imported=True, baseline=None)
    assert board()["rankings"][-1]["title"] == "Supervision not stated"


def test_blind_is_what_the_result_declares(board):
    edit(blind(write(head="a"), "oracle"), blind=False)
    edit(write(head="b"), blind=True, baseline=None)
    assert {row["head"]: row["blind"] for row in board()["rows"]} == {"oracle": False, "b": True}


def test_overlap_is_stated_once_if_rows_share_it_and_otherwise_beside_the_row(outputs):
    shared = {"split": "test", "seen_in": "training", "videos": 4, "left_out": False}
    own = {"split": "test", "seen_in": "pre-training", "videos": 1, "left_out": True}
    edit(write(), overlap=[shared])
    edit(write("protege (swin-t)"), overlap=[shared, own])
    *texts, stored = outputs()
    assert all("4 test videos seen in training and kept" in text for text in texts)
    assert texts[1].count("seen in training") == 1
    notes = {row["Backbone"]: row["Notes"] for row in table_under("Fully supervised")}
    assert (notes["swin-t"], notes["protege (swin-t)"]) == ("", "1 test video seen in pre-training and left out")
    assert [shared, own] in [row["overlap"] for row in json.loads(stored)["boards"][0]["rows"]]


def test_a_control_is_marked_and_paired_with_nothing(board):
    write()
    edit(write(head="gprank"), control="no-video")
    assert kinds(board()) == {"baseline"}
    assert "control: no-video" in [row["Notes"] for row in table_under("Fully supervised")]


def test_also_differs_lists_every_resolved_setting_that_has_an_effect(board):
    idle = ["out", "device", "variant", "backbone.label", "backbone.path", "predict.batch_size", "train.graph"]
    idle += ["data.root", "data.missing", "score.bootstrap", "features.check_length", "baseline.steps", "text.vectors"]
    real = ["train.lr", "head.width", "features.scale", "predict.nms", "data.val", "weights"]
    for head in ("emb", "vslnet"):
        settings = dict.fromkeys([*idle, *real, f"head.only_{head}"], head) | {"head.word_list": "words.txt"}
        edit(write(head=head, settings=settings), provenance={"files": {"text.vectors": "a1", "head.word_list": head}})
    [pair] = [difference for difference in board()["differences"] if difference["kind"] == "head"]
    assert sorted(pair["also_differs"]) == sorted([*real, "head.word_list"])
    assert table_under(HEADS)[0]["Also differs in"] == ", ".join(pair["also_differs"])


def test_settings_of_parts_that_a_model_lacks_are_not_listed(board):
    write(settings={"text": "glove", "text.dim": 300})
    folder = write(head="similarity", text="tower", settings={"train.lr": 1, "text": "tower", "text.dim": 512})
    edit(folder, training={"epochs": [], "seconds": 0})
    board()
    assert table_under(HEADS)[0]["Also differs in"] == "text"


def test_other_features_under_one_name_and_a_backbones_settings_are_listed(board):
    write(settings={"backbone.path": "a", "backbone.rate": 1})
    write("other", settings={"backbone.path": "b", "backbone.rate": 2})
    edit(write(head="vslnet"), digests={"features": "changed"})
    board()
    assert table_under(BACKBONES)[0]["Also differs in"] == "backbone.rate"
    assert table_under(HEADS)[0]["Also differs in"] == "video features"


def test_a_pair_of_settings_lists_what_its_names_do_not_show(board):
    write()
    write(overrides={"train.lr": 0.1}, settings={"head.option1": 5})
    board()
    [row] = table_under("Settings, against the row closest to the recipe")
    assert (row["Gain of"], row["Also differs in"]) == ("train.lr=0.1", "head.option1")


def test_released_and_new_runs_of_one_configuration_are_two_rows(board, outputs):
    for seed in (0, 1):
        write(seed=seed, released=True)
    assert all("Every result is from vtgbench 0.1." in text for text in outputs()[:4])
    write(seed=2)
    assert [found["also_differs"] for found in board()["differences"]] == [["vtgbench version"], []]
    rows = {row["Notes"]: row["Seeds"] for row in table_under("Fully supervised")}
    assert rows == {"from vtgbench 0.1": "2", "": "1", "blind": "1"}
    with (RUNS / "leaderboard.csv").open() as file:
        assert {row["release"] for row in csv.DictReader(file) if row["head"] == "emb"} == {"0.1", ""}


def test_a_released_run_that_matches_two_training_sets_joins_neither(board):
    write(head="emb", trained_on=trained_on(content="a"))
    write(head="vslnet", trained_on=trained_on(content="b"))
    write(head="gprank", released=True)
    assert sorted(rankings(board())) == [["emb", "prior"], ["gprank", "prior"], ["prior", "vslnet"]]


def test_released_runs_on_other_files_of_one_size_stay_apart(board):
    for head, file in {"emb": "a/train.csv", "gprank": "/data/a/train.csv", "vslnet": "b/train.csv"}.items():
        write(head=head, released=True, settings={"data.train": file})
    write(head="tan", trained_on=trained_on(label="files (train.csv)"), settings={"data.train": "/data/b/train.csv"})
    assert sorted(rankings(board())) == [["emb", "gprank", "prior"], ["prior", "tan", "vslnet"]]


def test_released_counts_agree_whatever_was_held_out_or_hidden(board):
    held_out = {"split": "held-out tenth of train", "queries": 55}
    counts = {
        "emb": {"videos": 180, "queries": 541, "dropped": 4, "selected_on": held_out},
        "prior": {"videos": 180, "queries": 541, "dropped": 4, "selected_on": None, "epochs": [], "seconds": 0},
        "psvl": {"videos": 180, "queries": 0, "selected_on": held_out},
    }
    for head, training in counts.items():
        edit(write(head=head, released=True, settings={"train.select": "val"}), training=training)
    edit(write(head="similarity", released=True), training={"videos": 200, "queries": 0})
    write(head="vslnet")
    assert rankings(board()) == [["emb", "prior", "psvl", "similarity", "vslnet"]]
    assert "Training data" not in table_under("Fully supervised")[0]


def test_a_released_weak_run_that_was_selected_on_test_counts_as_supervised():
    folder = write(released=True, supervision="weak")
    assert read_result(folder / "result.json")["supervision"] == "weak"
    edit(folder, training={"selected_on": {"split": "test", "queries": 90}})
    assert read_result(folder / "result.json")["supervision"] == "full"


def test_both_formats_give_the_same_differences(board):
    for out, released in (("old", True), ("new", False)):
        for head, seed in ((head, seed) for head in ("emb", "gprank") for seed in range(3)):
            write_run(Path(out), "swin-t", head, seed, released=released)
    old, new = board("old")["differences"], board("new")["differences"]
    assert len(old) == len(new) == 12
    for a, b in zip(old, new, strict=True):
        for name, figure in a["metrics"].items():
            assert figure["interval"] == pytest.approx(b["metrics"][name]["interval"], abs=2e-4)


@pytest.mark.parametrize("released", [False, True])
def test_intervals_resample_source_videos(board, released):
    def clips(split, size):
        videos = [f"source{n // 9}_{n // 3}.0_{n // 3 + 1}.0" for n in range(size)]
        return replace(truth_of(split, size), videos=videos, sources=[f"s{n // 9}" for n in range(size)])

    folders = [write(head=head, truth=clips, released=released) for head in ("gprank", "emb")]
    a, b = (read_outcomes(folder / "queries.safetensors", "test", 90).ious for folder in folders)
    by_source = 100 * (a - b).reshape(10, 9).mean(1)
    half = 2.2622 * by_source.std(ddof=1) / 10**0.5
    [gain] = [found for found in board()["differences"] if found["kind"] == "head"]
    assert gain["metrics"]["mIoU"]["interval"] == pytest.approx(by_source.mean() + np.array([-half, half]), abs=0.015)


def test_rows_with_the_same_seeds_are_paired(board):
    widths = []
    for out, first in (("same", 0), ("other", 3)):
        for seed, error in enumerate((1, 3, 9)):
            write(head="gprank", seed=seed, error=error, out=Path(out), size=900)
            write(head="emb", seed=first + seed, error=1.2 * error, out=Path(out), size=900)
        [gain] = [found for found in board(out)["differences"] if found["kind"] == "head"]
        widths.append(np.diff(gain["metrics"]["mIoU"]["interval"])[0])
    assert widths[0] < widths[1] / 7


def test_a_row_takes_the_names_that_were_given_last(board):
    times = [{"finished": "2030-01-03"}, {"finished": "2030-01-01", "named": "2030-01-04"}, {"finished": "2030-01-02"}]
    for seed, provenance in enumerate(times):
        edit(
            write(seed=seed), provenance=provenance, overrides={"variant": f"v{seed}"}, labels={"backbone": f"b{seed}"}
        )
    row = next(row for row in board()["rows"] if not row["blind"])
    assert (row["backbone"], row["variant"], row["seeds"]) == ("b1", "v1", [0, 1, 2])
    edit(write(out=RUNS / "z"), provenance={"named": "2030-01-05"}, overrides={"variant": "renamed copy"})
    assert {row["variant"] for row in board()["rows"]} == {"renamed copy", ""}


def test_further_evaluations_of_a_model_are_rows_and_fail_on_their_own(cli):
    def evaluation(run):
        return run / "evaluations" / "abc"

    first, second = write(seed=0), write(seed=1)
    note = {"format": 1, "data": "charades-cg", "labels": {}, "seed": 1, "error": "No memory.", "log": "../../log.txt"}
    write_json(evaluation(second) / "failed.json", note)
    shutil.copytree(write(out=Path("scratch"), overrides={"head.lambda": 0.5}), evaluation(first))
    cli("report")
    rows = {row["Notes"]: row["Seeds"] for row in table_under("Fully supervised")}
    assert rows == {"": "2", "head.lambda=0.5": "1", "blind": "1"}
    assert [row["Log"] for row in table_under("Failed runs")] == [f"charades-cg/{second.name}/log.txt"]
    elsewhere = evaluation(RUNS / "elsewhere" / second.name)
    shutil.copytree(write(seed=1, out=Path("scratch"), overrides={"head.lambda": 0.5}), elsewhere)
    assert "Failed" not in cli("report").out


def test_tables_add_the_columns_that_papers_give_for_a_dataset(board):
    write_run(RUNS, data="activitynet", splits=("test",), supervision="weak")
    board()
    assert [name for name in table_under("Weakly supervised")[0] if "@" in name] == [f"R1@0.{n}" for n in (1, 3, 5, 7)]
