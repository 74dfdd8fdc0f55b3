"""The times and rates that one step line prints. Patterns are for the line in lower case."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Literal, NamedTuple

from rankscope_ingest.readers.pace.shapes import where

Quantity = Literal["step_s", "tokens_per_s", "tokens_per_gpu_s", "samples_per_s"]


class Basis(IntEnum):
    FRAMEWORK = auto()  # Megatron's or NeMo's time of a whole step, and what follows from it
    NAMED = auto()  # its label says what it is
    BARE = auto()  # `time: 0.51` may be that of one step, of all since the last line, or of all so far
    TOTAL = auto()  # the seconds since the start
    AVERAGE = auto()  # since the start, so only the last one counts


Figure = tuple[Quantity, Basis, float]

# 12,345   0.78   1.073e+04      A comma before other than three digits is a decimal comma, which is not guessed at.
NUMBER = r"(?<![\w.])(?:\d{1,3}(?:,\d{3}){1,5}|\d{1,18})(?:\.\d+)?(?:e[+-]?\d{1,3})?(?![\d:]|[.,]\d)"
_IS = r"""['"]?(?: ?[:=] *| +)['"]?"""
# A label's unit, its value, and the value's unit:   (ms): 413.1      _ms=413.1       in s: 1.2      : 0.78s
DURATION = (
    rf"(?:(?: ?[(\[]|_| in )(?P<unit>ms|s|secs?|seconds)[)\]]?)?{_IS}(?P<value>{NUMBER})"
    r"(?: ?(?P<suffix>ms|msecs?|milliseconds|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|us|%)(?![a-z_]|/(?!it|step|batch)))?"
)
_UNIT_S = {"ms": 1e-3, "msec": 1e-3, "millisecond": 1e-3, "us": 1e-6, "m": 60, "min": 60, "minute": 60, "%": 0}
_UNIT_S |= {"h": 3600, "hr": 3600, "hour": 3600}

# elapsed time per iteration (ms): 413.1      train_step_timing in s: 2.008      "train_step_time": 1.39
_FRAMEWORK_TIME = re.compile(rf"(?:elapsed[ _]time[ _]per[ _]iteration|train_step_tim(?:e|ing)){DURATION}")
# global batch size:  2048      actual seqlen:  4096
_BATCH = re.compile(r"global[ _]batch[ _]size[:=] *(\d{1,9})\b")
_SEQUENCE = re.compile(r"actual[ _]seqlen[:=] *(\d{1,9})\b")
# step_time 0.78s      iter time (s): 126.1      dt: 301.2ms      batch (t): 0.51      step 10 took 0.5s      time: 0.51
_TIME = re.compile(
    r"(?<![a-z_])(?:(?P<average>(?:avg|average|mean)[_ .]+)?(?:(?:step|iter(?:ation)?|batch)[_ /]?(?:time|duration)"
    r"|time[_ ]per[_ ](?:step|iter(?:ation)?|batch)|dt|batch \(t\)|(?:step|iter(?:ation)?) \d+ took|step(?=_m?s\b))"
    r"|(?P<total>(?:train(?:ing)?|total|elapsed|wall)[_ ]time|elapsed)"
    r"|(?P<bare>(?<![a-z] )time|(?<=\d, )seconds))" + DURATION
)
# step 10/19560 | loss 7.1 | 300.12 ms | 170000 tok/s      (llm.c)
_LONE_TIME = re.compile(rf"\| +({NUMBER}) ms +\|")

_PER = r"(?: ?/ ?|[_ ]per[_ ])"
_SECOND, _GPU, _STEP = r"s(?:ec(?:ond)?s?)?", r"(?:gpu|device|rank|chip)", r"(?:it(?:er(?:ation)?)?|step|batch)"
_TOKENS, _SAMPLES = r"tok(?:en)?s?", r"(?:sample|image|img|example|seq(?:uence)?)s?"
# 12,345 tok/s      it/sec 0.51      tokens per gpu per second (tgs): 16.0      50ms/step      'train_samples_per_second': 96
_RATE = re.compile(
    r"(?<![a-z_])(?P<average>train_|avg[_ ]|average[_ ])?"
    rf"(?:(?P<tokens_per_gpu_s>{_TOKENS}(?:{_PER}{_SECOND}{_PER}{_GPU}|{_PER}{_GPU}{_PER}{_SECOND})(?: \(tgs\))?|tgs)"
    rf"|(?P<tokens_per_s>{_TOKENS}{_PER}{_SECOND}|tps|wps)|(?P<samples_per_s>{_SAMPLES}{_PER}{_SECOND}|currsamplespersec)"
    rf"|(?P<steps_per_s>{_STEP}s?{_PER}{_SECOND}|ups)|(?P<step_s>{_SECOND}{_PER}{_STEP})|(?P<step_ms>ms{_PER}{_STEP}))"
    r"(?![a-z_/]| per )"
)
_AFTER = re.compile(rf"\)?(?P<colon>['\"]? ?[:=])? *['\"]?(?P<value>{NUMBER})(?P<scale>[km]\b)?(?P<percent>%)?")
_BEFORE = re.compile(rf"(?P<label>[a-z_]+[:=]? *)?(?P<value>{NUMBER}) ?(?P<scale>[km])? ?$")
# Every time, and every rate, holds one of these. Looking for them first is far cheaper than the patterns.
_TIME_WORDS = ("time", "duration", "dt", "(t)", "took", "step_", "elapsed", "seconds", " ms ")
_RATE_WORDS = ("/s", "/ ", "/it", "/batch", "per", "ps", "tgs")
_SCALES = {None: 1, "k": 1e3, "m": 1e6}
# time: 0.512s, 2000.12/s  (0.6s, 1700.20/s)      (timm, OpenCLIP)
_RATE_AFTER_TIME = re.compile(rf", +({NUMBER})/s\b(?!/)")
# step: 1990  loss:  3.4370  memory: 68.57gib(86.69%)  tps: 6,785      (torchtitan, whose rate is one GPU's)
_TORCHTITAN = re.compile(r"gib\([\d.]+%\)")
# avg generation throughput: 812.4 tokens/s      (vLLM)      gen throughput (token/s): 812.40      (SGLang)
_GENERATED = re.compile(rf"(?:generation throughput|gen throughput \(token/s\)): ({NUMBER})")
# "key": "tracked_stats", "value": {"throughput": 1.96}, "metadata": {"step": 1536}      "key": "throughput", "value": 14817.9
_MLLOG_RATE = re.compile(rf'"throughput"(?:, "value")?: ({NUMBER})(?:.*"step": (\d{{1,18}}))?')
# epoch(val) [1][50/625]      validate step: 10      iter 200: val loss 1.2      {'eval_loss': 1.9}      test: [ 0/40]
_EVALUATION = re.compile(r"(?<![\w/.-])(?:val(?:id(?:at[a-z]+)?)?|eval[a-z]*|test(?:ing)?)(?:[ :)\]]|[_/]loss|_step)")
_EVALUATION_WORD = re.compile("val|eval|test")  # found far faster than the whole pattern


class Batch(NamedTuple):
    """The size of a step, as far as the job has printed it."""

    samples: int | None = None
    tokens_each: int | None = None


def is_evaluation(text: str) -> bool:
    """A training line may carry the last validation loss, but only after its own."""
    start = text[: text.find("loss") + 4] if "loss" in text else text
    return any(_EVALUATION.match(start, word.start()) for word in _EVALUATION_WORD.finditer(start))


def number(text: str) -> float:
    return float(text.replace(",", ""))


def seconds(found: re.Match[str]) -> float:
    """Of a match that ends in `DURATION`. A share in percent gives 0, which no sample keeps."""
    return _duration(found, Basis.NAMED).read(found.string)


@dataclass(slots=True)
class _Spot:
    """Where a figure is printed, and in what unit."""

    quantity: Quantity
    basis: Basis
    digits: slice
    times: float = 1
    over: float = 1
    is_inverse: bool = False
    may_be_zero: bool = True

    def read(self, text: str) -> float:
        value = number(text[self.digits]) * self.times / self.over
        return 1 / value if self.is_inverse and value else value


class Figures:
    """Where the figures stand in a line, and so in every line of its shape."""

    def __init__(self, shape: str) -> None:
        self._spots: list[_Spot] = []
        self._step_time: _Spot | None = None
        self._samples: slice | None = None
        self._tokens_each: slice | None = None
        self._throughput: slice | None = None
        self._progress: slice | None = None
        if generated := _GENERATED.search(shape):
            self._spots = [_Spot("tokens_per_s", Basis.NAMED, slice(*generated.span(1)))]
        elif found := _FRAMEWORK_TIME.search(shape):
            self._step_time = _duration(found, Basis.FRAMEWORK)
            self._samples, self._tokens_each = where(_BATCH.search(shape), 1), where(_SEQUENCE.search(shape), 1)
            if "tok" in shape or "samples/s" in shape or "samples per s" in shape:
                self._spots = [*_rates(shape)]
        elif "mllog" in shape:
            found = _MLLOG_RATE.search(shape)
            self._throughput, self._progress = where(found, 1), where(found, 2)
        elif not is_evaluation(shape):
            self._spots = [*_times(shape), *_rates(shape)]

    def read(self, text: str, batch: Batch) -> Iterator[Figure]:
        if self._step_time:
            yield from self._framework(text, self._step_time.read(text), batch)
        elif self._throughput:
            yield self._mlperf(text, number(text[self._throughput]), batch)
        for spot in self._spots:
            if (value := spot.read(text)) or spot.may_be_zero:
                yield spot.quantity, spot.basis, value

    def _framework(self, text: str, step_s: float, batch: Batch) -> Iterator[Figure]:
        samples = int(text[self._samples]) if self._samples else batch.samples
        tokens_each = int(text[self._tokens_each]) if self._tokens_each else batch.tokens_each
        yield "step_s", Basis.FRAMEWORK, step_s
        if samples and step_s:
            yield "samples_per_s", Basis.FRAMEWORK, samples / step_s
            if tokens_each:
                yield "tokens_per_s", Basis.FRAMEWORK, samples * tokens_each / step_s

    def _mlperf(self, text: str, throughput: float, batch: Batch) -> Figure:
        """Throughput is in the unit that the benchmark counts its progress in: samples, or for GPT-3 tokens."""
        step_tokens = (batch.samples or 0) * (batch.tokens_each or 0)
        progress = int(text[self._progress]) if self._progress else 0
        counts_tokens = step_tokens and progress and progress % step_tokens == 0
        return "tokens_per_s" if counts_tokens else "samples_per_s", Basis.NAMED, throughput


def _duration(found: re.Match[str], basis: Basis) -> _Spot:
    unit = found["suffix"] or found["unit"] or "s"
    scale, digits = _UNIT_S.get(unit, _UNIT_S.get(unit.removesuffix("s"), 1)), slice(*found.span("value"))
    return _Spot("step_s", basis, digits, over=1000) if scale == 1e-3 else _Spot("step_s", basis, digits, scale)


def _times(text: str) -> Iterator[_Spot]:
    if not any(word in text for word in _TIME_WORDS):
        return
    for found in _TIME.finditer(text):
        basis = next((Basis[name.upper()] for name in ("average", "total", "bare") if found[name]), Basis.NAMED)
        yield _duration(found, basis)
        if rate := where(_RATE_AFTER_TIME.match(text, found.end()), 1):
            yield _Spot("samples_per_s", Basis.NAMED, rate)
    if lone := where(_LONE_TIME.search(text), 1):
        yield _Spot("step_s", Basis.BARE, lone, over=1000)


def _rates(text: str) -> Iterator[_Spot]:
    if not any(word in text for word in _RATE_WORDS):
        return
    taken = 0  # where the last rate ends
    for found in _RATE.finditer(text):
        figure = _figure_of(text, found, taken)
        taken = max(found.end(), figure.end() if figure else 0)
        if figure:
            yield _Spot(
                _quantity(found),
                Basis.AVERAGE if found["average"] else Basis.NAMED,
                slice(*figure.span("value")),
                times=_SCALES[figure["scale"]],
                over=1000 if found["step_ms"] else 1,
                is_inverse=bool(found["steps_per_s"]),
                may_be_zero=False,
            )


def _quantity(unit: re.Match[str]) -> Quantity:
    if unit["tokens_per_gpu_s"] or (unit[0] in ("tps", "wps") and _TORCHTITAN.search(unit.string)):
        return "tokens_per_gpu_s"
    return "tokens_per_s" if unit["tokens_per_s"] else "samples_per_s" if unit["samples_per_s"] else "step_s"


def _figure_of(text: str, unit: re.Match[str], start: int) -> re.Match[str] | None:
    """A unit is its value's label (`loss 2.3 tok/s 900`), or follows it (`900 tok/s 45% mfu`)."""
    after = _AFTER.match(text, unit.end())
    if after and after["colon"] and not after["percent"]:
        return after
    before = _BEFORE.search(text, max(unit.start() - 48, start), unit.start())
    if after and not after["percent"]:
        is_taken = before and before["label"] and not before["label"].startswith(("throughput", "speed"))
        if not before or is_taken:
            return after
    return before
