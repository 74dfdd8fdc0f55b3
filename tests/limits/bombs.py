"""Small files that ask for very much. Each function gives a file's bytes."""

import bz2
import gzip
import lzma
import sqlite3
import struct
import tarfile
import zipfile
import zlib
from contextlib import closing

from rankscope_bundle.compression import zstd
from tests.bundle.packing import tar_of, zip_of

MIB = 1 << 20
GB = 10**9
DUMP = b"\x80\x02}(X\t\0\0\0pg_config"
TOPOLOGY = b'<system version="1">\n<cpu numaid="0">\n'
COMPRESS = {
    "gzip": gzip.compress,
    "zstd": zstd.compress,
    "xz": lambda data: lzma.compress(data, preset=1),
    "bzip2": bz2.compress,
}


def stream_of(codec, size_bytes, unit=b"xxx\n"):
    """Streams may be joined, so only one piece has to be compressed."""
    if codec in ("xz", "bzip2"):
        unit = b"\n"
    return COMPRESS[codec](unit * (8 * MIB // len(unit))) * (size_bytes // (8 * MIB))


def bombs_in_bombs():
    """As 42.zip: 16 copies in each of 6 layers."""
    content = stream_of("gzip", 16 * MIB)
    for _ in range(6):
        content = zip_of({f"{number}.zip": content for number in range(16)})
    return content


def many_layers():
    """To the reader, an archive that contains itself is no different."""
    content = b"core\n"
    for _ in range(50):
        content = zip_of({"r.zip": content})
    return content


def overlapping_zip():
    packed = zip_of({"a": b"word and word\n" * 100_000})
    start, end = packed.index(b"PK\x01\x02"), packed.index(b"PK\x05\x06")
    return _with_list(packed[:start], packed[start:end], 60_000)


def zip_of_empty_files(count):
    packed = zip_of({"a": b""}, zipfile.ZIP_STORED)
    start, end = packed.index(b"PK\x01\x02"), packed.index(b"PK\x05\x06")
    return _with_list(packed[:start], packed[start:end], count)


def _with_list(files, entry, count):
    return files + entry * count + struct.pack("<4s4H2LH", b"PK\x05\x06", 0, 0, 1, 1, len(entry) * count, len(files), 0)


def zip_of_raw(packed, method, size_bytes):
    """One entry, which claims this method and this size."""
    content = bytearray(zip_of({"a": packed}, zipfile.ZIP_STORED))
    listed = content.rindex(b"PK\x01\x02")
    struct.pack_into("<H", content, listed + 10, method)
    struct.pack_into("<L", content, listed + 24, size_bytes)
    return bytes(content)


def tar_of_empty_files(count):
    return gzip.compress(tarfile.TarInfo("empty").tobuf() * 1000) * (count // 1000)


def sparse_tar():
    """A line of text, and a hole of a terabyte."""
    entry = tarfile.TarInfo("sparse")
    entry.size, entry.pax_headers = 512, {"GNU.sparse.size": str(10**12), "GNU.sparse.map": "0,512"}
    return entry.tobuf() + b"ordinary words\n".rjust(512) + bytes(1024)


def tar_that_claims(size_bytes, kind=tarfile.REGTYPE):
    entry = tarfile.TarInfo("large")
    entry.size, entry.type = size_bytes, kind
    return gzip.compress(entry.tobuf(tarfile.GNU_FORMAT)) + stream_of("gzip", GB, b"some words of a log\n")


def tar_with_pax(records):
    entry = tarfile.TarInfo("pax")
    entry.size, entry.type = len(records), tarfile.XHDTYPE
    return entry.tobuf(tarfile.USTAR_FORMAT) + records + bytes(-len(records) % 512) + tar_of({"a": b"x\n"})


def xz_with_giant_window():
    packed = bytearray(lzma.compress(b"x\n", preset=0))
    packed[16] = 40  # 4 GiB
    packed[20:24] = zlib.crc32(packed[12:20]).to_bytes(4, "little")
    return bytes(packed)


def zstd_with_giant_window():
    return b"\x28\xb5\x2f\xfd\0" + bytes([(31 - 10) << 3]) + b"\x11\0\0x\n"


def repeated(start, piece, size_bytes, end=b""):
    """Packed only to spare the disk, and so loosely that no ratio refuses it."""
    part = piece * (MIB // len(piece))
    return gzip.compress(start) + gzip.compress(part, 1) * (size_bytes // len(part)) + gzip.compress(end)


def huge_database():
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(
            "CREATE VIEW StringIds AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT * FROM n"
        )
        return repeated(database.serialize(), b"\0", 10 * GB)


def yaml_aliases(start=""):
    """A billion strings, if it were expanded."""
    levels = (f"a{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 10)}]\n" for level in range(1, 10))
    return f"{start}a0: &a0 lol\n{''.join(levels)}"
