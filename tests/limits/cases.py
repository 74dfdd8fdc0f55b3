"""Each hostile file, and words of its refusal. With None it is harmless as it is read, and need not be refused."""

import tarfile
import zipfile

from tests.bundle.packing import tar_of, zip_of
from tests.limits import bombs
from tests.limits.bombs import DUMP, GB, MIB, TOPOLOGY, repeated

POD = b"apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\nstatus:\n"
JSON_POD = b'{"apiVersion": "v1", "items": [\n'
TRACE = b'{"traceEvents": ['

ARCHIVES = {
    "gzip": (lambda: bombs.stream_of("gzip", 10 * GB), "more than 800 times its size"),
    "zstd": (lambda: bombs.stream_of("zstd", 100 * GB), "more than 4,000 times its size"),
    "xz": (lambda: bombs.stream_of("xz", 10 * GB), "more than 4,000 times its size"),
    "bzip2": (lambda: bombs.stream_of("bzip2", 100 * GB), "more than 4,000 times its size"),
    "gzip-twice": (lambda: bombs.COMPRESS["gzip"](repeated(b"", b"some words\n", 10 * GB)), "4,000 times its size"),
    "gzip-padding": (lambda: repeated(bombs.COMPRESS["gzip"](b"x\n"), b"\0", GB), "times its size"),
    "layers": (bombs.many_layers, "more than 12 layers deep"),
    "sparse-tar": (bombs.sparse_tar, "times its size"),
    "tar-large-file": (lambda: bombs.tar_that_claims(300 * GB), "unpacks to more than 200 GB"),
    "tar-large-pax": (lambda: bombs.tar_that_claims(GB, tarfile.XHDTYPE), "header in it is larger than 1 MiB"),
    "tar-long-name": (lambda: bombs.tar_that_claims(GB, tarfile.GNUTYPE_LONGNAME), "header in it is larger than 1 MiB"),
    "tar-pax-digits": (lambda: bombs.tar_with_pax(b"500009 a=" + b"1" * 499_999 + b"\n"), "header is garbled"),
    "tar-pax-overlap": (lambda: bombs.tar_with_pax(b"2 " * 400_000 + b"=\n"), "header is garbled"),
    "window-xz": (bombs.xz_with_giant_window, "more than 128 MiB of memory"),
    "window-zstd": (bombs.zstd_with_giant_window, "more than 128 MiB of memory"),
    "zip-overlap": (bombs.overlapping_zip, "its files overlap"),
    "zip-million": (lambda: bombs.zip_of_empty_files(10**6), "more than 300,000 files"),
    "zip-list": (lambda: bombs.zip_of_empty_files(1_400_000), "list of files is larger than 60 MiB"),
    "zip-claim": (lambda: bombs.zip_of_raw(b"\3\0", zipfile.ZIP_DEFLATED, 4 * GB), "more than 800 times its size"),
    "zip-bzip2": (lambda: bombs.zip_of_raw(bombs.stream_of("bzip2", 100 * GB), zipfile.ZIP_BZIP2, 9), "times its size"),
    "zip-lzma": (lambda: bombs.zip_of_raw(b"\t\4\5\0]\xff\xff\xff\xff" + bytes(9), zipfile.ZIP_LZMA, 9), "of memory"),
}
DOCUMENTS = {
    "line": (lambda: repeated(b"", b"[rank1]: NCCL WARN CUDA error ", 100 * MIB), "a line is longer than 32 MiB"),
    "json-large": (lambda: repeated(b'{"pg_config": "', b"words ", 10 * GB), "larger than 128 MiB"),
    "json-values": (lambda: repeated(b'{"pg_config": [', b"[],", 60 * MIB, b"0]}"), "more than 4,000,000 values"),
    "json-deep": (lambda: b'{"pg_config": ' + b"[" * MIB, "JSON is damaged"),
    "pickle-large": (lambda: repeated(DUMP, b"K\1", 10 * GB), "larger than 128 MiB"),
    "pickle-lists": (lambda: repeated(DUMP + b"](", b"]", 30 * MIB, b"eu."), "more than 4,000,000 values"),
    "pickle-nones": (lambda: repeated(DUMP + b"](", b"N", 100 * MIB, b"eu."), "more than 4,000,000 values"),
    "pickle-deep_0": (lambda: DUMP + b"]" * 500_000 + b"a" * 499_999 + b"u.", "not laid out as PyTorch"),
    "manifest": (lambda: repeated(b'{"rankscope_collect": 1, "a": ', b"[", 20 * MIB), "more than 4,000,000 values"),
    "trace-deep": (lambda: TRACE + b'{"ph": "X", "args": ' + b"[" * MIB, "the trace is cut off"),
    "kubernetes-deep": (lambda: JSON_POD + b"[" * MIB, None),
    "yaml-large": (lambda: repeated(POD, b"  key: " + b"words " * 200 + b"\n", 20 * MIB), "larger than 8 MiB"),
    "yaml-deep": (lambda: POD + b"  a: " + b"[" * MIB, None),
    "yaml-aliases": (lambda: bombs.yaml_aliases(POD.decode() + "  phase: Running\n").encode(), None),
    "xml-large": (lambda: TOPOLOGY + b'<pci busid="0000:17:00.0" class="0x0302"/>\n' * 20_000, "2,048 devices"),
    "xml-unclosed": (lambda: TOPOLOGY + b"<!--" + b"<a \n" * 100_000, "is not closed"),
    "xml-deep": (lambda: TOPOLOGY + b'<pci busid="0000:17:00.0">' * 40_000, None),
    "sqlite": (bombs.huge_database, None),
}
# These take seconds to reach their limit.
SLOW = {
    "tar-million": (lambda: bombs.tar_of_empty_files(10**6), "more than 300,000 files"),
    "zips-in-zips": (bombs.bombs_in_bombs, "times its size"),
    "many-small-bombs": (
        lambda: zip_of({str(n): tar_of({"a": bombs.stream_of("zstd", 200 * MIB)}) for n in range(200)}),
        "times its size",
    ),
    "tar-padding": (
        lambda: bombs.COMPRESS["zstd"](tar_of({"a": b"x"})) + bombs.stream_of("zstd", 100 * GB, b"\0"),
        "times",
    ),
    "endless-line": (lambda: repeated(b"", b"some words ", 100 * GB // 10), "that line does not end"),
    "kubernetes-values": (lambda: repeated(JSON_POD, b"[],", 8 * MIB), "more than 500,000 values"),
    "pickle-opcodes": (lambda: repeated(DUMP + b"](", b"\x8a\1\1", 100 * MIB, b"eu."), "more than 4,000,000 values"),
    "trace-without-events": (lambda: repeated(TRACE, b"[1, 2],\n", GB), "hold no event"),
    "xml-smi": (
        lambda: repeated(b'<nvidia_smi_log>\n<gpu id="00000000:17:00.0">\n', b"<a>" * 100 + b"\n", 8 * MIB),
        None,
    ),
}
