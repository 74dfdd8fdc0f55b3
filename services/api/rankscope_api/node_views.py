"""A node's state and why, from what is known of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from rankscope_catalog import recurrence
from rankscope_catalog.recurrence import RECENT, REPEAT_FAILURES, Failure, failures_of, pci_slot, same_device
from rankscope_report.words import sentence
from rankscope_schemas.events import NodeObserved
from rankscope_schemas.node_history import Blame, Node, NodeGpu, NodeHold, NodeState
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
    tallies: list[Tally]
    sighting: Sighting | None
    hold: Hold | None

    @property
    def blamed(self) -> int:
        return sum(tally.blamed for tally in self.tallies)

    def state(self, now: datetime) -> NodeState:
        if self.hold and not self.hold.dry_run:
            return "held"
        return self.sighting.state if self.sighting and now <= self.sighting.valid_until else "unknown"


def node_view(known: Known, observed: NodeObserved | None, blames: Iterable[Blame], now: datetime) -> Node:
    last_run_at = max((tally.last_run_at for tally in known.tallies), default=None)
    failures = recurrence.failures(blame for blame in blames if last_run_at and last_run_at - blame.at <= RECENT)
    return Node(
        name=known.name,
        aliases=[name for name in known.names if name != known.name],
        state=known.state(now),
        reason=_reason(known.hold, observed, now),
        observed_at=observed.observed_at if observed else None,
        simulated=bool(observed and observed.simulated),
        faults=observed.faults if observed else [],
        gpus=_gpus(observed.gpus if observed else [], failures),
        hold=NodeHold(**dict(known.hold)) if known.hold else None,
        runs=sum(tally.runs for tally in known.tallies),
        blamed=known.blamed,
        last_run_at=last_run_at,
        recent_failures=len(failures),
        repeat_offender=len(failures) >= REPEAT_FAILURES,
        repeat_devices=recurrence.repeat_devices(failures),
    )


def _reason(hold: Hold | None, observed: NodeObserved | None, now: datetime) -> str:
    if hold and not hold.dry_run:
        return sentence(hold.summary)
    would = f" The guardian would hold it, and only reports: {sentence(hold.summary)}" if hold else ""
    return _by_scrapes(observed, now) + would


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


def _gpus(scraped: Sequence[Gpu], failures: Sequence[Failure]) -> list[NodeGpu]:
    """A GPU that fell off the bus is in no scrape, and a node with no exporter has none."""
    gpus = [(gpu, Device(gpu=gpu.index, pci=pci_slot(gpu.pci))) for gpu in scraped]
    gpus += [
        (Gpu(index=device.gpu, pci=device.pci), device)
        for device in recurrence.blamed_devices(failures)
        if (device.gpu is not None or not device.nic) and not any(same_device(device, known) for _, known in gpus)
    ]
    return [NodeGpu(**dict(gpu), recent_failures=len(failures_of(device, failures))) for gpu, device in gpus]
