"""Whether a better figure is a gain. A step also gets shorter by holding less work, and a job faster by growing."""

import re
from collections.abc import Mapping

from rankscope_catalog.metrics import METRICS
from rankscope_report.deltas import THROUGHPUTS
from rankscope_schemas.history import Comparison

# batch_size      MICRO_BATCH      gradient_accumulation_steps      seq_len      gbs      nproc_per_node
_SIZES_A_STEP = re.compile(r"batch|accum|seq|max.len|block.size|(\b|_)[mg]?bsz?(\b|_)|nodes|per.node", re.IGNORECASE)


def throughput_gain(comparison: Comparison) -> float | None:
    """How many times as much work each GPU does in a second."""
    before, after = comparison.baseline, comparison.run
    name = next((name for name in THROUGHPUTS if before.metrics.get(name) and name in after.metrics), None)
    if not name:
        return None
    growth = after.gpus / before.gpus if after.gpus and before.gpus else 1
    return after.metrics[name] / before.metrics[name] / growth


def why_incomparable(comparison: Comparison, settings: Mapping[str, str]) -> str | None:
    """With no throughput, two step times say nothing unless the steps hold the same work."""
    before, after = comparison.baseline, comparison.run
    if throughput_gain(comparison) is not None:
        return None
    changed = next((key for key in settings if _SIZES_A_STEP.search(key)), None)
    if not changed and before.gpus and after.gpus and before.gpus != after.gpus:
        changed = "the job's size"
    if not changed:
        return None
    logged = " or ".join(METRICS[name].label for name in THROUGHPUTS)
    return f"With {changed} changed, a step may hold other work. To compare the runs, have both log {logged}."
