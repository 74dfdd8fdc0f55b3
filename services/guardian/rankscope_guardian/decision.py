"""Decides what to do about one node. Pure: the time, the node and the breaker's tally are given.

A change of the node takes two decisions. The first gives an order, and is committed before that is carried out. The
second finds the node changed, and only then tells of it. So a crash in between loses nothing and repeats nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from rankscope_guardian.breaker import Tally, refusal
from rankscope_guardian.case import Case, Holding, Reason, Told, identity, lasting
from rankscope_guardian.fleet import Machine, Notice, Order
from rankscope_guardian.policy import Policy, Scheduler
from rankscope_guardian.reasons import note_machine
from rankscope_guardian.wording import outlook, span, summary_of, with_evidence
from rankscope_schemas.events import NodeHeld, NodeReleased, derived_id
from rankscope_schemas.nodes import Fault

_TAKEN = {Scheduler.KUBERNETES: "cordoned", Scheduler.SLURM: "drained"}


@dataclass
class Decision:
    case: Case
    events: list[NodeHeld | NodeReleased] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # for the log alone
    order: Order | None = None


@dataclass(frozen=True)
class Setting:
    scheduler: Scheduler
    policy: Policy
    tally: Tally
    now: datetime


def decide(case: Case, machine: Machine | None, setting: Setting) -> Decision:
    """`machine` is None for a node that has left the cluster."""
    deciding = _Deciding(case.model_copy(deep=True), setting)
    if machine:
        deciding.about(machine)
    else:
        deciding.forget()
    return deciding.decision


class _Deciding:
    def __init__(self, case: Case, setting: Setting) -> None:
        self.case, self.decision, self.setting = case, Decision(case), setting
        self.policy, self.now, self.taken = setting.policy, setting.now, _TAKEN[setting.scheduler]
        self.obstacle: str | None = None

    def forget(self) -> None:
        if self.case.hold:
            self._end(self.case.hold, "person", "The node has left the cluster.")
        if self.case.is_open or self.decision.events:
            self.decision.case = Case(node=self.case.node, returned_at=self.now)

    def about(self, machine: Machine) -> None:
        case, returned_before = self.case, self.case.returned_at
        if case.intent and machine.mark == case.intent.id:
            self._begin(case.intent)
            case.was_cordoned = True
        case.is_taking = False
        note_machine(case, machine, self.now)
        self._weigh(machine)
        if case.hold and case.hold.dry_run:
            self._review_dry_run(case.hold, machine, was_returned=case.returned_at != returned_before)
        elif case.hold:
            self._review(case.hold, machine)
        if not case.hold or (case.hold.dry_run and self.policy.enforce):
            self._consider(machine)
        is_stale = machine.mark and (not machine.cordoned or machine.taken_over or machine.opted_out)
        if is_stale and self.policy.enforce and not self.decision.order:
            self.decision.order = Order("unmark")
        case.account = self._account()

    def _account(self) -> str | None:
        """It holds no countdown, so that a case that only waits does not change."""
        case = self.case
        counts = (lambda reason: not self._is_over(reason)) if case.hold else self._calls_for_hold
        reasons = list(filter(counts, case.reasons))
        if not self.obstacle and not (case.hold and reasons):
            return None
        ahead = self.obstacle or outlook(case, reasons, self.now, self.policy.release_after_s)
        return f"{summary_of([reason.fault for reason in reasons])} {ahead}".lstrip()

    def _weigh(self, machine: Machine) -> None:
        """Drops the reasons that never counted or no longer can, and starts the clock of those that are clear."""
        case = self.case
        for reason in case.reasons:
            if reason.is_new and reason.fault.run_id and not self._calls_for_hold(reason):
                self._remark_on_late_verdict(reason)
        case.reasons = [
            reason
            for reason in case.reasons
            if self._calls_for_hold(reason)
            or (not reason.is_new and (case.hold or (reason.is_reported and not self._is_stale(reason))))
        ]
        for reason in case.reasons:
            if case.hold and not reason.is_overruled and identity(reason.fault) not in map(identity, case.hold.faults):
                case.hold.faults.append(lasting(reason.fault))
                self._notice("HoldExtended", f"There is a further reason. {with_evidence([reason.fault])}")
            reason.is_new = False
            is_known = not machine.straggler if reason.fault.kind == "straggler" else case.is_known(reason, self.now)
            if case.hold and is_known and not reason.is_reported and not case.is_latched(reason):
                reason.clear_since = reason.clear_since or self.now

    def _remark_on_late_verdict(self, reason: Reason) -> None:
        """Logs that are read in the wrong time zone show here, and nowhere else."""
        age = span((self.now - reason.shown_at).total_seconds())
        why = "beyond --recent" if self._is_stale(reason) else "before the node last booted or came into service"
        self.decision.remarks.append(f"Run {reason.fault.run_id} starts no hold: its fault was {age} ago, {why}.")

    def _is_stale(self, reason: Reason) -> bool:
        return not reason.is_overruled and (self.now - reason.shown_at).total_seconds() > self.policy.recent_s

    def _calls_for_hold(self, reason: Reason) -> bool:
        """It is enough to take a node. Less is enough to keep one."""
        case = self.case
        if reason.is_overruled or self._is_stale(reason) or reason.shown_at <= max(case.returned_at, case.rebooted_at):
            return False
        if reason.fault.needs == "time" and reason.shown_at <= case.released_at:
            return False
        if reason.fault.kind == "verdict":
            return not case.up_since or case.up_since < reason.shown_at
        return case.is_latched(reason) or (reason.is_reported and case.is_known(reason, self.now))

    def _is_over(self, reason: Reason) -> bool:
        if reason.is_overruled:
            return True
        if not reason.clear_since or not self.case.is_known(reason, self.now):
            return False
        return reason.clear_before_s + (self.now - reason.clear_since).total_seconds() >= self.policy.release_after_s

    def _why_free(self) -> str:
        after_s, faults = self.policy.release_after_s, [one.fault for one in self.case.reasons if not one.is_overruled]
        told = [self.case.withdrawn] if self.case.withdrawn else []
        if any(fault.needs == "reset" for fault in faults):
            told.append("The node has rebooted.")
        if faults or not told:
            told.append(f"Every reason has been clear for {span(after_s)}.")
        return " ".join(told)

    def _review(self, hold: Holding, machine: Machine) -> None:
        if not machine.cordoned and hold.is_lifting:
            self._release(hold)
        elif not machine.cordoned:
            self._end(hold, "person", "Someone returned the node to service. The same fault will not hold it again.")
        elif machine.mark != hold.id or machine.taken_over:
            self._end(hold, "person", f"Someone took the hold over. The node stays {self.taken} until they end it.")
        elif machine.opted_out:
            self._end(hold, "person", f"The node was opted out. It stays {self.taken} until someone returns it.")
        elif not all(map(self._is_over, self.case.reasons)):
            hold.is_lifting, self.case.told = False, None
        elif not self.policy.enforce:
            self._tell("not enforcing", "ReleaseDue", "The node can be released, but --enforce is off: do it yourself.")
        elif machine.down:
            self._tell("down", "ReleaseDue", "The node will be released once it is no longer down.")
        else:
            hold.is_lifting, self.decision.order = True, Order("uncordon")

    def _review_dry_run(self, hold: Holding, machine: Machine, was_returned: bool) -> None:
        if was_returned:
            self._end(hold, "person", "Someone returned the node to service.")
        elif machine.opted_out:
            self._end(hold, "person", "The node was opted out.")
        elif all(map(self._is_over, self.case.reasons)):
            self._release(hold)
        elif self.policy.enforce and not any(map(self._calls_for_hold, self.case.reasons)):
            self._end(hold, "guardian", "--enforce is on, and no present evidence calls for a real hold.")

    def _consider(self, machine: Machine) -> None:
        case = self.case
        faults = [reason.fault for reason in case.reasons if self._calls_for_hold(reason)]
        if machine.mark and machine.cordoned and not machine.taken_over and not machine.opted_out:
            lost = f"The node was {self.taken} for a hold of which there is no record here. Only a person can end it."
            self._tell("unknown mark", "UnknownHold", lost)
        elif not faults:
            case.told = case.told if case.reasons else None
        elif machine.opted_out:
            self._tell("opted out", "NotHeld", "Left alone, as it is opted out.", faults)
        elif machine.cordoned or machine.down:
            self._tell("cordoned", "NotHeld", "Left alone, as it is out of service already.", faults)
        elif why := refusal(case.node, self.setting.tally, self.policy):
            self._tell("breaker", "BreakerOpen", f"Not {self.taken}, as {self._who} {why}.", faults)
        else:
            self._take(list(map(lasting, faults)))

    @property
    def _who(self) -> str:
        return "the breaker is open:" if self.policy.enforce else "this is a dry run and the breaker would be open:"

    def _take(self, faults: list[Fault]) -> None:
        case, hold_id = self.case, derived_id(self.case.node, self.now.isoformat())
        if not self.policy.enforce:
            self._begin(Holding(id=hold_id, dry_run=True, faults=faults))
            return
        # An earlier order may yet arrive, so its id is kept.
        case.intent = Holding(id=case.intent.id if case.intent else hold_id, dry_run=False, faults=faults)
        case.is_taking, self.decision.order = True, Order("cordon", case.intent.id, summary_of(faults))

    def _begin(self, hold: Holding) -> None:
        case = self.case
        if case.hold:
            self._end(case.hold, "guardian", "--enforce is on, and a real hold takes the place of this one.")
        case.hold, case.told, case.intent = hold, None, case.intent if hold.dry_run else None
        for reason in case.reasons:
            reason.restart()
        held = NodeHeld(**self._about(hold), summary=summary_of(hold.faults))
        self.decision.events.append(held)
        done = f"Dry run: would have {self.taken} the node." if hold.dry_run else f"{self.taken.title()} the node."
        quoting = [its.fault if (its := case.reason_for(fault)) else fault for fault in hold.faults]
        self._notice("WouldHold" if hold.dry_run else "NodeHeld", f"{done} {with_evidence(quoting)}")

    def _release(self, hold: Holding) -> None:
        case = self.case
        case.released_at, case.returned_at = self.now, self.now if case.withdrawn else case.returned_at
        self._end(hold, "guardian", self._why_free())
        case.reasons = [reason for reason in case.reasons if reason.is_reported]

    def _end(self, hold: Holding, by: Literal["guardian", "person"], why: str) -> None:
        self.case.hold = self.case.withdrawn = self.case.told = None
        self.decision.events.append(NodeReleased(**self._about(hold), by=by, summary=why))
        title, done = (
            ("WouldRelease", "Dry run: the hold is over.") if hold.dry_run else ("NodeReleased", "The hold is over.")
        )
        self._notice(title, f"{done} {why} It was held for: {summary_of(hold.faults)}", is_warning=False)

    def _about(self, hold: Holding) -> dict[str, Any]:
        names = {"node": self.case.node, "hold_id": hold.id, "scheduler": self.setting.scheduler.value}
        return {**names, "dry_run": hold.dry_run, "reasons": list(hold.faults)}

    def _tell(self, matter: Told, title: str, obstacle: str, faults: Sequence[Fault] = ()) -> None:
        """Once, for as long as the same thing stands in the way."""
        self.obstacle = obstacle
        if self.case.told != matter:
            self.case.told = matter
            self._notice(title, f"{obstacle} {with_evidence(faults)}".rstrip())

    def _notice(self, title: str, message: str, is_warning: bool = True) -> None:
        notices, node = self.decision.notices, self.case.node
        notice_id = derived_id(node, self.now.isoformat(), str(len(notices)))
        notices.append(
            Notice(id=notice_id, node=node, at=self.now, title=title, message=message, is_warning=is_warning)
        )
