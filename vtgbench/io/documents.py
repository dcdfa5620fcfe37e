"""Reads users' JSON and JSONL files, and names the place of whatever is wrong in them."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from vtgbench.errors import UserError

IS_JSON = {".json": True, ".jsonl": True, ".csv": False, ".tsv": False}

Record = tuple[str, dict[str, Any]]  # its place in the file, such as "line 3", and its fields


def is_json(path: Path, text: str) -> bool:
    """Tell JSON from a table: by the file's ending if that is known, else by its first character."""
    if not text.strip():
        raise UserError(f"{path} is empty.")
    return IS_JSON.get(path.suffix.lower(), text.lstrip()[0] in "{[")


def read_records(path: Path, text: str) -> list[Record]:
    """Return the lines of a JSONL file, the items of a JSON list, or a JSON object as the one record."""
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
    """Refuse a repeated key. If the last one won, as is usual, a video's queries would be lost silently."""
    if len(fields := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r:.80} occurs twice in one object. Merge the two")
    return fields


class reading:
    """A context that turns a `KeyError` or `ValueError` into a `UserError` about one record of a file.

    It is a class because it is entered for every record, and `contextmanager` is slow.
    """

    def __init__(self, path: Path, place: str) -> None:
        self.path, self.place = path, place

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, KeyError):
            raise UserError(f"{self.path}, {self.place}: {error} is missing.") from None
        if isinstance(error, ValueError):
            raise UserError(f"{self.path}, {self.place}: {error}.") from None


def text_of(value: Any, name: str) -> str:
    """Return an id or a sentence as text, even if a spreadsheet has made a number of it."""
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if type(value) not in (str, int) or not (text := str(value).strip()):
        raise ValueError(f"the {name} should be text, not {value!r:.40}")
    return text


def list_of(value: Any, name: str) -> list[Any]:
    """Return a field's value, which must be a list."""
    if not isinstance(value, list):
        raise ValueError(f"'{name}' should be a list, not {value!r:.40}")
    return value
