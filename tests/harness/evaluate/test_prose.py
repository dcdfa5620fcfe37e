from pathlib import Path

import pytest

from vtgbench.harness.evaluate.importing.prose import find_spans


@pytest.mark.parametrize(
    "answer",
    [
        "[12.5, 18.0]",
        "[[12.5,18]]",
        "(12.5s, 18s)",
        "12.5, 18",
        "[np.float64(12.5), np.float64(18.0)]",
        "It is in the 12.5 - 18 seconds clip.",
        "The 12.5s-18s video segment",
        "In this video (0-30 s), it is at 12.5-18 s.",
        "12.5 18",
        "12.5-18",
        "12.5s - 18.0s",
        "12,5 - 18,0 s",
        "**12.5**\u2013**18** seconds",
        "<12.5> <18>",
        "<12.5 seconds> to <18.0 seconds>",
        "The event happens in 12.5 - 18.0 seconds.",
        "It occurs from about 12.5 seconds to the 18-second mark.",
        "Between 12.5 and 18 seconds, the person opens 2 doors.",
        "Person 1 lifts 2-3 boxes from 12.5 to 18.",
        "In this 30 second video (clip.mp4), it is at 12.5 to 18 s.",
        "It starts at 12.5 seconds and ends at 18 seconds.",
        "It begins at 12.5s and lasts 5.5 seconds.",
        "Start time: 12.5\nEnd time: 18",
        "At 12.5s he sits down, and at 18s he has stood up.",
        '{"start": 12.5, "end": 18}',
        '{"end_time": "18.0", "start_time": "12.5", "confidence": 0.9}',
        '```json\n[{"id": 1, "timestamp": ["00:12.5", "00:18"]}]\n```',
        "{'start': '0:12.5', 'end': '0:18'}",
        "00:12.5 - 00:18",
        "00:00:12,500 --> 00:00:18,000",
        "from 12500 ms to 18000 ms",
        "从12.5秒到18秒",
        "<think>Maybe 1 - 2 seconds, or [3, 4].</think> 12.5 - 18",
        "Maybe 1 - 2 seconds.</think><answer>12.5 to 18</answer>",
        "<THINKING>1s-2s</THINKING> Not 3s-4s. <answer>[12.5, 18]</answer>",
        "12.5 - 18 <think>or perhaps 1 to 2 seconds",
        "\u25c1think\u25b7maybe 2 - 4 seconds\u25c1/think\u25b7It is 12.5 - 18 seconds",
        "<|begin_of_thought|>1s-2s<|end_of_thought|>Not 3s-4s but <|begin_of_box|>12.5-18<|end_of_box|>",
        "'a girl stops after 3 jumps' starts at 12.5 s and ends at 18 s.",
        'The event "he counts from 1 to 10" is at 12.5 - 18.',
        "\u201cthe man's clock runs from 5 to 9 seconds\u201d happens in 12.5 - 18 seconds",
        "The score goes from 3 to 4 in 12.5 - 18 seconds.",
        'My answer is "it happens from 12.5 to 18 seconds".',
        "It's the man's turn from 12.5 to 18, and the boys' after that.",
        '{"bbox_2d": [1, 2, 30, 40], "label": "door 1 - 2", "span": [12.5, 18]}',
        '{"point": [310, 200], "segment": [12.5, 18]}',
        '{"where": [310, 200], "time_range": "12.5 - 18"}',
        '{"query": "from 1 to 2 seconds", "answer": "it is at 12.5 - 18"}',
        '{"start_frame": 300, "end_frame": 432, "start_sec": 12.5, "end_sec": 18}',
        '{"video_duration": 30, "start": 12.5, "duration": 5.5}',
        '{"start": 12.5, "score": 0.9, "end": 18}',
        '{"startMs": 12500, "endMs": 18000}',
        '{"span_ms": [12500, 18000]}',
        '{"event": [12.5, 18]}',
        "<|box_start|>(10,20),(300,400)<|box_end|> 12.5 - 18",
        "The box is [10, 20, 300, 400], during 12.5 - 18.",
        "<1><2><.><5><sep><1><8><.><0><sync><4><.><5><sync>a door opens",
        "The video lasts 30 seconds. It starts at 12.5 s and ends at 18 s.",
        "The video is 0 - 30 seconds long, and he sits down at 12.5 - 18 seconds.",
        "In the video from 12.5 to 18 seconds.",
        "In the video: 12.5 - 18",
        "The video is 12.5s - 18s",
        "He jumps at 12.5 seconds, and that lasts 5.5 seconds.",
        "He jumps at 12.5 s for 5.5 s.",
        "Its start and end are 12.5 and 18.",
        "The start time and end time: 12.5, 18",
        "Recorded 2024-01-05. 12.5 - 18",
        "The segment from 12.5 to 18.",
        "It takes 5.5 seconds and starts at 12.5 seconds.",
        "The action in the video lasts 5.5 seconds, starting at 12.5 seconds.",
        "Step 1 - 12.5 to 18 s",
    ],
)
def test_ways_of_saying_one_span(answer):
    assert find_spans(answer) == [(12.5, 18)]


