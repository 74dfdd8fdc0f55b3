"""A stranger's file reads nothing, writes nothing and runs nothing. Each test has a canary that would show it."""

import gzip
import io
import pickle
import stat
import tarfile
import zipfile
from pathlib import Path

import pytest

from rankscope_advisor.playbook_files import PlaybookError, load_playbooks
from rankscope_bundle.sources import find_sources
from rankscope_eventlog.pack import PackWriter, unpack
from rankscope_ingest.observe import observe
from rankscope_simulator.cluster_file import read_cluster_file
from rankscope_simulator.errors import ImpossibleRequest
from rankscope_tools.errors import ToolError
from rankscope_tools.privacy.packing import pack
from rankscope_tools.probe.nodes import read_nodes
from tests.bundle.packing import tar_of, walked, write, zip_of
from tests.ingest.seeds import SAMPLES
from tests.ingest.whole_path import within_cpu
from tests.limits.bombs import yaml_aliases

SECRET = "the-canary-sings"


@pytest.fixture
def outside(tmp_path, monkeypatch):
    """A folder with a secret, which must be as it was after the test."""
    folder = write(tmp_path / "outside", {"secret": SECRET.encode()})
    monkeypatch.chdir(folder)
    yield folder
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"secret": SECRET}


@pytest.fixture
def job(tmp_path):
    return write(tmp_path / "job", {"notes.txt": b"Lunch is at noon.\n"})


def _bundled(job):
    pack(job, job.parent / "bundle.tgz")
    return gzip.decompress((job.parent / "bundle.tgz").read_bytes())


def _escaping_names(outside):
    return [
        f"{outside}/written",
        "../outside/written",
        "written",
        "folder/written",
        f"../../../../../..{outside}/secret",
    ]


def test_archives_neither_write_nor_link_outside(job, outside):
    links = b""
    for name, kind, target in (
        ("soft", tarfile.SYMTYPE, outside / "secret"),
        ("hard", tarfile.LNKTYPE, outside / "secret"),
        ("folder", tarfile.SYMTYPE, outside),
        ("pipe", tarfile.FIFOTYPE, ""),
    ):
        entry = tarfile.TarInfo(name)
        entry.type, entry.linkname = kind, str(target)
        links += entry.tobuf()
    link = zipfile.ZipInfo("soft")
    link.external_attr = stat.S_IFLNK << 16
    files = dict.fromkeys(_escaping_names(outside), b"words\n")
    write(job, {"a.tar": links + tar_of(files), "a.zip": zip_of({link: str(outside / "secret"), **files})})
    found = walked(job)
    assert list(found.values()) == [b"words\n"] * 10 + [b"Lunch is at noon.\n"]
    with tarfile.open(fileobj=io.BytesIO(bundle := _bundled(job))) as archive:
        assert all(entry.isreg() for entry in archive) and SECRET.encode() not in bundle
        assert not any(name.startswith("/") or ".." in name for name in (*found, *archive.getnames()))


def test_a_name_in_an_upload_is_never_a_path(job, outside):
    writer = PackWriter(file := io.BytesIO())
    for name in _escaping_names(outside):
        writer.begin(name)
        writer.write(b"words\n")
    writer.close()
    assert [path.parent for path in unpack(file, job).values()] == [job] * 5


class Toucher:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_runs_nothing(job, outside, protocol):
    content = pickle.dumps({"pg_config": {}, "entries": [Toucher(outside / "ran")]}, protocol)
    state = observe(find_sources([write(job, {"trace_0": content})])).inputs[1]
    assert "not plain data" in state.reason if protocol >= 2 else state.state == "unrecognised"
    _bundled(job)
    pickle.loads(content)  # the canary works
    (outside / "ran").unlink()


@pytest.mark.parametrize(
    ("sample", "root", "before", "after"),
    [
        (
            "nvidia-smi-xml.txt",
            "<nvidia_smi_log>",
            "<mig_devices>",
            "<product_name>&far;&e9;</product_name><mig_devices>",
        ),
        ("nccl-topology.txt", "<system", '<net name="', '<net name="&far;&e9;'),
    ],
)
def test_xml_expands_no_entity(job, outside, sample, root, before, after):
    levels = "".join(f'<!ENTITY e{level} "{f"&e{level - 1};" * 10}">\n' for level in range(1, 10))
    entities = f'<!DOCTYPE a [\n<!ENTITY far SYSTEM "file://{outside}/secret">\n<!ENTITY e0 "{SECRET}">\n{levels}]>\n'
    text = (SAMPLES / sample).read_text().replace(root, entities + root, 1).replace(before, after)
    facts = repr(observe(find_sources([write(job, {"a.xml": text.encode()})])).facts)
    assert "&far;&e9;" in facts and SECRET not in facts


def _tag(outside):
    return f'!!python/object/apply:os.mkdir ["{outside}/made"]'


def test_kubernetes_yaml_builds_no_object(job, outside):
    text = f"apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n  x: {_tag(outside)}\nstatus:\n  phase: Failed\n"
    assert observe(find_sources([write(job, {"a.yaml": text.encode()})])).inputs[0].state == "read"


@pytest.mark.parametrize(("read", "error"), [(read_cluster_file, ImpossibleRequest), (read_nodes, ToolError)])
def test_cluster_and_node_files_build_no_object_and_expand_no_alias(job, outside, read, error):
    merges = "".join(f"m{n}: &m{n} {{<<: [{', '.join([f'*m{n - 1}'] * 10)}]}}\n" for n in range(1, 10))
    for text in (
        f"nodes: {_tag(outside)}\n",
        yaml_aliases() + "nodes: *a9\n",
        f"m0: &m0 {{a: 1}}\n{merges}nodes: [*m9]\n",
        "nodes: &self [*self]\n",
        "nodes: " + "[" * 600,
    ):
        with within_cpu(10), pytest.raises(error):
            read(write(job, {"a.yaml": text.encode()}) / "a.yaml")


def test_a_playbook_that_nests_deeply_is_refused(job):
    with pytest.raises(PlaybookError, match="not TOML"):
        load_playbooks(write(job, {"a.toml": b"a = " + b"[" * 100_000}))
