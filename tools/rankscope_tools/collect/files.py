"""Files that the job writes itself: flight-recorder dumps, and those that the user names."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rankscope_bundle.errors import InputError, os_reason
from rankscope_bundle.names import DistinctNames
from rankscope_bundle.sources import find_sources
from rankscope_report.words import counted
from rankscope_tools.collect.manifest import host_name

# Each under its name since PyTorch 2.8, and the one before.
_BUFFER_SIZE = ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE")
_DUMP_PREFIX = ("TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE")
_DUMP_ON_TIMEOUT = ("TORCH_NCCL_DUMP_ON_TIMEOUT",)
_LARGEST_FILE_BYTES = 1 << 30  # a checkpoint among the logs must not be copied
_FILE_SERVER_SKEW_S = 2
_LEAD_S = 600  # for what the batch script wrote before it called us, and for a file server whose clock is off
# run1.tgz      run1.tgz.parts-k2x9a_0q/gpu07/job/stderr.log
_BUNDLE = re.compile(r"\.(?:tgz|tar\.gz)$|\.parts-\w{8}/")


def recorder_variables(variables: Mapping[str, str], folder: Path) -> dict[str, str]:
    """What the flight recorder needs, but for what the user has set under either name."""
    wanted = {_BUFFER_SIZE: "2000", _DUMP_ON_TIMEOUT: "1", _DUMP_PREFIX: f"{folder}/trace_rank_"}
    return {name: value for names, value in wanted.items() if variables.keys().isdisjoint(names) for name in names}


def fetch_dumps(variables: Mapping[str, str], since_s: float, own: Path, staging: Path) -> int:
    """Counts this run's dumps. Those in the user's own place may be any host's, so they go to no host's folder."""
    if not (prefix := next((variables[name] for name in _DUMP_PREFIX if name in variables), None)):
        return sum(1 for _ in own.glob("trace_rank_*"))
    place, stem = os.path.split(prefix)
    named = (its for its in Path(place).iterdir() if its.name.startswith(stem)) if Path(place).is_dir() else ()
    dumps = [
        dump
        for dump in named
        if dump.name.removeprefix(stem).isdecimal() and dump.stat().st_mtime >= since_s - _FILE_SERVER_SKEW_S
    ]
    for dump in dumps:
        _copy(dump, staging / "flight-recorder" / dump.name)
    return len(dumps)


def add(paths: Sequence[Path], staging: Path, out: Path, since_s: float) -> Iterator[tuple[Path, str]]:
    """Copies them, and gives each that was left out, with the reason. They too may be of any host.

    Of a folder, only what was written since `since_s`: an earlier run's failure would be judged as this one's.
    """
    names = DistinctNames()
    for path in paths:
        top = staging / "added" / names.claim(path.resolve().name or "root")
        try:
            sources = find_sources([path])
        except InputError as error:
            yield path, str(error).removeprefix(f"{path}: ")
            continue
        old = 0
        for source in sources:
            if not (file := source.path) or file.resolve().is_relative_to(staging) or file.resolve() == out.resolve():
                continue
            if source.problem or (size := source.size_bytes) is None:
                yield file, source.problem or "it is not a file"
            elif file.name.endswith(".aliases.json"):
                yield file, "it would give away the names behind the aliases"
            elif path.is_dir() and _BUNDLE.search(source.name):
                yield file, "it may be another run's bundle; name it to add it"
            elif size > _LARGEST_FILE_BYTES:
                yield file, "it is larger than 1 GiB"
            else:
                try:
                    if path.is_dir() and file.stat().st_mtime < since_s - _LEAD_S:
                        old += 1
                    else:
                        _copy(file, top / source.name if path.is_dir() else top)
                except OSError as error:
                    yield file, os_reason(error)
        if old:
            yield path, f"{counted(old, 'file')} from before the command; name a file to add it all the same"


def _copy(source: Path, target: Path) -> None:
    """Several hosts may copy one file at once."""
    if target.exists() and target.stat().st_mtime_ns == source.stat().st_mtime_ns:
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f"{target.name}.{host_name()}.part")
    try:
        shutil.copy2(source, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
