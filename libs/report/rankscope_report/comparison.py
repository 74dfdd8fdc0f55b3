"""The difference of two reports, and what a set of deltas amounts to."""

from collections.abc import Iterator, Sequence

from rankscope_catalog.metrics import METRICS, STEP_PARTS
from rankscope_report.deltas import THROUGHPUTS, find_deltas, pace_of
from rankscope_report.differences import find_differences
from rankscope_report.outcomes import outcome_of, setup_of
from rankscope_report.words import counted, sentence
from rankscope_schemas.causes import Cause
from rankscope_schemas.history import ComparedRun, Comparison, Delta, Outcome, Status
from rankscope_schemas.report import Assessment

MOST_COMPARED = 20


def compare(baseline_id: str, baseline: Assessment, run_id: str, run: Assessment) -> Comparison:
    before, after = (
        ComparedRun(**dict(outcome_of(name, report)), verdict=report.verdict)
        for name, report in ((baseline_id, baseline), (run_id, run))
    )
    deltas = find_deltas(before.metrics, after.metrics, past=[])
    status, summary = conclude(after, deltas, baseline_failed=before.failed)
    return Comparison(
        baseline=before,
        run=after,
        status=status,
        summary=" ".join([summary, *_caveats(before, after, deltas)]),
        deltas=deltas,
        differences=find_differences([setup_of(baseline.job)], setup_of(run.job)),
    )


def conclude(run: Outcome, deltas: Sequence[Delta], baseline_failed: bool) -> tuple[Status | None, str]:
    """The run's status as a whole, and why."""
    pace = pace_of(deltas)
    if run.failed and not baseline_failed:
        return "worse", f"The run failed ({run.cause}), and its baseline did not."
    is_mended = baseline_failed and not run.failed and (pace or run.cause is not Cause.INCONCLUSIVE)
    if is_mended and not (pace and pace.status == "worse"):
        return "better", "The baseline failed, and the run did not."
    sentences = ["Both failed."] if run.failed else []
    sentences += _explain(pace, deltas) if pace else ["No step time or throughput was measured on both sides."]
    if run.cause is not Cause.HEALTHY:  # a slow GPU shows in the deltas as its peers' wait in collectives
        sentences.append(f"The run's verdict is {run.cause}.")
    return pace.status if pace else None, " ".join(sentences)


def _explain(pace: Delta, deltas: Sequence[Delta]) -> Iterator[str]:
    yield _moved(pace) + (", which is within the noise." if pace.status == "same" else ".")
    step = next((delta for delta in deltas if delta.metric == "step_time_s"), pace)
    if step.status not in (pace.status, "same"):
        yield f"{_moved(step)}, but a step holds a different amount of work."
    elif parts := [part for part in deltas if part.metric in STEP_PARTS and part.status == step.status != "same"]:
        part = max(parts, key=lambda part: abs(part.value - part.baseline))
        yield f"Within the step, {METRICS[part.metric].label} {'grew' if part.status == 'worse' else 'shrank'} most."


def _moved(delta: Delta) -> str:
    meaning = METRICS[delta.metric]
    change = "" if delta.change is None else f" ({delta.change:+.1%})"
    moved = f"{meaning.label} went from {meaning.show(delta.baseline)} to {meaning.show(delta.value)}{change}"
    return moved[0].upper() + moved[1:]


def _caveats(before: Outcome, after: Outcome, deltas: Sequence[Delta]) -> Iterator[str]:
    if before.gpus and after.gpus and before.gpus != after.gpus:
        caveat = f"the GPU counts differ: the run has {counted(after.gpus, 'GPU')} and the baseline {before.gpus:,}"
        if (pace := pace_of(deltas)) and pace.metric in THROUGHPUTS and pace.change is not None:
            caveat += f", so for each GPU the change is {(1 + pace.change) * before.gpus / after.gpus - 1:+.1%}"
        yield sentence(caveat)
    if before.simulated != after.simulated:
        yield f"Only the {'run' if after.simulated else 'baseline'} is simulated."
