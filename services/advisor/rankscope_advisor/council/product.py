"""The Product Manager: the GPU-hours lost, and so the priority."""

from rankscope_advisor.council.case import Case, Said, joined, nothing
from rankscope_report.impact import Impact, impact, slowdown_share, span
from rankscope_report.outline import is_drill
from rankscope_report.words import listing
from rankscope_schemas.causes import Cause

# In GPU-hours. A node of eight GPUs for half a day is worth waking someone; for an hour, worth today.
_P1, _P2 = 96, 8
_HOURS_A_DAY = 24
_WHEN = {1: "P1, act now", 2: "P2, act today", 3: "P3, it can wait its turn"}


def opinion(case: Case) -> Said:
    run, cost = case.run, impact(case.run)
    if is_drill(run):
        return nothing("a drill costs no GPU-hours", f"The fault at {case.source} was simulated.")
    if case.cause is Cause.NOT_STARTED:
        return Said(f"{_WHEN[2]}: no GPU-hours are lost, but the work waits.", f"The job never ran ({case.source}).")
    if case.cause is Cause.HEALTHY and not cost.losses:
        return nothing("no lost time was measured", f"No failure, restart or slowdown shows ({case.source}).")

    share = None if run.job.failed else slowdown_share(run)
    daily = share * cost.gpus * _HOURS_A_DAY if share and cost.gpus else 0
    rate = f"Each further day at this pace loses {daily:,.0f} GPU-hours." if daily >= 1 else None
    if share and not cost.gpus:
        rate = f"Each GPU loses {share * _HOURS_A_DAY:.1f} hours a day at this pace."
    elif cost.gpus and cost.missing and not (cost.losses or cost.at_stake):
        rate = f"The job holds {cost.size}."
    level, reason = _priority(case, cost, max(cost.gpu_hours or 0, daily))
    parts = [f"{span(loss.seconds)} {loss.what}" for loss in cost.losses]
    because = joined(
        f"{listing(parts)}{f', on {cost.size}' if cost.gpus else ''}." if parts else None,
        f"The slowdown takes {share:.0%} of the step ({case.source})." if share and not parts else None,
        *cost.caveats(),
        "The figures are the simulator's." if run.job.simulated else None,
    )
    if not (parts or cost.missing):
        saved = f"No step was logged after the last checkpoint ({run.job.last_checkpoint}), and nothing hung."
        return Said(f"{_WHEN[level]}{reason}. No logged work was lost.", saved)
    return Said(joined(f"{_WHEN[level]}{reason}.", cost.headline(), rate), because)


def _priority(case: Case, cost: Impact, hours: float) -> tuple[int, str]:
    if hours >= _P2:
        return 1 if hours >= _P1 else 2, "" if hours == cost.gpu_hours else ", if it is to run for a day or more"
    if case.retry.action == "exclude_and_retry":
        return 2, f", since the next job on {listing(case.retry.exclude_hosts)} is at risk too"
    if case.run.job.failed and case.retry.action == "fix_first":
        return 2, ", since the work is blocked until it is fixed"
    if cost.missing or not cost.is_whole_job:
        return 2, ", since the whole cost is unknown"
    return 3, ""
