"""An export replaces and deletes only its own files."""

import json

import pytest

from rankscope.exporting.folder import MANIFEST, write_export
from rankscope_bundle.errors import InputError


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_later_export_replaces_the_earlier_one_and_leaves_the_rest(tmp_path):
    site = tmp_path / "new/site"
    write_export(site, {"index.html": b"1", "runs/a/index.html": b"1", "runs/b/index.html": b"1"})
    for name in ("CNAME", "runs/b/notes.txt"):
        (site / name).write_bytes(b"mine")
    write_export(site, {"index.html": b"2"})
    assert contents(site) == {"index.html": b"2", "CNAME": b"mine", "runs/b/notes.txt": b"mine"}
    assert not (site / "runs/a").exists()


def test_a_folder_with_other_files_is_refused(tmp_path):
    (tmp_path / "index.html").write_bytes(b"mine")
    with pytest.raises(InputError, match="is not empty, and is no earlier export"):
        write_export(tmp_path, {"index.html": b"1"})
    with pytest.raises(InputError, match="is not a folder"):
        write_export(tmp_path / "index.html", {"index.html": b"1"})
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("index.html", b"mine")]


@pytest.mark.parametrize("mine", ["runs", "runs/a.html", "runs/a.html/notes.txt"])
def test_a_file_in_the_way_stops_it_before_any_change(tmp_path, mine):
    write_export(tmp_path, {"index.html": b"1"})
    (tmp_path / mine).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / mine).write_bytes(b"mine")
    with pytest.raises(InputError, match="is in the way"):
        write_export(tmp_path, {"index.html": b"2", "runs/a.html": b"2"})
    assert contents(tmp_path) == {"index.html": b"1", mine: b"mine"}


@pytest.mark.parametrize("later", [{}, {"runs/a.html": b"2"}])
def test_a_link_is_not_followed(tmp_path, later):
    site = tmp_path / "site"
    write_export(site, {"runs/a.html": b"1"})
    (site / "runs").symlink_to((site / "runs").rename(tmp_path / "kept"))
    with pytest.raises(InputError, match="is in the way"):
        write_export(site, later)
    assert contents(tmp_path / "kept") == {"a.html": b"1"}


@pytest.mark.parametrize("files", [["../notes.txt"], ["{folder}/notes.txt"], [""], [1], "notes.txt", None])
def test_a_damaged_manifest_deletes_nothing(tmp_path, files):
    (tmp_path / "notes.txt").write_bytes(b"mine")
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / MANIFEST).write_text(json.dumps({"files": files}).replace("{folder}", str(tmp_path)))
    with pytest.raises(InputError, match="is damaged"):
        write_export(tmp_path / "site", {"index.html": b"1"})
    assert contents(tmp_path) == {"notes.txt": b"mine"}
