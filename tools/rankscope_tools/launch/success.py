"""Whether a repeated run met the success metric of the earlier run's step."""

from collections.abc import Mapping, Sequence
from typing import Literal

from rankscope_catalog.metrics import METRICS
from rankscope_report.deltas import THROUGHPUTS
from rankscope_schemas.causes import Cause
from rankscope_schemas.history import Comparison
from rankscope_schemas.report import Experiment, Model, Report, Role, Step
from rankscope_tools.launch.gains import throughput_gain, why_incomparable
from rankscope_tools.launch.options import key_of

Status = Literal["met", "not met", "not measured"]
_AVERAGING = 0.03  # a throughput and a step time of one run disagree by about this much


class Success(Model):
    """`step` is null where no step has an experiment; the cause must then be gone."""

    status: Status
    reason: str
    step: str | None = None
    success_metric: str | None = None
    experiment: Experiment | None = None
    before: float | None = None
    value: float | None = None


def judge(
    before: Report, after: Report, comparison: Comparison, settings: Mapping[str, str], ended_well: bool
) -> Success:
    """`ended_well`: its command exited 0 by itself, or it was simulated."""
    step = _step_for(before.playbook, settings)
    experiment = step.experiment if step else None
    metric = experiment.metric if experiment else None
    was, value = (run.metrics.get(metric or "") for run in (comparison.baseline, comparison.run))
    status: Status
    if not step and before.verdict.cause in (Cause.HEALTHY, Cause.INCONCLUSIVE) and not comparison.baseline.failed:
        status, reason = "not measured", f"The earlier run was {before.verdict.cause}, so no step sets one."
    elif after.verdict.cause is Cause.NOT_STARTED and before.verdict.cause is not Cause.NOT_STARTED:
        status, reason = "not measured", "The job did not start."
    elif comparison.run.failed:
        again = " again" if after.verdict.cause is before.verdict.cause else ""
        status, reason = "not met", f"The run failed{again} ({after.verdict.cause})."
    elif not ended_well:
        status, reason = "not met", "The run did not get to its end."
    elif not comparison.baseline.failed and (why := why_incomparable(comparison, settings)):
        status, reason = "not measured", why
    elif experiment and metric:
        status, reason = _by_figure(experiment, metric, was, value)
        if status == "met" and (objection := _objection(experiment, comparison)):
            status, reason = objection[0], f"{reason} {objection[1]}"
        if status == "met" and _has(after, before.verdict.cause):
            reason += f" The run still shows {before.verdict.cause}."
    else:
        status, reason = _by_cause(before, after, comparison)
    if status == "met" and not settings:
        reason += " Nothing was set: unless the program or the cluster was changed, that is chance."
    named = {"step": step.title, "success_metric": step.success_metric} if step else {}
    return Success(status=status, reason=reason, experiment=experiment, before=was, value=value, **named)


def _step_for(playbook: Sequence[Step], settings: Mapping[str, str]) -> Step | None:
    """The one that shares the most settings, then the most keys; of equals, the first."""
    made = _plain(settings)

    def likeness(step: Step) -> tuple[int, int]:
        asked = _plain(step.experiment.set if step.experiment else {})
        return len(asked.items() & made.items()), len(asked.keys() & made.keys())

    return max((step for step in playbook if step.experiment), key=likeness, default=None)


def _plain(settings: Mapping[str, str]) -> dict[str, str]:
    return {key_of(key).lower(): value.lower() for key, value in settings.items()}


def _by_figure(experiment: Experiment, metric: str, was: float | None, value: float | None) -> tuple[Status, str]:
    if value is None:
        label = METRICS[metric].label if metric in METRICS else metric
        return "not measured", f"The run's evidence has no figure for {label}."
    meaning, most, least = METRICS[metric], experiment.at_most, experiment.at_least
    bounds = [f"at {end} {meaning.show(its)}" for end, its in (("least", least), ("most", most)) if its is not None]
    moved = f"is {meaning.show(value)}" if was is None else f"went from {meaning.show(was)} to {meaning.show(value)}"
    told = f"{meaning.label[0].upper()}{meaning.label[1:]} {moved}"
    if not bounds:
        return "not measured", f"{told}, but the step sets no figure to reach."
    is_met = (most is None or value <= most) and (least is None or value >= least)
    return "met" if is_met else "not met", f"{told}, against {' and '.join(bounds)}."


def _objection(experiment: Experiment, comparison: Comparison) -> tuple[Status, str] | None:
    """Why a figure that was reached is no success."""
    delta = next((delta for delta in comparison.deltas if delta.metric == experiment.metric), None)
    if delta and delta.metric in ("step_time_s", *THROUGHPUTS):
        gain, most, least = throughput_gain(comparison), experiment.at_most, experiment.at_least
        needed = delta.baseline / most if most else least / delta.baseline if least and delta.baseline else 1
        if gain is not None and gain < needed * (1 - _AVERAGING):
            return (
                "not met",
                f"But each GPU's throughput changed by {gain - 1:+.0%}, where that needs {needed - 1:+.0%}.",
            )
        if delta.status == "same":
            return "not measured", "But two runs can differ by that much with no change."
    return ("not met", "But the run is slower.") if comparison.status == "worse" else None


def _by_cause(before: Report, after: Report, comparison: Comparison) -> tuple[Status, str]:
    cause, failed_at, ended_at = before.verdict.cause, before.job.last_step, after.job.last_step
    if _has(after, cause):
        return "not met", f"The run still shows {cause}."
    if after.verdict.cause is Cause.INCONCLUSIVE:
        return "not measured", "The run's verdict is inconclusive, which does not show that the cause is gone."
    if comparison.baseline.failed:
        if failed_at is not None and ended_at is not None and ended_at < failed_at:
            return "not measured", f"The run ended at step {ended_at:,}, and the earlier one got to {failed_at:,}."
        return "met", "The run got through" + ("." if cause is Cause.INCONCLUSIVE else f", with no {cause}.")
    # A slow run also reads as healthy once the evidence of its slowness is missing.
    if comparison.status is None:
        return "not measured", f"The run shows no {cause}, but its speed cannot be compared."
    if comparison.status != "better":
        return "not met", f"The run shows no {cause}, but it is no faster."
    if (gain := throughput_gain(comparison)) is not None and gain <= 1 + _AVERAGING:
        return "not met", f"The run shows no {cause}, but each GPU does no more work than before."
    return "met", f"The run is faster, and shows no {cause}."


def _has(report: Report, cause: Cause) -> bool:
    return any(its.cause is cause and its.role in (Role.CAUSE, Role.CONTRIBUTING) for its in report.findings)
