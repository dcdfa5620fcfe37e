"""`data=files`, and `check`."""

import json
from pathlib import Path

import numpy as np
import pytest
from films import write

from vtgbench.api import UserError
from vtgbench.harness.data.splits import read_split
from vtgbench.plugins.datasets.files import Files

EXPECTED = [("00607", 90.5, "café, 打开门", ((1.5, 65.0),)), ("1E234", 20.0, 'say "hi"', ((0.0, 4.25),))]
CSV = 'video,start,end,query,duration\n00607,1.5,65,"café, 打开门",90.5\n1E234,0,4.25,"say ""hi""",20\n'


def by_video(moments, sentences):
    return json.dumps({v: {"duration": d, moments: [w[0]], sentences: [f" {q}"]} for v, d, q, w in EXPECTED})


FORMS = {
    "clean.csv": CSV,
    "excel.csv": "\ufeff" + CSV.replace("\n", "\r\n") + ",,,,\r\n\r\n",
    "titled.csv": "My study, 2024\n\n" + CSV.replace("video,start,end", " Video ID ,Start Time (s),END_SEC"),
    "german.csv": 'sep=;\nvid;begin;stop;caption;length\n00607;1,5;65;café, 打开门;90,5\n1E234;0;4,250;"say ""hi""";20',
    "clocks.csv": CSV.replace("1.5,65", "0:01.5,00:01:05").replace("4.25", "4.25 s").replace("90.5", "1:30.5"),
    "spaced.csv": 'id, video, query, start, end, duration\n7, 00607, "café, 打开门" , 1.5, 65, 90.5\n'
    '8, 1E234, say "hi", 0, 4.25, 20',
    "plain.tsv": 'video\tstart\tend\ttext\tduration\n00607\t1.5\t65\tcafé, 打开门\t90.5\n1E234\t0\t4.25\tsay "hi"\t20',
    "sta.txt": '00607 1.5 65##café, 打开门\r\n\r\n1E234 0 4.25##say "hi" \r\n',
    "activitynet.json": "\ufeff" + by_video("timestamps", "sentences"),
    "timelens.json": by_video("spans", "queries"),
    "spans.csv": 'video,timestamp,query,duration\n00607,"[1.5, 65]","café, 打开门",90.5\n1E234,0-4.25,"say ""hi""",20',
    "table_names.json": json.dumps(
        [{"Video ID": v, "length": d, "caption": q, "start_time": w[0][0], "stop": w[0][1]} for v, d, q, w in EXPECTED]
    ),
    "lmms.json": json.dumps([{"video": v, "duration": d, "caption": q, "timestamp": w[0]} for v, d, q, w in EXPECTED]),
    "timechat.json": json.dumps(
        {
            "annotations": [
                {"image_id": v, "id": 5, "duration": d, "caption": q, "timestamp": w} for v, d, q, w in EXPECTED
            ]
        }
    ),
    "tvgbench.json": json.dumps(
        [
            {"path": v, "question": q, "answer": f"{a}-{b}", "start": None, "duration": d}
            for v, d, q, [(a, b)] in EXPECTED
        ]
    ),
    "events.jsonl": "\n".join(
        json.dumps({"video_path": v, "duration": d, "events": [{"query": q, "span": w}]}) for v, d, q, w in EXPECTED
    ),
    "with_predictions.json": json.dumps(
        {
            v: [{"sentence": q, "video_duration": d, "timestamp": [0, 1], "gt_timestamp": w[0]}]
            for v, d, q, w in EXPECTED
        }
    ),
    "detr.jsonl": "\n\n".join(
        json.dumps({"vid": v, "duration": d, "query": q, "relevant_windows": w}) for v, d, q, w in EXPECTED
    ),
}


def read(name, text, **settings):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    split = read_split(Files(test=Path(name), **settings), "test")
    return [(q.video, split.videos[q.video].duration, q.text, q.windows) for q in split.queries]


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_queries(name):
    Path("d.csv").write_text("id,length\n00607,90.5\n1E234,20\n")
    assert read(name, FORMS[name], durations=(Path("d.csv"),) if name == "sta.txt" else ()) == EXPECTED


def test_thousands_are_read_where_the_file_shows_them_to_be():
    assert read("t.csv", "video;start;end;query;duration\na;1.200,5;1.500;x;2 400") == [
        ("a", 2400, "x", ((1200.5, 1500),))
    ]


@pytest.mark.parametrize(
    ("file", "video"), [("a.mkv", "a"), ("a.m4v", "a.m4v"), ("day/a.mkv", "day/a"), ("a.mkv", "/elsewhere/a.mp4")]
)
def test_durations_can_come_from_the_videos(file, video):
    Path("videos/day").mkdir(parents=True)
    write(f"videos/{file}".replace(".m4v", ".mp4"), range(40))
    Path(f"videos/{file}".replace(".m4v", ".mp4")).rename(f"videos/{file}")
    assert read("t.csv", f"video,start,end,query\n{video},1,2,x")[0][1] == pytest.approx(4)


@pytest.mark.parametrize(
    "durations",
    ["video,duration\na,30", '{"clips/a.avi": 30}', '[{"video_id": "a", "length": 30}]', '{"a": {"dur": 30}}'],
)
def test_a_file_of_durations_may_spell_videos_otherwise(durations):
    Path("d").write_text(durations)
    assert read("t.csv", "video,start,end,query\na.mp4,1,2,x", durations=(Path("d"),))[0][1] == 30


