"""Writes a folder as a .tgz. Every byte of it has been through the same rewriting, or its file is left out."""

import gzip
import io
import os
import pickle
import re
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

from rankscope_bundle.budget import Budget
from rankscope_bundle.compiled import Clues
from rankscope_bundle.errors import InputError, os_reason
from rankscope_bundle.limits import DOCUMENT_BYTES
from rankscope_bundle.names import DistinctNames
from rankscope_bundle.plain_pickle import load_plain
from rankscope_bundle.sources import find_sources
from rankscope_bundle.text import text_blocks
from rankscope_bundle.walk import Member, Unreadable, members_of
from rankscope_tools.errors import ToolError
from rankscope_tools.privacy import names
from rankscope_tools.privacy.aliases import Aliases
from rankscope_tools.privacy.credentials import Credentials

LEFT_OUT_FILE = "left-out.txt"

_PICKLE = re.compile(rb"\x80[\x02-\x05]")
_COMPRESSED = re.compile(r"\.(?:gz|xz|zst|bz2)$")
_GZIP_LEVEL = 3  # a cancelled job has seconds left


def names_in(folder: Path) -> names.Names:
    found = names.Names()
    for member in _members(folder):
        if isinstance(member, Member):
            found.learn(member.name)
            try:
                _write(member, None, partial(_learning, found), _may_hold_names)
            except InputError:
                continue  # `pack` says so
    return found


def pack(folder: Path, out: Path, aliases: Aliases | None = None, command: Sequence[str] = ()) -> list[str]:
    """Returns what was left out or cut short, and why. `out` appears only once it is whole.

    The secrets among the words of `command`, and among this process's variables, are masked wherever they stand.
    """
    draft = out.with_name(f".{out.name}.{os.getpid()}.part")
    try:
        with (
            draft.open("wb") as file,
            gzip.GzipFile("", "wb", _GZIP_LEVEL, file) as compressed,  # with no name, which may be a host's
            tarfile.open(fileobj=compressed, mode="w") as archive,
        ):
            problems = _fill(archive, folder, out.parent, aliases, Credentials(os.environ, command))
        draft.replace(out)
    except OSError as error:
        raise ToolError(f"{out}: {os_reason(error)}") from error
    finally:
        draft.unlink(missing_ok=True)
    return problems


def _fill(
    archive: tarfile.TarFile, folder: Path, scratch: Path, aliases: Aliases | None, credentials: Credentials
) -> list[str]:
    def clean(text: str) -> str:
        return aliases.rewrite(credentials.mask(text)) if aliases else credentials.mask(text)

    problems, taken = [], DistinctNames()
    for member in _members(folder):
        name = taken.claim(clean(_COMPRESSED.sub("", member.name)))
        if isinstance(member, Unreadable):
            problems.append(f"{name}: {clean(member.reason)}")
            continue
        # Beside the archive, since a node's /tmp can be small.
        with tempfile.TemporaryFile(dir=scratch) as content:
            try:
                _write(member, content, clean, (lambda _: True) if aliases else credentials.may_be_in)
            except InputError as error:
                problems.append(f"{name}: {clean(str(error))}")
                if not content.tell():
                    continue
            _add(archive, name, content)
    if problems:
        note = io.BytesIO()
        note.write("".join(f"{problem}\n" for problem in problems).encode())
        _add(archive, taken.claim(LEFT_OUT_FILE), note)
    return problems


def _members(folder: Path) -> Iterator[Member | Unreadable]:
    """Archives among the files are unpacked, or their secrets would stay."""
    try:
        sources = find_sources([folder])
    except InputError as error:
        raise ToolError(str(error)) from error
    budget = Budget()
    return (member for source in sources for member in members_of(source, False, budget))


def _write(member: Member, out: IO[bytes] | None, change: Callable[[str], str], needs: Callable[[bytes], bool]) -> None:
    """Only what `needs` it is changed. Raises `InputError` for a file that is damaged, or that is not text."""
    if _PICKLE.match(member.head):
        blocks: Iterator[bytes] = iter([_changed_pickle(member.stream.read(DOCUMENT_BYTES.most), change, needs)])
    else:
        blocks = (
            change(block.decode(errors="surrogateescape")).encode(errors="surrogateescape") if needs(block) else block
            for block in text_blocks(member.stream)
        )
    is_read = not member.head
    for block in blocks:
        is_read = True
        if out:
            out.write(block)
    if not is_read:
        raise InputError("it is binary, and so its secrets cannot be masked")


def _changed_pickle(data: bytes, change: Callable[[str], str], needs: Callable[[bytes], bool]) -> bytes:
    change_once, has_changed = cache(change), False
    done: dict[int, Any] = {}  # a dump's entries share their stack frames

    def changed(value: Any) -> Any:
        nonlocal has_changed
        if isinstance(value, str):
            has_changed |= change_once(value) != value
            return change_once(value)
        if not isinstance(value, dict | list | tuple):
            return value
        if id(value) not in done:
            if isinstance(value, dict):
                done[id(value)] = {changed(key): changed(item) for key, item in value.items()}
            else:
                done[id(value)] = type(value)(map(changed, value))
        return done[id(value)]

    content = load_plain(data)
    try:
        content = changed(content) if needs(data) else content
    except RecursionError as error:
        raise InputError("the pickle is nested too deeply") from error
    return pickle.dumps(content, protocol=2) if has_changed else data


def _learning(found: names.Names, text: str) -> str:
    found.learn(text)
    return text


def _may_hold_names(data: bytes) -> bool:
    return bool(_name_clues().found_in(data))


@cache
def _name_clues() -> Clues:
    return Clues(names.CLUES, any_case=True)


def _add(archive: tarfile.TarFile, name: str, content: IO[bytes]) -> None:
    """With no owner, who would be a name."""
    entry = tarfile.TarInfo(name)
    entry.size, entry.mtime = content.tell(), int(time.time())
    content.seek(0)
    archive.addfile(entry, content)
