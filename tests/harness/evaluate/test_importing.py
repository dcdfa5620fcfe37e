"""`vtgbench score`."""

import json
from pathlib import Path

import pytest
from helpers import folder_of
from report_case import table_under

from vtgbench.registry import Catalog

QUERIES = [("00607", "a door opens.", [0, 10]), ("00607", "a door opens.", [20, 40]), ("v_b", "l'été", [30, 60])]
GUESSES = [[0, 10], [20, 30], [0, 5]]  # IoU 1, 0.5 and 0
ROWS = [(video, query, label, guess) for (video, query, label), guess in zip(QUERIES, GUESSES, strict=True)]
DATA = ("data=files", "data.test=truth.csv", "predictions=guesses")


@pytest.fixture(autouse=True)
def truth():
    lines = [f"{video},{query},{start},{end},50" for video, query, (start, end) in QUERIES]
    Path("truth.csv").write_text("\n".join(["video,query,start,end,duration", *lines]), encoding="utf-8")


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def key(video, query, label):
    return f"clips/{video}.mp4>>>{query}>>>{label}"


BY_ID = [{"qid": qid, "pred_relevant_windows": [[*guess, 0.5]]} for qid, guess in enumerate(GUESSES)]
BY_TEXT = [{"vid": v, "query": f" {q}  ", "pred_relevant_windows": [g]} for v, q, _, g in ROWS]
FORMS = {
    "ids, in any order": jsonl(BY_ID[::-1]),
    "sentences, with repeats in order": "\ufeff" + jsonl(BY_TEXT).replace("\n", "\r\n\r\n"),
    "another tool's ids": jsonl(row | {"qid": 2 - number} for number, row in enumerate(BY_TEXT)),
    "some ids, some sentences": jsonl([BY_TEXT[1], BY_ID[0], BY_TEXT[2]]),
    "a JSON list": json.dumps(BY_TEXT, indent=2),
    "shuffling": json.dumps(
        {
            "results": {
                "b": [{"sentence": "l été", "timestamp": GUESSES[2]}],
                "00607": [{"sentence": "A door opens", "timestamp": guess} for guess in GUESSES[:2]],
            }
        }
    ),
    "csv": "Video;Query;Start;End\n" + "".join(f"{v};{q};{a},0;0:{b:02}\n" for v, q, _, (a, b) in ROWS),
    "csv beside the truth": "qid,start,end,pred_start,pred_end\n"
    + "".join(f"{n},{s},{e},{a},{b}\n" for n, (_, _, (s, e), (a, b)) in enumerate(ROWS)),
    "answers": jsonl(
        {"qid": str(qid), "answer": f"<think>1-2</think>{a}s to {b}s"} for qid, (a, b) in enumerate(GUESSES)
    ),
    "lmms-eval submission": json.dumps({key(v, q, label): str(g) for v, q, label, g in ROWS[::-1]}),
    "lmms-eval samples": jsonl(
        {"doc_id": 9, "filtered_resps": str(g), "charades_sta_mIOU": {key(v, q, label): str(g)}}
        for v, q, label, g in ROWS
    ),
    "lmms-eval samples with docs": jsonl(
        {"doc": {"video": f"{v}.mp4", "caption": q}, "filtered_resps": [str(g)]} for v, q, _, g in ROWS
    ),
    "timechat": json.dumps(
        {n + 5: {"timestamp": [g], "query": q, "vid": f"{v}.mp4"} for n, (v, q, _, g) in enumerate(ROWS)}
    ),
    "timechat's raw answers": json.dumps(
        [
            {"vname": f"{v}.mp4", "generated_cap": f"{a} - {b} seconds", "query": q, "id": n, "prompt": "e.g. 1 - 2 s"}
            for n, (v, q, _, (a, b)) in enumerate(ROWS)
        ]
    ),
    "trace": json.dumps(
        [
            {"video": f"/v/{v}.mp4", "id": n, "timestamps": [g, []], "scores": [[]], "captions": [q]}
            for n, (v, q, _, g) in enumerate(ROWS)
        ]
    ),
    "time-r1": jsonl(
        {"qid": f"mine_{n}", "pred": g, "target": label, "duration": 50, "output_text": f"<answer>{g}</answer>"}
        for n, (_, _, label, g) in enumerate(ROWS)
    ),
    "vtimellm": jsonl(
        [{"video_id": "v_b", "task": "captioning", "query_id": 0, "answer": "From 00 to 99, a summer."}]
        + [
            {"video_id": v, "task": "grounding", "query_id": 0, "answer": str(g), "info": {"sentence_id": n % 2}}
            for n, (v, _, _, g) in enumerate(ROWS)
        ]
    ),
    "ids as keys": json.dumps(dict(enumerate(GUESSES))),
    "in a container": json.dumps({"model": "llava-1.5-7b", "predictions": BY_TEXT}),
    "nested": jsonl({"qid": n, "prediction": {"start": a, "end": b}} for n, (a, b) in enumerate(GUESSES)),
    "lists of objects": jsonl({"id": n, "predictions": [{"start": a, "end": b}]} for n, (a, b) in enumerate(GUESSES)),
    "spans or text": jsonl([*BY_ID[:2], {"qid": 2, "answer": "0 to 5 s"}]),
    "spans or text in a table": "qid,start,end,answer\n0,0,10,\n1,,,20 to 30 s\n2,0,5,",
    "a prompt beside the id": jsonl(row | {"question": "When?", "timestamp": 1700000000} for row in BY_ID),
    "milliseconds by name": "qid,start_ms,end_ms\n0,0,10000\n1,20000,30000\n2,0,5000",
    "a video's lists": json.dumps(
        {
            "00607": {"sentences": ["a door opens."] * 2, "timestamps": [[0, 10], [20, 40]], "pred": GUESSES[:2]},
            "v_b": {"sentences": ["l'été"], "timestamps": [[30, 60]], "pred": GUESSES[2:]},
        }
    ),
    "timelens": jsonl({key(v, q, label): {"timestamps": [[0, 1]], "answers": str(g)}} for v, q, label, g in ROWS),
}


