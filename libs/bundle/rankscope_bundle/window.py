"""Keeps some lines of a file as it passes, masks their secrets, and cuts the long ones around what is quoted."""

import re
from collections.abc import Iterator, Mapping, Sequence

from rankscope_bundle.key_files import IN_FILES, KEY_CLUE, KEY_END, KEY_LINE, LAST_KEY_LINE, MOST_KEY_LINES, mask_ending
from rankscope_bundle.named_secrets import MASK
from rankscope_bundle.secrets import mask
from rankscope_schemas.excerpt import ExcerptLine, LinePart

_LONGEST_SHOWN = 1200  # characters of a line
_AROUND_QUOTE = 400
_MOST_QUOTES = 16  # in one line
# A line is masked before it is cut, with this much to spare: more than the longest key and its name.
_SPARE_BYTES = 20_000
_KEY_CLUE = KEY_CLUE.encode()
#   - name: HF_TOKEN
#     value: abc123
_VALUE_OF_LINE_ABOVE = re.compile(r"""\s*["']?value["']? ?:""", re.IGNORECASE)
#   - --password        "--password",        password: |
#   - abc123            "abc123",              abc123
_AWAITS_VALUE = re.compile(r"""(?:(?<![\w-])(--[\w-]{1,64})["']?,?|([\w.-]{1,64}): [|>][+-]?)\s*$""")
_LONE_VALUE = re.compile(r"""\s*(?:- )?["']?([^\s"'-][^"']*)""")

_Span = tuple[int, int]


class Window:
    """Lines `first` to `last`. `quotes` are what the report quotes of the file, by line."""

    def __init__(self, first: int, last: int, quotes: Mapping[int, Sequence[str]]) -> None:
        self._shown = range(max(first, 1), last + 1)
        self.needs = range(max(first - MOST_KEY_LINES, 1), last + MOST_KEY_LINES + 1)
        self._quotes = quotes
        self._key_marks: list[int] = []
        self._pieces: dict[int, list[str | None]] = {}  # None where something is left out

    def take(self, first_number: int, lines: Sequence[bytes]) -> None:
        for number in range(max(first_number, self.needs.start), min(first_number + len(lines), self.needs.stop)):
            line = lines[number - first_number]
            if _KEY_CLUE in line:
                self._key_marks.append(number)
            if self._shown.start - 1 <= number <= self._shown.stop:
                self._keep(number, line)

    def lines(self) -> list[ExcerptLine]:
        return [
            ExcerptLine(number=number, parts=list(self._parts(number)))
            for number in self._shown
            if number in self._pieces
        ]

    def _keep(self, number: int, line: bytes) -> None:
        is_continued, quotes = number in self._pieces, self._quotes_of(number)
        pieces = self._pieces.setdefault(number, [])
        if len(line) <= _SPARE_BYTES and not is_continued:
            pieces += _cut(_masked(line), quotes, from_start=True)
            return
        starts = [at for quote in quotes if (at := line.find(max(quote.split(MASK), key=len).encode())) >= 0]
        spans = _joined([(max(at - _SPARE_BYTES, 0), at + _SPARE_BYTES) for at in starts])
        if len(pieces) > 4 * _MOST_QUOTES:
            return
        for start, end in spans or ([] if is_continued else [(0, _SPARE_BYTES)]):
            pieces += [None] * (start > 0 or is_continued)
            pieces += _cut(_masked(line[start:end]), quotes, from_start=start == 0 and not is_continued)
            pieces += [None] * (end < len(line))
        pieces += [None] * (is_continued and not spans)

    def _parts(self, number: int) -> Iterator[LinePart]:
        is_after_cut = False
        for piece in self._pieces[number]:
            if piece is not None:
                yield from _marked(self._masked_for_its_neighbours(number, piece), self._quotes_of(number))
            elif not is_after_cut:
                yield LinePart(kind="cut")
            is_after_cut = piece is None

    def _masked_for_its_neighbours(self, number: int, text: str) -> str:
        if any(abs(mark - number) <= MOST_KEY_LINES for mark in self._key_marks):
            text = KEY_LINE.sub(MASK, text)
            if KEY_END.search(self._start_of(number + 1)):
                text = LAST_KEY_LINE.sub(MASK, text)
        if _VALUE_OF_LINE_ABOVE.match(text):
            text = mask(f"{self._start_of(number - 1)}\n{text}").rpartition("\n")[2]
        elif (name := _AWAITS_VALUE.search(self._start_of(number - 1))) and (value := _LONE_VALUE.match(text)):
            together = f"{name[1] or name[2]}={value[1]}"
            if mask(together).partition("=")[2].startswith(MASK):
                text = text[: value.start(1)] + MASK + text[value.end(1) :]
        return text

    def _start_of(self, number: int) -> str:
        return next(iter(self._pieces.get(number, ())), None) or ""

    def _quotes_of(self, number: int) -> list[str]:
        return [quote for quote in self._quotes.get(number, ()) if quote][:_MOST_QUOTES]


def _masked(line: bytes) -> str:
    text = mask(line.decode("utf-8", "replace"))
    for pattern in IN_FILES.values():
        text = mask_ending(pattern, text)
    return text


def _cut(text: str, quotes: Sequence[str], from_start: bool) -> Iterator[str | None]:
    spans = [(max(start - _AROUND_QUOTE, 0), end + _AROUND_QUOTE) for start, end in _spans_of(quotes, text)]
    if from_start:
        spans.append((0, _LONGEST_SHOWN if len(text) <= _LONGEST_SHOWN or not spans else _AROUND_QUOTE))
    for start, end in _joined(spans):
        yield from [None] * (start > 0)
        yield text[start:end]
        yield from [None] * (end < len(text))


def _marked(text: str, quotes: Sequence[str]) -> Iterator[LinePart]:
    position = 0
    for start, end in _spans_of(quotes, text):
        if start > position:
            yield LinePart(kind="text", text=text[position:start])
        yield LinePart(kind="quoted", text=text[start:end])
        position = end
    if position < len(text):
        yield LinePart(kind="text", text=text[position:])


def _spans_of(quotes: Sequence[str], text: str) -> list[_Span]:
    return _joined([(at, at + len(quote)) for quote in quotes if (at := text.find(quote)) >= 0])


def _joined(spans: Sequence[_Span]) -> list[_Span]:
    joined: list[_Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
