"""Hostile files beside a real job, through `rankscope diagnose` under a cap on memory and CPU time."""

import gc
import gzip
import shutil
import zipfile

import pytest

from rankscope_bundle import budget
from rankscope_bundle.compression import zstd
from rankscope_bundle.errors import InputError
from rankscope_bundle.limits import FACTOR_VARIABLE
from rankscope_bundle.sources import find_sources
from rankscope_bundle.stream import Stream
from rankscope_bundle.walk import walk
from rankscope_ingest.observe import observe
from tests.bundle.packing import LOG, tar_of, walked, write, zip_of
from tests.drills import further
from tests.limits import bombs, cases
from tests.limits.bombs import GB, MIB
from tests.limits.capped import diagnosed, run_capped
from tests.server.calls import EXAMPLE

XID = b"NVRM: Xid (PCI:0000:c3:00): 79, pid=4411, GPU has fallen off the bus.\n"


@pytest.fixture
def job(tmp_path):
    yield shutil.copytree(EXAMPLE, tmp_path / "job")
    shutil.rmtree(tmp_path / "job")


@pytest.mark.parametrize(
    "hostile",
    [
        pytest.param(cases.ARCHIVES, id="archives"),
        pytest.param(cases.DOCUMENTS, id="documents"),
        *(pytest.param({name: case}, id=name, marks=pytest.mark.drill) for name, case in cases.SLOW.items()),
    ],
)
def test_each_is_refused_with_its_reason_and_the_job_is_still_diagnosed(job, hostile):
    for name, (make, _) in hostile.items():
        write(job, {f"hostile/{name}": make()})
    cause, failed = diagnosed(job, "--workers", 1, cpu_s=90)
    assert cause == "gpu_lost"
    for name, (_, words) in hostile.items():
        reasons = [reason for file, reason in failed.items() if f"{file}/".startswith(f"hostile/{name}/")]
        assert any(words in reason for reason in reasons) if words else not reasons, (name, reasons[:3])


def test_a_lone_bomb_is_an_error_that_names_the_file_the_limit_and_the_way_out(tmp_path):
    write(tmp_path, {"logs.tgz": bombs.tar_that_claims(300 * GB)})
    done = run_capped("diagnose", tmp_path / "logs.tgz")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == (
        "rankscope: logs.tgz: it unpacks to more than 200 GB: leave out what is not evidence, "
        "or raise the limits with RANKSCOPE_LIMIT_FACTOR=2\n"
    )


def test_the_budget_holds_across_files_and_workers(job):
    """Each is within the limit of 300 files, and 600 are for all together."""
    archive = tar_of({f"{number}.log": b"" for number in range(20)})
    write(job, {f"more/{number:03}.tar": archive for number in range(150)})
    results = [diagnosed(job, "--workers", workers, factor=0.001) for workers in (1, 2)]
    cause, failed = results[0]
    assert results[1] == results[0] and cause == "gpu_lost"
    assert list(failed) == [f"more/{number:03}.tar" for number in range(30, 150)]
    assert failed["more/030.tar"].startswith("with the files before it, it holds more than 300 files")


def test_an_archive_of_too_many_files_leaves_enough_for_the_next(tmp_path, monkeypatch):
    monkeypatch.setenv(FACTOR_VARIABLE, "0.001")
    many = bombs.tar_of_empty_files(1000)
    found = walked(write(tmp_path, {"a.tar": gzip.decompress(many), "b.tar": tar_of({"x": b"1\n"})}))
    assert "more than 300 files" in found["a.tar"] and found["b.tar/x"] == b"1\n"


def test_a_bomb_in_an_archive_does_not_lose_the_files_after_it(tmp_path):
    content = gzip.compress(tar_of({"bomb.zip": bombs.zip_of_raw(b"\3\0", 8, 4 * GB), "a.log": LOG}))
    found = walked(write(tmp_path, {"job.tgz": content}) / "job.tgz")
    assert "times its size" in found["bomb.zip/a"] and found["a.log"] == LOG


