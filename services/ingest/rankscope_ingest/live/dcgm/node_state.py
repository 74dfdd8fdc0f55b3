"""One node's health, from scrape to scrape. It takes no clock, socket or log."""

from datetime import datetime
from typing import Literal

from rankscope_catalog.throttling import SURE_SAMPLES
from rankscope_ingest.live.dcgm.gpu_state import FORGOTTEN_AFTER, RECENT, GpuState, check_of
from rankscope_ingest.live.dcgm.scrape import Scrape, gpu_key
from rankscope_ingest.live.dcgm.signs import Check
from rankscope_schemas.events import NodeObserved
from rankscope_schemas.nodes import Gpu

_MOST_MISSING_GPUS = 64


class NodeState:
    def __init__(self, node: str, last: NodeObserved | None = None) -> None:
        """`last` is what was published before this collector began."""
        self._node = node
        self._gpus: dict[str, GpuState] = {}
        self._simulated = bool(last and last.simulated)
        self._error: str | None = "the exporter has not been scraped yet"
        self._was_healthy = False  # at the scrape before
        self._most_fields = 0
        if last:
            for gpu in last.gpus:
                state = self._gpus[gpu_key(gpu)] = GpuState(gpu, last.observed_at, last.simulated)
                if last.state != "unknown":  # or the reading is of no known time
                    state.recall_xid(last.observed_at)
            self.adopt(last)

    def see(self, scrape: Scrape, at: datetime) -> None:
        self._was_healthy = self._state()[0] == "healthy"
        if scrape.simulated != self._simulated or self._gpus.keys().isdisjoint(scrape.gpus):
            self._gpus, self._was_healthy, self._most_fields = {}, False, 0  # these are other GPUs altogether
        self._simulated, self._error = scrape.simulated, None
        for key, gpu in scrape.gpus.items():
            if key not in self._gpus:
                self._add(gpu.identity, scrape, at)
            self._gpus[key].see(gpu, scrape.gpus.values(), at)
        self._note_missing(scrape, at)

    def fail(self, error: str) -> None:
        self._error = error
        for state in self._gpus.values():
            state.interrupt()

    def adopt(self, other: NodeObserved) -> None:
        """Makes two collectors agree on a node's faults, and on when they began."""
        if other.simulated != self._simulated:
            return
        for fault in other.faults:
            # After a reboot, a lost GPU's index may be the next one's too. Those that are listed come first.
            named = [gpu for gpu in other.gpus if gpu.index == fault.gpu]
            if fault.gpu is None:
                named = [gpu for gpu in named if fault.summary.startswith(f"GPU {gpu.uuid} ")]
            if named and (state := self._gpus.get(gpu_key(named[-1 if check_of(fault) is Check.GONE else 0]))):
                state.adopt(fault)

    def observation(self, at: datetime, valid_until: datetime) -> NodeObserved:
        gpus = sorted(self._gpus.values(), key=lambda state: (state.gpu.index or 0, not state.is_listed))
        state, error = self._state()
        return NodeObserved(
            node=self._node,
            observed_at=at,
            valid_until=valid_until,
            state=state,
            error=error,
            faults=[its.faults[check] for its in gpus for check in Check if check in its.faults],
            gpus=[its.gpu for its in gpus],
            simulated=self._simulated,
        )

    def _state(self) -> tuple[Literal["healthy", "degraded", "unknown"], str | None]:
        gpus = self._gpus.values()
        if self._error:
            return "unknown", self._error
        if any(check in its.shown for its in gpus for check in its.faults):
            return "degraded", None
        if any(its.faults for its in gpus):
            return "unknown", "the exporter no longer gives the reading that showed a fault"
        if not self._was_healthy and any(its.is_suspect for its in gpus):
            return "unknown", f"a GPU looks hot, slowed or gone, and it takes {SURE_SAMPLES} scrapes in a row to tell"
        return "healthy", None

    def _add(self, gpu: Gpu, scrape: Scrape, at: datetime) -> None:
        """A new card in the place of a missing one has replaced it."""
        for key in self._gpus.keys() - scrape.gpus.keys():
            old = self._gpus[key].gpu
            if old.pci == gpu.pci if old.pci and gpu.pci else old.index == gpu.index:
                del self._gpus[key]
        self._gpus[gpu_key(gpu)] = GpuState(gpu, at, scrape.simulated)

    def _note_missing(self, scrape: Scrape, at: datetime) -> None:
        # An exporter writes one field after another, so an answer cut within the first lacks whole GPUs.
        fields = len({name for name, _ in scrape.series})
        may_be_cut = fields == 1 and self._most_fields != 1 and len(self._gpus) > len(scrape.gpus)
        if not may_be_cut:
            self._most_fields = max(self._most_fields, fields)
        missing = [key for key in self._gpus if key not in scrape.gpus]
        for count, key in enumerate(missing):
            state = self._gpus[key]
            last_seen = state.faults[Check.GONE].since if Check.GONE in state.faults else state.seen_at
            if at - last_seen > (RECENT if state.is_mig else FORGOTTEN_AFTER) or count >= _MOST_MISSING_GPUS:
                del self._gpus[key]
            elif not may_be_cut:
                state.miss(at)
        if may_be_cut:
            self.fail("the exporter's answer stops within its first field")
