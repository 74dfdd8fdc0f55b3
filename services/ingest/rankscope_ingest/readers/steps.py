"""Step lines: the proof that a job was making progress, and how fast."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from rankscope_ingest.line import Line
from rankscope_ingest.reader import Reader
from rankscope_ingest.readers.pace import saves
from rankscope_ingest.readers.pace.bars import BAR_FIGURES, Bars
from rankscope_ingest.readers.pace.figures import Batch, is_evaluation
from rankscope_ingest.readers.pace.forms import BAR, LOSS, TRAINING, Form, form_of
from rankscope_ingest.readers.pace.positions import count
from rankscope_ingest.readers.pace.tally import Tally, has_figures
from rankscope_ingest.stamps import epoch_stamp
from rankscope_schemas.facts import AnyFact
from rankscope_schemas.facts.base import NOBODY, Place
from rankscope_schemas.facts.job import Error, Setting, Steps
from rankscope_schemas.facts.signs import Sign

# Avg generation throughput: 812.4 tokens/s      (vLLM)
_SERVING = r"generation throughput: [1-9]|gen throughput \(token/s\): [1-9]|Application startup complete"
# Avg generation throughput: 0.0 tokens/s, Running: 2 reqs
_STUCK_SERVER = r"generation throughput: 0\.0 tokens/s, Running: [1-9]"
#  45%|####5     | 450/1000 [12:00<14:40,  1.60s/it]
_BAR_TRIGGER = r"s/it[\],]|it/s[\],]"
# step 10 | step_time 0.78s | 12,345 tok/s      :::MLLOG {"key": "throughput", "value": 14817.9}
_PACE = r"""(?:[Tt]ok(?:en)?s?|[Ss]amples|[Ii]mages|imgs?)(?:/s|_per_s)|s/step|(?:[Ss]tep|[Ii]ter)[_ ][Tt]ime|"key": "throughput\""""
#   seq_length ...................... 4096      (Megatron)      global_batch_size: 8      (NeMo)
# :::MLLOG {"key": "max_sequence_length", "value": 2048}
_SIZE = r"""(?: seq_length \.+|global_batch_size(?::| \.+|", "value":)|"max_sequence_length", "value":) [1-9]"""
_SIZE_VALUE = re.compile(
    r'(?:^\s*|"key": ")(seq_length|global_batch_size|max_sequence_length)\W+(?:value": )?(\d{1,9})\b'
)
#     10    2.123 ▼    1,234     12.3k      (MLX's table of iter, train_loss, tok/s and tokens)
_MLX_TRIGGER = r" (?:▼|▲) +\d"
_MLX_ROW = re.compile(r"^ *(\d+) +([\d.]+|nan) [▼▲] +([\d,]+) +[\d.]+k\s*$")
# ***** Running Evaluation *****      (Hugging Face)
_EVALUATING = r"\* Running Evaluation"
_IS_SERVING = re.compile(_SERVING)
_MLLOG_TIME = re.compile(r'"time_ms": (\d{13})')

_LONGEST_LINE = 4096
_SHORTEST_POSTFIX = len(", dt=1]")


@dataclass(slots=True)
class _Series:
    first: Place
    last: Line
    first_step: int | None
    last_step: int | None
    total_steps: int | None = None
    latest_line: int | None = None
    previous_line: int | None = None
    count: int = 0
    serving: bool = False
    pace: Tally = field(default_factory=Tally)

    def fact(self, bar_times_s: tuple[float, ...]) -> Steps:
        times_s = self.pace.step_times_s(bar_times_s)
        sample = self.pace.sample_of(times_s)
        return Steps(
            at=self.first,
            last=_place(self.last) if self.count > 1 else None,
            origin=self.last.origin,
            count=self.count,
            first_step=self.first_step,
            last_step=self.last_step,
            total_steps=self.total_steps,
            latest_line=self.latest_line,
            previous_line=self.previous_line,
            serving=self.serving,
            step_times_s=times_s,
            tokens_per_s=self.pace.rate("tokens_per_s"),
            tokens_per_gpu_s=self.pace.rate("tokens_per_gpu_s"),
            samples_per_s=self.pace.rate("samples_per_s"),
            timed_steps=sample.steps if sample else (),
            slowest=sample.slowest if sample else (),
        )