def test_no_stream_outlives_its_file_with_the_collector_off(tmp_path):
    files = {"good": b"x\n", "cut.gz": gzip.compress(LOG[:9999])[:-20], "bomb": bombs.xz_with_giant_window()}
    write(tmp_path, {"a.zip": zip_of(files), "a.tgz": gzip.compress(tar_of(files))})
    gc.collect()
    gc.disable()  # as `diagnose` does
    try:
        before = sum(type(one) is Stream for one in gc.get_objects())
        observe(find_sources([tmp_path]))
        assert sum(type(one) is Stream for one in gc.get_objects()) == before
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("compress", "piece"),
    [
        (zstd.compress, b"[W socket.cpp:697] [c10d] poll for socket returned 0, likely a timeout\n"),
        further(gzip.compress, b"\0"),
    ],
    ids=["a warning in a loop", "a hole"],
)
def test_a_real_log_beyond_the_ratio_is_read_to_its_end(tmp_path, compress, piece):
    packed = compress(LOG[:2000]) + compress(piece * (40 * MIB // len(piece))) * 10 + compress(b"\n" + XID)
    observations = observe(find_sources([write(tmp_path, {"a.log.z": packed})]))
    assert observations.inputs[0].state == "read" and "79" in observations.facts[-1].at.text


def test_small_bombs_share_what_is_spared(tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "SPARE_BYTES", 64 * MIB)
    bomb = zstd.compress(b"some words\n" * (30 * MIB // 11))
    observations = observe(find_sources([write(tmp_path, {f"{number}.zst": bomb for number in range(6)})]))
    assert observations.inputs[0].state == "unrecognised"
    assert "times its size" in observations.inputs[-1].reason


def test_a_folder_of_too_many_files_is_refused_and_the_factor_lets_it_in(tmp_path, monkeypatch):
    write(tmp_path, {str(number): b"" for number in range(40)})
    monkeypatch.setenv(FACTOR_VARIABLE, "0.0001")
    with pytest.raises(InputError, match=r"more than 30 files.*FACTOR=0\.0002"):
        find_sources([tmp_path])
    monkeypatch.setenv(FACTOR_VARIABLE, "0.0002")
    assert len(find_sources([tmp_path])) == 40


@pytest.mark.parametrize("factor", ["big", "0", "-1", "nan", "inf"])
def test_a_factor_that_is_none_is_named(factor, monkeypatch):
    monkeypatch.setenv(FACTOR_VARIABLE, factor)
    with pytest.raises(InputError, match=f"{FACTOR_VARIABLE} must be a number"):
        observe(find_sources([EXAMPLE / "node07" / "dmesg.txt"]))


def test_lines_after_an_overlong_one_are_read_under_their_numbers(tmp_path, monkeypatch):
    monkeypatch.setenv(FACTOR_VARIABLE, "0.05")
    observations = observe(find_sources([write(tmp_path, {"a.log": b"first\n" + b"word " * MIB + b"\n" + XID})]))
    assert [fact.at.line for fact in observations.facts] == [3]
    assert "a line is longer than" in observations.inputs[0].reason


@pytest.mark.parametrize("piece", [b" 42%|##   |\r", b"\0"], ids=["progress bar", "hole"])
def test_redraws_and_holes_are_no_overlong_line(tmp_path, monkeypatch, piece):
    monkeypatch.setenv(FACTOR_VARIABLE, "0.05")
    content = LOG[:2000] + piece * (4 * MIB // len(piece)) + b"\n" + XID
    assert observe(find_sources([write(tmp_path, {"a.log": content})])).inputs[0].state == "read"


def test_too_many_different_facts_end_a_file_and_then_the_diagnosis(tmp_path, monkeypatch):
    monkeypatch.setenv(FACTOR_VARIABLE, "0.0001")

    def faults(count):
        return b"".join(XID.replace(b"0000:c3", b"%04x:c3" % number) for number in range(count))

    files = {"a.log": faults(101) + b"some words\n" * 100_000, "b.log": faults(90), "c.log": faults(90)}
    reasons = [its.reason for its in observe(find_sources([write(tmp_path, files)])).inputs]
    assert reasons[0].startswith("it states more than 100 different facts") and reasons[1] is None
    assert reasons[2].startswith("with the files before it, it states more")


def test_a_flood_that_shrinks_a_thousand_times_is_read_whole(tmp_path):
    part = b"".join(
        b"[rank3]: %x the same ordinary words, again and again and again\n" % (n**9 % 99991) * 400 for n in range(50)
    )
    packed = zstd.compress(part) * 200 + zstd.compress(XID)
    assert len(part) * 200 > max(1000 * len(packed), 200 * MIB)
    observations = observe(find_sources([write(tmp_path, {"a.log.zst": packed})]))
    assert (observations.inputs[0].state, observations.facts[0].at.line) == ("read", 4_000_001)


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_zip_of_another_compression_is_read(tmp_path, method):
    files = {"a.log": LOG[:50_000], "empty": b""}
    assert walked(write(tmp_path, {"a.zip": zip_of(files, method)})) == files


def test_the_factor_that_a_flood_is_told_to_use_lets_it_in(tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "SPARE_BYTES", 64 * MIB)
    flood = zstd.compress(b"[W socket.cpp:697] [c10d] poll for socket returned 0, likely a timeout\n" * 500_000) * 25
    sources = find_sources([write(tmp_path, {"a.log.zst": flood})])

    def read_through():
        for member in walk(sources):
            while member.stream.read(MIB):
                pass

    with pytest.raises(InputError, match="times its size") as refusal:
        read_through()
    monkeypatch.setenv(FACTOR_VARIABLE, str(refusal.value).rpartition("=")[2])
    read_through()
