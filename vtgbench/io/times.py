"""Reads times as people write them: seconds or clock times."""

import math
import re
import unicodedata
from typing import Any

_CLOCK = re.compile(r"(?:(\d+):(?=\d\d?:))?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_SECONDS = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(?:s|secs?|seconds?)?", re.IGNORECASE)
MAX_LENGTH = 64


def seconds(value: Any) -> float:
    """Read a number, "12.5", "12.5 s", "1:05.5" or "0:01:05,500". Raise `ValueError` for anything else."""
    number = math.nan
    if type(value) is float:
        number = value
    elif (type(value) is int and abs(value) < 2**63) or (type(value) is str and value.replace(".", "", 1).isdecimal()):
        number = float(value)
    elif isinstance(value, str) and len(value.strip()) <= MAX_LENGTH:
        text = unicodedata.normalize("NFKC", value).strip().replace("\u2212", "-")
        if plain := _SECONDS.fullmatch(text):
            number = float(plain[1])
        elif clock := _CLOCK.fullmatch(text):
            number = 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
    if not math.isfinite(number):
        raise ValueError(f"{value!r:.{MAX_LENGTH}} is not a time in seconds or a clock time")
    return number
