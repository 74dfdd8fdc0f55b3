"""What leaves the cluster in a bundle."""

import gzip
import json
import pickle
import tarfile

import pytest

import rankscope
from rankscope.bundling import aliases_file, write_bundle
from rankscope_tools.errors import ToolError
from tests.drills import a_third_of
from tests.dumps import dump
from tests.labelled import CASES

SECRET = "hf_" + "a1B2" * 6


def bundle(tmp_path, files, **options):
    """Each member's bytes, and the warnings."""
    for name, content in files.items():
        (path := tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    warnings = write_bundle(tmp_path / "in", tmp_path / "out.tgz", **options)
    with tarfile.open(tmp_path / "out.tgz") as archive:
        assert {(member.uid, member.uname) for member in archive} == {(0, "")}
        return {member.name: archive.extractfile(member).read() for member in archive}, warnings


def test_secrets_are_masked_in_any_encoding_and_nothing_else_changes(tmp_path):
    line = f"login with {SECRET}\n"
    files = {"a.log": b"caf\xe9\r\n" + line.encode(), "b.log.gz": gzip.compress(line.encode())}
    members, warnings = bundle(tmp_path, files | {"c.log": line.encode("utf-16"), "empty": ""})
    masked = b"login with <masked>\n"
    assert members == {"a.log": b"caf\xe9\r\n" + masked, "b.log": masked, "c.log": masked, "empty": b""}
    assert not warnings


def test_a_binary_file_is_left_out_and_the_start_of_a_damaged_one_is_kept(tmp_path):
    cut_off = gzip.compress("".join(f"step {n}\n" for n in range(5000)).encode())[:-500]
    files = {"core": b"\x7fELF" + SECRET.encode(), "object.pkl": pickle.dumps(ToolError(SECRET)), "cut.gz": cut_off}
    members, warnings = bundle(tmp_path, files)
    assert members.keys() == {"cut", "left-out.txt"}
    assert members["cut"].startswith(b"step 0\nstep 1\n")
    assert [warning.split(": ")[1] for warning in warnings] == ["core", "cut", "object.pkl"]
    assert b"core: it is binary" in members["left-out.txt"]


def test_a_flight_recorder_dump_loses_its_names_and_is_still_read(tmp_path):
    def pickled(*works):
        content = dump(*works, groups={"0": range(3)})
        content["entries"][0]["frames"][0]["filename"] = f"/home/annika/{SECRET}/train.py"
        return pickle.dumps(content, protocol=2)

    waits = pickled("0:all_reduce", "0:all_reduce?")
    members, _ = bundle(tmp_path, {"t_0": waits, "t_1": waits, "t_2": pickled("0:all_reduce")}, anonymize=True)
    assert not any(word in content for content in members.values() for word in (b"annika", SECRET.encode()))
    verdict = rankscope.diagnose(tmp_path / "out.tgz").verdict
    assert (verdict.cause, verdict.culprits[0].rank) == ("rank_stalled", 2)


def test_the_table_of_aliases_stays_outside_and_private(tmp_path):
    members, _ = bundle(tmp_path, {"gpu07/variables.txt": "HOSTNAME=gpu07\nUSER=annika\n"}, anonymize=True)
    table = aliases_file(tmp_path / "out.tgz")
    host, user = json.loads(table.read_text())
    assert json.loads(table.read_text()) == {host: "gpu07", user: "annika"}
    assert members == {f"{host}/variables.txt": f"HOSTNAME={host}\nUSER={user}\n".encode()}
    assert table.stat().st_mode & 0o077 == 0


def test_a_home_of_any_name_and_the_archives_own_name_are_not_given_away(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/gpfs/physics/a.lindqvist")
    log = "HOSTNAME=4gpu-a.corp\nUSER=2021abc\nsaved /gpfs/physics/a.lindqvist/run\n"
    members, _ = bundle(tmp_path, {"a.log": log}, anonymize=True)
    assert [name for name in (b"lindqvist", b"4gpu", b"2021abc") if name in members["a.log"]] == []
    assert b"out.tgz" not in (tmp_path / "out.tgz").read_bytes()


def test_a_user_named_with_a_word_of_the_logs_is_replaced_only_as_a_user(tmp_path):
    files = {
        "a.log": 'USER=max "user": "max" /gpfs/physics/max/run max@box\n',
        "b.csv": "index, clocks.max.sm [MHz], min/max/avg\n",
    }
    members, _ = bundle(tmp_path, files, anonymize=True)
    assert (b"max" in members["a.log"], members["b.csv"].decode()) == (False, files["b.csv"])


def test_a_name_that_costs_the_verdict_is_told(tmp_path):
    log = "USER=memory\n[rank1]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.\n"
    _, [warning] = bundle(tmp_path, {"train.log": log.replace("OutOfMemory", "Runtime")}, anonymize=True)
    assert warning.endswith("and without them gpu_out_of_memory")


def test_a_failed_write_leaves_no_part_of_an_archive(tmp_path):
    (tmp_path / "out.tgz").mkdir()
    with pytest.raises(ToolError, match=r"out\.tgz: is a directory"):
        bundle(tmp_path, {"a.log": "text\n"})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out.tgz"]


def test_every_verdict_of_the_corpus_survives_its_aliases(tmp_path, monkeypatch):
    monkeypatch.setenv("RANKSCOPE_ALIAS_KEY", "a key")

    def answer(path, real):
        verdict = rankscope.diagnose(path).verdict
        culprits = {(its.rank, real.get(its.host, its.host), its.gpu, its.nic) for its in verdict.culprits}
        return verdict.cause, verdict.confidence, culprits

    for number, case in enumerate(a_third_of(CASES)):
        folder, out = case.write(tmp_path / str(number)), tmp_path / f"{number}.tgz"
        assert not write_bundle(folder, out, anonymize=True), case.id
        table, expected = json.loads(aliases_file(out).read_text()), answer(folder, {})
        assert answer(out, table) == expected, case.id
        assert {host for _, host, _, _ in expected[2] if host} <= set(table.values()), case.id
