"""Puts text from logs into Markdown so that it stays text: no markup, link, mention or HTML."""

import re

from rankscope_report.words import printable

# An underscore inside a word is no emphasis, and `//` or `www.` would make a link of what follows.
_INLINE = re.compile(r"[\\`*\[\]<>|~&$@#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|:(?=//)|(?<=[Ww]{3})\.")
# `- x`, `+ x`, `---`, `===` and `1. x` open a list, a rule or a heading, but only at the start of a line.
_BLOCK_START = re.compile(r"^(?=[-+=])|^\d+(?=[.)](?: |$))")


def escape_markdown(text: str) -> str:
    """For a table's cell, or the middle of a line."""
    return _INLINE.sub(lambda found: f"\\{found[0]}", printable(text))


def markdown_line(text: str) -> str:
    """For the start of a paragraph or a list's item."""
    return _BLOCK_START.sub(lambda found: f"{found[0]}\\", escape_markdown(text).strip(), count=1)


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text)}\n{fence}"
