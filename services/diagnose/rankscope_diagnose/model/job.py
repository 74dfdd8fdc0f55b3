"""The job: all parts of the model, and the questions that need several of them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum, auto

from rankscope_diagnose.model.accounting import Accounting
from rankscope_diagnose.model.attempts import split_attempts
from rankscope_diagnose.model.copies import without_copies
from rankscope_diagnose.model.course import Course
from rankscope_diagnose.model.facts import F, Facts
from rankscope_diagnose.model.gpus import Gpus
from rankscope_diagnose.model.hangs.snapshots import Snapshots
from rankscope_diagnose.model.hosts import Hosts
from rankscope_diagnose.model.roster import Roster
from rankscope_diagnose.model.rotation import Rotation
from rankscope_diagnose.model.timeline import LARGEST_ZONE_GAP_S, Timeline
from rankscope_schemas.facts import AnyFact
from rankscope_schemas.facts.base import Clock, Fact, Place
from rankscope_schemas.facts.job import Error, Setting
from rankscope_schemas.facts.node import GpuId, NodeEvent, Xid
from rankscope_schemas.facts.signs import Sign
from rankscope_schemas.report import Culprit

# A driver reports some faults late, and a step that was under way can still be logged.
_SLACK_S = 120
# How far to look back where the logs show no step: PyTorch's longest default timeout, 30 minutes.
_LOOK_BACK_S = 1800
# dmesg works its dates out from a clock that nothing corrects, and that is minutes off after some months.
_KERNEL_DRIFT_S = 900
_STAMP_S = 2  # stamps are cut to whole seconds


class Timing(Enum):
    """When something happened on a node, as seen from the job."""

    DURING = auto()  # after its last step, and no later than its failure
    OTHER_ZONE = auto()  # at the minute of its failure, but whole hours off
    SURVIVED = auto()  # while it ran, and it went on
    BEFORE = auto()
    AFTER = auto()
    UNKNOWN = auto()


class Job:
    def __init__(self, facts: Iterable[AnyFact], files: Sequence[str] = ()) -> None:
        self.rotation = Rotation(without_copies(Facts(facts)))
        everything = self.rotation.facts
        self.hosts = Hosts(everything)
        self.timeline = Timeline(everything, self.hosts)
        self.facts, self.earlier = split_attempts(everything, self.timeline)
        if was_restarted := bool(self.earlier.own):
            self.hosts = Hosts(self.facts)  # a requeued job may run elsewhere
        self.gpus = Gpus(self.facts, self.hosts)
        self.accounting = Accounting(self.facts, files, self.hosts, self.timeline)
        self.roster = Roster(self.facts, self.hosts, self.gpus, self.accounting.hosts)
        self.course = Course(self.facts, self.timeline, self.accounting, self.hosts.collected)
        self.snapshots = Snapshots(self.facts, self.hosts, self.roster, self.course, self.timeline, was_restarted)
        self._own_hosts = set(self.roster.hosts)
        self._has_node_evidence = any(map(self.hosts.has_node_evidence, self._own_hosts))
        self._settings = {setting.name: setting for setting in self.of(Setting)}
        self._by_sign: dict[Sign, list[Error]] = defaultdict(list)
        for error in self.course.errors:
            self._by_sign[error.sign].append(error)
        self._errors: dict[tuple[Sign, ...], tuple[Error, ...]] = {}

    def of(self, kind: type[F]) -> list[F]:
        return self.facts.of(kind)

    def errors(self, *signs: Sign) -> tuple[Error, ...]:
        """The errors with these signs that the job did not get over."""
        if signs not in self._errors:
            self._errors[signs] = tuple(error for sign in signs for error in self._by_sign.get(sign, ()))
        return self._errors[signs]

    def setting(self, name: str) -> Setting | None:
        return self._settings.get(name)

    def node_of(self, fact: Fact) -> str | None:
        """The host of a kernel log or a tool's output. One that names none is taken to be the job's only host."""
        return self.hosts.stated(fact) or self.roster.only_host

    def locate_gpu(self, fact: Fact, gpu: GpuId) -> Culprit:
        """A GPU reaches its rank through host and PCI address, never through an index alone."""
        host = self.node_of(fact)
        gpu = self.gpus.complete(host, self.gpus.complete(self.hosts.stated(fact), gpu))
        worker = self.roster.on_gpu(host, gpu.pci)
        pod = (worker and worker.pod) or self.gpus.pod(host, gpu.index)
        return Culprit(rank=worker.rank if worker else None, host=host, gpu=gpu.index, pod=pod, pci=gpu.pci)

    def is_elsewhere(self, host: str | None) -> bool:
        """Whether the host is known to have had no part in the job. Pods and containers hide their hosts' names."""
        if not host or not self.roster.knows_all_hosts or host in self._own_hosts:
            return False
        return self._has_node_evidence or _alike(host, self.roster.hosts[0])

    def timing(self, fact: Fact) -> Timing:
        """By the job's logs, within the start and the end that its scheduler or `collect` gives."""
        timing, accounting = self._timing_by_logs(fact), self.accounting
        if isinstance(fact, Xid | NodeEvent):
            timing = self._timing_by_command(fact, timing)
        began, ended = self.timeline.seconds(fact.at), self.timeline.seconds(fact.end)
        if began is None or ended is None or timing not in (Timing.DURING, Timing.UNKNOWN):
            return timing
        if ended < accounting.began_s:
            return Timing.BEFORE
        if began > accounting.ended_s + _SLACK_S:
            return Timing.AFTER
        return Timing.DURING if self.course.failed and ended >= accounting.ended_s - _LOOK_BACK_S else timing

    def is_of_another_time(self, fact: Fact) -> bool:
        """Whether samples are plainly not the job's. An exporter's UTC cannot be held against logs with no zone."""
        is_comparable = (
            self.timeline.utc_offset_s is not None or not fact.at.time or fact.at.time.clock is not Clock.ZONED
        )
        return is_comparable and self.timing(fact) in (Timing.BEFORE, Timing.AFTER)

    def _timing_by_command(self, report: Fact, by_logs: Timing) -> Timing:
        """`collect` reads the kernel's log as the command starts, and keeps apart the lines that came after."""
        file, seconds = report.at.file, self.timeline.seconds
        collection = self.hosts.collected.holding(file)
        if not collection or not collection.is_from_tool(file) or not (started := collection.moment("started")):
            return by_logs
        is_new, reported_s = file.endswith("-after.txt"), seconds(report.end)
        earliest_s = (seconds(started) or 0) - (_KERNEL_DRIFT_S if is_new else _STAMP_S)
        if file.endswith("-before.txt") or (reported_s is not None and reported_s < earliest_s):
            return Timing.BEFORE
        if by_logs is Timing.SURVIVED or (reported_s is None and not is_new):
            return by_logs
        if self.course.finish and not self.course.failed:
            return Timing.SURVIVED
        if by_logs is Timing.DURING or (by_logs is Timing.AFTER and self._logs_share_clock(started)):
            return by_logs
        ended_s = (ended := collection.moment("ended")) and seconds(ended)
        return Timing.SURVIVED if reported_s and ended_s and reported_s < ended_s - _LOOK_BACK_S else Timing.DURING

    def _logs_share_clock(self, started: Place) -> bool:
        """A container may log in another zone than its host."""
        return -_SLACK_S < (self.course.first_seen_s or 0) - (self.timeline.seconds(started) or 0) < _LOOK_BACK_S

    def _timing_by_logs(self, fact: Fact) -> Timing:
        course = self.course
        began, ended = self.timeline.seconds(fact.at), self.timeline.seconds(fact.end)
        if began is None or ended is None or course.first_seen_s is None or course.last_seen_s is None:
            return Timing.UNKNOWN
        progress = course.last_progress and self.timeline.seconds(course.last_progress)
        opens = (progress or course.first_seen_s - _LOOK_BACK_S) - _SLACK_S
        # A log that just stops says nothing of when the job ended.
        closes = (course.trouble_by_s or course.last_seen_s + (0 if course.finish else _LOOK_BACK_S)) + _SLACK_S
        if ended >= opens and began <= closes:
            return Timing.SURVIVED if course.finish and not course.failed else Timing.DURING
        failure = course.hang_began_s or course.trouble_by_s
        if failure and self.timeline.utc_offset_s is None and abs(began - failure) <= LARGEST_ZONE_GAP_S + _SLACK_S:
            off_the_hour_s = abs((began - failure + 1800) % 3600 - 1800)
            if off_the_hour_s <= _SLACK_S / 2 and not course.first_seen_s <= began <= course.last_seen_s:
                offset_s = fact.at.time.utc_offset_s if fact.at.time else 0
                # Containers log in UTC, and a stamp that names its zone can be put in that.
                return Timing.DURING if offset_s and abs(began - offset_s - failure) <= _SLACK_S else Timing.OTHER_ZONE
        if began > closes:
            return Timing.AFTER
        return Timing.SURVIVED if ended >= course.first_seen_s else Timing.BEFORE


def _alike(one: str, other: str) -> bool:
    """`gpu-07` and `gpu-12` are names of one kind, so neither is a container's name for the other."""
    return one.rstrip("0123456789") == other.rstrip("0123456789")
