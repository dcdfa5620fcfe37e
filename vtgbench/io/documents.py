"""Users' JSON and JSONL files, with the place of whatever is wrong in them."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vtgbench.errors import UserError

IS_JSON = {".json": True, ".jsonl": True, ".csv": False, ".tsv": False}

Record = tuple[str, dict[str, Any]]  # its place in the file, such as "line 3", and its fields


def is_json(path: Path, text: str) -> bool:
    """By the file's ending if that tells, else by its first character."""
    if not text.strip():
        raise UserError(f"{path} is empty.")
    return IS_JSON.get(path.suffix.lower(), text.lstrip()[0] in "{[")


def read_records(path: Path, text: str) -> list[Record]:
    """The lines of a JSONL file, the items of a JSON list, or a JSON object as the one record."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    found: list[tuple[str, Any]] = []
    position, line = 0, 1
    try:
        while (start := json.decoder.WHITESPACE.match(text, position).end()) < len(text):  # type: ignore[attr-defined]
            line += text.count("\n", position, start)
            value, position = decoder.raw_decode(text, start)
            if isinstance(value, list):
                found += ((f"item {number}", item) for number, item in enumerate(value, 1))
            else:
                found.append((f"line {line}", value))
            line += text.count("\n", start, position)
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}, column {error.colno}: {error.msg} in JSON.") from None
    except RecursionError:
        raise UserError(f"{path}, line {line}: the JSON is nested too deeply to be read.") from None
    except ValueError as error:
        raise UserError(f"{path}, from line {line}: {error}.") from None
    for place, value in found:
        if not isinstance(value, dict):
            raise UserError(f"{path}, {place}: expected a JSON object, not {value!r:.40}.")
    return found


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON's own rule, that the last one wins, would lose a video's queries without a word."""
    if len(fields := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r:.80} occurs twice in one object. Merge the two")
    return fields


@contextmanager
def reading(path: Path, place: str) -> Iterator[None]:
    """Turns what goes wrong while picking a record apart into a message about that record."""
    try:
        yield
    except KeyError as error:
        raise UserError(f"{path}, {place}: {error} is missing.") from None
    except ValueError as error:
        raise UserError(f"{path}, {place}: {error}.") from None


def text_of(value: Any, name: str) -> str:
    """An id or a sentence. A spreadsheet may have made a number of it."""
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if type(value) not in (str, int) or not (text := str(value).strip()):
        raise ValueError(f"the {name} should be text, not {value!r:.40}")
    return text


def list_of(value: Any, name: str) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError(f"'{name}' should be a list, not {value!r:.40}")
    return value
