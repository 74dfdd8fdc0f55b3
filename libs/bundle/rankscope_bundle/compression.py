"""Recognises and opens compressed streams."""

import bz2
import gzip
import lzma
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedIOBase
from typing import Any

from rankscope_bundle.budget import Meter
from rankscope_bundle.limits import DEFLATE_RATIO, RATIO, WINDOW_BYTES, Limit
from rankscope_bundle.stream import Stream

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

_FIRST_SIP_BYTES, _PACKED_BYTES = 256, 8192
_LZMA_STATE_BYTES = 1 << 20  # beside the window
_ZSTD_WINDOW_BITS = range(10, 32)


class Sips:
    """Short reads at first. What a decompressor has taken counts as unpacked, which would hide a bomb's ratio."""

    def __init__(self, packed: Stream) -> None:
        self._packed = packed

    def read(self, size: int) -> bytes:
        return self._packed.read(min(size, _FIRST_SIP_BYTES + self._packed.tell() // 8))


@dataclass(frozen=True, slots=True)
class Codec:
    name: str
    magic: re.Pattern[bytes]
    open: Callable[[Any], BufferedIOBase]
    ratio: Limit = RATIO

    @contextmanager
    def decompress(self, stream: Stream, outer: Meter) -> Iterator[tuple[Stream, Meter]]:
        meter = outer.inner(stream.tell, self.ratio)
        with self.open(Sips(stream)) as file:
            # Unlike `read`, `read1` does not throw away what it has decoded when it meets damage.
            yield Stream(meter.counting(file.read1), f"{self.name} file"), meter


class LzmaFile(BufferedIOBase):
    """`lzma.LZMAFile` takes no limit on memory, and a header may ask for 4 GB."""

    def __init__(self, packed: Sips, form: int = lzma.FORMAT_XZ, header: bytes = b"") -> None:
        self._packed, self._form, self._ahead = packed, form, header
        self._decoder = self._new_decoder()

    def read1(self, size: int = -1) -> bytes:
        while not self._decoder.eof or self._next_stream():
            data, self._ahead = self._ahead, b""
            if self._decoder.needs_input and not (data := data or self._packed.read(_PACKED_BYTES)):
                raise EOFError
            try:
                if plain := self._decoder.decompress(data, size):
                    return plain
            except lzma.LZMAError as error:
                raise WINDOW_BYTES.refusal() if "Memory usage limit" in str(error) else error from None
        return b""

    def _new_decoder(self) -> lzma.LZMADecompressor:
        return lzma.LZMADecompressor(self._form, memlimit=WINDOW_BYTES.most + _LZMA_STATE_BYTES)

    def _next_stream(self) -> bool:
        """Streams may be joined, with NULs between them. Anything else that follows is ignored, as `xz` does."""
        rest = self._decoder.unused_data.lstrip(b"\0")
        while len(rest) < _FIRST_SIP_BYTES and (more := self._packed.read(_PACKED_BYTES)):
            rest = (rest + more).lstrip(b"\0")
        if is_stream := bool(XZ.magic.match(rest)):
            self._decoder, self._ahead = self._new_decoder(), rest
        return is_stream


class _ZstdFile(zstd.ZstdFile):
    def __init__(self, packed: Any) -> None:
        bits = min(max(WINDOW_BYTES.most.bit_length() - 1, _ZSTD_WINDOW_BITS[0]), _ZSTD_WINDOW_BITS[-1])
        super().__init__(packed, options={zstd.DecompressionParameter.window_log_max: bits})

    def read1(self, size: int | None = -1) -> bytes:
        try:
            return super().read1(size)
        except zstd.ZstdError as error:
            raise WINDOW_BYTES.refusal() if "too much memory" in str(error) else error from None


XZ = Codec("xz", re.compile(rb"\xfd7zXZ\x00"), LzmaFile)
# pzstd starts with a skippable frame.
ZSTD = Codec("zstd", re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"), _ZstdFile)
BZIP2 = Codec("bzip2", re.compile(rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)"), bz2.BZ2File)
_CODECS = (Codec("gzip", re.compile(rb"\x1f\x8b\x08"), gzip.open, DEFLATE_RATIO), XZ, ZSTD, BZIP2)


def codec_of(head: bytes) -> Codec | None:
    return next((codec for codec in _CODECS if codec.magic.match(head)), None)
