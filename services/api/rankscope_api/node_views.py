"""A node's state and why, from what is known of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from rankscope_catalog.recurrence import REPEAT_FAILURES, RecentFailures, pci_slot, same_device
from rankscope_report.words import sentence
from rankscope_schemas.events import NodeObserved
from rankscope_schemas.node_history import FailedDevice, Node, NodeGpu, NodeHold, NodeState
from rankscope_schemas.nodes import Gpu
from rankscope_schemas.report import Device
from rankscope_store.holds import Hold
from rankscope_store.node_records import Tally
from rankscope_store.observations import Sighting

_MOST_FAULTS_TOLD = 2


@dataclass(frozen=True)
class Known:
    """One node, under all its names."""

    name: str
    names: list[str]  # longest first
    tallies: dict[str, Tally]
    sighting: Sighting | None
    hold: Hold | None
    account: str | None  # the guardian's

    @property
    def blamed(self) -> int:
        return sum(tally.blamed for tally in self.tallies.values())

    @property
    def last_run_at(self) -> datetime | None:
        return max((tally.last_run_at for tally in self.tallies.values()), default=None)

    @property
    def most_failures(self) -> int:
        """Fewer may be left once its names' records are joined."""
        return sum(tally.recent_failures or 0 for tally in self.tallies.values())

    def state(self, now: datetime) -> NodeState:
        if self.hold and not self.hold.dry_run:
            return "held"
        return self.sighting.state if self.sighting and now <= self.sighting.valid_until else "unknown"

    def is_at_fault_in_service(self, now: datetime) -> bool:
        """A scrape or the guardian finds fault with it, and the guardian does not hold it."""
        state = self.state(now)
        return state == "degraded" or (state != "held" and bool(self.hold or self.account))


def node_view(known: Known, observed: NodeObserved | None, failures: RecentFailures, now: datetime) -> Node:
    return Node(
        name=known.name,
        aliases=[name for name in known.names if name != known.name],
        state=known.state(now),
        reason=_reason(known, observed, now),
        observed_at=observed.observed_at if observed else None,
        simulated=bool(observed and observed.simulated),
        faults=observed.faults if observed else [],
        gpus=_gpus(observed.gpus if observed else [], failures.devices),
        hold=NodeHold(**dict(known.hold)) if known.hold else None,
        runs=sum(tally.runs for tally in known.tallies.values()),
        blamed=known.blamed,
        last_run_at=known.last_run_at,
        recent_failures=failures.count,
        repeat_offender=failures.count >= REPEAT_FAILURES,
        repeat_devices=[device for device in failures.devices if len(device.run_ids) >= REPEAT_FAILURES],
    )


def _reason(known: Known, observed: NodeObserved | None, now: datetime) -> str:
    hold, scraped = known.hold, _by_scrapes(observed, now)
    if not (account := known.account or (hold and sentence(hold.summary))):
        return scraped
    if hold and not hold.dry_run:
        is_blind = observed and (observed.state == "unknown" or now > observed.valid_until)
        return f"{account} {scraped[0].upper()}{scraped[1:]}" if is_blind else account
    account = f"The guardian would hold it, and only reports: {account}" if hold else account
    return account if scraped in account else f"{scraped} {account}"


def _by_scrapes(observed: NodeObserved | None, now: datetime) -> str:
    if not observed:
        return "No collector scrapes it."
    if now > observed.valid_until:
        return f"No word from its collector since {observed.observed_at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC."
    if observed.state == "unknown":
        return sentence(observed.error or "its last scrape failed")
    if observed.state == "healthy":
        return "Its last scrape shows no fault."
    told = [sentence(fault.summary) for fault in observed.faults[:_MOST_FAULTS_TOLD]]
    more = len(observed.faults) - len(told)
    return " ".join([*told, f"And {more:,} more."] if more else told) or "Its collector says so."


def _gpus(scraped: Sequence[Gpu], blamed: Sequence[FailedDevice]) -> list[NodeGpu]:
    """A GPU that fell off the bus is in no scrape, and a node with no exporter has none."""
    counts = [0] * len(scraped)
    places = [Device(gpu=gpu.index, pci=pci_slot(gpu.pci)) for gpu in scraped] if blamed else []
    missing = []
    for device in blamed:
        if found := [number for number, place in enumerate(places) if same_device(device, place)]:
            counts[found[0]] += len(device.run_ids)
        elif device.gpu is not None or not device.nic:
            missing.append(
                NodeGpu(index=device.gpu, pci=device.pci, scraped=False, recent_failures=len(device.run_ids))
            )
    return [NodeGpu(**vars(gpu), recent_failures=count) for gpu, count in zip(scraped, counts, strict=True)] + missing
