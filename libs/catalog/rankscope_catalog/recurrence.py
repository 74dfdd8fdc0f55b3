"""When a node, or a device in it, has failed again."""

import re
from collections.abc import Iterable, Sequence
from datetime import timedelta

from rankscope_schemas.node_history import Blame, RepeatDevice
from rankscope_schemas.report import Device, EarlierFailure

# NVSentinel asks for diagnostics at a GPU's second fault, and gpud for an inspection once one outlives two reboots.
# We see only the faults that hit a job, and so act on the second.
REPEAT_FAILURES = 2
# NVSentinel counts over a week. For the same reason, we look further back.
RECENT = timedelta(days=30)
# Nobody drains, resets and restarts in less, so what fails within this time has met the same fault.
_BURST = timedelta(minutes=5)
# 0000:4c:00 in the kernel's log, 00000000:4C:00.0 from DCGM
_PCI = re.compile(r"(?:0000)?([0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2})(?:\.[0-7])?", re.IGNORECASE)

Failure = list[Blame]  # the runs that tell of one failure, oldest first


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
    for blame in sorted(blames, key=lambda blame: (blame.at, blame.run_id)):
        known = (failure for failure in reversed(found) if any(_same_failure(blame, one) for one in reversed(failure)))
        if failure := next(known, None):
            failure.append(blame)
        else:
            found.append([blame])
    return found


def _same_failure(one: Blame, other: Blame) -> bool:
    if one.dated and other.dated:
        return abs(one.at - other.at) <= _BURST  # not by job, as Slurm requeues a job under its id
    if one.job_id and other.job_id:
        return one.job_id == other.job_id
    return one.fingerprint is not None and one.fingerprint == other.fingerprint


def failures_of(device: Device, found: Iterable[Failure]) -> list[Failure]:
    return [failure for failure in found if any(same_device(device, one) for run in failure for one in run.devices)]


def repeat_devices(found: Sequence[Failure]) -> list[RepeatDevice]:
    own = ((device, failures_of(device, found)) for device in blamed_devices(found))
    return [
        RepeatDevice(**dict(device), run_ids=[failure[0].run_id for failure in reversed(its)])
        for device, its in own
        if len(its) >= REPEAT_FAILURES
    ]


def blamed_devices(found: Iterable[Failure]) -> list[Device]:
    """Each once, as the run that knew most of it named it."""
    named = dict.fromkeys(device for failure in found for blame in failure for device in blame.devices)
    distinct: list[Device] = []
    for device in sorted(named, key=lambda device: (device.pci is None, device.gpu is None)):
        if not any(same_device(device, known) for known in distinct):
            distinct.append(device)
    return distinct


def earlier_failures(blame: Blame, others: Iterable[Blame]) -> list[EarlierFailure]:
    """The node's separate failures in the `RECENT` time before this one, newest first."""
    before = (
        other for other in others if other.run_id != blame.run_id and timedelta() <= blame.at - other.at <= RECENT
    )
    return [
        EarlierFailure(
            host=blame.node,
            **failure[0].model_dump(include={"run_id", "at", "cause"}),
            devices=[device for device in blame.devices if failures_of(device, [failure])],
        )
        for failure in reversed(failures([*before, blame]))
        if blame not in failure
    ]
