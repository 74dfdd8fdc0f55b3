"""DCGM's last Xid outlasts its fault. Only a change between dated scrapes says that a fault came, and when."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from rankscope_catalog.blamed import HOST_FAULTS
from rankscope_catalog.xids import describe_xid
from rankscope_ingest.series import Sample
from rankscope_schemas.facts.base import Origin, Stamp
from rankscope_schemas.facts.node import GpuId, Xid

NAMES = ("DCGM_FI_DEV_XID_ERRORS", "DCGM_FI_DEV_XID_ERROR")
_LONGEST_GAP_S = 600  # a change over a longer one has no date
# Today's exporter has no series until a GPU's first Xid. The gap is then counted from the GPU's first scrape.
_LONGEST_ABSENCE_S = 2 * 3600


@dataclass(slots=True)
class XidGauge:
    origin: Origin
    gpu: GpuId
    known_at: Stamp | None
    codes: set[int] = field(default_factory=set)

    def add(self, sample: Sample) -> Iterator[Xid]:
        """An application's Xid is passed over, since the gauge does not say whose it is."""
        code, now, before = int(sample.value), sample.time, self.known_at
        longest_s = _LONGEST_GAP_S if self.codes else _LONGEST_ABSENCE_S
        is_news = code not in self.codes and now and before and 0 < now.seconds - before.seconds <= longest_s
        if is_news and describe_xid(code).cause in HOST_FAULTS:
            yield Xid(at=sample.place(), origin=self.origin, code=code, gpu=self.gpu)
        self.codes.add(code)
        self.known_at = now
