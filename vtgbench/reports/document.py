"""A report as a list of blocks of plain text. Each format escapes that text as it draws it."""

from dataclasses import dataclass, field
from itertools import groupby


@dataclass(frozen=True)
class Heading:
    """A section's title. Level 1 is the report's own."""

    level: int
    text: str


@dataclass(frozen=True)
class Paragraph:
    """Running text."""

    text: str


@dataclass(frozen=True, slots=True)
class Cell:
    """One cell of a table."""

    text: str
    value: float | None = None  # what it is sorted by
    bold: bool = False


@dataclass(frozen=True)
class Column:
    """The header of one column of a table."""

    name: str
    group: str = ""  # a heading over neighbouring columns
    numeric: bool = False


@dataclass(frozen=True)
class Table:
    """Rows of cells, with a caption and the notes beneath."""

    columns: list[Column]
    rows: list[list[Cell]]
    caption: str = ""
    notes: list[str] = field(default_factory=list)
    limit: int | None = None  # the rows shown by the formats that cannot scroll

    @property
    def groups(self) -> list[tuple[str, int]]:
        """Each heading over the columns, with the number that it spans."""
        return [(group, len(list(columns))) for group, columns in groupby(self.columns, lambda column: column.group)]

    def shortened(self) -> "Table":
        """Return the table cut to its limit, with a note on where the other rows are."""
        if self.limit is None or len(self.rows) <= self.limit:
            return self
        rest = f"{len(self.rows) - self.limit:,} more rows are in leaderboard.html and leaderboard-differences.csv."
        return Table(self.columns, self.rows[: self.limit], self.caption, [rest, *self.notes])

    def without_empty_columns(self) -> "Table":
        """Return the table without the columns in which no cell has text."""
        kept = [place for place in range(len(self.columns)) if any(row[place].text for row in self.rows)]
        rows = [[row[place] for place in kept] for row in self.rows]
        return Table([self.columns[place] for place in kept], rows, self.caption, self.notes, self.limit)


@dataclass(frozen=True)
class Plot:
    """A picture, and the file that it is written to."""

    title: str
    path: str  # from the report's folder
    svg: str


@dataclass(frozen=True)
class Browser:
    """Single queries, which only a web page shows."""

    content: dict[str, object]


Block = Heading | Paragraph | Table | Plot | Browser


def counted(count: int, one: str, many: str = "") -> str:
    """Return a number with its noun, whose plural is `many` or else ends in s."""
    return f"{count:,} {one if count == 1 else many or f'{one}s'}"


def printable(text: str) -> str:
    """Return the text with spaces in place of control characters."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
