"""Some lines of an evidence file, numbered as the report numbers them, and with their secrets masked."""

from typing import Literal

from pydantic import Field

from rankscope_schemas.report import Model


class LinePart(Model):
    """`quoted` is what the report quotes. `cut` stands for what is left out of a long line, and has no text."""

    kind: Literal["text", "quoted", "cut"]
    text: str = ""


class ExcerptLine(Model):
    number: int
    parts: list[LinePart]

    @property
    def text(self) -> str:
        return "".join("…" if part.kind == "cut" else part.text for part in self.parts)


class Excerpt(Model):
    file: str
    line: int | None = None  # the one to mark, which need not be among `lines`
    lines: list[ExcerptLine] = Field(default=[])
    line_count: int | None = None  # None if the file was not read to its end
    is_binary: bool = False
    problem: str | None = None  # why the file, or the rest of it, cannot be read
