import codecs
import io
import json
import pickle
import random
import struct

import pytest

from rankscope_bundle.errors import InputError
from rankscope_bundle.limits import LINE_BYTES
from rankscope_bundle.text import BLOCK_BYTES, text_blocks
from tests.bundle.packing import LOG

NOISE = random.Random(0).randbytes(BLOCK_BYTES)


def blocks(content):
    return list(text_blocks(io.BytesIO(content)))


class Trickle(io.BytesIO):
    def read(self, size=-1):
        return super().read(min(size, 4099))


class EndsInDamage(io.BytesIO):
    def read(self, size=-1):
        if data := super().read(size):
            return data
        raise InputError("cut off")


def test_blocks_are_whole_lines_wherever_reads_end():
    found = blocks(LOG * 5)
    assert b"".join(found) == LOG * 5
    assert all(block.endswith(b"\n") for block in found)
    assert all(abs(len(block) - BLOCK_BYTES) < 100 for block in found[:-1]) and len(found) > 3
    assert list(text_blocks(Trickle(LOG * 5))) == found


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"no line end",
        b"caf\xe9 in Latin-1\n",
        "\u663e\u5b58\u4e0d\u8db3\n".encode("gbk") * 9,
        b"\x1b[31mred\x1b[0m 10%\r 20%\r\x08\x07",
        b"before\n" + bytes(3 * BLOCK_BYTES) + b"after\n",
        bytes(3 * BLOCK_BYTES + 5) + b"after a truncation\n",
        b"a\0\0\0b\n",
        NOISE[:700] + LOG[:2000],
        LOG[:2000] + NOISE[:700],
    ],
    ids=lambda content: repr(content[:12]),
)
def test_text_is_passed_on_unchanged(content):
    assert b"".join(blocks(content)) == content


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_names_the_encoding(encoding):
    text = "n\u00f6de07 \U0001f525 lost\r\n" * 80_000
    assert b"".join(blocks(f"\ufeff{text}".encode(encoding))) == text.encode()
    assert blocks("\ufeff".encode(encoding)) == []


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_needs_no_mark(encoding):
    assert blocks("n\u00f6de07 lost\n".encode(encoding)) == ["n\u00f6de07 lost\n".encode()]


def test_a_line_up_to_the_limit_stays_whole():
    line = b"x" * LINE_BYTES.most + b"\n"
    assert [len(block) for block in blocks(b"a\n" + line)] == [2, len(line)]


@pytest.mark.parametrize("unit", ["\u2588\u2588x", " 42%|\u2588\u2588 |\r"])
def test_a_longer_line_comes_in_pieces_that_split_no_character(unit):
    content = unit.encode() * (LINE_BYTES.most * 5 // 4 // len(unit.encode()))
    pieces = blocks(content)
    assert len(pieces) == 2
    assert "".join(piece.decode() for piece in pieces).encode() == content
    assert pieces[0].endswith(b"\r") == unit.endswith("\r")


_HEADER = json.dumps({f"layer.{number}": {"dtype": "BF16"} for number in range(9000)}).encode()
BINARIES = {
    "random": NOISE,
    "random after a mark": codecs.BOM_UTF16_LE + NOISE,
    "bfloat16": bytes(byte for low in NOISE[:50_000] for byte in (low, 0x3C)),
    "ones": struct.pack("<f", 1) * 50_000,
    "bfloat16 ones": b"\x80\x3f" * 50_000,
    "small integers": struct.pack("<200H", *range(200)) * 200,
    "safetensors": struct.pack("<Q", len(_HEADER)) + _HEADER + NOISE,
    "pickled text": pickle.dumps(LOG.decode()),
    "zeros": bytes(BLOCK_BYTES),
}


@pytest.mark.parametrize("kind", BINARIES)
def test_a_binary_file_has_no_text_and_is_left_early(kind):
    most_blocks = 70 if kind == "zeros" else 3
    stream = io.BytesIO(BINARIES[kind] * ((most_blocks + 1) * BLOCK_BYTES // len(BINARIES[kind]) + 1))
    assert list(text_blocks(stream)) == []
    assert stream.tell() <= most_blocks * BLOCK_BYTES


@pytest.mark.parametrize("size", [100, BLOCK_BYTES, BLOCK_BYTES + 100])
def test_damage_is_raised_after_all_the_text_before_it(size):
    content, found = (LOG * 2)[:size], []
    with pytest.raises(InputError, match="cut off"):
        found.extend(text_blocks(EndsInDamage(content)))
    assert b"".join(found) == content
