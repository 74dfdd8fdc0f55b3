"""How the last attempt went: how far it got, which errors it got over, and when its trouble began."""

from collections import defaultdict
from math import inf, isfinite

from rankscope_diagnose.model.accounting import Accounting
from rankscope_diagnose.model.collected import Collected
from rankscope_diagnose.model.facts import Facts, from_job
from rankscope_diagnose.model.timeline import SKEW_S, Timeline
from rankscope_schemas.facts.base import Fact, Place
from rankscope_schemas.facts.job import CollectiveTimeout, Error, Exit, Milestone, MissingRanks, Steps
from rankscope_schemas.facts.kubernetes import ClusterEvent, PodStatus
from rankscope_schemas.facts.signs import Sign

# What a launcher or a shell sends to the workers that are left.
_ASKED_TO_STOP = (-1, -2, -15, 129, 130, 143)
_ENDED_FROM_OUTSIDE = (Sign.TIME_LIMIT, Sign.PREEMPTED, Sign.CANCELLED, Sign.NODE_FAILED, Sign.OOM_KILL)
# Ranks that leave at different moments print these after a run that worked.
_SHUTDOWN_NOISE = (Sign.PEER_GONE, Sign.TERMINATED, Sign.COMMUNICATION_FAILED, Sign.WORKER_DIED, Sign.CHILD_FAILED)
_LONGEST_PAUSE_S = 3600
_PAUSES_IN_STEPS = 20


class Course:
    def __init__(self, facts: Facts, timeline: Timeline, accounting: Accounting, collected: Collected) -> None:
        self._timeline = timeline
        self.steps = facts.of(Steps)
        self._steps_in: dict[str, list[Steps]] = defaultdict(list)
        for steps in self.steps:
            before = self._steps_in[steps.at.file]
            # A rotated log can begin with a bar that only repeats the last step.
            if steps.previous_line or not before or steps.last_step != before[-1].last_step:
                before.append(steps)
        # The last step line, which shows that the job still worked at that time.
        self.last_progress = max((steps.end for steps in self.steps), key=self._order, default=None)
        self._worked_at_s = timeline.span(self.last_progress).earliest if self.last_progress else None
        self.finish = _finish(facts)

        self.exits = _most_telling_exits(facts.of(Exit), collected)
        self._launcher_saw_failure = bool(self.exits) or any(_failed(pod) for pod in facts.of(PodStatus))
        errors = collected.without_idle_complaints(facts.of(Error))
        self.errors = [error for error in errors if not self.got_over(error)]
        self.timeouts = [timeout for timeout in facts.of(CollectiveTimeout) if not self.got_over(timeout)]
        self.missing = [missing for missing in facts.of(MissingRanks) if not self.got_over(missing)]

        troubles: list[Fact] = [*self.timeouts, *self.missing, *self.exits]
        troubles += [error for error in self.errors if self._shows_failure(error)]
        troubles += [pod for pod in facts.of(PodStatus) if _failed(pod) and not self.finish]
        troubles += filter(None, [accounting.failure])
        # A batch script can hide its program's failure, so Slurm's word for success never outranks the logs.
        self.finish = self.finish or (None if troubles else accounting.finish or collected.finish)
        self.troubles = troubles
        self.failed = bool(troubles)
        self.has_job_output = bool(facts.own)

        logged = timeline.extent(facts.stamped)
        waits = ((timeline.seconds(timeout.at), timeout.waited_s or 0) for timeout in self.timeouts)
        # A hang began when the collective did, long before the watchdog said so.
        self.hang_began_s = min((seconds - waited for seconds, waited in waits if seconds is not None), default=None)
        self.first_seen_s = min(logged.earliest, self.hang_began_s or inf) if logged else None
        self.last_seen_s = logged.latest if logged else None
        first_trouble = min((timeline.latest(fact.at) for fact in troubles if from_job(fact)), default=inf)
        self.trouble_by_s = first_trouble if isfinite(first_trouble) else None

    def add_trouble(self, fact: Fact) -> None:
        """For a hang that only dumps, RAS or stacks show."""
        self.troubles.append(fact)
        self.failed = True

    def got_over(self, fact: Fact) -> bool:
        """Whether the job went on to work after this line."""
        end = fact.end
        if self._worked_at_s is not None and self._timeline.latest(end) + SKEW_S < self._worked_at_s:
            return True
        if not self.finish and end.file not in self._steps_in:
            return False
        is_fatal = isinstance(fact, Error) and (fact.uncaught or fact.sign in _ENDED_FROM_OUTSIDE)
        for steps in self._steps_in.get(end.file, ()):
            # One rank can still print the step in which another failed, but not the step after.
            line = steps.previous_line if is_fatal or isinstance(fact, CollectiveTimeout) else steps.latest_line
            if (line or 0) > (end.line or 0) and not self._was_buffered(steps.end, below=end):
                return True
        if not self.finish or self._launcher_saw_failure or is_fatal:
            return False
        if isinstance(fact, Error) and (fact.notice or fact.sign in _SHUTDOWN_NOISE):
            return True
        return not isinstance(fact, CollectiveTimeout) and not self._timeline.before(self.finish, end)

    def silence_before(self, place: Place) -> float | None:
        """For how long the job had logged nothing of its work by then, if that is far longer than it ever paused."""
        seconds = self._timeline.seconds
        steps = max(self.steps, key=lambda series: self._order(series.end), default=None)
        if self.finish or not steps or not steps.previous_line or steps.last_step is None:
            return None
        first, last, then = seconds(steps.at), seconds(steps.end), seconds(place)
        if first is None or last is None or then is None:
            return None
        # Between two step lines of a long series there may be an evaluation or a checkpoint.
        usual_s = (last - first) / (steps.count - 1)
        return then - last if then - last > max(_LONGEST_PAUSE_S, _PAUSES_IN_STEPS * usual_s) else None

    def _was_buffered(self, step: Place, below: Place) -> bool:
        """stdout is flushed at exit, so old steps can stand below a traceback. Their stamps give them away."""
        seconds = self._timeline.seconds(step)
        return seconds is not None and seconds + 1 < self._timeline.latest(below)

    def _shows_failure(self, error: Error) -> bool:
        return (
            error.raised or error.sign in _ENDED_FROM_OUTSIDE or (not error.notice and error.sign is not Sign.EXCEPTION)
        )

    def _order(self, place: Place) -> tuple[float, int]:
        return self._timeline.span(place).earliest, place.line or 0


