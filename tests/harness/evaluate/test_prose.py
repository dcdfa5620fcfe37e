import pytest

from vtgbench.harness.evaluate.importing.prose import find_spans


@pytest.mark.parametrize(
    "answer",
    [
        "[12.5, 18.0]",
        "[[12.5,18]]",
        "(12.5s, 18s)",
        "12.5, 18",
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
        "<think>It is 12.5 - 18 seconds, so",
        "<think>12.5 - 18 seconds</think>",
        "1" * 10**6,
        "1 " + " " * 10**5 + "x 2",
    ],
    ids=lambda answer: answer[:30],
)
def test_answers_without_a_span(answer):
    assert find_spans(answer) == []
