"""A chart as data, which `static/charts.js` hands to Plotly."""

import html
from dataclasses import dataclass, field
from typing import Any

from rankscope_report.words import printable


@dataclass(frozen=True)
class Chart:
    """`traces` and `layout` are Plotly's. A colour is a variable of `base.css`, such as `var(--series-1)`.

    `summary` says in words what the chart shows, for those who cannot see it.
    """

    summary: str
    traces: list[dict[str, Any]]
    layout: dict[str, Any] = field(default_factory=dict)
    height_px: int = 220


def label(text: str) -> str:
    """Plotly reads tags and `%{...}` in its labels, so every name from a log or a user goes through here."""
    return html.escape(printable(text), quote=False).replace("%{", "&#37;{")
