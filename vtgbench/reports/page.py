"""Draws a report as one web page that needs no other file."""

import json
from collections.abc import Iterator, Sequence
from html import escape
from string import Template

from vtgbench.reports.document import Block, Browser, Cell, Column, Heading, Paragraph, Plot, Table, printable
from vtgbench.reports.published import asset


def page(blocks: Sequence[Block]) -> str:
    """Return a report as HTML."""
    links = [
        f'<a href="#part{number}">{_text(block.text)}</a>'
        for number, block in enumerate(blocks)
        if isinstance(block, Heading) and block.level == 2
    ]
    body = "\n".join(part for number, block in enumerate(blocks) for part in _block(block, number))
    parts = {"style": asset("page.css"), "script": asset("page.js"), "links": "".join(links), "body": body}
    return Template(asset("page.html")).substitute(parts)


def _text(text: str) -> str:
    return escape(printable(text))


def _block(block: Block, number: int) -> Iterator[str]:
    match block:
        case Heading(level, text):
            yield f'<h{level} id="part{number}">{_text(text)}</h{level}>'
        case Paragraph(text):
            yield f"<p>{_text(text)}</p>"
        case Plot():
            yield f"<figure>{block.svg}</figure>"
        case Browser(content):
            # Without a "<", nothing in a sentence can end the element.
            data = json.dumps(content, separators=(",", ":")).replace("<", "\\u003c")
            yield f'<section class="browser"><script type="application/json">{data}</script></section>'
        case Table():
            yield from _table(block)


def _table(table: Table) -> Iterator[str]:
    yield '<div class="scroll"><table><thead>'
    if any(group for group, _ in table.groups):
        spans = (f'<th colspan="{count}">{_text(group)}</th>' for group, count in table.groups)
        yield f'<tr class="groups">{"".join(spans)}</tr>'
    headers = (f'<th scope="col"{_kind(column)}><button>{_text(column.name)}</button></th>' for column in table.columns)
    yield f"<tr>{''.join(headers)}</tr></thead><tbody>"
    yield from (f"<tr>{''.join(map(_cell, row, table.columns))}</tr>" for row in table.rows)
    yield "</tbody></table></div>"
    yield from (f'<p class="note">{_text(note)}</p>' for note in table.notes)


def _kind(column: Column) -> str:
    return ' class="figure"' if column.numeric else ""


def _cell(cell: Cell, column: Column) -> str:
    value = "" if cell.value is None else f' data-value="{cell.value:g}"'
    text = f"<b>{_text(cell.text)}</b>" if cell.bold else _text(cell.text)
    return f"<td{_kind(column)}{value}>{text}</td>"
