"""Decodes a file into blocks of UTF-8 lines."""

import codecs
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import IO

from rankscope_bundle.errors import InputError
from rankscope_bundle.limits import LINE_BYTES
from rankscope_bundle.sniff import is_text, wide_encoding
from rankscope_bundle.stream import Stream

BLOCK_BYTES = 1 << 20
_ENDLESS = 32  # times the longest line
# A log that was truncated under its writer starts with NULs, but so does an empty disk image of any size.
_MOST_LEADING_NUL_BLOCKS = 64
# Colours and cursor moves; the second form is how JSON escapes them.
_ANSI = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")
_ESCAPED_ANSI = re.compile(rb"\\u001[bB]\[[0-9;?]*[A-Za-z]")


def text_blocks(stream: IO[bytes], on_long_line: Callable[[InputError], None] | None = None) -> Iterator[bytes]:
    """Blocks of about 1 MiB that end at a line's end, the same however the bytes arrive. A binary file has none.

    Bytes that are not UTF-8 are passed on. At damage, raises `InputError` after all the text before it.
    A line beyond the limit comes in pieces; with `on_long_line` it is left out, and that is called.
    """
    # A Stream never reads short, so the chunks, and with them the blocks, depend on the content alone.
    chunks = iter(partial((stream if isinstance(stream, Stream) else Stream(stream.read)).read, BLOCK_BYTES), b"")
    head = next(chunks, b"")
    if encoding := wide_encoding(head):
        chunks = _as_utf8(chain([head], chunks), encoding)
        head = next(chunks)
    head = head.removeprefix(codecs.BOM_UTF8)
    start = [head]
    while _is_all_nul(head) and len(start) <= _MOST_LEADING_NUL_BLOCKS:
        head = next(chunks, b"")
        start.append(head)
    if head and not _is_all_nul(head) and is_text(head):
        yield from _whole_lines(chain(start, chunks), on_long_line)
    else:
        next(chunks, None)  # what looked binary may be damage, and then this raises


def plain(block: bytes) -> bytes:
    """The text as reports quote it. It has as many lines as before."""
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n")
    if b"\x1b" in block:
        block = _ANSI.sub(b"", block)
    if b"\\" in block and b"\\u001" in block:  # one byte is found many times faster than five
        block = _ESCAPED_ANSI.sub(b"", block)
    if b"\xc2" in block:
        block = block.replace("\N{NO-BREAK SPACE}".encode(), b" ")  # pasted from a page or a chat
    # A crash leaves runs of NUL in a log on a network file system.
    return block.replace(b"\0", b"") if b"\0" in block else block


def storable(text: str) -> str:
    """An escape in JSON or YAML can give a NUL, which Postgres refuses, or half a character, which UTF-8 lacks."""
    return text.replace("\0", "").encode(errors="replace").decode()


def count_lines(data: bytes) -> int:
    """Twice as quick as `count`, which looks at one byte at a time."""
    return len(data) - len(data.replace(b"\n", b""))


def _is_all_nul(chunk: bytes) -> bool:
    return chunk.startswith(b"\0") and chunk == bytes(len(chunk))


def _as_utf8(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    for chunk in chunks:
        yield decoder.decode(chunk).encode()
    yield decoder.decode(b"", final=True).encode()


def _whole_lines(chunks: Iterator[bytes], on_long_line: Callable[[InputError], None] | None) -> Iterator[bytes]:
    held: list[bytes] = []  # the line in progress
    try:
        for chunk in chunks:
            end = chunk.rfind(b"\n") + 1
            if not end and sum(map(len, held)) + len(chunk) > (longest := LINE_BYTES.most):
                if on_long_line and _is_one_line([*held, chunk], longest):
                    on_long_line(LINE_BYTES.refusal())
                    held = []
                    chunk = _from_next_line(chunks, _ENDLESS * longest)
                    end = chunk.rfind(b"\n") + 1
                else:
                    end = _gentlest_cut(chunk)
            if end:
                block, held = b"".join([*held, memoryview(chunk)[:end]]) if held else chunk[:end], []
                yield block
            if end < len(chunk):
                held.append(chunk[end:])
    except InputError:
        if held:
            yield b"".join(held)
        raise
    if held:
        block, held = b"".join(held), []  # a long line is not kept twice
        yield block


def _is_one_line(pieces: list[bytes], longest: int) -> bool:
    """A progress bar's redraws are lines of their own, and the NULs that a crash leaves are no text."""
    return (
        not any(b"\r" in piece for piece in pieces)
        and sum(len(piece) - piece.count(0) for piece in pieces) > longest // 2
    )


def _from_next_line(chunks: Iterator[bytes], most_bytes: int) -> bytes:
    """The line's end is kept, so that later lines keep their numbers."""
    for chunk in chunks:
        if b"\n" in chunk or b"\r" in chunk:
            return chunk[min(at for at in map(chunk.find, b"\r\n") if at >= 0) :]
        if (most_bytes := most_bytes - len(chunk)) < 0:
            raise InputError("that line does not end, so nothing after it was read")
    return b""


def _gentlest_cut(chunk: bytes) -> int:
    """After a progress bar's last redraw, or else before the last character, which may be incomplete."""
    if end := chunk.rfind(b"\r") + 1:
        return end
    last_four = range(len(chunk) - 1, max(len(chunk) - 5, -1), -1)
    return next((at for at in last_four if chunk[at] & 0xC0 != 0x80), len(chunk))
