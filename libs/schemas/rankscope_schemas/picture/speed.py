"""How fast the job went: its steps one after another, and its ranks side by side."""

from typing import Literal

from rankscope_schemas.report import Model


class StepTimes(Model):
    """Measured times, each at its step's number or, unless `numbered`, at its place in the order of the samples."""

    source: Literal["log", "traces"]
    numbered: bool
    places: list[int]
    seconds: list[float]
    median_s: float
    sampled: bool = False  # more were measured than are here
    keeps_slowest: bool = True
    checkpoints: list[int]


class RankTime(Model):
    rank: int
    host: str | None = None
    seconds: float
    ratio: float | None = None  # to its peers in the same pipeline stage, in the median step
    is_culprit: bool = False


class RankBand(Model):
    """The measured ranks from `first` to `last`."""

    first: int
    last: int
    fastest_s: float
    slowest: RankTime
    has_culprit: bool = False


class RankTimes(Model):
    """`listed` has every rank of a small job. A larger one has `bands`, and lists its culprits and its slowest."""

    measure: Literal["compute", "compute_and_host", "outside_collectives"]
    whole_run: bool = False  # each time is a sum over the run, and not one step's
    measured: int
    median_s: float
    stages: int = 1
    listed: list[RankTime]
    bands: list[RankBand]


class SpeedPicture(Model):
    steps: StepTimes | None = None
    ranks: RankTimes | None = None
