"""What a run cost: the job's size times the times that were measured. What was not measured is named, never guessed."""

from dataclasses import dataclass

from rankscope_report.words import counted, duration
from rankscope_schemas.causes import Cause
from rankscope_schemas.report import Assessment, Role


@dataclass(frozen=True, slots=True)
class Loss:
    what: str
    seconds: float

    @property
    def in_words(self) -> str:
        return f"{span(self.seconds)} {self.what}"


@dataclass(frozen=True, slots=True)
class Impact:
    gpus: int | None
    is_whole_job: bool  # or else `gpus` is only as many as the evidence shows
    losses: list[Loss]
    missing: list[str]  # what keeps a loss out of the sum, as clauses
    shows_gpus: bool  # or else each rank is only taken to have one
    at_stake: Loss | None  # lost too, unless a checkpoint was saved and not logged

    @property
    def gpu_hours(self) -> float | None:
        return self.gpus * sum(loss.seconds for loss in self.losses) / 3600 if self.gpus and self.losses else None

    @property
    def size(self) -> str:
        return f"{'' if self.is_whole_job else 'at least '}{counted(self.gpus or 0, 'GPU')}"

    def cost_of(self, loss: Loss) -> str | None:
        return gpu_hours(self.gpus * loss.seconds / 3600) if self.gpus else None

    def headline(self) -> str:
        """Always a floor: logs begin late and end early, and no log shows the wait for the next start."""
        if self.gpu_hours is not None:
            return f"At least {gpu_hours(self.gpu_hours)} lost."
        if self.losses:
            return f"At least {span(sum(loss.seconds for loss in self.losses))} lost on each GPU."
        if self.at_stake and self.gpus:
            return f"At least {self.cost_of(self.at_stake)} lost, if nothing was saved."
        return "The GPU-hours lost cannot be worked out."

    def caveats(self) -> list[str]:
        said = [f"Not known: {'; '.join(self.missing)}."] if self.missing else []
        if self.at_stake:
            cost = f" ({self.cost_of(self.at_stake)}, on {self.size})" if self.gpus else ""
            said.append(f"With no save, the {span(self.at_stake.seconds)} {self.at_stake.what} count as lost{cost}.")
        if self.gpus and not self.shows_gpus and (self.losses or self.at_stake):
            said.append("Each rank is counted as one GPU.")
        return said


def impact(run: Assessment) -> Impact:
    job, times = run.job, run.job.times
    gpus = job.world_size or job.ranks_seen or None
    losses = [Loss("in restarts", run.metrics.restart_cost_s or 0)]
    missing = [] if gpus else ["the job's size, which no line gives"]
    at_stake = None
    if job.failed:
        losses.append(Loss("of work since the last checkpoint", times.unsaved_s or 0))
        losses.append(Loss("of hanging", times.hung_s or 0))
        if times.unsaved_s is None and job.last_checkpoint:
            missing.append("the work since the last checkpoint, whose time is not logged")
        elif times.unsaved_s is None:
            missing.append("what was saved, since no checkpoint is logged")
            working_s = times.stepping_s or (times.logged_s or 0) - (times.hung_s or 0)
            what = (
                "of logged steps" if times.stepping_s else "that the logs span" + ", less the hang" * bool(times.hung_s)
            )
            at_stake = Loss(what, working_s) if working_s >= 1 else None
            missing += ["how long the job ran"] * (not at_stake and not times.hung_s)
    elif share := slowdown_share(run):
        losses.append(Loss(f"to the slowdown ({share:.0%} of the logged steps' time)", share * (times.stepping_s or 0)))
        if not times.stepping_s:
            missing.append("the slowdown, since no step lines show how long the job ran")
    elif job.slow:
        missing.append("the slowdown, whose share of the step was not measured")
    elif run.verdict.cause is not Cause.HEALTHY:
        missing.append("any lost time, since the evidence does not show how the job ended")
    return Impact(
        gpus,
        bool(job.world_size),
        [loss for loss in losses if loss.seconds > 0],
        missing,
        bool(job.gpu_vendor),
        at_stake,
    )


def slowdown_share(run: Assessment) -> float | None:
    return next((found.step_share for found in run.findings if found.role is Role.CAUSE and found.step_share), None)


def gpu_hours(hours: float) -> str:
    """Rounded down, so that "at least" stays true."""
    for least, decimals in ((10, 0), (1, 1), (0.01, 2)):
        if hours >= least:
            return f"{int(hours * 10**decimals + 1e-9) / 10**decimals:,.{decimals}f} GPU-hours"
    return f"{int(hours * 36_000) / 10:g} GPU-seconds"


def span(seconds: float) -> str:
    """Finer than `duration`, so that a reader can repeat the sum."""
    if seconds >= 7200:
        return f"{seconds / 3600:,.1f} hours"
    if seconds >= 120:
        return f"{round(seconds / 60, 1):g} minutes"
    return duration(seconds) if seconds >= 10 else f"{seconds:.2g} s"
