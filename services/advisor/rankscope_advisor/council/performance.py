"""The Performance Engineer: the next experiment, and the most that it could gain."""

from rankscope_advisor.council.case import Case, Said, joined, nothing
from rankscope_catalog.metrics import METRICS
from rankscope_report.figures import step_parts
from rankscope_report.impact import slowdown_share, span
from rankscope_report.outline import is_drill
from rankscope_report.words import brief_time
from rankscope_schemas.causes import Cause

# Under this share of the step, a gain is lost in the noise between two runs.
_WORTH_TRYING = 0.05
# Past this share, what is left of the step is too small to divide by.
_NEARLY_ALL = 0.95
# A timeout must outlast a slow step, a save and an evaluation.
_TIMEOUT_IN_STEPS, _SHORTEST_TIMEOUT_S = 20, 120
_LONG_UNSAVED_S = 600
_FOR_A_PART = {
    "exposed_collectives_s": "Try twice the gradient accumulation, for half as many all-reduces a sample.",
    "data_loader_s": "Try twice the loader workers.",
    "storage_s": "Try a local copy of the data, and saves in the background.",
    "other_s": "Profile the host's side of five steps, to see what the GPU waits for.",
}
_PROFILE = "Profile five steps on every rank with the PyTorch profiler."


def opinion(case: Case) -> Said:
    run = case.run
    if is_drill(run):
        return nothing("the delay was added on purpose", f"The fault at {case.source} was simulated.")
    is_about_speed = run.job.slow or case.cause in (Cause.HEALTHY, Cause.INCONCLUSIVE)
    if run.job.failed or not (is_about_speed or slowdown_share(run)):
        return _after_a_failure(case)
    if share := slowdown_share(run):
        because = f"The cause takes {share:.0%} of the step ({case.source}), and no cure gains more than that."
        return Said(joined(_next_experiment(case) or _PROFILE, _ceiling(case, share)), because)
    shares = {part.label: part.share for part in step_parts(run.metrics)}
    waits = {name: shares[METRICS[name].label] for name in _FOR_A_PART if METRICS[name].label in shares}
    split = "Of the step: " + ", ".join(f"{label} {share:.0%}" for label, share in shares.items()) + "."
    if case.cause is Cause.HEALTHY or (case.cause is Cause.INCONCLUSIVE and not run.job.slow):
        if not shares:
            return nothing("no profile or timer splits the step", _pace(case))
        largest = max(waits, key=waits.__getitem__, default=None)
        if not largest or waits[largest] < _WORTH_TRYING:
            return nothing(f"no wait takes {_WORTH_TRYING:.0%} of the step", split)
        return Said(joined(_FOR_A_PART[largest], _ceiling(case, waits[largest])), split)
    advice = joined(_next_experiment(case) or _PROFILE, "No gain can be promised until the step is timed both ways.")
    return Said(advice, joined(f"Its share of the step was not measured ({case.source}).", split if shares else None))


def _next_experiment(case: Case) -> str | None:
    for step in case.steps:
        if step.experiment:
            if not (case.run.job.simulated or all(key.isupper() or key == "exclude" for key in step.experiment.set)):
                # A real program has names and values of its own: it may have twice those workers already.
                return f"Make the change of step {step.priority}, and time it again."
            settings = " ".join(f"{key}={value}" for key, value in step.experiment.set.items())
            return f"Run it again with {settings} (step {step.priority})."
    if case.notes.experiment:
        return case.filled(case.notes.experiment)
    own = next((step for step in case.steps if step.owner == "Performance Engineer"), None)
    return f"Next is step {own.priority}: {own.title}." if own else None


def _ceiling(case: Case, share: float) -> str:
    if share > _NEARLY_ALL:
        return f"At most {share:.0%} of the step can go."
    step_s = case.run.metrics.step_time_s
    shorter = f"falls from {brief_time(step_s)} to about {brief_time(step_s * (1 - share))}" if step_s else None
    return f"At best the step {shorter or f'is {share:.0%} shorter'}, for {1 / (1 - share):.2f} times the throughput."


def _after_a_failure(case: Case) -> Said:
    times, step_s = case.run.job.times, case.run.metrics.step_time_s
    if times.unsaved_s and times.unsaved_s >= max(_LONG_UNSAVED_S, times.hung_s or 0):
        return Said(
            f"Time one save, and save more often if it is cheap. At best that keeps {span(times.unsaved_s)} of work.",
            f"That much lay between the last checkpoint ({case.run.job.last_checkpoint}) and the last step.",
        )
    timeout_s = max(_SHORTEST_TIMEOUT_S, _TIMEOUT_IN_STEPS * (step_s or 0))
    if step_s and times.hung_s and times.hung_s >= 2 * timeout_s:
        return Said(
            f"Try a collective timeout of {span(timeout_s)}, if saves and evaluations fit in it. "
            f"It cures nothing, but frees the GPUs at most {span(times.hung_s - timeout_s)} sooner after a hang.",
            f"It hung for {span(times.hung_s)}, where a step takes {brief_time(step_s)}.",
        )
    if case.cause in (Cause.TIME_LIMIT, Cause.STRAGGLER):
        return Said(joined(_PROFILE, "The job was ended for the time that it took."), _pace(case))
    return nothing("this is a fault, and no change of speed would mend it", _pace(case))


def _pace(case: Case) -> str:
    if step_s := case.run.metrics.step_time_s:
        return f"It ran at {brief_time(step_s)} a step."
    return f"No step time was measured ({case.source})."