def _failed(pod: PodStatus) -> bool:
    return pod.state == "failed" and pod.gpus != 0


def _finish(facts: Facts) -> Place | None:
    places = [milestone.end for milestone in facts.of(Milestone) if milestone.what == "finished"]
    places += [
        steps.end for steps in facts.of(Steps)[-1:] if steps.total_steps and steps.last_step == steps.total_steps
    ]
    places += [
        event.at for event in facts.of(ClusterEvent) if event.object_kind == "job" and event.reason == "Completed"
    ]
    pods = [pod for pod in facts.of(PodStatus) if pod.gpus != 0] or facts.of(PodStatus)
    if pods and all(pod.state == "succeeded" for pod in pods):
        places.append(pods[0].at)
    return places[0] if places else None


def _most_telling_exits(exits: list[Exit], collected: Collected) -> list[Exit]:
    """A command's own exit says less than its word on its workers, and more than srun's word on `collect`."""
    logged = _failed_exits([end for end in exits if not collected.wrote(end)])
    commands = _failed_exits([end for end in exits if collected.wrote(end)])
    is_of_collect = all(end.launcher == "srun" and not collected.holding(end.at.file) for end in logged)
    return commands if commands and is_of_collect else logged


def _failed_exits(exits: list[Exit]) -> list[Exit]:
    """The processes that ended by themselves, and not because their launcher stopped them."""
    stopped = {(end.at.file, end.origin.pid) for end in exits if end.stopped and end.origin.pid}
    step_stopped = {end.at.file: end.at.line or 0 for end in reversed(exits) if end.stopped and end.launcher == "srun"}
    failed = []
    for end in exits:
        after_step_stopped = end.launcher == "srun" and (end.at.line or 0) > step_stopped.get(end.at.file, inf)
        by_launcher = end.stopped or (end.at.file, end.origin.pid) in stopped or after_step_stopped
        if not by_launcher and end.code != 0 and end.code not in _ASKED_TO_STOP:
            failed.append(end)
    return failed
