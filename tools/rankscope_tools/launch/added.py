"""`--add`: the logs and traces that the job wrote itself."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from rankscope_bundle.errors import InputError, os_reason
from rankscope_bundle.names import DistinctNames
from rankscope_bundle.sources import find_sources
from rankscope_tools.collect.archive import say
from rankscope_tools.launch.record import Job
from rankscope_tools.privacy.packing import pack

_LARGEST_FILE_BYTES = 1 << 30  # a checkpoint among the logs must not be copied


def gather_added(job: Job, folder: Path, began_ns: int) -> None:
    """Only what this run wrote: the traces of the run before it would be judged as its own."""
    with tempfile.TemporaryDirectory(prefix=".added-", dir=folder) as name:
        staging, names = Path(name), DistinctNames()
        for given in job.add:
            path = Path(job.directory, given)
            try:
                count = _copy_new(path, staging / names.claim(path.resolve().name or "root"), folder, began_ns)
            except (InputError, OSError) as error:
                say(f"--add {given}: {os_reason(error) if isinstance(error, OSError) else error}")
            else:
                if not count:
                    say(f"--add {given}: the job wrote nothing there")
        if any(staging.iterdir()):
            for problem in pack(staging, folder / "added.tgz"):
                say(f"left out: {problem}")


def _copy_new(path: Path, target: Path, folder: Path, began_ns: int) -> int:
    count = 0
    for source in find_sources([path]):
        if not (file := source.path) or source.problem or file.resolve().is_relative_to(folder.resolve()):
            continue
        with suppress(FileNotFoundError):
            if (status := file.stat()).st_mtime_ns < began_ns:
                continue
            if status.st_size > _LARGEST_FILE_BYTES:
                say(f"left out: {file}: it is larger than 1 GiB")
                continue
            copy = target / source.name if path.is_dir() else target
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, copy)
            count += 1
    return count
