"""Writes an export into a folder. A manifest there lists its files, and no others are ever replaced or deleted."""

import json
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from rankscope_bundle.errors import InputError

MANIFEST = "rankscope-export.json"


def earlier_files(folder: Path) -> set[str]:
    """Those of the export in `folder`. Raises `InputError` if the folder is neither that, nor empty, nor new."""
    if not os.path.lexists(folder):
        return set()
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    if not any(folder.iterdir()):
        return set()
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not empty, and is no earlier export: name a new or empty folder")
    with suppress(ValueError, KeyError, TypeError):
        names = json.loads((folder / MANIFEST).read_bytes())["files"]
        if isinstance(names, list) and all(map(_stays_inside, names)):
            return set(names)
    raise InputError(f"{folder / MANIFEST} is damaged, so the export's own files are not known: name another folder")


def write_export(folder: Path, files: Mapping[str, bytes]) -> None:
    """Raises `InputError` before it changes anything, or `OSError`."""
    earlier = earlier_files(folder)
    for name in sorted({*earlier, *files}):
        _check_the_way(folder, name, is_ours=name in earlier)
    folder.mkdir(parents=True, exist_ok=True)
    _write_manifest(folder, {*earlier, *files})  # first, so that an export that is cut short can be run again
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        _replace(folder / name, content)
    for name in earlier - files.keys():
        (folder / name).unlink(missing_ok=True)
        for parent in PurePosixPath(name).parents[:-1]:
            with suppress(OSError):  # it still holds something
                (folder / parent).rmdir()
    _write_manifest(folder, files)


def _stays_inside(name: str) -> bool:
    path = PurePosixPath(name)
    return bool(path.parts) and name.isprintable() and not path.is_absolute() and ".." not in path.parts


def _check_the_way(folder: Path, name: str, is_ours: bool) -> None:
    """An export makes no links, so one is the user's, and so is whatever it leads to."""
    file, parents = folder / name, [folder / parent for parent in PurePosixPath(name).parents[:-1]]
    foreign = [parent for parent in parents if parent.is_symlink() or (parent.exists() and not parent.is_dir())]
    if file.is_symlink() or (file.exists() and not (is_ours and file.is_file())):
        foreign.append(file)
    if foreign:
        raise InputError(f"{foreign[0]} is in the way, and is not the export's own: move it, or name another folder")


def _write_manifest(folder: Path, names: Collection[str]) -> None:
    _replace(folder / MANIFEST, json.dumps({"files": sorted(names)}, indent=2).encode() + b"\n")


def _replace(path: Path, content: bytes) -> None:
    path.unlink(missing_ok=True)  # a hard link to it, as in a backup, keeps the old content
    path.write_bytes(content)
