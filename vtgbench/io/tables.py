"""Reads CSV and TSV files as spreadsheets and people save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from vtgbench.errors import UserError
from vtgbench.io.documents import Record
from vtgbench.io.fields import COLUMNS, Columns, accepted, find_columns, span_end

__all__ = ["COLUMNS", "read_table"]

NUMERIC = ("start", "end", "duration", "score")
DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 50

_NUMBER = re.compile(r"[-+]?\d[\d.,\s']*")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # reads as thousands, or as three decimals


def read_table(
    path: Path, text: str, columns: Columns, *required: Collection[str], others: bool = False
) -> list[Record]:
    """Return the rows as text by column, with empty cells left out and numbers written with a decimal point.

    The table must have all the columns of one of the `required` sets. With `others`, its remaining columns are kept
    under their headings, and the first row holds None for those of them that it leaves empty.
    """
    lines = io.StringIO(text).readlines()
    skipped, delimiter, header, places = _find_header(path, lines[:MAX_TITLE_LINES], columns, required)
    rest = _other_columns(header, places) if others else {}
    places |= rest
    rows: list[Record] = []
    for line, cells in _rows(path, lines, skipped, delimiter):
        if any(cells[len(header) :]):
            raise UserError(
                f"{path}, line {line}: {len(cells)} cells under {len(header)} headings. "
                f"Put quotes around text that contains {delimiter!r}."
            )
        if any(cells) and cells != header:
            fields = {name: cells[place] for name, place in places.items() if place < len(cells) and cells[place]}
            rows.append((f"line {line}", fields))
    _settle_decimal_marks(path, rows, delimiter, [name for name in places if name in NUMERIC or span_end(name)])
    for name in rest if rows else ():
        rows[0][1].setdefault(name, None)
    return rows


def _other_columns(header: list[str], taken: dict[str, int]) -> dict[str, int]:
    """Return the places of the remaining columns. A repeated heading is numbered, as in "start 2"."""
    seen, places = Counter(taken.keys()), {}
    for place, heading in enumerate(header):
        if heading and place not in taken.values():
            seen[heading] += 1
            places[heading if seen[heading] == 1 else f"{heading} {seen[heading]}"] = place
    return places


def _rows(path: Path, lines: list[str], skipped: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    # In tab-separated files that scripts write, a quotation mark is mostly part of the sentence.
    literal = delimiter == "\t" and not _quoted_properly(lines[skipped:])
    reader = _reader(lines[skipped:], delimiter, csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL)
    line = skipped + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {line}: a quotation mark is unmatched, or a cell too long ({error}).") from None


def _reader(lines: list[str], delimiter: str, quoting: Any = csv.QUOTE_MINIMAL) -> Any:
    """Return a strict CSV reader, so that an unmatched quotation mark cannot swallow the rows after it."""
    padding = re.compile(rf'(?<=[^"]") +(?={re.escape(delimiter)}|$)')  # spaces after a closing quotation mark
    tidy = (padding.sub("", line) for line in lines)
    return csv.reader(tidy, delimiter=delimiter, skipinitialspace=True, strict=True, quoting=quoting)


def _quoted_properly(lines: list[str]) -> bool:
    try:
        return not any("\t" in cell for cells in _reader(lines, "\t") for cell in cells)
    except csv.Error:
        return False


def _find_header(
    path: Path, lines: list[str], columns: Columns, required: Sequence[Collection[str]]
) -> tuple[int, str, list[str], dict[str, int]]:
    """Find the first line that names every required column, under whichever delimiter makes it do so."""
    nearest: tuple[list[str], list[str], int] = (list(required[0]), [], 0)
    for number, line in enumerate(lines, 1):
        for delimiter in DELIMITERS:
            header = [
                cell.strip()
                for cell in next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            ]
            found = find_columns(header, columns)
            lacking = [[column for column in each if not found[column]] for each in required]
            if all(lacking):
                if (len(lacking[0]), -len(header)) < (len(nearest[0]), -len(nearest[1])):
                    nearest = (lacking[0], header, number)
                continue
            for column, places in found.items():
                if len(places) > 1:
                    rivals = " and ".join(f"'{header[place]}'" for place in sorted(places))
                    raise UserError(f"{path}, line {number}: both {rivals} could be the {column}. Rename one.")
            return number, delimiter, header, {column: places[0] for column, places in found.items() if places}
    absent, header, number = nearest
    raise UserError(
        f"{path} has no column {' or '.join(map(repr, absent))} in a header line. "
        f"Line {number} has: {', '.join(header):.200}. {accepted(columns, absent)}"
    )


def _settle_decimal_marks(path: Path, rows: list[Record], delimiter: str, numeric: list[str]) -> None:
    """Rewrite numbers with a decimal point. The other numbers tell whether 1,234 has decimals; if not, refuse."""
    if not re.search(r"[,\s']", "".join(fields.get(name, "") for _, fields in rows for name in numeric)):
        return
    numbers = [
        (place, fields, name)
        for place, fields in rows
        for name in numeric
        if name in fields and _NUMBER.fullmatch(fields[name])
    ]
    marks = {_last_mark(fields[name]) for _, fields, name in numbers if not _GROUPED.fullmatch(fields[name])} - {""}
    shows_grouping = any("," in fields[name] and "." in fields[name] for _, fields, name in numbers)
    for place, fields, name in numbers:
        value = fields[name]
        mark = _last_mark(value)
        if _GROUPED.fullmatch(value) and shows_grouping and mark not in marks:
            mark = ""
        elif _GROUPED.fullmatch(value) and marks != {mark} and (marks or (mark == "," and delimiter != ";")):
            raise UserError(
                f"{path}, {place}: the {name} {value} could mean {value.replace(',', '.')} or "
                f"{value.replace(mark, '')} seconds. Write it with a decimal point and no thousands separator."
            )
        whole, _, decimals = value.rpartition(mark) if mark else (value, "", "")
        if whole.lstrip("+-").isdigit() or re.fullmatch(r"[-+]?\d{1,3}(?:[.,\s']\d{3})+", whole):
            fields[name] = re.sub(r"[.,\s']", "", whole) + (f".{decimals}" if mark else "")


def _last_mark(number: str) -> str:
    return number.rstrip("0123456789")[-1:].strip("+-'").strip()
