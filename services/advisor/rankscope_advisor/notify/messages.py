"""What is posted: `text` for Slack, and beside it keys for programs, none of which Slack gives a meaning."""

import html
import re
from dataclasses import dataclass
from typing import Any

from rankscope_catalog.causes import CAUSES
from rankscope_report.outline import location
from rankscope_report.words import describe_culprits, printable
from rankscope_schemas.causes import Cause
from rankscope_schemas.events import DiagnosisCompleted, NodeHeld, RunSubmitted, derived_id
from rankscope_schemas.report import Assessment, Confidence

_LONGEST_TEXT = 3000  # Slack asks for under 4,000 characters
_LONGEST_VALUE = 600
_MOST_ITEMS = 16
_MOST_QUOTES = 2
# Slack needs <!channel>, but servers that copy its webhooks ping at a bare @channel.
_MENTION = re.compile(r"(?<!\w)@(?=\w)")


@dataclass(frozen=True)
class Message:
    """Of the messages on one subject and topic, a later version is posted only if its gist is another."""

    subject: str
    topic: str
    version: int
    gist: str
    about: str  # for the server's log
    body: dict[str, Any]


def is_worth_telling(diagnosis: Assessment) -> bool:
    """A job that has not failed may still be running, and its first steps can look slow."""
    verdict = diagnosis.verdict
    is_found = verdict.cause is not Cause.INCONCLUSIVE and verdict.confidence is not Confidence.LOW
    return verdict.cause is not Cause.HEALTHY and (is_found or diagnosis.job.failed)


def verdict_message(event_id: str, diagnosis: DiagnosisCompleted, run: RunSubmitted) -> Message:
    verdict, job = diagnosis.verdict, diagnosis.job
    simulated = job.simulated or run.source == "simulation"
    name = f"{run.name} ({run.run_id})" if run.name else run.run_id
    culprits = describe_culprits(verdict.culprits)
    has_failed = job.failed or run.source == "live"  # the collector takes no other job
    state = "is slow" if job.slow else "failed" if has_failed else "shows a fault"
    lines = [
        f"{_mark(simulated)}Run {name} {state}: {CAUSES[verdict.cause].title}"
        f" ({verdict.cause.value}, {verdict.confidence.value} confidence)",
        verdict.summary,
        f"Culprit: {culprits}" if culprits else "",
        *(f"{location(quote)}: {quote.text}" for quote in verdict.evidence[:_MOST_QUOTES]),
    ]
    keys = {"type": diagnosis.TYPE, "id": event_id, "run_id": run.run_id, "name": run.name, "workload": run.workload}
    keys_of_job = {"revision": diagnosis.revision, "job_id": job.job_id, "simulated": simulated}
    body = _body(lines, {**keys, **keys_of_job, "verdict": verdict.model_dump(mode="json")})
    # A PCI address or a pod that becomes known names the same culprit again.
    blamed = sorted({repr((one.rank, one.host, one.gpu, one.nic)) for one in verdict.culprits})
    gist = derived_id(verdict.cause.value, *blamed)
    return Message(run.run_id, "verdict", diagnosis.revision, gist, f"run {run.run_id}", body)


def hold_message(event_id: str, sequence: int, held: NodeHeld) -> Message:
    simulated = any(reason.simulated for reason in held.reasons)
    done = "cordoned" if held.scheduler == "kubernetes" else "drained"
    headline = f"Dry run: node {held.node} would be {done}" if held.dry_run else f"Node {held.node} was {done}"
    keys = held.model_dump(mode="json", include={"node", "hold_id", "scheduler", "dry_run", "summary"})
    reasons = [reason.model_dump(mode="json", exclude={"evidence"}) for reason in held.reasons]
    keys |= {"type": held.TYPE, "id": event_id, "simulated": simulated, "reasons": reasons}
    body = _body([_mark(simulated) + headline, held.summary], keys)
    gist = "dry run" if held.dry_run else "enforced"
    return Message(held.subject, held.hold_id, sequence, gist, f"the hold of {printable(held.node)}", body)


def _mark(simulated: bool) -> str:
    return "[simulated] " if simulated else ""


def _body(lines: list[str], keys: dict[str, Any]) -> dict[str, Any]:
    text = "\n".join(_for_slack(_cut(line, _LONGEST_VALUE)) for line in lines if line)
    if len(text) > _LONGEST_TEXT:
        text = re.sub(r"&\w*$", "", text[: _LONGEST_TEXT - 1]) + "…"
    return {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False, **_bounded(keys)}


def _for_slack(line: str) -> str:
    """Every mention and every labelled link is written between < and >."""
    return _MENTION.sub("@\u200b", html.escape(printable(line), quote=False))


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def _bounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _bounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_bounded(item) for item in value[:_MOST_ITEMS]]
    return _cut(value, _LONGEST_VALUE) if isinstance(value, str) else value
