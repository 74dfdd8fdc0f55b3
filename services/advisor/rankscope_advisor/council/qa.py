"""The QA Engineer: the check that would catch it next time."""

from rankscope_advisor.council.case import Case, Said, joined, nothing
from rankscope_catalog.causes import CAUSES
from rankscope_catalog.metrics import METRICS
from rankscope_report.impact import span
from rankscope_report.outline import is_drill
from rankscope_schemas.causes import Cause

# What a short run of the job itself can reach, in steps.
_SMOKE_TEST = 100
# Here the step at which it failed depends on the program, and not on chance or on the scheduler.
_REPEATABLE = (
    Cause.GPU_OUT_OF_MEMORY,
    Cause.HOST_OUT_OF_MEMORY,
    Cause.COLLECTIVE_MISMATCH,
    Cause.RANK_STALLED,
    Cause.KERNEL_FAULT,
    Cause.APPLICATION_ERROR,
)


def opinion(case: Case) -> Said:
    if is_drill(case.run):
        return Said("Keep this drill as a check of the probe.", f"It found the simulated fault ({case.source}).")
    if case.cause is Cause.HEALTHY:
        return _of_a_healthy_run(case)
    if case.cause is Cause.INCONCLUSIVE:
        advice = "Fail a run whose log gets no new step line for twenty steps' time, and has no last line either."
        if case.run.job.slow:
            advice = (
                "Hold a short run against a good one after each change (rankscope compare), to find which slows it."
            )
        elif case.run.job.failed:
            advice = "Break a short run on purpose, and check that its output is enough to name the rank."
        elif case.run.job.last_step is None:
            return nothing("no fault shows, and so none to catch", _when_it_showed(case))
        return Said(advice, joined("This evidence names no cause.", _when_it_showed(case)))
    check = case.filled((case.is_amd and case.notes.qa_amd) or case.notes.qa)
    step, reach = case.run.job.last_step, None
    if case.cause in _REPEATABLE and step is not None:
        reach = (
            f"A smoke test of {_SMOKE_TEST} steps reaches this failure."
            if step < _SMOKE_TEST
            else f"Resume it shortly before step {step:,}: a smoke test from the start would pass."
        )
    return Said(joined(check, reach), _when_it_showed(case))


def _of_a_healthy_run(case: Case) -> Said:
    missed = next((target for target in case.run.health.targets if target.status == "missed"), None)
    if missed and missed.value is not None:
        meaning = METRICS[missed.metric]
        return Said(
            f"Check the target for {meaning.label} in every run: the exit code passes a run that misses it.",
            f"It is {meaning.show(missed.value)}, against a target of {meaning.show(missed.target)}.",
        )
    if step_s := case.run.metrics.step_time_s:
        return Said(
            "Keep this run as the reference, and hold each change against it with rankscope compare.",
            f"It is healthy, at {METRICS['step_time_s'].show(step_s)} a step.",
        )
    return nothing("there is no fault to catch, and no step time to hold later runs to", f"It passed ({case.source}).")


def _when_it_showed(case: Case) -> str:
    job, times = case.run.job, case.run.job.times
    if case.cause is Cause.NOT_STARTED:
        return f"Only the scheduler's word shows it ({case.source})."
    if not job.failed:
        steps = "" if job.last_step is None else f" by step {job.last_step:,}"
        if job.slow or CAUSES[case.cause].group == "speed":
            return f"Nothing failed{steps}, so a test that only looks at the exit code passes ({case.source})."
        return f"The evidence shows no job's end{steps}, so look for the fault itself ({case.source})."
    after = "with no step logged" if job.last_step is None else f"after step {job.last_step:,}"
    length = f", in logs that span {span(times.logged_s)}" if times.logged_s and times.logged_s >= 1 else ""
    return f"It failed {after}{length} ({case.source})."
