"""What the NVIDIA driver's error codes mean: Xids for GPUs, SXids for NVSwitches.

An action is the immediate one in NVIDIA's Xid catalog. None is "replace the GPU": only recurrence calls for that.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum, auto

from rankscope_schemas.causes import Cause


class XidAction(StrEnum):
    IGNORE = auto()
    RESTART_APPLICATION = auto()
    RESET_GPU = auto()
    RESTART_MACHINE = auto()
    CHECK_MECHANICALS = auto()
    UPDATE_SOFTWARE = auto()
    CHECK_UVM = auto()
    CHECK_NVLINK = auto()  # whether to reset depends on the sub-code or register bits in the line
    SEE_OTHER_XID = auto()
    CONTACT_SUPPORT = auto()
    UNKNOWN = auto()


@dataclass(frozen=True, slots=True)
class XidMeaning:
    """`cause` is what the code does to a job that it hits: None for notices, follow-ups and engines no job needs."""

    title: str
    cause: Cause | None
    action: XidAction
    only_if_fatal: bool = False  # `cause` holds only where the line says "Fatal"


def _group(
    cause: Cause | None, action: XidAction, titles: dict[int, str], *, only_if_fatal: bool = False
) -> dict[int, XidMeaning]:
    return {code: XidMeaning(title, cause, action, only_if_fatal) for code, title in titles.items()}


_XIDS = {
    **_group(
        Cause.KERNEL_FAULT,
        XidAction.RESTART_APPLICATION,
        {13: "a GPU kernel raised an exception", 31: "a GPU kernel touched unmapped memory"},
    ),
    **_group(Cause.KERNEL_FAULT, XidAction.IGNORE, {43: "the GPU stopped a process's work after a fault in it"}),
    **_group(Cause.GPU_LOST, XidAction.RESTART_MACHINE, {79: "the GPU fell off the bus"}),
    **_group(
        Cause.GPU_LOST,
        XidAction.RESET_GPU,
        {
            46: "the GPU timed out and stopped working",
            62: "a microcontroller in the GPU halted",
            109: "the GPU timed out switching contexts",
            110: "the GPU raised a security fault",
            119: "the GPU's firmware (GSP) stopped answering",
            120: "the GPU's firmware (GSP) failed",
            143: "the GPU failed to initialise",
            158: "the GPU timed out and cannot recover",
        },
    ),
    **_group(
        Cause.GPU_MEMORY_ERROR,
        XidAction.RESET_GPU,
        {
            48: "a double-bit ECC error",
            64: "a bad row or page of memory could not be retired",
            95: "an uncontained memory error",
            140: "an ECC error that the driver could not recover from",
            171: "an uncorrectable error in DRAM",
            172: "an uncorrectable error in SRAM",
        },
    ),
    **_group(Cause.GPU_MEMORY_ERROR, XidAction.RESTART_APPLICATION, {94: "a memory error, contained to one process"}),
    **_group(Cause.NVLINK_ERROR, XidAction.CHECK_NVLINK, {74: "an NVLink error"}),
    **_group(
        Cause.NVLINK_ERROR,
        XidAction.CHECK_NVLINK,
        {
            144: "an NVLink error in the SAW unit",
            145: "an NVLink error in the RLW unit",
            146: "an NVLink error in the TLW unit",
            147: "an NVLink error in the TREX unit",
            148: "an NVLink error in the NVLPW unit",
            149: "an NVLink error in the NETIR unit",
            150: "an NVLink error in the MSE unit",
        },
        only_if_fatal=True,
    ),
    **_group(Cause.NVLINK_ERROR, XidAction.RESET_GPU, {136: "an NVLink failed to train", 155: "an NVLink went down"}),
    **_group(
        None,
        XidAction.RESTART_APPLICATION,
        {
            8: "the GPU stopped working on a channel",
            **dict.fromkeys((11, 25, 32, 80), "a corrupt stream of commands reached the GPU"),
            **dict.fromkeys((39, 40, 41, 70, 71, 72, 75, 76, 77, 85), "a copy engine raised an exception"),
            69: "the graphics engine refused a command",
            **dict.fromkeys(
                (60, 68, 82, 83, 84, 86, 88, 89, *range(96, 106), *range(126, 136), 139),
                "a video, image or other auxiliary engine raised an exception",
            ),
        },
    ),
    **_group(
        None,
        XidAction.IGNORE,
        {
            **dict.fromkeys((37, 38), "the driver's firmware reported an error"),
            44: "a fault while switching contexts",
            63: "a bad row or page of memory is marked for retirement",
            **dict.fromkeys((66, 67), "the driver made an illegal access"),
            92: "single-bit ECC errors are frequent",
            93: "the InfoROM passed its wear limit",
            **dict.fromkeys((106, 107), "a test message of the management bus"),
            121: "a corrected error on the link to the CPU",
            137: "a process was refused access to a peer's memory over NVLink",
            **dict.fromkeys((141, 152, 153, 157, 160, 161), "a notice that needs no action"),
        },
    ),
    **_group(
        None,
        XidAction.SEE_OTHER_XID,
        {45: "the driver cleaned up after a process that ended", 154: "the recovery that another Xid needs"},
    ),
    # The catalog names no action for these.
    **_group(
        Cause.GPU_LOST,
        XidAction.UNKNOWN,
        {167: "a fatal timeout on the GPU's PCIe link", 169: "a microcontroller in the GPU halted"},
    ),
    **_group(
        None,
        XidAction.UNKNOWN,
        {
            **dict.fromkeys(range(162, 166), "a notice from the power-smoothing circuit"),
            **dict.fromkeys((166, 170), "an error in confidential-computing mode"),
            168: "an error in write-protected memory",
        },
    ),
    **_group(None, XidAction.RESET_GPU, {156: "part of the GPU was retired"}),
    **_group(None, XidAction.RESTART_MACHINE, {151: "an encryption key could not be rotated"}),
    **_group(None, XidAction.CHECK_MECHANICALS, {54: "the GPU's auxiliary power is not connected"}),
    **_group(None, XidAction.UPDATE_SOFTWARE, {78: "a virtual GPU failed to start"}),
    **_group(None, XidAction.CONTACT_SUPPORT, {142: "a video encoder raised an exception"}),
    **_group(None, XidAction.CHECK_UVM, {159: "an error on the coherent link to the CPU"}),
}

_SXID_TITLES = {
    10003: "an NVSwitch raised an interrupt that its driver does not handle",
    10004: "an NVSwitch is too hot",
    12028: "an NVSwitch refused a privileged access",
    20009: "an NVSwitch link has a high error rate",
    20034: "an NVSwitch link went down",
    22013: "an NVSwitch link controller raised an interrupt",
    24007: "a request through an NVSwitch timed out",
}


def describe_xid(code: int, *, switch: bool = False) -> XidMeaning:
    """The meaning of an Xid or, with `switch`, of an SXid. The line, not the code, says whether an SXid is fatal."""
    if switch:
        title = _SXID_TITLES.get(code, "an NVSwitch error")
        return XidMeaning(title, Cause.NVLINK_ERROR, XidAction.CHECK_NVLINK, only_if_fatal=True)
    return _XIDS.get(code) or XidMeaning("an error of unknown meaning", None, XidAction.UNKNOWN)


def gravest(codes: Iterable[int]) -> int | None:
    """Of Xids that came together, the first of those whose action goes furthest."""
    order = (XidAction.RESTART_MACHINE, XidAction.RESET_GPU, XidAction.CHECK_NVLINK, XidAction.UNKNOWN)
    mildness = {action: place for place, action in enumerate(order)}
    return min(codes, key=lambda code: mildness.get(describe_xid(code).action, len(order)), default=None)
