"""What counts as a fault in one scrape of a GPU."""

from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from statistics import median_high
from typing import Literal, NamedTuple

from rankscope_catalog.blamed import HOST_FAULTS
from rankscope_catalog.throttling import BUSY_PERCENT, HOT_C, SLOW_CLOCK_SHARE, TOO_HOT_C
from rankscope_catalog.xids import XidAction, describe_xid
from rankscope_ingest.live.dcgm.scrape import Field, Flag, GpuScrape
from rankscope_ingest.series import CLOCK_EVENT_BITS
from rankscope_schemas.causes import Cause
from rankscope_schemas.facts.node import Gauge

Needs = Literal["time", "reset", "repair"]

_IDLE_BIT = 0x1
_NEEDS: dict[XidAction, Needs] = {
    XidAction.RESET_GPU: "reset",
    XidAction.RESTART_MACHINE: "reset",
    XidAction.CHECK_MECHANICALS: "repair",
}


class Check(Enum):
    """A GPU has at most one fault for each."""

    HEAT = auto()
    SLOWDOWN = auto()
    XID = auto()
    DOUBLE_BIT_ERRORS = auto()
    ROW_REMAP_FAILED = auto()
    ROW_REMAP_PENDING = auto()
    GONE = auto()


ERROR_CHECKS: dict[Field, Check] = {
    Flag.XID: Check.XID,
    Gauge.ECC_UNCORRECTABLE_VOLATILE: Check.DOUBLE_BIT_ERRORS,
    Gauge.ROW_REMAP_FAILED: Check.ROW_REMAP_FAILED,
    Flag.ROW_REMAP_PENDING: Check.ROW_REMAP_PENDING,
}


class Sign(NamedTuple):
    claim: str  # follows the GPU's name
    field: Field | None  # whose sample shows it
    needs: Needs = "time"
    cause: Cause | None = Cause.GPU_THROTTLED
    xid: int | None = None
    is_new: bool = True  # False for what may be left from before the last scrape: that keeps a fault, but raises none


def signs(gpu: GpuScrape, peers: Iterable[GpuScrape], before: Mapping[Field, float]) -> dict[Check, Sign]:
    """`before` holds the GPU's previous readings, where they are known and recent."""
    found = {Check.HEAT: _heat(gpu, peers), Check.SLOWDOWN: _slowdown(gpu)}
    return {check: sign for check, sign in (*found.items(), *_errors(gpu, before)) if sign}


def xid_needs(code: int) -> Needs | None:
    """None unless the code alone shows bad hardware: the gauge does not say whether an error was fatal."""
    meaning = describe_xid(code)
    if meaning.only_if_fatal or meaning.action in (XidAction.RESTART_APPLICATION, XidAction.IGNORE):
        return None
    return _NEEDS.get(meaning.action, "reset" if meaning.cause in HOST_FAULTS else None)


def _has_reason(gpu: GpuScrape, bit: int) -> bool:
    return bool(int(gpu.value(Flag.CLOCK_REASONS) or 0) & bit)


def _heat(gpu: GpuScrape, peers: Iterable[GpuScrape]) -> Sign | None:
    temperature_c = gpu.value(Gauge.TEMPERATURE_C) or 0
    at = f" at {temperature_c:.0f} C" if temperature_c else ""
    if temperature_c >= TOO_HOT_C:
        return Sign(f"is too hot{at}", Gauge.TEMPERATURE_C)
    # Some drivers set the software's thermal reason on a cool GPU that sleeps.
    sleeps = temperature_c < HOT_C and (gpu.value(Gauge.UTILISATION_PERCENT) == 0 or _has_reason(gpu, _IDLE_BIT))
    if _has_reason(gpu, CLOCK_EVENT_BITS[Gauge.HW_THERMAL_SLOWDOWN]) or (
        _has_reason(gpu, CLOCK_EVENT_BITS[Gauge.SW_THERMAL_SLOWDOWN]) and not sleeps
    ):
        return Sign(f"is slowed by heat{at}", Flag.CLOCK_REASONS)
    if temperature_c >= HOT_C and (clock := _busy_clock_mhz(gpu)):
        alike = (peer for peer in peers if peer.identity.model == gpu.identity.model)
        usual = median_high(filter(None, map(_busy_clock_mhz, alike)))
        if clock < SLOW_CLOCK_SHARE * usual:
            return Sign(
                f"is hot{at}, and runs at {clock:,.0f} MHz against its peers' {usual:,.0f}", Gauge.TEMPERATURE_C
            )
    return None


def _busy_clock_mhz(gpu: GpuScrape) -> float | None:
    return gpu.value(Gauge.SM_CLOCK_MHZ) if (gpu.value(Gauge.UTILISATION_PERCENT) or 0) >= BUSY_PERCENT else None


def _slowdown(gpu: GpuScrape) -> Sign | None:
    if _has_reason(gpu, CLOCK_EVENT_BITS[Gauge.POWER_BRAKE]):
        return Sign("is slowed by the power brake", Flag.CLOCK_REASONS)
    is_explained = _has_reason(gpu, CLOCK_EVENT_BITS[Gauge.HW_THERMAL_SLOWDOWN])  # which sets the general bit too
    if _has_reason(gpu, CLOCK_EVENT_BITS[Gauge.HW_SLOWDOWN]) and not is_explained:
        return Sign("is held back by a hardware slowdown", Flag.CLOCK_REASONS)
    return None


def _errors(gpu: GpuScrape, before: Mapping[Field, float]) -> Iterator[tuple[Check, Sign]]:
    if (code := int(gpu.value(Flag.XID) or 0)) and (needs := xid_needs(code)):
        meaning, changed = describe_xid(code), before.get(Flag.XID, code) != code
        yield Check.XID, Sign(f"reported Xid {code}: {meaning.title}", Flag.XID, needs, meaning.cause, code, changed)
    memory, counter = Cause.GPU_MEMORY_ERROR, Gauge.ECC_UNCORRECTABLE_VOLATILE
    if count := gpu.value(counter):
        rose = count > before.get(counter, count)
        yield Check.DOUBLE_BIT_ERRORS, Sign("had a double-bit ECC error", counter, "reset", memory, is_new=rose)
    if gpu.value(Gauge.ROW_REMAP_FAILED):
        claim = "could not remap a bad row of memory"
        yield Check.ROW_REMAP_FAILED, Sign(claim, Gauge.ROW_REMAP_FAILED, "repair", memory)
    if gpu.value(Flag.ROW_REMAP_PENDING):
        claim = "needs a reset to remap a bad row of memory"
        yield Check.ROW_REMAP_PENDING, Sign(claim, Flag.ROW_REMAP_PENDING, "reset", memory)
