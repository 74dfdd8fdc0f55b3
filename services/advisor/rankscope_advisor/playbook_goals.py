"""The figure that an experiment must reach, from the run's own."""

from rankscope_catalog.blamed import grounds
from rankscope_catalog.metrics import METRICS
from rankscope_schemas.report import Assessment, Experiment

# A change that works wins back at least this much of what the cause costs. The rest allows for noise and other causes.
_WON_BACK = 0.5
# A change that makes a step hold more work is judged by its throughput.
_MEASURES = {"step_time": ("step_time_s",), "throughput": ("tokens_per_s", "samples_per_s"), "cause_gone": ()}


def experiment(diagnosis: Assessment, settings: dict[str, str], goal: str) -> tuple[Experiment, str]:
    """The experiment, and its success metric in words."""
    metrics, cause = diagnosis.metrics, diagnosis.verdict.cause
    cost = next((found.step_share for found in grounds(diagnosis) if found.step_share), 0.0)
    name = next((name for name in _MEASURES[goal] if getattr(metrics, name)), None)
    if not cost or not name:
        return Experiment(set=settings), f"The next run's verdict is no longer {cause}."
    remains = 1 - _WON_BACK * min(cost, 1.0)
    if goal == "step_time" and (metrics.pause_share or 0) > _WON_BACK * cost:
        name, remains = "pause_share", 1 - _WON_BACK  # pauses between steps leave the usual step as it is
    meaning, now = METRICS[name], getattr(metrics, name)
    if meaning.better == "lower":
        bound = _rounded(now * remains)
        trial, change = Experiment(set=settings, metric=name, at_most=bound), "falls from {} to {} or less"
    else:
        bound = _rounded(now / remains)
        trial, change = Experiment(set=settings, metric=name, at_least=bound), "rise from {} to {} or more"
    change = change.format(meaning.show(now), meaning.show(bound))
    return trial, f"{meaning.label.capitalize()} {change}, which wins back half of the {cost:.0%} that is lost."


def _rounded(value: float) -> float:
    """To the digits that the words show, so that the two agree."""
    return float(f"{value:.3g}")
