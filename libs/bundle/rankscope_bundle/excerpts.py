"""Finds the lines around those that a report quotes. Files have the names, and lines the numbers, that ingest gives."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from rankscope_bundle.errors import InputError
from rankscope_bundle.names import DistinctNames
from rankscope_bundle.sources import Source
from rankscope_bundle.text import count_lines, plain, text_blocks
from rankscope_bundle.walk import Member, Unreadable, is_alone, members_of
from rankscope_bundle.window import Window
from rankscope_schemas.excerpt import Excerpt
from rankscope_schemas.report import Evidence

NO_SUCH_FILE = "it is not among the run's files"
# What `DistinctNames` adds: a.log (2)
_NUMBERING = re.compile(r"(?: \(\d+\))+$")


def excerpts(
    sources: Sequence[Source], evidence: Iterable[Evidence], context: int = 20
) -> dict[tuple[str, int], Excerpt]:
    """For each file and line of `evidence`, that line and `context` on either side, in one pass over `sources`."""
    quotes = quotes_by_file(evidence)
    found = {
        (name, line): Excerpt(file=name, line=line, problem=NO_SUCH_FILE) for name in quotes for line in quotes[name]
    }
    for member in members_named(sources, quotes):
        text, its_quotes = Text(member), quotes[member.name]
        windows = {line: Window(line - context, line + context, its_quotes) for line in its_quotes}
        fill(windows.values(), text.blocks())
        found |= {(member.name, line): text.excerpt(line, window) for line, window in windows.items()}
    return found


def quotes_by_file(evidence: Iterable[Evidence]) -> dict[str, dict[int, list[str]]]:
    quotes: dict[str, dict[int, list[str]]] = defaultdict(dict)
    for one in dict.fromkeys(evidence):
        if one.line is not None:
            quotes[one.file].setdefault(one.line, []).append(one.text)
    return dict(quotes)


def members_named(sources: Sequence[Source], names: Collection[str]) -> Iterator[Member | Unreadable]:
    """Those of `walk`. Only a source that may hold one of them, or take its name first, is opened."""
    missing, taken, alone = set(names), DistinctNames(), is_alone(sources)
    stems = {_NUMBERING.sub("", name) for name in names}
    archives = {name[:at] for name in names for at, character in enumerate(name) if character == "/"}
    for source in sources:
        if missing and (alone or source.name in archives or _NUMBERING.sub("", source.name) in stems):
            for member in members_of(source, alone):
                if (name := taken.claim(member.name)) in missing:
                    missing.remove(name)
                    yield member.named(name)
                    if not missing:
                        return


class Text:
    """A file's text, which can be read once, and what that reading found out."""

    def __init__(self, member: Member | Unreadable) -> None:
        self._member = member
        self.about = Excerpt(file=member.name)

    def blocks(self) -> Iterator[tuple[int, bytes]]:
        """Each with the number of its first line. A very long line goes on in the next block."""
        if isinstance(self._member, Unreadable):
            self.about = Excerpt(file=self._member.name, problem=self._member.reason)
            return
        number, is_line_open, has_text, problem = 1, False, False, None
        try:
            for block in map(plain, text_blocks(self._member.stream)):
                yield number, block
                number += count_lines(block)
                has_text, is_line_open = True, not block.endswith(b"\n") if block else is_line_open
        except InputError as error:
            problem = str(error)
        is_binary = bool(self._member.head) and not has_text and not problem
        line_count = None if is_binary else number - 1 + is_line_open
        self.about = Excerpt(file=self._member.name, line_count=line_count, is_binary=is_binary, problem=problem)

    def excerpt(self, line: int | None, window: Window) -> Excerpt:
        return self.about.model_copy(update={"line": line, "lines": window.lines()})


def fill(windows: Collection[Window], blocks: Iterable[tuple[int, bytes]]) -> None:
    """Stops reading once no window needs more."""
    end = max(window.needs.stop for window in windows)
    for number, block in blocks:
        if number >= end:
            return
        last = number + count_lines(block)
        if reached := [window for window in windows if number < window.needs.stop and window.needs.start <= last]:
            lines = block.removesuffix(b"\n").split(b"\n") if block else []
            for window in reached:
                window.take(number, lines)
