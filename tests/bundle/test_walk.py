import bz2
import gzip
import io
import lzma
import random
import stat
import struct
import sys
import tarfile
import zipfile
from types import SimpleNamespace

import pytest

from rankscope_bundle.compression import zstd
from rankscope_bundle.limits import LAYERS
from tests.bundle.packing import LOG, tar_of, walked, write, zip_of

CODECS = {"gzip": gzip.compress, "xz": lzma.compress, "zstd": zstd.compress, "bzip2": bz2.compress}
FILES = {"node01/a.log": b"first\n", "node02/b.log": LOG}


class Pipe(io.BytesIO):
    def seekable(self):
        return False


@pytest.fixture(params=["file", "stdin"])
def unpacked(request, tmp_path, monkeypatch):
    """Walks one input called `stdin`, which is a seekable file or a pipe."""

    def run(content):
        if request.param == "file":
            return walked(write(tmp_path, {"stdin": content}) / "stdin")
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=Pipe(content)))
        return walked("-")

    return run


@pytest.mark.parametrize("codec", CODECS)
def test_compression_is_known_by_content(unpacked, codec):
    compress = CODECS[codec]
    assert unpacked(compress(b"one\n") + compress(b"two\n")) == {"stdin": b"one\ntwo\n"}
    assert unpacked(compress(tar_of(FILES))) == FILES


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_lone_tar_is_named_from_its_root(unpacked, form):
    files = {"deep/" * 30 + "n\u00f6de.log": b"x\n", "empty": b""}
    assert unpacked(tar_of(files, form)) == files


def test_archives_nest(unpacked):
    inner = gzip.compress(tar_of({"c.zip": zip_of({"d.log.gz": gzip.compress(b"deep\n")})}))
    assert unpacked(zip_of({"b.tgz": inner, "e.log": b"flat\n"})) == {
        "b.tgz/c.zip/d.log.gz": b"deep\n",
        "e.log": b"flat\n",
    }


def test_among_other_files_a_member_carries_its_archives_name(tmp_path):
    write(tmp_path, {"a.log": tar_of({"x": b"1\n"}), "not.zip": b"BZh is text\n"})
    assert walked(tmp_path) == {"a.log/x": b"1\n", "not.zip": b"BZh is text\n"}


def test_a_lone_archive_keeps_the_folder_above_it(tmp_path):
    assert walked(write(tmp_path, {"node07/a.tar": tar_of({"x": b"1\n"})})) == {"node07/a.tar/x": b"1\n"}


def test_member_names_are_relative_and_distinct(unpacked):
    names = ["./a", "/a", "../../a", "a (2)", "win\\b", "__MACOSX/a", "d/._a"]
    assert list(unpacked(tar_of([(name, b"x") for name in names]))) == ["a", "a (2)", "a (3)", "a (2) (2)", "win/b"]


def test_links_in_archives_are_skipped(unpacked):
    tar_link = tarfile.TarInfo("link")
    tar_link.type, tar_link.linkname = tarfile.SYMTYPE, "a"
    zip_link = zipfile.ZipInfo("link")
    zip_link.external_attr = stat.S_IFLNK << 16
    assert unpacked(tar_link.tobuf() + tar_of({"a": b"x"})) == {"a": b"x"}
    assert unpacked(zip_of({zip_link: "a", "folder/": "", "a": "x"})) == {"a": b"x"}


def test_tars_joined_by_cat_are_all_read(unpacked):
    assert unpacked(tar_of({"a": b"1"}) + tar_of({"b": b"2"})) == {"a": b"1", "b": b"2"}


@pytest.mark.parametrize("codec", CODECS)
def test_a_cut_off_stream_gives_its_text_first(unpacked, codec):
    packed = CODECS[codec](LOG * 2)
    text, reason = unpacked(packed[:-20])["stdin"]
    assert reason == f"the {codec} file is cut off"
    assert text.startswith(LOG) and (LOG * 2).startswith(text)


def test_a_cut_off_tar_gives_every_byte_before_the_cut(unpacked):
    packed, cut_off = tar_of(FILES), "the tar archive is cut off"
    assert unpacked(packed[: 3 * 512 + 5000]) == {
        "node01/a.log": b"first\n",
        "node02/b.log": (LOG[:5000], cut_off),
        "stdin": cut_off,
    }
    for size in (1024, 1100):  # between two files, and inside a header
        assert unpacked(packed[:size]) == {"node01/a.log": b"first\n", "stdin": cut_off}