def test_a_clip_of_a_longer_video_is_a_video_of_its_own():
    clip = {"path": "a.mp4", "question": "x", "answer": "1-2", "start": 40, "end": 70, "duration": 30}
    assert read("t.json", json.dumps([clip])) == [("a_40.00_70.00.mp4", 30, "x", ((1, 2),))]


def test_rows_with_one_qid_are_windows_of_one_query():
    assert read("t.csv", "qid,video,start,end,query,duration\n7,a,1,2,x,9\n7,a,4,5,x,9") == [
        ("a", 9, "x", ((1, 2), (4, 5)))
    ]


def test_a_tab_separated_sentence_may_open_with_a_quotation_mark():
    text = 'video\tquery\tstart\tend\tduration\na\t"stop\t1\t2\t9\na\t"go" he says\t3\t4\t9'
    assert [row[2] for row in read("t.tsv", text)] == ['"stop', '"go" he says']


HEAD = "video,start,end,query,duration\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "a,1,2,x,9\n\nb,1,soon,y,9", "t.csv, line 4: 'soon' is not a time"),
        (HEAD + "a,1,,x,9", "line 2: 'end' is missing"),
        (HEAD + "a,1,2,first, second,9", "line 2: 6 cells under 5 headings"),
        (HEAD + 'a,1,2,"open,9\nb,1,2,y,9', "line 2: a quotation mark is unmatched"),
        (HEAD + 'a,1,"1,234",x,9000', "line 2: the end 1,234 could mean 1.234 or 1234"),
        (HEAD.replace(",", ";") + "a;1,5;1.234;x;9000", "could mean 1.234 or 1234"),
        (HEAD + "a,1,2,x,9\na,3,5,y,2", "line 3: video a lasts 2 s here and 9 s on line 2"),
        (HEAD + "a,1000,2000,x,9", "not frames or milliseconds"),
        (HEAD.replace("start", "start (ms)") + "a,1,2,x,9", "'start'"),
        (HEAD.replace("start,end", "start_frame,end_frame") + "a,1,2,x,9", "no column 'start' or 'end'"),
        ("video,vid,start,end,query\na,b,1,2,x", "line 1: both 'video' and 'vid' could be the video"),
        ("video,start,end,words\na,1,2,x", "no column 'query'.*Line 1 has: video, start, end, words"),
        ("video,start,end,query\na,1,2,x", "line 2: the duration of video a is not known"),
        (HEAD, "holds no queries"),
        ((HEAD + "a,1,2,café,9").encode("cp1252"), "not UTF-8"),
    ],
)
def test_what_is_wrong_or_ambiguous_in_a_table_is_placed(text, message):
    with pytest.raises(UserError, match=message):
        read("t.csv", text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": {"duration": 9}, "a": {"duration": 8}}', "the key 'a' occurs twice"),
        ('{"vid": "a", "query": "x"}\n{"vid": "a"}', "line 2: 'query' is missing"),
        ('{"vid": "a", "query": "x"}\n{"vid": }', "line 2, column 9"),
        ('{"vid": "a", "query": "x", "relevant_windows": [[1, 2, 3]]}', r"expected \[start, end\]"),
        ("[" * 100_000, "nested too deeply"),
        (
            '[{"film": "a", "query": "x"}]',
            "'video' is missing. It has: film, query. Accepted for the video: vid, video",
        ),
        ('[{"vid": "a", "query": "x", "start": 1, "end": 2, "span": [3, 4]}]', "could be the label"),
    ],
    ids=range(7),
)
def test_what_is_wrong_in_json_is_placed(text, message):
    with pytest.raises(UserError, match=message):
        read("t.json", text)


def test_training_on_own_files_refuses_a_leak(cli, run, tiny):
    settings = ["data=files", f"data.train={tiny.root}/train.json", *tiny.data[1:], *tiny.small, "head=emb"]
    settings.append("train.epochs=1")
    [result] = run(*settings, f"data.val={tiny.root}/novel_word.json", f"data.test={tiny.root}/test_trivial.json")
    assert (result["metrics"]["test"]["queries"], result["training"]["selected_on"]["split"]) == (12, "val")
    assert "has none" in cli("run", *settings, status=2).err
    leaky = [*settings, f"data.test={tiny.root}/train.json"]
    assert "30 test videos are also training videos" in cli("run", *leaky, status=2).err
    assert "data.overlap=allow" in cli("run", *leaky, "data.overlap=allow").out


def test_check_reports_what_is_amiss_and_plots(cli, tiny):
    assert cli("check", *tiny.data).err == ""
    records = tiny.read("novel_word")
    records["novel_word0"]["timestamps"] = [[1, 99], [5, 3]]
    tiny.write("novel_word", records | {"train7": tiny.read("train")["train7"]})
    (tiny.features / "test_trivial1.npy").unlink()
    np.save(tiny.features / "train2.npy", np.ones((60, 6)))
    found = json.loads(cli("check", "--json", *tiny.data, status=2).out)
    assert found["splits"]["novel-word"] == {
        **{"videos": 3, "queries": 6, "windows": 6},
        **{"outside_video": 1, "no_extent": 1, "videos_without_features": 0},
    }
    assert found["shared"] == [{"splits": ["train", "novel-word"], "videos": 1}]
    absent, length, leak = found["problems"]
    assert ("train7" in leak, "test_trivial1" in absent, "train2 have 60 rows" in length) == (True, True, True)
    assert Path(found["plot"]).read_bytes().startswith(b"\x89PNG")
