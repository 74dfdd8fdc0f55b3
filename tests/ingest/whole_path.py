"""Takes files through all that a server does with them, without the server."""

import io
import json
import re
import signal
import tempfile
from contextlib import contextmanager, redirect_stdout
from functools import cache
from pathlib import Path

from rankscope.viewing import read_again
from rankscope_advisor.advice import advise
from rankscope_advisor.playbook_files import load_playbooks
from rankscope_bundle.errors import InputError
from rankscope_bundle.sources import Source
from rankscope_diagnose.diagnosis import diagnose
from rankscope_eventlog import parts
from rankscope_ingest.observe import observe
from rankscope_ingest.workers import Workers
from rankscope_report.incident import incident_report
from rankscope_report.pages.run import CONTEXT_LINES, RunView, run_page
from rankscope_report.pages.site import Site
from rankscope_report.text import print_text
from rankscope_schemas.events import DiagnosisCompleted, FactsObserved
from rankscope_schemas.facts import Observations
from rankscope_schemas.report import Report

_CRASH = re.compile(r"reader (?:could not read line|stopped)")
_NUL = re.compile(rb"(?<!\\)(?:\\\\)*\\u0000")
_playbooks = cache(load_playbooks)


class Hang(BaseException):
    """No `except Exception` hides it."""


@contextmanager
def within_cpu(seconds):
    def stop(_number, _frame):
        raise Hang(f"it took more than {seconds} s of CPU time")

    before = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def survived(files, cpu_s=20):
    """The report, or None if the files are refused. Fails at a crash, also one that only fails its file."""
    with tempfile.TemporaryDirectory() as folder, within_cpu(cpu_s):
        sources = [Source(name, Path(folder) / str(number)) for number, name in enumerate(files)]
        for source in sources:
            source.path.write_bytes(files[source.name])
        try:
            observations = observe(sources, workers=Workers(1))
        except InputError as error:
            assert not _CRASH.search(str(error)), error
            return None
        for state in observations.inputs:
            assert not _CRASH.search(state.reason or ""), state.reason
        facts = _through_the_log(FactsObserved(run_id="run", upload="upload", facts=observations.facts)).facts
        diagnosis = diagnose(Observations(facts, observations.inputs))
        event = DiagnosisCompleted(run_id="run", revision=1, uploads=[], rules_version="1", **dict(diagnosis))
        diagnosis = _through_the_log(event)
        report = Report.of(diagnosis, advise(diagnosis, _playbooks()))
        with redirect_stdout(io.StringIO()) as text:
            print_text(report)
        excerpts = read_again(sources, report.verdict.evidence, CONTEXT_LINES)
        page = run_page(RunView(report, diagnosis.picture, excerpts=excerpts), Site())
        (text.getvalue() + incident_report(report) + page).encode()
        json.loads(report.model_dump_json(), parse_constant=_refuse)
        return report


def _through_the_log(data):
    inline, blobs = parts.split(data)
    written = json.dumps(inline, ensure_ascii=False).encode()
    assert not any(map(_NUL.search, (written, *blobs.values()))), "a NUL, which Postgres refuses"
    return parts.join(type(data), json.loads(written), blobs)


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")
