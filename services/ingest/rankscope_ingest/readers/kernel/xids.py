"""The NVIDIA driver's numbered error reports, and the line in which it names a GPU."""

import re

from rankscope_ingest.line import Line
from rankscope_ingest.pci import pci_address
from rankscope_ingest.readers.kernel.heads import is_kernel_line, origin_of
from rankscope_ingest.readers.kernel.messages import PCI
from rankscope_schemas.facts.node import GpuId, GpuSeen, Xid

# NVRM: Xid (PCI:0000:4c:00): 48, pid=7712, name=python, An uncorrectable double bit error (DBE) has been detected
# NVRM: Xid (0000:4c:00): 31, Ch 00000010      NVRM: Xid (PCI:0000:4c:00 GPU-I:05): 94, pid='<unknown>', name=<unknown>,
# nvidia-nvswitch2: SXid (PCI:0000:c5:00.0): 24007, Fatal, Link 30 sourcetrack timeout error
_XID = re.compile(
    rf"(?:nvidia-nvswitch\d{{1,3}}: )?\b(?P<switch>S)?Xid \((?:PCI:)?(?P<pci>{PCI})[^)]{{0,40}}\): (?P<code>\d{{1,5}})\b,? ?"
    r"(?:pid='?(?:(?P<pid>\d{1,9})|<unknown>)'?, ?)?(?:name=(?:<unknown>|(?P<process>[^,]{1,32})), ?)?"
)
# nvidia-nvswitch2: SXid (PCI:0000:c5:00.0): 24007, Severity 1 Engine instance 30 Sub-engine instance 00
_SWITCH_DETAILS = ("Severity ", "Data {")
# 149, NETIR_LINK_EVT Fatal XC0 i0 Link 04      12028, Non-fatal, Link 32      74, NVLink: fatal error detected on link 2
_FATAL = re.compile(r"\b(non-?)?fatal\b", re.IGNORECASE)
# 45, pid=7712, name=python, Ch 00000009 caused by previous Xid 149
_CAUSED_BY = re.compile(r"caused by previous Xid (\d{1,5})")
# 119, Timeout after 6s of waiting for RPC response from GPU2 GSP!
_INDEX = re.compile(r"GPU(?<!\wGPU)(\d{1,2}) ")
_Details = tuple[bool | None, int | None, int | None]  # whether it is fatal, the Xid that caused it, the GPU's index
# Another line that is glued to it may bring a time, a host or a rank.
_ANOTHER_HEAD = re.compile(r"\[|:(?:\d|(?<=kernel:)|(?<=networkd:)|(?<=earlyoom:))")
# NVRM: GPU at PCI:0000:4c:00: GPU-0b7e11c2-5d0a-4f3e-9a61-7c2d8e4f5a10
_NAMED = re.compile(rf"NVRM: GPU at (?:PCI:)?({PCI}): (GPU-[0-9a-f-]{{36}})")
#   Ready   Unknown   Sat, 28 Mar 2026 16:05:58 +0000   Sat, 28 Mar 2026 16:06:41 +0000   NodeStatusUnknown   Kubelet stopped
_DATE = r"\w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d [+-]\d{4}"
CONDITION_ROW = re.compile(
    rf"\s*+(?P<type>\S++)\s++(?P<status>True|False|Unknown)\s++{_DATE}\s++(?P<since>{_DATE})\s++\S++\s++"
)
_NODE_KIND, _HEARTBEAT = 'kind"?: ?"?Node', "lastHeartbeatTime"
_LONGEST_CONDITION = 12  # lines; YAML wraps a message


class NodeConditions:
    """Knows an Xid that a Kubernetes node's condition quotes. The Kubernetes readers state it, with its host and time."""

    triggers = (_NODE_KIND, _HEARTBEAT)

    def __init__(self) -> None:
        self.has_nodes = False
        self._last_line = -1

    def follow(self, line: Line) -> None:
        self.has_nodes |= _NODE_KIND in line.hits
        if self.has_nodes and _HEARTBEAT in line.hits:
            self._last_line = line.number + _LONGEST_CONDITION

    def quotes_xid(self, line: Line) -> bool:
        if CONDITION_ROW.match(line.body):
            return True
        if line.number > self._last_line or (is_kernel_line(line) and not line.body.startswith(("  ", "{"))):
            return False
        # In compact JSON the condition may have ended earlier in the line.
        return "}" not in line.text.partition("Xid (")[0].rpartition(_HEARTBEAT)[2]


def read_xid(line: Line) -> Xid | None:
    if not (found := _XID.search(line.text)):
        return None
    rest = line.text[found.end() :]
    if found["switch"] and rest.startswith(_SWITCH_DETAILS):
        return None
    fatal, caused_by, index = _details(rest)
    return Xid(
        at=line.place(found[0]),
        origin=origin_of(line, found.start()),
        code=int(found["code"]),
        gpu=GpuId(index=index, pci=pci_address(found["pci"])),
        switch=bool(found["switch"]),
        fatal=fatal,
        caused_by=caused_by,
        pid=int(found["pid"] or 0) or None,
        process=found["process"],
    )


def gist(text: str) -> tuple[str, _Details] | None:
    """An Xid line up to its description, and what counts of that. In a storm each line names another unit or address."""
    found = _XID.match(text, text.find("Xid ("))
    if not found or _ANOTHER_HEAD.search(text, found.end()):
        return None
    return text[: found.end()], _details(text[found.end() :])


def _details(description: str) -> _Details:
    fatal = _FATAL.search(description) if "fatal" in description.lower() else None
    caused_by, index = _CAUSED_BY.search(description), _INDEX.search(description)
    return not fatal[1] if fatal else None, int(caused_by[1]) if caused_by else None, int(index[1]) if index else None


def read_gpu_name(line: Line) -> GpuSeen | None:
    if not (found := _NAMED.search(line.text)):
        return None
    gpu = GpuId(pci=pci_address(found[1]), uuid=found[2])
    return GpuSeen(at=line.place(found[0]), origin=origin_of(line, found.start()), gpu=gpu)
