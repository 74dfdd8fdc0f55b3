"""Enters what the guardian learns of a node in its case. Nothing here decides, and repeats and order do no harm."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from rankscope_guardian.case import NEVER, Case, Holding, Reason
from rankscope_guardian.fleet import Machine
from rankscope_schemas.causes import Cause
from rankscope_schemas.events import NodeHeld, NodeObserved, NodeReleased
from rankscope_schemas.nodes import Fault
from rankscope_schemas.probe import STRAGGLER_ANNOTATION, StragglerAnnotation
from rankscope_schemas.report import Evidence

CLOCK_SKEW = timedelta(seconds=30)  # between hosts; the least error of a time zone is 15 minutes
_MOST_OVERRULED_RUNS = 20


def note_observation(case: Case, observed: NodeObserved, now: datetime) -> None:
    at = observed.observed_at
    if at > now + CLOCK_SKEW:
        return  # or it would pass for the latest until that time comes
    is_known = observed.state != "unknown" and now < observed.valid_until
    faults = [
        fault.model_copy(update={"simulated": True}) if observed.simulated else fault for fault in observed.faults
    ]
    if at <= case.observed_at:
        if is_known and case.returned_at < at < case.observed_at:
            _note_overtaken(case, faults, at)
        return

    own = [reason for reason in case.reasons if reason.is_from_exporter]
    if not is_known or case.known_until < at:
        for reason in own:
            reason.pause(min(at, case.known_until))
    case.exporter, case.observed_at, case.known_until = observed.node, at, observed.valid_until if is_known else NEVER
    if is_known:
        for reason in own:
            reason.is_reported = False
        for fault in faults:
            _report(case, fault, at)
        case.reasons = [reason for reason in case.reasons if reason.is_reported or not reason.is_overruled]


def _note_overtaken(case: Case, faults: Iterable[Fault], at: datetime) -> None:
    """A later observation came first. That does not end what needs a reset, or undo a relapse."""
    for fault in faults:
        reason = case.reason_for(fault)
        if reason and reason.seen_at < at:
            reason.seen_at = at
            reason.restart()
        elif not reason and fault.needs != "time":
            case.reasons.append(Reason(fault=fault, seen_at=at, is_reported=False))


def _report(case: Case, fault: Fault, at: datetime) -> None:
    if not (reason := case.reason_for(fault)):
        case.reasons.append(Reason(fault=fault, seen_at=at))
        return
    # Other faults get a new start whenever a collector does. An Xid gets one only by happening again.
    if fault.xid is not None and fault.since > max(reason.fault.since, case.returned_at):
        reason.is_overruled = False
    reason.fault, reason.seen_at, reason.is_reported = fault, at, True
    reason.restart()


def note_verdict(case: Case, run_id: str, fault: Fault | None, otherwise: str) -> None:
    """`fault` is what the run now holds against the node. If nothing, `otherwise` says why."""
    before = next((reason for reason in case.reasons if reason.fault.run_id == run_id), None)
    if before and before.fault == fault:
        return
    if before:
        case.reasons.remove(before)
    if fault and run_id not in case.overruled_runs:
        # A revision that still blames the node keeps its hold, however old the fault is by now.
        is_new = not before or before.is_new
        case.reasons.append(Reason(fault=fault, seen_at=fault.since, is_reported=False, is_new=is_new))
    elif before and case.hold:
        case.withdrawn = otherwise


def note_machine(case: Case, machine: Machine, now: datetime) -> None:
    _note_boot(case, machine, now)
    if case.was_cordoned and not machine.cordoned and not (case.hold and case.hold.is_lifting):
        overrule(case, now)
    case.was_cordoned = machine.cordoned
    _note_straggler(case, machine, now)


def overrule(case: Case, now: datetime) -> None:
    """A person has returned the node to service, and so has judged every fault that was known."""
    case.returned_at = now
    runs = [reason.fault.run_id for reason in case.reasons if reason.fault.run_id]
    case.overruled_runs = [*case.overruled_runs, *runs][-_MOST_OVERRULED_RUNS:]
    case.reasons = [reason for reason in case.reasons if reason.is_reported or reason.is_new]
    for reason in case.reasons:
        reason.is_overruled = reason.is_overruled or not reason.is_new


def _note_boot(case: Case, machine: Machine, now: datetime) -> None:
    if machine.boot_id and case.boot_id not in (None, machine.boot_id):
        # A boot id has no time. The node's return has, and that matters if it failed anew before we looked.
        has_returned = machine.up_since and machine.up_since != case.up_since
        case.rebooted_at = min(now, machine.up_since) if machine.up_since and has_returned else now
    case.boot_id, case.up_since = machine.boot_id or case.boot_id, machine.up_since or case.up_since
    if machine.booted_at and machine.booted_at <= now + CLOCK_SKEW:
        case.rebooted_at = machine.booted_at


def _note_straggler(case: Case, machine: Machine, now: datetime) -> None:
    found = machine.straggler
    reason = next((reason for reason in case.reasons if reason.fault.kind == "straggler"), None)
    if isinstance(found, StragglerAnnotation) and found.measured_at <= now + CLOCK_SKEW:
        fault = Fault(
            kind="straggler",
            summary=found.summary[:500],
            since=reason.fault.since if reason else found.measured_at,
            needs="time",
            cause=Cause.STRAGGLER,
            simulated=found.simulated,
            evidence=[Evidence(file=STRAGGLER_ANNOTATION, line=None, text=found.model_dump_json(exclude={"summary"}))],
        )
        _report(case, fault, found.measured_at)
    elif reason and found:  # it cannot be read, or is from the future: neither a fault nor clear
        reason.pause(now)
    elif reason and reason.is_overruled:
        case.reasons.remove(reason)
    elif reason:
        reason.is_reported = False


def recalled(node: str, history: Iterable[tuple[datetime, NodeHeld | NodeReleased]]) -> Case:
    """The case of a node that the database does not know, from the decisions in the log, oldest first."""
    case, ended = Case(node=node), set()
    for at, decision in history:
        if decision.hold_id in ended:
            continue  # published twice
        reasons = [
            Reason(fault=fault, seen_at=at, is_reported=fault.kind != "verdict", is_new=False)
            for fault in decision.reasons
        ]
        if isinstance(decision, NodeHeld):
            case.hold = Holding(id=decision.hold_id, dry_run=decision.dry_run, faults=decision.reasons)
            case.reasons, case.was_cordoned = reasons, not decision.dry_run
            continue
        ended.add(decision.hold_id)
        case.hold, case.was_cordoned, case.returned_at = None, False, at
        case.reasons = reasons if decision.by == "person" else []
        overrule(case, at)
    return case
