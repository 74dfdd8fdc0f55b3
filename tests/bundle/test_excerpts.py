import base64
import gzip
import hashlib
import io
import tarfile
import zipfile

import pytest

from rankscope_bundle.excerpts import NO_SUCH_FILE, excerpts
from rankscope_bundle.kept_text import KeptText
from rankscope_bundle.sources import Source
from rankscope_bundle.walk import walk
from rankscope_bundle.window import Window
from rankscope_ingest.observe import observe
from rankscope_schemas.report import Evidence

XID = "[  412.118305] NVRM: Xid (PCI:0000:3b:00): 79, pid=4411, GPU has fallen off the bus."
LOG = f"first\nsecond\n{XID}\nlast"
KEY_LINES = [base64.b64encode(hashlib.sha384(bytes([number])).digest()).decode() for number in range(30)]


def tgz(*files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in files:
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def zipped(name, content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(name, content)
    return packed.getvalue()


@pytest.fixture
def sources(tmp_path):
    def write(*files):
        for number, (_, content) in enumerate(files):
            (tmp_path / str(number)).write_bytes(content)
        return [Source(name, tmp_path / str(number)) for number, (name, _) in enumerate(files)]

    return write


@pytest.fixture
def around(sources):
    def excerpt(content, line, quote="", context=2):
        content = content.encode() if isinstance(content, str) else content
        return excerpts(sources(("a", content)), [Evidence(file="a", line=line, text=quote)], context)["a", line]

    return excerpt


FORMS = {
    "plain": lambda: [("a.log", LOG.encode())],
    "gzip": lambda: [("a.log.gz", gzip.compress(LOG.encode()))],
    "utf-16 with CRLF": lambda: [("a.log", LOG.replace("\n", "\r\n").encode("utf-16"))],
    "colours": lambda: [("a.log", LOG.replace("Xid", "\x1b[31mXid\x1b[0m").encode())],
    "nested": lambda: [("b", b"b\n"), ("x.zip", zipped("y.tgz", tgz(("n/a.log", LOG.encode()))))],
    "one name twice": lambda: [("x.tgz", tgz(("a.log", b"other\n"), ("a.log", LOG.encode())))],
    "a name that an archive took": lambda: [("x", tgz(("a.log", b"other\n"))), ("x/a.log", LOG.encode())],
}


@pytest.mark.parametrize("form", FORMS)
def test_a_line_is_where_ingest_says(sources, form):
    files = sources(*FORMS[form]())
    at = observe(files).facts[0].at
    excerpt = excerpts(files, [Evidence(file=at.file, line=at.line, text=at.text)])[at.file, 3]
    assert [(line.number, line.text) for line in excerpt.lines] == list(enumerate(LOG.split("\n"), 1))
    assert [(part.kind, part.text) for part in excerpt.lines[2].parts] == [("quoted", XID)]
    assert excerpt.line_count == 4


@pytest.mark.parametrize("filler", [3_000, 100_000, 34 << 20])
def test_a_long_line_is_cut_around_its_quote(around, filler):
    excerpt = around(f"one\n{'x' * filler} HF_TOKEN=abc123 it broke {'y' * 3000}\nthree\n", 2, "<masked> it broke")
    _, long, after = excerpt.lines
    assert "x HF_TOKEN=<masked> it broke y" in long.text
    assert len(long.text) < 3000
    assert long.parts[-1].kind == "cut"
    assert (after.number, after.text) == (3, "three")


def test_a_secret_is_masked_before_its_line_is_cut(around):
    assert "hf_" not in around(f"{'x' * 1189} hf_{'A' * 30} {'y' * 99}\n", 1).lines[0].text


@pytest.mark.parametrize("prefix", ["", "[rank3]: "])
@pytest.mark.parametrize("kept", [slice(None), slice(1, None), slice(-2)], ids=["whole", "no start", "no end"])
def test_a_key_is_masked_wherever_the_excerpt_begins(around, prefix, kept):
    key = ["-----BEGIN RSA PRIVATE KEY-----", *KEY_LINES, "c2hvcnQ=", "-----END RSA PRIVATE KEY-----"][kept]
    text = "".join(f"{prefix}{line}\n" for line in key)
    for number in (3, 15, len(key) - 2):
        shown = [line.text.removeprefix(prefix) for line in around(text, number, context=1).lines]
        assert shown == ["<masked>"] * 3


def test_secrets_around_the_line_are_masked(around):
    text = "- name: HF_TOKEN\n  value: abc123\ns3://me:hunter2@bucket\n  password hunter2\n- name: RANK\n  value: a7\n"
    shown = [line.text for line in around(text, 4).lines]
    assert shown == [
        "  value: <masked>",
        "s3://me:<masked>@bucket",
        "  password <masked>",
        "- name: RANK",
        "  value: a7",
    ]


def test_what_cannot_be_shown_is_told_apart(around, sources):
    assert around(b"\x80\x02}q\x00.", 1).is_binary
    assert (around(b"", 1).is_binary, around(b"", 1).line_count) == (False, 0)
    assert (around("a\nb\n", 9).lines, around("a\nb\n", 9).line_count) == ([], 2)
    cut_off = around(gzip.compress(LOG.encode())[:-8], 3)
    assert (cut_off.lines[2].text, cut_off.problem) == (XID, "the gzip file is cut off")
    assert excerpts(sources(("a", b"a\n")), [Evidence(file="b", line=1, text="")])["b", 1].problem == NO_SUCH_FILE


@pytest.mark.parametrize("most_bytes", [1 << 30, 1 << 20])
def test_a_kept_text_gives_any_line_that_it_holds(sources, most_bytes):
    lines = [f"{number} {hashlib.shake_128(b'%d' % number).hexdigest(100)}" for number in range(1, 50_001)]
    members, wanted = walk(sources(("a", "\n".join(lines).encode()))), Window(29_900, 30_899, {})
    text = KeptText(next(members), wanted.needs, most_bytes)
    windows = {first: Window(first, first + 999, {}) for first in (1, 4_900, 29_900, 49_500)}
    held = [first for first, window in windows.items() if text.holds(window.needs)]
    assert held == (list(windows) if most_bytes > 1 << 20 else [29_900])
    assert text.size_bytes <= 3 * most_bytes
    for first in held:
        excerpt = text.excerpt(None, windows[first])
        assert [line.text for line in excerpt.lines] == lines[first - 1 : first + 999]
        assert excerpt.line_count == 50_000
