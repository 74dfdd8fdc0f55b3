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

from rankscope_bundle.stream import Stream

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd


@dataclass(frozen=True, slots=True)
class Codec:
    name: str
    magic: re.Pattern[bytes]
    open: Callable[[Any], BufferedIOBase]

    @contextmanager
    def decompress(self, stream: Stream) -> Iterator[Stream]:
        with self.open(stream) as file:
            # Unlike `read`, `read1` does not throw away what it has decoded when it meets damage.
            yield Stream(file.read1, f"{self.name} file")


_CODECS = (
    Codec("gzip", re.compile(rb"\x1f\x8b\x08"), gzip.open),
    Codec("xz", re.compile(rb"\xfd7zXZ\x00"), lzma.LZMAFile),
    # pzstd starts with a skippable frame.
    Codec("zstd", re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"), zstd.ZstdFile),
    Codec("bzip2", re.compile(rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)"), bz2.BZ2File),
)


def codec_of(head: bytes) -> Codec | None:
    return next((codec for codec in _CODECS if codec.magic.match(head)), None)
