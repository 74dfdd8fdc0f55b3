"""Tells a step line by its words, and finds its counter."""

import re

from rankscope_ingest.readers.pace.positions import STEP
from rankscope_ingest.readers.pace.shapes import by_shape, where

# iteration      470/     500 | ... | elapsed time per iteration (ms): 413.1 | ... | lm loss: 6.41E+00      (Megatron)
# epoch=15/micro_step=450/global_step=7350, RunningAvgSamplesPerSec=171.7      (DeepSpeed)
# :::MLLOG {"time_ms": 1684043924769, "key": "tracked_stats", "value": {"train_step_timing": 12.09}}
TRAINING = r"elapsed time per iteration|RunningAvgSamplesPerSec=|, skipped=\d|train_step_timing|tracked_stats"
# step: 2950  loss:  2.3089      {'loss': 1.899, 'epoch': 0.1}      Epoch 3: 10%| | 10/100 [00:05<00:45, loss=0.41]
LOSS = r"""[Ll]oss['"]?(?:[:=] *| +)['"]?(?:-?\d|nan|NaN|NAN|inf)"""
#  45%|####5     | 450/1000 [12:00<14:40,  1.60s/it]      A bar with another label is loading or evaluating.
BAR = re.compile(r"(?i)\s*(?:(?:epoch|train|step|iter)[^|]{0,30}?)?\d+%\|[^|]*\| *([1-9]\d{0,11})/(\d{1,12}) \[")
_IS_TRAINING, _HAS_LOSS = re.compile(TRAINING), re.compile(LOSS)
_COUNTS = re.compile(r"(?i)step|\biter|epoch|batch[ :=\[]+\d|it/s|s/it|train: (?:\d+ )?\[")
_NOT_A_STEP = re.compile(r"Error|Namespace\(|Arguments\(|Config\b|\s--\w|(?i:validation loss at)")
_NOT_FINITE = re.compile(r"""(?<!val_)(?<!eval_)[Ll]oss['"]?[:= ]+['"]?-?(?:nan|NaN|NAN|inf)\b""")
_TELLING_CHARS = len(" | los")  # after the counter: enough to tell two kinds of line apart, and no rank's own figure


class Form:
    """What a line's words say, whatever its digits are."""

    def __init__(self, shape: str) -> None:
        self.has_loss = bool(_HAS_LOSS.search(shape))
        self.is_not_finite = self.has_loss and bool(_NOT_FINITE.search(shape))
        self.may_be_bar = bool(BAR.match(shape))  # unless its count is 0
        is_known = bool(_IS_TRAINING.search(shape))
        self.may_be_step = is_known or not _NOT_A_STEP.search(shape)
        self.is_step = is_known or (self.has_loss and self.may_be_step and bool(_COUNTS.search(shape)))
        self.is_mlperf = "MLLOG" in shape
        counter = None if self.is_mlperf else STEP.search(shape)  # MLPerf counts samples or tokens there
        self.step, self.total = where(counter, 1), where(counter, 2)
        self.telling = slice(counter.start(), counter.end() + _TELLING_CHARS) if counter else None
        self.is_of_server = "generation throughput" in shape or "gen throughput" in shape


form_of = by_shape(Form)
