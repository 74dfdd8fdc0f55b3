"""From the last good step to the cascade. A time is a line's own stamp, or a timeout's less what it says it waited."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import floor, inf
from typing import Literal, NamedTuple

from rankscope_diagnose.model.facts import from_job
from rankscope_diagnose.model.job import Job, Timing
from rankscope_diagnose.overview import last_checkpoint
from rankscope_schemas.causes import Cause
from rankscope_schemas.facts.base import Fact, Place
from rankscope_schemas.picture.course import Happening
from rankscope_schemas.report import Assessment, Finding, Role

_MOST = {Role.CONTRIBUTING: 2, Role.CAUSE: 1, Role.SYMPTOM: 6}
_KINDS: dict[Role, Literal["contributing", "cause", "symptom"]] = {
    Role.CONTRIBUTING: "contributing",
    Role.CAUSE: "cause",
    Role.SYMPTOM: "symptom",
}
_HALF_A_ZONE_S = 900  # zones are at least half an hour apart


class _Entry(NamedTuple):
    happening: Happening
    seconds: float | None  # on the job's clock


def draw_timeline(job: Job, assessment: Assessment) -> list[Happening]:
    if not job.course.failed:
        return []
    told = _told(assessment.findings)
    faults = [finding for finding in told if finding.role is not Role.SYMPTOM]
    symptoms = sorted((one for one in told if one.role is Role.SYMPTOM), key=lambda one: _no_later_than(job, one))
    found = _of_findings(job, [*faults, *symptoms])
    entries = [*_progress(job, assessment), *found[: len(faults)], *_start_of_wait(job), *found[len(faults) :]]
    return list(_in_order(job, entries)) if len(entries) > 1 else []


def _told(findings: Sequence[Finding]) -> list[Finding]:
    """A stall that something else explains adds nothing to the timeouts, nor has a slowdown a moment."""
    events = [
        finding
        for finding in findings
        if finding.role is Role.CAUSE or (finding.cause is not Cause.RANK_STALLED and finding.step_share is None)
    ]
    # Counts of what befell all ranks come before single errors, so that a storm of those does not crowd them out.
    events.sort(key=lambda finding: finding.cause is not None)
    return [one for role, most in _MOST.items() for one in [f for f in events if f.role is role and f.evidence][:most]]


def _no_later_than(job: Job, finding: Finding) -> tuple[float, int]:
    """The stamps below a line put it in order, though they give it no time."""
    file, line = job.rotation.joined(finding.evidence[0])
    return (job.timeline.latest(Place(file, line, "")), line) if line else (-inf, 0)


def _progress(job: Job, assessment: Assessment) -> list[_Entry]:
    checkpoint, step, number = last_checkpoint(job), job.course.last_progress, assessment.job.last_step
    told = [(checkpoint.end, f"The last checkpoint: {checkpoint.detail}")] if checkpoint else []
    told += [(step, "The last step" + ("" if number is None else f": {number:,}"))] if step else []
    if checkpoint and step and job.timeline.before(step, checkpoint.end):
        told.reverse()
    return [
        _Entry(Happening(kind="progress", what=what, evidence=job.rotation.quoted(at)), job.timeline.seconds(at))
        for at, what in told
    ]


def _start_of_wait(job: Job) -> Iterator[_Entry]:
    began = (
        (seconds - round(timeout.waited_s), timeout)
        for timeout in job.course.timeouts
        if timeout.waited_s and timeout.waited_s < (seconds := job.timeline.seconds(timeout.at) or 0)
    )
    if first := min(began, key=lambda pair: pair[0], default=None):
        what = "The wait began, counting back from the timeout."
        yield _Entry(Happening(kind="wait", what=what, evidence=job.rotation.quoted(first[1].at)), first[0])


def _of_findings(job: Job, findings: Sequence[Finding]) -> list[_Entry]:
    lines, entries = _lines_of(job, findings), []
    for finding in findings:
        happening = Happening(kind=_KINDS[finding.role], what=finding.summary, evidence=finding.evidence[0])
        fact, place = lines.get(job.rotation.joined(finding.evidence[0]), (None, None))
        # A stall leaves no line. Its evidence is a bystander's, and does not date it.
        seconds = job.timeline.seconds(place) if place and finding.cause is not Cause.RANK_STALLED else None
        if fact and seconds is not None and _is_on_other_clock(job, fact, seconds):
            happening = happening.model_copy(update={"time": job.timeline.iso(seconds), "is_on_other_clock": True})
            seconds = None
        entries.append(_Entry(happening, seconds))
    return entries


def _lines_of(job: Job, findings: Sequence[Finding]) -> dict[tuple[str, int | None], tuple[Fact, Place]]:
    """A finding quotes its line without the stamp."""
    wanted: dict[str, set[int | None]] = defaultdict(set)
    for file, line in (job.rotation.joined(finding.evidence[0]) for finding in findings):
        wanted[file].add(line)
    return {
        (file, place.line): (fact, place)
        for file, numbers in wanted.items()
        for fact in job.rotation.facts.by_file.get(file, ())
        for place in (fact.at, fact.last)
        if place and place.line in numbers and place.line and place.time
    }


def _is_on_other_clock(job: Job, fact: Fact, seconds: float) -> bool:
    failure_s = job.course.hang_began_s or job.course.trouble_by_s
    if from_job(fact) or failure_s is None or job.timeline.utc_offset_s is not None:
        return False
    offset_s = fact.at.time.utc_offset_s if fact.at.time else 0
    fits_in_utc = bool(offset_s) and abs(seconds - offset_s - failure_s) < _HALF_A_ZONE_S
    return fits_in_utc or job.timing(fact) is Timing.OTHER_ZONE


def _in_order(job: Job, entries: Sequence[_Entry]) -> Iterator[Happening]:
    """`entries` are in the order of cause and effect. One with no time stays behind all that it follows in that."""
    keys, latest = [], -inf
    for entry in entries:
        if entry.seconds is not None:
            latest = max(latest, floor(entry.seconds))
        keys.append(latest if entry.seconds is None else floor(entry.seconds))
    previous = None
    for key, (happening, seconds) in sorted(zip(keys, entries, strict=True), key=lambda pair: pair[0]):
        if seconds is None:
            yield happening
        else:
            gap_s = None if previous is None else int(key - previous)
            yield happening.model_copy(update={"time": job.timeline.iso(key), "gap_s": gap_s})
            previous = key