class StepReader(Reader):
    format = "training-steps"
    triggers = (
        TRAINING,
        _SERVING,
        LOSS,
        _BAR_TRIGGER,
        _STUCK_SERVER,
        _PACE,
        _SIZE,
        _MLX_TRIGGER,
        _EVALUATING,
        saves.TRIGGER,
    )

    def __init__(self) -> None:
        self._series: _Series | None = None
        self._longest_bar = 0
        self._has_counters = False
        self._saves = saves.Saves()
        self._bars = Bars(self._saves)
        self._batch = Batch()
        self._batch_indent: int | None = None
        self._original = "", NOBODY
        self._not_finite: list[Line] = []  # the first and the latest line of the present streak

    def read(self, line: Line) -> Iterator[AnyFact]:
        body = line.body[:_LONGEST_LINE]
        yield from self._read_step(line, body)
        # After the step, since a message is glued to the end of the bar that was drawn before it.
        if _EVALUATING in line.hits:
            self._bars.evaluated()
        if saves.TRIGGER in line.hits:
            self._saves.read(line, body.lower())

    def _read_step(self, line: Line, body: str) -> Iterator[AnyFact]:
        if _SIZE in line.hits and (size := _SIZE_VALUE.search(body)):
            yield from self._size(line, size[1], int(size[2]))
            return
        if _MLX_TRIGGER in line.hits:
            body = _MLX_ROW.sub(r"iter \1 loss \2 tok/s \3", body)
        form, step, is_copy = form_of(body), None, False
        if form.may_be_bar and (bar := BAR.match(body)):
            # A shorter bar runs inside the training loop, and printed counters say more than any bar.
            self._longest_bar = max(self._longest_bar, int(bar[2]))
            if int(bar[2]) == self._longest_bar and not self._has_counters:
                is_whole_run = body.lstrip().lower().startswith("train") and "epoch" not in body.lower()
                yield from self._step(line, int(bar[1]), int(bar[2]) if is_whole_run else None)
        elif form.is_step or _is_other_step(line, body, form):
            step = count(body, form.step)
            self._has_counters |= step is not None
            if self._bars or self._saves.is_saving:
                self._note_progress(body, step)
            yield from self._step(line, step, count(body, form.total))
            is_copy = bool(form.telling and self._is_copy(line, body[form.telling]))
        elif _STUCK_SERVER not in line.hits:
            if _PACE in line.hits and "%|" not in body and form.may_be_step:
                self._measure(line, body, None)  # a rate on a line of its own
            return
        if not is_copy:
            self._measure(line, body, step)
        if self._series and form.is_of_server:
            self._series.serving = _STUCK_SERVER not in line.hits and not form.has_loss
        if form.has_loss:
            self._not_finite = [*self._not_finite[:1], line] if form.is_not_finite else []

    def _note_progress(self, body: str, step: int | None) -> None:
        if is_evaluation(body.lower()):
            self._bars.evaluated()
        elif step is not None and self._series and step != self._series.last_step:
            self._saves.stepped()

    def _size(self, line: Line, name: str, value: int) -> Iterator[Setting]:
        if name == "global_batch_size":
            # In NeMo's settings the model's batch stands further out than those of its data sets.
            indent = len(line.body) - len(line.body.lstrip())
            if self._batch_indent is None or indent <= self._batch_indent:
                self._batch, self._batch_indent = self._batch._replace(samples=value), indent
            return
        self._batch = self._batch._replace(tokens_each=value)
        if name == "seq_length":
            # Megatron's first rank prints this and its last the steps, so they may be in two files.
            yield Setting(at=line.place(), group="job", name=name, value=str(value))

    def _is_copy(self, line: Line, words: str) -> bool:
        """Of the line that another rank has just printed. Thousands may repeat it, and reading its figures is slow."""
        if words != self._original[0]:
            self._original = words, line.origin
        return line.origin is not self._original[1] and line.origin != self._original[1]

    def _measure(self, line: Line, body: str, step: int | None) -> None:
        text = body.lower()
        bar = BAR_FIGURES.search(text) if "%|" in text else None
        if bar:
            self._bars.add(text, bar)
            if is_evaluation(text):
                return
            text, step = text[bar.end() :], int(bar["done"]) if step is None else step
            if len(text) < _SHORTEST_POSTFIX:
                return
        if self._series:
            self._series.pace.add(line, text, step, self._batch, in_bar=bool(bar))

    def _step(self, line: Line, step: int | None, total: int | None = None) -> Iterator[Steps]:
        series = self._series
        if series and step is not None and series.last_step is not None and step < series.last_step - 1:
            # The count went back: another attempt, or another epoch.
            yield series.fact(self._bars.take(at_end=series.pace.is_summed_up))
            series = None
        if series is None:
            series = self._series = _Series(_place(line), line, step, step, latest_line=line.number)
        elif (step is None or step != series.last_step) and line.number != series.latest_line:
            # A bar's redraws share a line, which a buffer can hold back until long after they were drawn.
            series.previous_line, series.latest_line = series.latest_line, line.number
        series.last, series.count = line, series.count + 1
        series.last_step = series.last_step if step is None else step
        series.total_steps = total or series.total_steps

    def finish(self) -> Iterator[AnyFact]:
        if self._series:
            yield self._series.fact(self._bars.take(at_end=True))
        yield from self._saves.facts()
        if self._not_finite:
            first, last = self._not_finite[0], self._not_finite[-1]
            yield Error(
                at=first.place("oss"), last=last.place("oss"), sign=Sign.NOT_FINITE, message=first.body[:200].strip()
            )


def _is_other_step(line: Line, body: str, form: Form) -> bool:
    """With no loss, it is a server's report, or a counter beside a pace."""
    if _SERVING in line.hits and _IS_SERVING.search(body):
        return True
    has_counter = _PACE in line.hits and not form.has_loss and (form.is_mlperf or form.step)
    return bool(has_counter and form.may_be_step and has_figures(body.lower()))


def _place(line: Line) -> Place:
    found = _MLLOG_TIME.search(line.body, 0, 200)
    return line.place(time=epoch_stamp(int(found[1]) / 1000) if found else None)
