"""Gets a report from whatever names one: a job's files, a saved report, or a run's id."""

import os
import re
import shutil
import tempfile
from pathlib import Path

from pydantic import ValidationError

from rankscope.cli.diagnosing import report_or_fail
from rankscope.cli.output import fail
from rankscope.cli.remote import server
from rankscope_bundle.errors import InputError, os_reason
from rankscope_schemas.report import Assessment

_RUN_ID = re.compile("[0-9a-f]{16}")
# A report lists each file in some 150 bytes. Larger JSON is a trace, and is not read whole to find that out.
_LARGEST_REPORT_BYTES = 64 << 20


def load_report(given: str, url: str) -> Assessment:
    """A path that exists wins over an id."""
    if _RUN_ID.fullmatch(given) and not os.path.lexists(given):
        with server(url) as api:
            return api.report(given)
    try:
        return _from_path(given)
    except InputError as error:
        fail(str(error))
    except OSError as error:
        fail(f"{given}: {os_reason(error)}")


def _from_path(given: str) -> Assessment:
    from rankscope_bundle.sources import find_sources

    source, *_ = find_sources([given])
    if given != "-" and (Path(given).is_dir() or Path(given).is_file()):
        return _read(Path(given), given)
    # A pipe can be read only once, and it takes a look to tell a report from a log.
    with tempfile.TemporaryDirectory(prefix="rankscope-") as folder:
        with source.open() as pipe, (copy := Path(folder, source.name)).open("wb") as file:
            shutil.copyfileobj(pipe, file)
        return _read(copy, given)


def _read(path: Path, given: str) -> Assessment:
    if path.is_file() and path.stat().st_size <= _LARGEST_REPORT_BYTES:
        content = path.read_bytes().removeprefix(b"\xef\xbb\xbf").lstrip()
        if content.startswith(b"{") and b'"verdict"' in content and b'"culprits"' in content:
            try:
                return Assessment.model_validate_json(content)
            except ValidationError as error:
                first = error.errors()[0]
                reason = ": ".join(map(str, (*first["loc"], first["msg"])))
                raise InputError(f"{given}: not a whole report ({reason})") from error
    return report_or_fail([path])