def save(text):
    Path("guesses").write_bytes(text.encode())


@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_score(score, form):
    save(FORMS[form])
    metrics = score(*DATA)
    assert [metrics[name] for name in ("queries", "R1@0.5", "R1@0.7", "mIoU", "unparsable")] == [3, 66.67, 33.33, 50, 0]


def test_ranked_rows_of_a_table_are_one_prediction(score):
    save("qid,rank,start,end\n0,1,0,10\n1,1,0,1\n1,2,20,40\n2,1,0,1\n")
    assert (score(*DATA)["R1@0.5"], score(*DATA)["R5@0.5"]) == (33.33, 66.67)


def test_a_keyed_file_answers_a_datasets_exact_repeats_at_once(score):
    with Path("truth.csv").open("a") as file:
        file.write("\n00607,a door opens.,0,10,50")
    save(FORMS["lmms-eval submission"])
    assert score(*DATA)["R1@0.7"] == 50


def test_unparsable_answers_are_misses_and_are_counted(cli, score):
    save(jsonl([{"qid": 0, "answer": "0 - 10 seconds"}, {"qid": 1, "answer": "no idea"}, {"qid": 2, "answer": None}]))
    assert (score(*DATA)["mIoU"], score(*DATA)["unparsable"]) == (33.33, 2)
    assert "2 unparsable" in cli("score", *DATA).out


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (BY_ID[:1], "missing for 2 of the 3 queries. First: qid 1, video 00607"),
        ([*BY_ID, BY_ID[0] | {"qid": 77}], "1 of 4 predictions match no query"),
        ([*BY_ID, BY_ID[1]], "1 of 4 predictions are surplus"),
        ([*BY_TEXT, BY_TEXT[0]], "1 of 4 predictions are surplus"),
        ([*BY_ID[:2], BY_ID[2] | {"vid": "00607"}], "First, line 3: qid 2, video 00607"),
        ([*BY_ID[:2], {"qid": 2, "pred_relevant_windows": [[0, float("nan")]]}], "line 3: nan is not a time"),
        ([{"pred_relevant_windows": []}], "needs a 'qid', or a video and a query"),
        ([{"qid": 0, "ours": [0, 1]}], "It has: qid, ours. Accepted: pred_relevant_windows, pred"),
        ([], "is empty"),
    ],
)
def test_a_score_is_never_computed_on_a_subset(cli, rows, message):
    save(jsonl(rows))
    reply = cli("score", *DATA, status=2)
    assert message in reply.err
    assert reply.out == ""


def test_missing_predictions_can_count_as_misses_but_unknown_ones_never_pass(cli, score):
    save(jsonl(BY_ID[:1]))
    assert score(*DATA, "score.missing=miss").items() >= {"queries": 3, "missing": 2, "mIoU": 33.33}.items()
    save(jsonl([BY_ID[0] | {"qid": 77}]))
    cli("score", *DATA, "score.missing=miss", status=2)


def test_the_authors_rules_come_from_the_heads_recipe(cli, score, monkeypatch):
    save(jsonl(BY_ID))
    assert "Say which, with head=" in cli("score", *DATA, "protocol=authors", status=2).err
    assert score(*DATA, "protocol=authors", "head=emb") == score(*DATA)
    Path("r.yaml").write_text("train.epochs: 3\nprotocols: {authors: {score.strict: true, data.queries: inside}}")
    monkeypatch.setattr(Catalog, "recipe", lambda _, kind, name: Path("r.yaml").absolute() if kind == "head" else None)
    for rows in (BY_ID, BY_ID[:2]):  # the third query ends after its video
        save(jsonl(rows))
        assert score(*DATA, "protocol=authors", "head=emb").items() >= {"queries": 2, "R1@0.5": 50}.items()
    assert "a subset, 2 of 3 queries" in cli("score", *DATA, "protocol=authors", "head=emb").out


def test_a_named_result_joins_the_leaderboard_as_imported(cli, run, score, tiny):
    [result] = run("data=charades-cg", "head=prior")
    settings = ["data=charades-cg", "split=novel-word", f"predictions={folder_of(result)}/predictions/novel-word.jsonl"]
    for _ in range(2):
        assert score(*settings, "name=../My|Model").items() >= result["metrics"]["novel-word"].items()
    assert len(list(Path("runs/charades-cg").glob("imported_*/result.json"))) == 1
    assert [row["Head"] for row in table_under("Supervision not stated")] == ["prior", r"../My\|Model (imported)"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["data=charades-cg", "predictions=x"], "Say which split"),
        (["data=charades-cg", "split=novel_word", "predictions=x"], "Did you mean 'novel-word'"),
        (["data=charades-cg"], "needs predictions="),
        (["data=charades-cg", "predictions=a,b"], "takes one value of predictions"),
        (["data=files", "predictions=x"], "needs data.train="),
    ],
)
def test_mistakes_in_the_command(cli, settings, message):
    assert message in cli("score", *settings, status=2).err