@pytest.mark.parametrize(
    ("answer", "spans"),
    [
        ("1:05 to 1:02:03", [(65, 3723)]),
        ("from 1 minute and 5 seconds to 1m20s", [(65, 80)]),
        ("950 to 1,300.5 seconds", [(950, 1300.5)]),
        ("1,200 - 1,300 s", [(1200, 1300)]),
        ("1 to 2 minutes", [(60, 120)]),
        ("50 seconds to 1 minute 10 seconds", [(50, 70)]),
        ("[12,18]", [(12, 18)]),
        ("[[1, 2, 0.9], [5, 8, 0.3]]", [(1, 2), (5, 8)]),
        ("1-2s, 5-8s", [(1, 2), (5, 8)]),
        ("1-2,5-8,9-10", [(1, 2), (5, 8), (9, 10)]),
        ('[{"start": 1, "end": 2}, {"start": 5, "end": 8}]', [(1, 2), (5, 8)]),
        ("from 18 to 12 seconds", [(18, 12)]),
        ("2分03秒至2分30秒", [(123, 150)]),
        ("1-2 and 5-8 seconds", [(1, 2), (5, 8)]),
        ("from 1 to 2, 3 to 4 and 5 to 8 seconds", [(1, 2), (3, 4), (5, 8)]),
        ("The relevant part of the video is from 0 to 5 seconds.", [(0, 5)]),
        ("1-2s, then 5-8", [(1, 2), (5, 8)]),
        ("<1><.><0><sep><2><.><0><sync><3><.><0><sync>a<5><.><0><sep><8><.><0><sync>", [(1, 2), (5, 8)]),
    ],
)
def test_units_and_several_spans(answer, spans):
    assert find_spans(answer) == spans


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "I cannot find that event.",
        "It happens at 12 seconds.",
        "There are 2 people and 3 doors.",
        "Frames 10 to 20",
        "from 10% to 20%",
        "12:75 - 13:99",
        "He jumps at 4 seconds. The video lasts 30 seconds.",
        "He jumps at 4 s in this 30-second video.",
        "He jumps at 4 s, and the duration of the video is 1 minute 5 seconds.",
        "He jumps at 4 seconds and again at 9 seconds.",
        "'the score goes from 7 to 9' does not happen.",
        '{"box": [10, 20, 300, 400]}',
        '{"start_frame": 10, "end_frame": 20}',
        "[10, 20, 300, 400]",
        "He sits at 12.5 seconds; the clip is 30 seconds long.",
        "At 12.5 s out of 30 s.",
        "Segments 3 to 5",
        "<think>It is 12.5 - 18 seconds, so",
        "<think>12.5 - 18 seconds</think>",
        "1" * 10**6,
        "1 " + " " * 10**5 + "x 2",
    ],
    ids=lambda answer: answer[:30],
)
def test_answers_without_a_span(answer):
    assert find_spans(answer) == []


def test_numbers_in_the_repeated_query_are_ignored():
    query = "A timer runs from 5 to 9 seconds."
    assert find_spans("A timer runs from 5 to 9 seconds at 12.5 - 18.", query) == [(12.5, 18)]


@pytest.mark.parametrize("answer", ["From 25 to 50.", "from frame 25 to frame 50", "25% - 50%", "5 to 10 seconds"])
def test_only_times_without_a_unit_are_scaled(answer):
    assert find_spans(answer, scale=0.2) == [(5, 10)]


@pytest.mark.parametrize(
    ("answer", "start"),
    [
        ("[-0.5, 18.0]", -0.5),
        ("[[1e-05, 18.0, 0.9]]", 1e-5),
        ("It goes on throughout the entire video from 0 to 18 seconds.", 0),
        ("The event spans the whole video (0 - 18 s).", 0),
    ],
)
def test_spans_from_the_start_of_the_video(answer, start):
    assert find_spans(answer) == [(start, 18)]


@pytest.mark.parametrize(
    "answer",
    [
        "It does not happen from 0 to 5 s. It happens from 12.5 to 18 s.",
        "It isn't between 0 and 5 seconds but from 12.5 to 18 seconds.",
        "The event lasts 5-6 seconds, from 12.5 to 18 seconds.",
        "It lasts from 12.5 to 18 seconds.",
        "\x1b[32m12.5 - 18\x1b[0m",
    ],
)
def test_denied_spans_lengths_and_colour_codes_are_passed_over(answer):
    assert find_spans(answer) == [(12.5, 18)]


def test_a_score_in_front_of_its_span_is_refused(cli, own):
    Path("p.jsonl").write_text("".join(f'{{"qid": {n}, "pred_relevant_windows": [[0.9, {n}, 9]]}}\n' for n in range(6)))
    assert "[score, start, end]" in cli("score", *own.data[:3], "predictions=p.jsonl", status=2).err
