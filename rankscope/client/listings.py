"""Runs and events as lines of text. Names and summaries come from users and logs, so all of it is made printable."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from rankscope_catalog.involvement import blamed_by
from rankscope_report.sheet import Table, aligned
from rankscope_report.words import counted, describe_correction, describe_culprits, listing, printable
from rankscope_schemas.report import Correction, Culprit

_HEADINGS = ("id", "submitted", "name", "workload", "result", "culprit")
_LETTER_HEADINGS = ("id", "set aside", "run", "queue", "event", "reason")


def run_table(runs: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    return aligned(Table(_HEADINGS, list(map(_cells, runs))))


def _cells(run: Mapping[str, Any]) -> list[str | None]:
    verdict = run["verdict"] if run["status"] == "done" else None
    result = run["cause"] if verdict else run["status"]
    result += " (simulated)" if run["simulated"] else ""
    result += " (corrected)" if run["correction"] else ""
    detail = _culprits(run["correction"] or verdict) if verdict else run["error"]
    return [run["id"], _local_time(run["submitted_at"]), run["name"], run["workload"], result, detail]


def letter_table(letters: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    return aligned(Table(_LETTER_HEADINGS, list(map(_letter_cells, letters))))


def _letter_cells(letter: Mapping[str, Any]) -> list[str | None]:
    queue = "-".join(filter(None, (letter["service"], letter["lane"])))
    reason = f"{'(being retried) ' * letter['retrying']}{letter['reason']}"
    return [letter["id"], _local_time(letter["set_aside_at"]), letter["run_id"], queue, letter["event_type"], reason]


def correction_lines(run: Mapping[str, Any]) -> Iterator[str]:
    correction, verdict = Correction.model_validate(run["correction"]), run["verdict"]
    yield f"Run {run['id']} was {verdict['cause']} ({_culprits(verdict) or 'no culprit'})."
    yield f"It is overruled {describe_correction(correction)}"
    blamed = [] if run["simulated"] else list(blamed_by(correction))
    yield f"In node history it now counts against {listing(blamed) or 'no node'}."


def event_line(event: Mapping[str, Any]) -> str:
    try:
        subject = f"{event['data']['node']:<16}" if "node" in event["data"] else event["subject"]  # a node's is a hash
        gist = _gist(event)
    except (KeyError, TypeError, ValueError):  # anyone with access to NATS can publish
        subject, gist = event["subject"], "(malformed)"
    return printable(f"{_local_time(event['time'])}  {subject}  {event['type']:<19}  {gist}").rstrip()


def _gist(event: Mapping[str, Any]) -> str:
    data = event["data"]
    if event["type"] == "verdict.corrected":
        return describe_correction(Correction.model_validate({**data, "at": event["time"]}))
    if "hold_id" in data:
        return f"{'dry run: ' * data['dry_run']}{data['summary']}"
    if verdict := data.get("verdict"):
        return f"{verdict['cause']}: {verdict['summary']}"
    if "letter" in data:
        return f"dead letter {data['letter']}"
    if "pinned" in data:
        return f"run {data['run_id']} {'is' if data['pinned'] else 'is no longer'} pinned for {data['workload']}"
    for part, noun in (("facts", "fact"), ("inputs", "file"), ("playbook", "step")):
        if data.get(part):
            return counted(len(data[part]), noun)
    return str(data.get("reason") or data.get("name") or data.get("workload") or "")


def _culprits(verdict: Mapping[str, Any]) -> str:
    return describe_culprits([Culprit.model_validate(culprit) for culprit in verdict["culprits"]])


def _local_time(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M:%S}"
