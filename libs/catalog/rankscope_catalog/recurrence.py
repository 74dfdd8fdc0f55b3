"""When a node, or a device in it, has failed again."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from rankscope_schemas.node_history import Blame, FailedDevice
from rankscope_schemas.report import Device, EarlierFailure, Model

# NVSentinel asks for diagnostics at a GPU's second fault, and gpud for an inspection once one outlives two reboots.
# We see only the faults that hit a job, and so act on the second.
REPEAT_FAILURES = 2
# NVSentinel counts over a week. For the same reason, we look further back.
RECENT = timedelta(days=30)
# Nobody drains, resets and restarts in less, so what fails within this time has met the same fault.
_BURST = timedelta(minutes=5)
# 0000:4c:00 in the kernel's log, 00000000:4C:00.0 from DCGM
_PCI = re.compile(r"(?:0000)?([0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2})(?:\.[0-7])?", re.IGNORECASE)

Failure = list[Blame]  # the runs that tell of one failure; the first stands for it


class RecentFailures(Model):
    count: int
    devices: list[FailedDevice]


def pci_slot(address: str | None) -> str | None:
    return found[1].lower() if (found := _PCI.fullmatch(address or "")) else None


def same_device(one: Device, other: Device) -> bool:
    """Indexes shift when a GPU is lost, and addresses do not."""
    if one.nic and other.nic:
        return one.nic == other.nic
    if one.pci and other.pci:
        return one.pci == other.pci
    return one.gpu is not None and one.gpu == other.gpu


def failures(blames: Iterable[Blame]) -> list[Failure]:
    """Of one node's blames, oldest first."""
    found: list[Failure] = []
    for blame in sorted(blames, key=lambda blame: (not blame.dated, blame.at, blame.run_id)):
        if blame.dated:  # by time and not by job, as Slurm requeues a job under its id
            known = found[-1] if found and blame.at - found[-1][-1].at <= _BURST else None
        else:
            known = next((failure for failure in found if any(_look_alike(blame, one) for one in failure)), None)
        if known:
            known.append(blame)
        else:
            found.append([blame])
    return sorted(found, key=lambda failure: failure[0].at)


def _look_alike(one: Blame, other: Blame) -> bool:
    if one.job_id and other.job_id:
        return one.job_id == other.job_id
    return one.fingerprint is not None and one.fingerprint == other.fingerprint


def recent_failures(blames: Iterable[Blame], last_run_at: datetime) -> RecentFailures:
    """Of one node. Only work clears its record, and not time out of service."""
    found = failures(blame for blame in blames if last_run_at - blame.at <= RECENT)
    return RecentFailures(count=len(found), devices=_failed_devices(found))


def _failed_devices(found: Sequence[Failure]) -> list[FailedDevice]:
    """Each device once, as the run that knew most of it named it."""
    places = defaultdict(set)
    for place, failure in enumerate(found):
        for blame in failure:
            for device in blame.devices:
                places[device].add(place)
    distinct: list[tuple[Device, set[int]]] = []
    for device, own in sorted(places.items(), key=lambda named: (named[0].pci is None, named[0].gpu is None)):
        for known, its in distinct:
            if same_device(device, known):
                its |= own
                break
        else:
            distinct.append((device, own))
    return [
        FailedDevice(**dict(device), run_ids=[found[place][0].run_id for place in sorted(its, reverse=True)])
        for device, its in distinct
    ]


def earlier_failures(blame: Blame, others: Iterable[Blame]) -> list[EarlierFailure]:
    """The node's separate failures in the `RECENT` time before this one, newest first."""
    before = (
        other for other in others if other.run_id != blame.run_id and timedelta() <= blame.at - other.at <= RECENT
    )
    return [
        EarlierFailure(
            host=blame.node,
            **failure[0].model_dump(include={"run_id", "at", "cause"}),
            devices=[device for device in blame.devices if _names(failure, device)],
        )
        for failure in reversed(failures([*before, blame]))
        if blame not in failure
    ]


def _names(failure: Failure, device: Device) -> bool:
    return any(same_device(device, other) for blame in failure for other in blame.devices)
