"""GPUs that run below their clocks."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median_high

from rankscope_catalog.throttling import HOT_C, SLOW_CLOCK_SHARE, SURE_SAMPLES
from rankscope_diagnose.model.job import Job
from rankscope_diagnose.rule import Suspect, rule
from rankscope_diagnose.sources.gpu_states import failed_diagnostics, slowdown
from rankscope_diagnose.sources.telemetry import Readings, peak, readings
from rankscope_schemas.causes import Cause
from rankscope_schemas.facts.base import Place
from rankscope_schemas.facts.node import Gauge, GpuProblem
from rankscope_schemas.report import Confidence, Culprit

Usual = dict[Gauge, float]

# The software power cap and "idle" are missing here on purpose: every healthy GPU shows them.
_REASONS = {
    Gauge.POWER_BRAKE: "the power brake",
    Gauge.HW_THERMAL_SLOWDOWN: "heat",
    Gauge.SW_THERMAL_SLOWDOWN: "heat",
    Gauge.HW_SLOWDOWN: "a hardware slowdown",
}
_LASTING_SHARE = 0.1  # of the samples; a single blip in a long series costs nothing
_LOW_LIMIT_SHARE = 0.9  # of the peers' limit
_VERY_LOW_LIMIT_SHARE = 0.6  # of the default. Sites cap whole fleets by up to a third, at little cost in speed.
_AT_LIMIT_SHARE = 0.9  # the draw of a capped GPU swings just below its limit


@rule(Cause.GPU_THROTTLED)
def gpu_clocks_held_down(job: Job) -> Iterator[Suspect]:
    """Heat, the power brake or a lowered power limit holds a GPU's clocks down, and every rank waits for that GPU.

    It takes the driver's own reason where that was recorded. Where not, it takes a busy GPU that is hot and a fifth
    slower than its peers, or one that runs into a power limit below theirs or far below its default.

    Not this when the only reason is the software power cap at the usual limit, the GPU is idle, or only the time spent
    in power violation is above zero.
    """
    models: dict[str, list[Readings]] = defaultdict(list)
    for its in readings(job):
        models[its.model].append(its)
    found: dict[tuple[str, Confidence], dict[Culprit, list[Place]]] = defaultdict(dict)
    clocks: dict[Culprit, float] = {}
    for alike in models.values():
        usual = _usual([its for its in alike if its.is_busy or Gauge.UTILISATION_PERCENT not in its.gauges])
        for its in alike:
            if reason := _reason(its, usual):
                why, confidence, gauge = reason
                places = found[why, confidence][its.gpu] = [peak(its.gauges[gauge]).at]
                clock = its.gauges.get(Gauge.SM_CLOCK_MHZ)
                if clock and _was_never_idle(its) and clock.low != its.mean(Gauge.MAX_SM_CLOCK_MHZ):
                    clocks[its.gpu] = clock.low
                    places.append(clock.low_at or clock.at)
    for (why, confidence), evidence in found.items():
        slowest = min((clocks[gpu] for gpu in evidence if gpu in clocks), default=None)
        claim = why + " holds {gpu} back" + (f", at {slowest:,.0f} MHz" if slowest else "")
        yield slowdown(job, claim, confidence, evidence)
    yield from failed_diagnostics(job, GpuProblem.HEAT, "{gpu} overheats in DCGM's diagnostic")


def _usual(gpus: list[Readings]) -> Usual:
    return {
        gauge: median_high(means)
        for gauge in (Gauge.SM_CLOCK_MHZ, Gauge.POWER_LIMIT_W)
        if (means := [its.gauges[gauge].mean for its in gpus if gauge in its.gauges])
    }


def _was_never_idle(its: Readings) -> bool:
    utilisation = its.gauges.get(Gauge.UTILISATION_PERCENT)
    return not utilisation or utilisation.low > 0 or utilisation.count == 1


def _is_below(value: float | None, share: float, reference: float | None) -> bool:
    return value is not None and reference is not None and value < share * reference


def _reason(its: Readings, usual: Usual) -> tuple[str, Confidence, Gauge] | None:
    clock, heat = its.mean(Gauge.SM_CLOCK_MHZ), its.gauges.get(Gauge.TEMPERATURE_C)
    is_slow = _is_below(clock, SLOW_CLOCK_SHARE, usual.get(Gauge.SM_CLOCK_MHZ))
    is_idle = Gauge.UTILISATION_PERCENT in its.gauges and not its.gauges[Gauge.UTILISATION_PERCENT].high
    for gauge, why in _REASONS.items():
        # Some drivers set the software's thermal reason on a cool GPU that sleeps.
        if (share := its.mean(gauge) or 0) < _LASTING_SHARE or (is_idle and gauge is Gauge.SW_THERMAL_SLOWDOWN):
            continue
        is_far_below_maximum = _is_below(clock, SLOW_CLOCK_SHARE / 2, its.mean(Gauge.MAX_SM_CLOCK_MHZ))
        is_sure = is_slow or is_far_below_maximum or round(share * its.gauges[gauge].count) >= SURE_SAMPLES
        return why, Confidence.HIGH if is_sure else Confidence.MEDIUM, gauge
    if its.is_busy and is_slow and heat and heat.high >= HOT_C:
        return "heat", Confidence.MEDIUM, Gauge.TEMPERATURE_C
    limit = its.mean(Gauge.POWER_LIMIT_W)
    is_lowered = _is_below(limit, _LOW_LIMIT_SHARE, usual.get(Gauge.POWER_LIMIT_W)) or _is_below(
        limit, _VERY_LOW_LIMIT_SHARE, its.mean(Gauge.DEFAULT_POWER_LIMIT_W)
    )
    if limit and is_lowered and not is_idle:
        is_capped = (its.mean(Gauge.SW_POWER_CAP) or 0) >= _LASTING_SHARE
        if is_capped or (its.is_busy and is_slow) or (its.mean(Gauge.POWER_W) or 0) >= _AT_LIMIT_SHARE * limit:
            return f"a power limit of {limit:,.0f} W", Confidence.MEDIUM, Gauge.POWER_LIMIT_W
    return None
