"""What every rendering of a report shows, and in which words."""

from dataclasses import dataclass

from rankscope_catalog.causes import CAUSES
from rankscope_report.figures import Part, figures, health_line, step_parts
from rankscope_report.words import counted, describe_correction, describe_culprits, listing
from rankscope_schemas.report import Assessment, Evidence, Finding, Report, Role

RULED_OUT = "Not the cause"
_MOST_FINDINGS = 6
_MOST_FAILED = 5


@dataclass(frozen=True, slots=True)
class Outline:
    title: str
    facts: list[tuple[str, str]]  # label and value
    parts: list[Part]  # of the step
    figures: list[tuple[str, str]]
    findings: list[tuple[str, list[Finding], int]]  # heading, those shown, and how many more there are
    inputs: list[str]


def outline(report: Report) -> Outline:
    verdict, job = report.verdict, report.job
    size = [
        counted(job.world_size, "rank") if job.world_size else "",
        f"{counted(len(job.hosts), 'host')} seen" if job.hosts else "",
    ]
    # The speed of a job that failed is beside the point, and stays in the JSON.
    failed = any(risk.deduction >= 100 for risk in report.health.risk_factors)
    facts = {
        "overruled": describe_correction(report.correction) if report.correction else "",
        "culprit": describe_culprits(verdict.culprits),
        "confidence": verdict.confidence.value,
        "job": ", ".join(filter(None, [f"Slurm {job.job_id}" if job.job_id else "", *size])),
        "simulated": _what_was_simulated(report),
        "last step": "" if job.last_step is None else f"{job.last_step:,}",
        "checkpoint": job.last_checkpoint or "",
        "health": "" if failed else health_line(report.health),
    }
    headings = {Role.CONTRIBUTING: "Also found", Role.SYMPTOM: "What followed", Role.UNRELATED: RULED_OUT}
    by_role = {heading: [f for f in report.findings if f.role is role] for role, heading in headings.items()}
    return Outline(
        title=title_of(report),
        facts=[(label, value) for label, value in facts.items() if value],
        parts=[] if failed else step_parts(report.metrics),
        figures=[] if failed else figures(report),
        findings=[
            (heading, found[:_MOST_FINDINGS], len(found[_MOST_FINDINGS:]))
            for heading, found in by_role.items()
            if found
        ],
        inputs=_inputs(report),
    )


def title_of(report: Report) -> str:
    return CAUSES[report.verdict.cause].title + (" (overruled)" if report.correction else "")


def location(evidence: Evidence) -> str:
    return evidence.file if evidence.line is None else f"{evidence.file}:{evidence.line}"


def is_drill(run: Assessment) -> bool:
    """Whether the verdict rests on a fault that a probe was told to simulate."""
    return any(evidence in run.job.simulated_faults for evidence in run.verdict.evidence)


def _what_was_simulated(report: Report) -> str:
    if report.job.simulated_faults:
        return "the fault was simulated, in a probe's drill" if is_drill(report) else ""
    return "no job ran; these figures are a model's" if report.job.simulated else ""


def _inputs(report: Report) -> list[str]:
    read = sum(state.state == "read" for state in report.inputs)
    unrecognised = [state.file for state in report.inputs if state.state == "unrecognised"]
    failed = [f"Could not read {state.file}: {state.reason}" for state in report.inputs if state.state == "failed"]
    lines = [
        f"Read {counted(read, 'file')}." + (f" Nothing recognised in {listing(unrecognised)}." if unrecognised else "")
    ]
    more = [f"Could not read {len(failed) - _MOST_FAILED:,} more."] if failed[_MOST_FAILED:] else []
    return lines + failed[:_MOST_FAILED] + more