def test_a_garbled_tar_header_is_not_taken_for_the_end(unpacked):
    packed = bytearray(tar_of(FILES))
    packed[1030] ^= 0xFF
    assert unpacked(packed) == {
        "node01/a.log": b"first\n",
        "stdin": "the tar archive is damaged (a file's header is garbled)",
    }


def test_a_wrong_checksum_after_the_last_member_is_reported(unpacked):
    packed = bytearray(gzip.compress(tar_of(FILES)))
    packed[-6] ^= 0xFF
    assert unpacked(packed)["stdin"].startswith("the gzip file is damaged (CRC check failed")


@pytest.mark.parametrize(
    ("offset", "value", "reason"),
    [(8, 1, "is encrypted"), (10, 9, "unsupported compression")],
    ids=["locked", "deflate64"],
)
def test_a_zip_member_that_cannot_be_opened_fails_alone(unpacked, offset, value, reason):
    packed = bytearray(zip_of({"bad": b"x", "good": b"y"}))
    packed[packed.index(b"PK\x01\x02") + offset] = value
    results = unpacked(packed)
    assert reason in results["bad"]
    assert results["good"] == b"y"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (zip_of(FILES)[:-30], "the zip archive is cut off or damaged: its list of files cannot be read"),
        (zip_of({}), "the archive holds no files"),
        (b"\x1f\x8b\x08", "the gzip file is cut off"),
        (b"7z\xbc\xaf\x27\x1c\0\4", "7-Zip is not supported: unpack it first"),
    ],
    ids=["cut-zip", "empty-zip", "gzip-stub", "7z"],
)
def test_an_unreadable_archive_says_why(unpacked, content, reason):
    assert unpacked(content) == {"stdin": reason}


def test_nesting_has_a_limit(unpacked):
    packed = b"core\n"
    for _ in range(LAYERS):
        packed = gzip.compress(packed)
    assert unpacked(packed) == {"stdin": b"core\n"}
    assert unpacked(gzip.compress(packed)) == {
        "stdin": f"it is packed more than {LAYERS} layers deep: unpack it yourself"
    }


def test_a_checkpoint_is_one_binary_file(unpacked):
    tensors = {f"model/data/{number}": b"\0\1" for number in range(50)}
    pickled = zipfile.ZipInfo("model/data.pkl")
    pickled.extra = b"FB" + struct.pack("<H", 4) + b"ZZZZ"
    checkpoint = zip_of({pickled: b"\x80\x02}.", **tensors}, zipfile.ZIP_STORED)
    assert unpacked(checkpoint) == unpacked(checkpoint[:200]) == {"stdin": b""}
    assert unpacked(zip_of({"model/data.pkl": b"\x80\x02}.", **tensors, "model/a.log": b"x\n"})) == {
        "model/data.pkl": b"",
        "model/a.log": b"x\n",
    }


def test_a_large_binary_in_a_tar_is_stepped_over(tmp_path):
    weights = tarfile.TarInfo("weights")
    weights.size = 1 << 40  # a hole, which would take many minutes to read
    with (tmp_path / "a.tar").open("wb") as file:
        start = file.write(weights.tobuf())
        file.write(random.Random(0).randbytes(4096))
        file.seek(start + weights.size)
        file.write(tar_of({"a.log": b"x\n"}))
    try:
        assert walked(tmp_path) == {"weights": b"", "a.log": b"x\n"}
    finally:
        (tmp_path / "a.tar").unlink()


@pytest.mark.parametrize("pack", [tar_of, zip_of, lambda files: lzma.compress(tar_of(files), preset=0)])
def test_damage_anywhere_is_reported_and_never_raised(unpacked, pack):
    chance = random.Random(0)
    good = pack({"n\u00f6de/" * 30 + "a": b"x\n" * 50, "b.zip": zip_of({"c.gz": gzip.compress(b"y\n", mtime=0)})})
    good = good[: len(good.rstrip(b"\0")) + 1024]
    for _ in range(150):
        packed = bytearray(good)
        for _ in range(3):
            packed[chance.randrange(len(packed))] = chance.randrange(256)
        assert unpacked(packed)
