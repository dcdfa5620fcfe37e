"""Draws a report's tables with booktabs, as a document that compiles and whose tables can be copied out."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from vtgbench.reports.document import Block, Cell, Table, printable

PAGE_LINES = 60
NAME_LETTERS = 36  # a longer text is wrapped
SPECIAL = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\textquotedbl{}",
    "±": r"$\pm$",
    "[": "{[}",  # these two would be read as arguments of the line break before them
    "*": "{*}",
}
LIGATURE = re.compile(r"([-,'])(?=\1)")
PREAMBLE = r"""% Written by vtgbench. A table that is copied into a paper needs the lines down to \fit.
\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage{array,booktabs,graphicx}
\newcommand{\fit}[1]{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}}
\usepackage[landscape,margin=12mm]{geometry}"""


def latex(blocks: Sequence[Block]) -> str:
    """Return a report's tables as a LaTeX document."""
    body = "\n\n".join(part for block in blocks if isinstance(block, Table) for part in _tables(block.shortened()))
    lines = [PREAMBLE]
    if foreign := sorted(filter(_is_foreign, set(body))):
        lines.append(r"\ifdefined\pdftexversion % which has no glyphs for these")
        lines += [rf"\DeclareUnicodeCharacter{{{ord(c):04X}}}{{{_stand_in(c)}}}" for c in foreign]
        lines.append(r"\fi")
    return "\n".join([*lines, r"\begin{document}", "", body or "No split has labels.", "", r"\end{document}", ""])


def _tables(table: Table) -> Iterator[str]:
    """Yield a table as one or more floats, since a float cannot break across pages."""
    longest = [max(len(row[place].text) for row in table.rows) for place in range(len(table.columns))]
    kinds = [
        "r" if column.numeric else "l" if letters <= NAME_LETTERS else r">{\raggedright\arraybackslash}p{17em}"
        for column, letters in zip(table.columns, longest, strict=True)
    ]
    step = max(1, PAGE_LINES // 2 // -(-max(longest) // NAME_LETTERS))
    for first in range(0, len(table.rows), step):
        last = first + step >= len(table.rows)
        yield "\n".join(
            [
                r"\begin{table}[!htbp]\centering\small",
                rf"\caption{{{'Continued. ' * bool(first)}{_escape(table.caption)}}}\smallskip",
                rf"\fit{{\begin{{tabular}}{{{''.join(kinds)}}}",
                r"\toprule",
                *_headers(table),
                r"\midrule",
                *(" & ".join(map(_cell, row)) + r" \\" for row in table.rows[first : first + step]),
                r"\bottomrule",
                r"\end{tabular}}",
                *(rf"\par\smallskip{{\raggedright\footnotesize {_escape(note)}\par}}" for note in table.notes if last),
                r"\end{table}\clearpage",
            ]
        )


def _headers(table: Table) -> Iterator[str]:
    if any(group for group, _ in table.groups):
        yield " & ".join(rf"\multicolumn{{{n}}}{{c}}{{{_escape(group)}}}" for group, n in table.groups) + r" \\"
        rules, place = [], 1
        for group, count in table.groups:
            rules += [rf"\cmidrule(lr){{{place}-{place + count - 1}}}"] if group else []
            place += count
        yield " ".join(rules)
    yield " & ".join(_escape(column.name) for column in table.columns) + r" \\"


def _cell(cell: Cell) -> str:
    text = _escape(cell.text)
    if cell.value is not None:
        text = re.sub(r"-(?=\d)", "$-$", text)
    return rf"\textbf{{{text}}}" if cell.bold else text


def _escape(text: str) -> str:
    return LIGATURE.sub(r"\1{}", printable(text).translate(str.maketrans(SPECIAL)))


def _is_foreign(character: str) -> bool:
    """Return whether pdfLaTeX lacks the character: it has Latin-1, and composes accented Latin letters."""
    return character > "\xff" and not (character < "\u0180" and unicodedata.normalize("NFD", character)[0].isascii())


def _stand_in(character: str) -> str:
    """Return what pdfLaTeX prints instead: a Greek letter as mathematics, and anything else as its code point."""
    letter = unicodedata.name(character, "").removeprefix("GREEK SMALL LETTER ").lower().replace("lamda", "lambda")
    if "\u03b1" <= character <= "\u03c9" and letter not in ("omicron", "final sigma"):
        return rf"\ensuremath{{\{letter}}}"
    return f"(U+{ord(character):04X})"
