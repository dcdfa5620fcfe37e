"""Reduces a language model's answer to the part that can name a span."""

import re

MAX_CHARACTERS = 100_000  # of an answer without its reasoning

_THOUGHT = "(?:think|thinking|thought|reason|reasoning|analysis)"
_REASONING = re.compile(rf"[<\[◁](/?){_THOUGHT}[>\]▷]|<\|(?:begin|(end))_of_thought\|>")
_DASH = re.compile("[\u2010-\u2015\u2212]")
_THOUSANDS = re.compile(r"(?<![\d,.:\[(])([1-9]\d?),(\d{3})(?=(?:\.\d+)? ?(?:s|ms|to|and|-))")
_COMMA_RANGE = re.compile(r"(?<![-\d,.:\[])(\d+),(\d+)( ?s? ?(?:-|to) ?)(\d+),(\d+)(?![\d.:])")
_DIGIT_TOKENS = re.compile(r"((?:<[\d.]>){1,12})<sep>((?:<[\d.]>){1,12})")  # TRACE spells times digit by digit
_NUMPY = re.compile(r"np\.(?:float|int)\d\d\(([^()]{1,30})\)")  # as NumPy 2 prints a number in a list
_DATE = re.compile(r"\b\d{4}-\d\d-\d\d(?:[t ]\d\d:\d\d[\d:.]*)?")
_PLACES = re.compile(
    r"<\|box_start\|>.{0,200}?<\|box_end\|>|<(b?box|points?)\b.{0,200}?</\1>"
    r"|\b(?:b?box(?:es)?|coordinates|resolution)\b(?: is| are| at)?[:= ]*(?:[\[(][\d.,\s\[\]()]{1,200}[\])])"
    r"|\[\s*(?:-?[\d.]{1,20}\s*,\s*){3,40}-?[\d.]{1,20}\s*\]"
)
_NUMBER = r"\d[\d.:]{0,12}(?: ?(?:seconds?|secs?|s|minutes?|mins?)\b)?"
_SUBJECT = r"(?:duration|length) of the (?:\w+ )?video|video(?:'s)?(?: total)?"
_IS = r"(?:[ _:=(]|is|lasts|for|runs|has|a|of|about|duration|length|spans|from){1,12}"
_NO_RANGE = r"(?![\d.]* ?(?:-|to|and \d|,\s*\d|\.\d|\d|s\b|sec))"
_VIDEO_LENGTH = re.compile(  # where the video is a sentence's object, the times that follow are the event's
    r"\b(?P<object>(?:in|of) th(?:e|is) video(?! \(0)|(?:throughout|spans|covers) the (?:\w+ )?video)"
    rf"|\b(?:{_SUBJECT}){_IS}(?:0(?:[.:]0+)*s? ?(?:-|to) ?{_NUMBER}|{_NUMBER}(?: (?:and )?{_NUMBER})?{_NO_RANGE})"
    r"|(?<![\d.:-])(?<!- )(?<!to )(?<!\d and )\d[\d.]{0,12}[ -]?(?:s|seconds?|minutes?)(?:[ -]long)? (?:video|clip)"
    rf"|\bclip is {_NUMBER} long|\b(?:out of|total of) (?:the )?{_NUMBER}"
)
_KEYED = re.compile(r"""(["'])([\w ]{1,40})\1\s*:\s*(\[[\d\s.,:"'\[\]-]*\]|"[^"\n]*"|'[^'\n]*'|-?[\d.]+)""")
_TIME_KEY = re.compile(r"time|start|begin|end|span|segment|window|interval|moment|range|second|^(?:from|to|duration)$")
_OTHER_KEY = re.compile(r"box|point|size|score|confidence|frame|index|(?:^|_)id$|video|query|question|reason|count")
_QUOTED = re.compile(
    r"""(?<![\w"'])(?:"[^"\n]{1,500}"|'(?:[^'\n]|(?<=\w)'(?=\w)){1,500}'"""
    r"|\u201c[^\u201d\n]{1,500}\u201d|\u2018[^\u2019\n]{1,500}\u2019)(?!\w|\s*:)"
)
_WORD = re.compile(r"[^\W\d_]{3,}")
_TIME_WORD = re.compile(r"from|and|between|until|the|sec\w*|min\w*|hours?|millisec\w*|start\w*|ends?|times?")


def conclusion(answer: str, query: str = "") -> str:
    """Return the answer in lower case, without reasoning, the query, boxes, dates and the video's length."""
    text = _NUMPY.sub(r"\1", _without_reasoning(answer.lower())[:MAX_CHARACTERS])
    if " " in query and (sentence := query.lower().strip(" .")) in text:
        text = text.replace(sentence, "it")
    if not text.isascii():
        text = _DASH.sub("-", text)
    if "<sep>" in text:
        return " ; ".join(re.sub("[<>]", "", f"[{start}, {end}]") for start, end in _DIGIT_TOKENS.findall(text)) or text
    if ":" in text and ('"' in text or "'" in text):
        text = _time_keys_only(text)
    if "," in text or "<" in text:
        text = _COMMA_RANGE.sub(r"\1.\2\3\4.\5", _THOUSANDS.sub(r"\1\2", _PLACES.sub(" x ", text)))
    if "video" in text or "clip" in text or " of " in text:
        text = _VIDEO_LENGTH.sub(lambda match: match["object"] or " x ", text)
    return _DATE.sub(" x ", text) if text.count("-") > 1 else text


def without_quotations(text: str) -> str:
    """Remove quoted sentences, which are mostly the query. Quoted times stay."""

    def replace(quoted: re.Match[str]) -> str:
        return quoted[0] if all(map(_TIME_WORD.fullmatch, _WORD.findall(quoted[0]))) else " x "

    return _QUOTED.sub(replace, text) if '"' in text or "'" in text or not text.isascii() else text


def _without_reasoning(text: str) -> str:
    """Remove reasoning even if a tag is missing: a prompt may open it, and a token limit may cut it short."""
    kept: list[str] = []
    position, thinking = 0, False
    for tag in _REASONING.finditer(text):
        closing = bool(tag[1] or tag[2])
        if not thinking:
            kept.append(text[position : tag.start()])
            if closing:
                kept.clear()
        position, thinking = tag.end(), not closing
    text = " ".join(kept if thinking else [*kept, text[position:]])
    text = text.rpartition("<answer>")[2].partition("</answer>")[0]
    return text.rpartition("<|begin_of_box|>")[2].partition("<|end_of_box|>")[0]  # GLM's final answer


def _time_keys_only(text: str) -> str:
    """In JSON, even malformed, remove values that are no times, and move a key's unit to its values."""

    def is_time(key: str) -> bool:
        return bool(_TIME_KEY.search(key)) and not _OTHER_KEY.search(key)

    def replace(pair: re.Match[str]) -> str:
        _, key, value = pair.groups()
        if _OTHER_KEY.search(key) or (has_times and not is_time(key)):
            return ""
        if re.search(r"(?:[_ ]|time|start|end)(?:ms|milliseconds)$", key):
            value = re.sub(r"(\d+(?:\.\d+)?)(?: ?ms)?", r"\1ms", value)
        if key in ("answer", "response"):
            value = value.strip("\"'")  # the answer itself, and no quotation
        return f"{key}: {value}"

    has_times = any(is_time(key) and key != "duration" for _, key, _ in _KEYED.findall(text))
    return _KEYED.sub(replace, text)
