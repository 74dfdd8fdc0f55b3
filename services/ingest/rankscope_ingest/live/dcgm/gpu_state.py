"""One GPU's faults, from scrape to scrape."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Literal

from rankscope_catalog.throttling import SURE_SAMPLES
from rankscope_ingest.live.dcgm.scrape import FIELDS, Field, Flag, GpuScrape
from rankscope_ingest.live.dcgm.signs import ERROR_CHECKS, Check, Sign, signs
from rankscope_schemas.causes import Cause
from rankscope_schemas.nodes import Fault, Gpu
from rankscope_schemas.report import Evidence

# A change since an older reading cannot be dated, and the GPU may have been reset since.
RECENT = timedelta(minutes=10)
# What nothing has shown for this long was taken out on purpose: a card, or a field of the exporter.
FORGOTTEN_AFTER = timedelta(days=1)
_LASTING = (Check.HEAT, Check.SLOWDOWN, Check.GONE)
_KINDS: dict[Check, Literal["heat", "slowdown"]] = {Check.HEAT: "heat", Check.SLOWDOWN: "slowdown"}


class GpuState:
    def __init__(self, gpu: Gpu, at: datetime, simulated: bool) -> None:
        self.gpu, self.seen_at, self.is_mig = gpu, at, False
        self.faults: dict[Check, Fault] = {}
        self.shown: dict[Check, Sign] = {}  # by the last scrape
        self._simulated = simulated
        self._scrape: GpuScrape | None = None
        self._streaks: dict[Check, tuple[int, datetime]] = {}  # how many scrapes in a row, and since when
        self._missing_since: dict[Check, datetime] = {}
        self._before: dict[Field, tuple[float, datetime]] = {}
        self._scrapes_without_xid = 0  # in a row

    @property
    def is_listed(self) -> bool:
        return self._scrape is not None

    @property
    def is_suspect(self) -> bool:
        return any(check in _LASTING for check in self.shown)

    def recall_xid(self, at: datetime) -> None:
        if self.gpu.last_xid is not None:
            self._before[Flag.XID] = self.gpu.last_xid, at

    def see(self, scrape: GpuScrape, peers: Iterable[GpuScrape], at: datetime) -> None:
        if at - self.seen_at > RECENT:  # heat of long ago and one hot scrape are not lasting heat
            self.faults = {check: fault for check, fault in self.faults.items() if fault.needs != "time"}
        before = {field: value for field, (value, then) in self._before.items() if at - then <= RECENT}
        if self._had_no_xid(scrape, at):
            before.setdefault(Flag.XID, 0)
        self._before |= {field: (scrape.samples[field].value, at) for field in ERROR_CHECKS if field in scrape.samples}
        self._scrape, self.gpu, self.seen_at, self.is_mig = scrape, scrape.summary(), at, scrape.is_mig
        self._judge(signs(scrape, peers, before), at)

    def miss(self, at: datetime) -> None:
        """The exporter listed the GPU's peers, and not the GPU."""
        self._scrape = None
        card = f"({self.gpu.uuid}) " if self.gpu.uuid else ""
        gone = Sign(f"{card}is gone from the exporter, which still lists its peers", None, "reset", Cause.GPU_LOST)
        # A GPU may be left out while its MIG instances are made anew.
        self._judge({} if self.is_mig else {Check.GONE: gone}, at)

    def interrupt(self) -> None:
        """A scrape said nothing of the GPU. Its faults stay, and a run of scrapes starts again."""
        self._scrape, self.shown, self._streaks, self._missing_since = None, {}, {}, {}

    def adopt(self, fault: Fault) -> None:
        """Takes over what another collector or an earlier one found, unless the last scrape shows it to be over."""
        if (check := check_of(fault)) and not self._is_over(check, fault):
            self.faults[check] = fault

    def _had_no_xid(self, scrape: GpuScrape, at: datetime) -> bool:
        """Today's exporter has no series until a GPU's first Xid. One that gains other fields was set up anew."""
        last = self._scrape
        goes_on = last and at - self.seen_at <= RECENT and scrape.samples.keys() - {Flag.XID} <= last.samples.keys()
        earlier = self._scrapes_without_xid if goes_on else 0
        self._scrapes_without_xid = 0 if Flag.XID in scrape.samples else earlier + 1
        return earlier >= SURE_SAMPLES

    def _judge(self, shown: dict[Check, Sign], at: datetime) -> None:
        self.shown = shown
        for check, fault in list(self.faults.items()):
            if self._is_over(check, fault) or self._has_lapsed(check, at):
                del self.faults[check]
                self._missing_since.pop(check, None)
        streaks = {check: self._streaks.get(check, (0, at)) for check, sign in shown.items() if sign.is_new}
        self._streaks = {check: (count + 1, since) for check, (count, since) in streaks.items()}
        for check, (count, since) in self._streaks.items():
            if check not in self.faults and (check not in _LASTING or count >= SURE_SAMPLES):
                self.faults[check] = self._fault(check, since if check in _LASTING else at)

    def _is_over(self, check: Check, fault: Fault) -> bool:
        if sign := self.shown.get(check):
            return sign.xid != fault.xid
        return self._scrape is not None and (check is Check.GONE or _field_of(fault) in self._scrape.samples)

    def _has_lapsed(self, check: Check, at: datetime) -> bool:
        if check in self.shown or not self._scrape or not self._scrape.samples:
            self._missing_since.pop(check, None)
            return False
        # After a reboot, today's exporter has no Xid series until the next Xid.
        return at - self._missing_since.setdefault(check, at) > (RECENT if check is Check.XID else FORGOTTEN_AFTER)

    def _fault(self, check: Check, since: datetime) -> Fault:
        sign, gpu = self.shown[check], self.gpu
        name = f"GPU {gpu.uuid if gpu.index is None else gpu.index}"
        line, text = None, f"no series of {name} in {SURE_SAMPLES} scrapes in a row"
        if self._scrape and sign.field:
            place = self._scrape.samples[sign.field].place()
            line, text = place.line, "".join(char if char.isprintable() else " " for char in place.text)
        return Fault(
            kind=_KINDS.get(check, "gpu_error"),
            summary=f"{name} {sign.claim}",
            since=since,
            needs=sign.needs,
            cause=sign.cause,
            gpu=gpu.index,
            xid=sign.xid,
            simulated=self._simulated,
            evidence=[Evidence(file="dcgm-exporter", line=line, text=text)],
        )


def check_of(fault: Fault) -> Check | None:
    if fault.kind != "gpu_error":
        return next((check for check, kind in _KINDS.items() if kind == fault.kind), None)
    if field := _field_of(fault):
        return ERROR_CHECKS.get(field)
    return Check.GONE if fault.cause is Cause.GPU_LOST and fault.xid is None else None


def _field_of(fault: Fault) -> Field | None:
    """Only the field that showed a fault can show it to be over."""
    return FIELDS.get(fault.evidence[0].text.partition("{")[0].rpartition(" ")[2]) if fault.evidence else None
