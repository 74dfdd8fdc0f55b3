"""Tells from a file's first bytes whether it is text, and in which encoding."""

import codecs
import re

_SAMPLE_BYTES = 1 << 16

# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Binary formats that can begin with pages of text: pickle, zip, ELF, safetensors, GGUF, HDF5, NumPy and SQLite.
_BINARY_MAGIC = re.compile(
    rb'\x80[\x02-\x05]|PK\x03\x04|\x7fELF|(?!\0{4}).{4}\0{4}\{"|GGUF.\0|\x89HDF|\x93NUMPY|SQLite format 3\0', re.DOTALL
)
# Bell, backspace, white space and escape are at home in a terminal's log; these are not.
_CONTROL = bytes([*range(1, 7), *range(14, 27), *range(28, 32)])
_NUL_RUN = re.compile(rb"\0+")


def wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32, which PowerShell's `>` and some editors write."""
    sample = head[:4096]
    encoding = next((name for mark, name in _MARKS.items() if sample.startswith(mark)), None) or _unmarked_utf16(sample)
    # Random bytes are 3% broken surrogates. The sample's end may cut one character.
    if encoding and sample.decode(encoding, "replace").count("\ufffd") <= 1 + len(sample) // 200:
        return encoding
    return None


def _unmarked_utf16(sample: bytes) -> str | None:
    """Logs are mostly ASCII, so every other byte is NUL."""
    if b"\0" not in sample:
        return None
    pairs = len(sample) // 2
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    if pairs >= 4 and max(even, odd) > 0.6 * pairs and min(even, odd) < 0.05 * pairs:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def is_text(head: bytes) -> bool:
    if _BINARY_MAGIC.match(head):
        return False
    sample, nul_runs = head.lstrip(b"\0")[:_SAMPLE_BYTES], 0
    if b"\0" in sample:
        sample, nul_runs = _NUL_RUN.subn(b"", sample)
    # Random bytes are 9% control characters, and 16-bit weights about half that.
    if nul_runs + _control_count(sample) <= len(sample) / 100 and _mostly_utf8(sample):
        return True
    # A log that has junk in it, or is in a legacy encoding, still has whole lines of text.
    lines = sample.split(b"\n")[:-1]
    return sum(len(line) + 1 for line in lines if not _control_count(line)) > len(sample) / 4


def _control_count(data: bytes) -> int:
    if len(data) > 4096 and not any(map(data.__contains__, _CONTROL)):
        return 0  # twenty searches for a byte are quicker than one translation
    return len(data) - len(data.translate(None, _CONTROL))


def _mostly_utf8(sample: bytes) -> bool:
    return sample.isascii() or sample.decode(errors="replace").count("\ufffd") < len(sample) / 3
