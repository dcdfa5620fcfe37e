"""Which field of a prediction file is scored, in which units, and on which queries."""

import json
from pathlib import Path

import pytest
from helpers import folder_of

from vtgbench.configs.score import ImportScoring
from vtgbench.errors import Problems
from vtgbench.harness.data.splits import read_split
from vtgbench.harness.evaluate.importing.predictor import FilePredictor
from vtgbench.plugins.datasets.files import Files
from vtgbench.reports.leaderboard import load_results

DATA = ("data=files", "data.test=truth.jsonl", "predictions=guesses")


def save(rows, name="guesses"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def labels(count, duration=40):
    """Write labels within the first 20 s, and return them."""
    spans = [[2.25 + n / 2, 8.25 + n / 2] for n in range(count)]
    rows = [{"vid": f"v{n}", "query": "a door opens", "relevant_windows": [span]} for n, span in enumerate(spans)]
    save([row | {"duration": duration} for row in rows], "truth.jsonl")
    return spans


def fill(template, spans):
    """Save a row for each query. LABEL is its label, TEXT that in words, and WRONG a span that misses it."""
    lines = []
    for qid, (start, end) in enumerate(spans):
        line = template.replace("LABEL", f"[{start}, {end}]").replace("TEXT", f'"From {start} to {end} seconds."')
        line = line.replace("WHOLE", f"[{round(start)}, {round(end)}]").replace("SHARE", f"[{start / 40}, {end / 40}]")
        lines.append({"qid": qid} | json.loads("{" + line.replace("WRONG", "[30, 35]") + "}"))
    save(lines)


@pytest.mark.parametrize("count", [1, 20])
@pytest.mark.parametrize(
    "row",
    [
        '"answer": TEXT, "response": "30 to 35 s"',
        '"timestamp": LABEL, "answer": "30 to 35 s"',
        '"answer": [LABEL], "model_output": ["30 to 35 s"]',
        '"relevant_windows": [LABEL], "span": WRONG',
        '"moment": LABEL, "predicted_span": WRONG',
        '"doc": {"answer": LABEL}, "resps": [["30 to 35 s"]]',
        '"timestamp": LABEL, "pred": null, "prediction": null',
        '"timestamp": LABEL, "pred": [null, null]',
        '"window": LABEL, "pred_relevant_windows": []',
    ],
)
def test_labels_beside_a_prediction_are_not_scored(score, row, count):
    fill(row, labels(count))
    assert score(*DATA, *(["score.field=pred"] if count > 1 and "null" in row else []))["mIoU"] == 0


@pytest.mark.parametrize("count", [1, 20])
@pytest.mark.parametrize(
    ("row", "names"),
    [
        ('"answer": TEXT, "ours": WRONG', "'answer' (which repeats the labels) or 'ours'"),
        ('"prediction": LABEL, "response": "30 to 35 s"', "'response' or 'prediction' (which repeats the labels)"),
        ('"response": TEXT, "answer": WRONG', "'response' (which repeats the labels) or 'answer'"),
        ('"pred_span": WRONG, "pred_window": [21, 25]', "'pred_span' or 'pred_window'"),
        ('"span": [21, 25], "ours": WRONG', "'span' or 'ours'"),
        ('"span": LABEL, "a": 30, "b": 35', "It has: qid, span, a, b"),
        ('"span": LABEL, "pred_frames": [900, 990]', "It has: qid, span, pred_frames"),
        ('"pred": [[WRONG]]', "'pred' should hold [start, end]"),
        ('"pred_start": "n/a", "pred_end": "35", "score": "1"', "'n/a' is not a time"),
        ('"gt": LABEL', "It has: qid, gt. Accepted: pred_relevant_windows"),
    ],
)
def test_an_unclear_prediction_is_refused(cli, row, names, count):
    fill(row, labels(count))
    assert names in cli("score", *DATA, status=2).err


@pytest.mark.parametrize("row", ['"answer": TEXT', '"output": TEXT', '"timestamp": WHOLE', '"span": SHARE'])
def test_many_labels_are_never_a_prediction(cli, row):
    fill(row, labels(20))
    assert "repeats the labels" in cli("score", *DATA, status=2).err


@pytest.mark.parametrize(
    ("columns", "field"),
    [("model_start,model_end", None), ("Pred St,Pred Ed", None), ("start,end", None), ("t0,t1", "t0/t1")],
)
def test_pairs_of_columns(score, columns, field):
    labels(1)
    guess = "2.25;5.25" if field else "2,25;5,25"
    Path("guesses").write_text(f"qid;start;end;{columns.replace(',', ';')}\n0;2,25;8,25;{guess}")
    field = field or ("start 2" if columns == "start,end" else None)
    assert score(*DATA, *([f"score.field={field}"] if field else []))["mIoU"] == 50


def test_the_annotations_are_no_predictions(cli):
    Path("t.csv").write_text("video,start,end,query,duration\na,1,2,x,9")
    assert "repeats the labels" in cli("score", "data=files", "data.test=t.csv", "predictions=t.csv", status=2).err


def test_a_small_table_may_be_perfect(score):
    rows = [f"v{n},a door opens,{start},{end}\n" for n, (start, end) in enumerate(labels(2))]
    Path("guesses").write_text("video,query,start,end\n" + "".join(rows))
    assert score(*DATA)["mIoU"] == 100


def test_answers_under_keys_that_hold_the_labels_may_be_perfect(score):
    save({f"v{n}.mp4>>>a door opens>>>{span}": "{} - {} seconds".format(*span)} for n, span in enumerate(labels(20)))
    assert score(*DATA)["mIoU"] == 100


@pytest.mark.parametrize(("pair", "units"), [('["5.625%", "13.125%"]', "percent"), ('["2250 ms", "5250 ms"]', "ms")])
def test_a_pair_of_times_may_carry_units(score, pair, units):
    fill(f'"pred": {pair}', labels(1))
    assert score(*DATA, f"score.units={units}")["mIoU"] == 50


def test_a_field_can_be_chosen_and_an_oracle_scored(cli, score):
    spans = labels(20)
    fill('"gt": LABEL, "result": {"ours": WRONG}', spans)
    assert [score(*DATA, f"score.field={name}")["mIoU"] for name in ("gt", "result.ours")] == [100, 0]
    assert "It has: qid, gt, result.ours" in cli("score", *DATA, "score.field=theirs", status=2).err
    fill('"pred": LABEL, "target": LABEL, "output_text": TEXT', spans)
    assert score(*DATA)["mIoU"] == 100


def test_a_file_without_any_readable_answer_is_refused(cli):
    fill('"answer": "from 10% to 20%"', labels(20))
    assert "score.units=percent" in cli("score", *DATA, status=2).err


@pytest.mark.parametrize(("units", "per_second"), [("ms", 1000), ("percent", 10), ("fraction", 0.1)])
@pytest.mark.parametrize("as_text", [False, True])
def test_other_units_are_refused_until_they_are_named(cli, score, units, per_second, as_text):
    spans = [[start * per_second, (start + 3) * per_second] for start, _ in labels(3, duration=10)]
    save({"qid": n, "answer": "From {} to {}.".format(*span) if as_text else span} for n, span in enumerate(spans))
    assert "score.units=" in cli("score", *DATA, status=2).err
    assert score(*DATA, f"score.units={units}")["mIoU"] == 50
    assert score(*DATA, "score.units=seconds")["mIoU"] == 0


def test_percentages_of_long_videos_are_noticed(cli):
    labels(20, duration=300)
    save({"qid": n, "answer": f"From {n:02} to {80 + n}."} for n in range(20))
    assert "as percentages would" in cli("score", *DATA, status=2).err


def test_saliency_needs_a_score_for_each_clip_and_no_spans(cli, score):
    truth = {"vid": "a", "query": "x", "duration": 6, "relevant_windows": [[2, 4]]}
    save([truth | {"relevant_clip_ids": [1], "saliency_scores": [[4, 4]]}], "truth.jsonl")
    for scores in ([0, 0, 1, 1, 0, 0], [0, 1]):
        save([{"qid": 0, "pred_relevant_windows": [[2, 4]], "pred_saliency_scores": scores}])
        assert f"{len(scores)} saliency scores for 3 clips" in cli("score", *DATA, status=2).err
    save([{"qid": 0, "pred_saliency_scores": [0, 1, 0]}])
    assert (score(*DATA)["HL-Good-mAP"], score(*DATA)["mIoU"]) == (100, None)
    assert "HL-Good-mAP" in cli("score", *DATA).out
    assert "only saliency" in cli("score", *DATA, "name=mine", status=2).err


def test_a_label_without_extent_is_pointed_out(cli):
    Path("t.csv").write_text("video,start,end,query,duration\na,1,3,x,9\na,5,5,y,9")
    save([{"qid": 0, "pred": [1, 3]}, {"qid": 1, "pred": [5, 5]}])
    reply = cli("score", "--json", "data=files", "data.test=t.csv", "predictions=guesses")
    assert json.loads(reply.out)["mIoU"] == 50
    assert "1 label has no extent" in reply.err


@pytest.mark.parametrize(
    ("sentence", "status"),
    [("the man is turnin the light on", 0), ("the man is turning the light off", 2), ("the man sits down", 2)],
)
def test_a_respelt_sentence_is_matched_but_not_another_one(cli, sentence, status):
    Path("t.csv").write_text("video,start,end,query,duration\na,1,3,the man is turning the light on,9\na,4,6,he eats,9")
    save({"vid": "a", "query": query, "pred": [1, 3]} for query in ("he eats", sentence))
    reply = cli("score", "data=files", "data.test=t.csv", "predictions=guesses", status=status)
    assert "match no query" in reply.err if status else "50.00" in reply.out


def test_another_tools_numbering_is_checked_against_its_labels(cli):
    save({"qid": n, "target": span, "pred": [1, 3]} for n, span in enumerate(labels(20)[::-1]))
    assert "match no query" in cli("score", *DATA, status=2).err


@pytest.mark.slow
@pytest.mark.parametrize("queries", ["all", "inside"])
def test_an_imported_result_can_share_the_subset_of_a_run(cli, run, score, tiny, queries):
    records = tiny.read("test_trivial")
    records["test_trivial1"]["timestamps"] = [[1, 99], [2, 99]]
    tiny.write("test_trivial", records)
    (tiny.features / "test_trivial0.npy").unlink()
    [result] = run(*tiny.data, "head=prior", "data.missing=skip", f"data.queries={queries}")
    wanted = result["splits"]["test-trivial"]
    assert (wanted["queries"], wanted["published"]) == ({"all": 10, "inside": 8}[queries], 12)

    save({"qid": n, "pred": [0, 5]} for n in range(12))
    own = f"predictions={folder_of(result)}/predictions/test-trivial.jsonl"
    data, subset = ["data=charades-cg", "split=test-trivial"], f"subset={folder_of(result)}"
    skip = ["data.missing=skip", f"data.queries={queries}"]
    ways = [[own, subset], ["predictions=guesses", subset], ["predictions=guesses", *skip, *tiny.data[1:]]]
    ways += [[own, *skip]] if queries == "all" else []
    for number, way in enumerate(ways):
        assert f"a subset, {wanted['queries']} of 12" in cli("score", *data, *way, f"name=m{number}").out
    stored = [each["splits"]["test-trivial"] for each in load_results(Path("runs"), Problems()) if each["imported"]]
    assert stored == [wanted] * len(ways)
    assert score(*data, own, subset)["mIoU"] == result["metrics"]["test-trivial"]["mIoU"]
    assert "subset=RUN_FOLDER" in cli("score", *data, own, status=2).err

    records["test_trivial2"]["duration"] += 1
    tiny.write("test_trivial", records)
    assert "not those that the run" in cli("score", *data, own, subset, status=2).err


@pytest.mark.parametrize(
    ("settings", "message"), [(["subset=."], "has no result.json"), (["backbone=pixels"], "with data.missing=skip")]
)
def test_mistakes_in_naming_a_subset(cli, settings, message):
    fill('"pred": WRONG', labels(1))
    assert message in cli("score", *DATA, *settings, status=2).err


def test_the_digest_follows_the_answers_and_not_the_layout():
    spans = labels(2)
    split = read_split(Files(test=Path("truth.jsonl")), "test")
    digests = []
    for row in ('"pred": WRONG', '"answer": "30 to 35 s"', '"pred": [30, 36]'):
        fill(row, spans)
        digests.append(FilePredictor(Path("guesses"), ImportScoring(), split).digest)
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize("order", [(1, 4, 7), (1, 7, 4)], ids=["as in the file", "video by video"])
def test_counted_ids_are_confirmed_by_their_labels(score, order):
    Path("t.csv").write_text("video,start,end,query,duration\na,1,3,x,9\nb,4,6,y,9\na,7,9,z,9")
    save({"qid": f"mine_{n}", "target": [at, at + 2], "pred": [at, at + 1]} for n, at in enumerate(order))
    assert score("data=files", "data.test=t.csv", "predictions=guesses")["mIoU"] == 50


def test_one_query_is_counted_in_the_singular(cli):
    fill('"pred": WRONG', labels(1))
    assert "Measured on 1 query (" in cli("score", *DATA).out
