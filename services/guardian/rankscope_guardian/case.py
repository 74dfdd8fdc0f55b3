"""All that the guardian remembers of one node. It is stored as JSON, so a new field needs a default."""

from datetime import UTC, datetime, timedelta
from typing import Literal

from pydantic import BaseModel

from rankscope_schemas.nodes import Fault

NEVER = datetime.min.replace(tzinfo=UTC)
# Longer than a collector keeps a fault from before a reboot for want of a reading.
_OUTLIVES_REBOOT = timedelta(minutes=15)
# What stands in the way of an order.
Told = Literal["breaker", "opted out", "cordoned", "down", "not enforcing", "unknown mark"]


def identity(fault: Fault) -> tuple[object, ...]:
    """What stays the same while one fault of one device lasts."""
    return fault.kind, fault.gpu, fault.xid, fault.cause, fault.needs, fault.run_id


def lasting(fault: Fault) -> Fault:
    """As a hold records it. A hold outlasts the deletion of a run, so it keeps none of the run's lines."""
    return fault.model_copy(update={"evidence": []}) if fault.run_id else fault


class Reason(BaseModel):
    fault: Fault
    seen_at: datetime  # when its source last told of it
    is_reported: bool = True  # its source still does
    is_new: bool = True  # no decision has weighed it yet
    is_overruled: bool = False  # a person returned the node to service in spite of it
    clear_since: datetime | None = None
    clear_before_s: float = 0  # clear time from before a spell in which nothing was known

    @property
    def is_from_exporter(self) -> bool:
        return self.fault.kind not in ("verdict", "straggler")

    @property
    def shown_at(self) -> datetime:
        """When it was last known to be so. An exporter goes on showing an Xid, whatever has happened since."""
        return self.seen_at if self.fault.xid is None else self.fault.since

    def pause(self, at: datetime) -> None:
        if self.clear_since:
            self.clear_before_s += max(0, (at - self.clear_since).total_seconds())
            self.clear_since = None

    def restart(self) -> None:
        self.clear_since, self.clear_before_s = None, 0


class Holding(BaseModel):
    id: str
    dry_run: bool
    faults: list[Fault]  # all that it has rested on
    is_lifting: bool = False


class Case(BaseModel):
    node: str
    reasons: list[Reason] = []
    hold: Holding | None = None
    # Committed before the node is touched, so that a cordon is known for ours after a crash.
    intent: Holding | None = None
    is_taking: bool = False  # the intent is being carried out, and counts for the breaker

    exporter: str | None = None  # the node's name in its observations
    observed_at: datetime = NEVER
    known_until: datetime = NEVER

    boot_id: str | None = None
    up_since: datetime | None = None
    rebooted_at: datetime = NEVER
    was_cordoned: bool = False
    returned_at: datetime = NEVER  # on a word about the node: an uncordon, or a verdict taken back
    released_at: datetime = NEVER  # by the guardian, which says nothing of a broken part that it had not heard of
    overruled_runs: list[str] = []  # the latest few; a later revision may date the same fault later

    withdrawn: str | None = None  # why a verdict that the hold rested on no longer counts
    told: Told | None = None
    account: str | None = None  # for node history: why it is held and until when, or why it is not

    @property
    def is_open(self) -> bool:
        """Time alone can change what is to be done."""
        return bool(self.reasons or self.hold or self.is_taking)

    def reason_for(self, fault: Fault) -> Reason | None:
        return next((reason for reason in self.reasons if identity(reason.fault) == identity(fault)), None)

    def is_known(self, reason: Reason, now: datetime) -> bool:
        return not reason.is_from_exporter or now < self.known_until

    def is_latched(self, reason: Reason) -> bool:
        """It stays though its source stops showing it, as a collector does with a GPU that is gone for a day."""
        if reason.fault.needs != "reset":
            return reason.fault.needs == "repair"
        has_outlived = reason.is_from_exporter and reason.seen_at - self.rebooted_at > _OUTLIVES_REBOOT
        return self.rebooted_at <= reason.fault.since or has_outlived
