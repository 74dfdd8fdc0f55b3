"""A headline, a paragraph and some tables, as text or Markdown. Names from users and logs stay text in both."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len, set_cell_size

from rankscope_report.markdown import escape_markdown, markdown_line
from rankscope_report.words import printable, wrapped

Row = Sequence[str | None]

_WIDEST_CELL = 40


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Row]


@dataclass(frozen=True)
class Sheet:
    """A table with no rows is left out."""

    headline: str
    summary: str
    tables: Sequence[Table]
    notes: Sequence[str] = ()

    def as_text(self) -> str:
        blocks = [f"{printable(self.headline)}\n{wrapped(self.summary, '  ')}"]
        blocks += ("\n".join(f"  {line}" for line in aligned(table)) for table in self.tables if table.rows)
        blocks.append("\n".join(wrapped(note, "  - ") for note in self.notes))
        return "\n\n".join(filter(None, blocks))

    def as_markdown(self) -> str:
        blocks = [f"# {escape_markdown(self.headline)}", markdown_line(self.summary)]
        blocks += map(markdown_table, self.tables)
        blocks.append("\n".join(f"- {markdown_line(note)}" for note in self.notes))
        return "\n\n".join(filter(None, blocks))


def aligned(table: Table) -> Iterator[str]:
    """A row is one line at any terminal width, so that an id can be copied and the table can be searched."""
    rows = [[heading.upper() for heading in table.headings]]
    rows += ([printable(cell or "-") for cell in row] for row in table.rows)
    widths = [min(max(map(cell_len, column)), _WIDEST_CELL) for column in zip(*rows, strict=True)]
    for *cells, last in rows:
        yield "  ".join([*map(_fitted, cells, widths), last])


def _fitted(cell: str, width: int) -> str:
    return set_cell_size(cell, width) if cell_len(cell) <= width else set_cell_size(cell, width - 1) + "\u2026"


def markdown_table(table: Table) -> str:
    """Empty if the table has no rows."""
    rows = (table.headings, ["---"] * len(table.headings), *table.rows) if table.rows else ()
    return "\n".join(f"| {' | '.join(escape_markdown(cell or '-') for cell in row)} |" for row in rows)
