"""The page that shows a place in an evidence file."""

from collections.abc import Iterator

from pydantic import BaseModel

from rankscope_report.pages.rendering import render
from rankscope_report.pages.site import Site
from rankscope_schemas.excerpt import Excerpt
from rankscope_schemas.report import Evidence
from rankscope_schemas.runs import Run

PAGE_LINES = 200


def excerpt_page(excerpt: Excerpt, run: Run, site: Site) -> str:
    """Where `site.file` gives no address, there is no way to the rest of the file."""
    return render("excerpt.html", site, excerpt=excerpt, run=run, moves=_moves(excerpt))


def cited(value: object) -> Iterator[Evidence]:
    """All the evidence that has a line, anywhere in a report, a picture, or a list of them."""
    if isinstance(value, Evidence):
        if value.line is not None:
            yield value
    elif isinstance(value, BaseModel):
        yield from cited(vars(value))
    elif isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            if not isinstance(part, str | int | float | None):
                yield from cited(part)


def _moves(excerpt: Excerpt) -> dict[str, int | None]:
    """The first line that each button leads to, or None where there is no more that way."""
    count = excerpt.line_count or 0
    first, last = (excerpt.lines[0].number, excerpt.lines[-1].number) if excerpt.lines else (count + 1, 0)
    has_earlier, has_later = first > 1, last < count
    return {
        "Start": 1 if has_earlier else None,
        "Earlier": max(first - PAGE_LINES, 1) if has_earlier and excerpt.lines else None,
        "Later": last + 1 if has_later and excerpt.lines else None,
        "End": max(count - PAGE_LINES + 1, 1) if has_later else None,
    }
