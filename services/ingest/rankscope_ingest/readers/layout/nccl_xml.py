"""NCCL's topology XML, dumped (NCCL_TOPO_DUMP_FILE) or written by hand (NCCL_TOPO_FILE)."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from html.parser import HTMLParser

from rankscope_bundle.errors import InputError
from rankscope_ingest.line import Line
from rankscope_ingest.pci import pci_address
from rankscope_ingest.reader import Reader
from rankscope_ingest.readers.gpu_tools.tool import node_of
from rankscope_ingest.readers.layout.cpus import cpus_in_mask
from rankscope_schemas.facts.layout import GpuTopology, Path
from rankscope_schemas.facts.node import GpuId

_GPU_CLASSES = ("0x0302", "0x0300", "0x0380", "0x1200")  # 3D, VGA; AMD's display and accelerator
_NIC_CLASSES = ("0x0207", "0x0200")
_NVSWITCH_CLASS = "0x068000"
_NVSWITCH = "switch"
_DEEPEST_TREE = 16
_MOST_DEVICES, _MOST_NETS = 2048, 16  # the dump of an NVLink domain of 72 GPUs has a few hundred devices
_MOST_GPUS = 64  # of one host
_LONGEST_TAG = 1 << 14
_LONGEST_GAP_LINES = 40  # a comment can be long


@dataclass(eq=False, slots=True)
class _Node:
    """A `cpu` or `pci` element, with what the elements inside it add."""

    line: Line
    attributes: dict[str, str]
    above: tuple["_Node", ...]  # from its CPU down
    index: int | None = None
    probed: bool = False  # it has a `gpu` element, and so its NVLinks are listed
    links: Counter[str | None] = field(default_factory=Counter)
    nets: list[str] = field(default_factory=list)

    @property
    def pci(self) -> str | None:
        return pci_address(self.attributes.get("busid", ""))

    @property
    def gpu(self) -> GpuId:
        return GpuId(self.index, self.pci)

    def is_of_class(self, classes: tuple[str, ...]) -> bool:
        return self.attributes.get("class", "").startswith(classes)

    def nvlinks_to(self, peer: "_Node") -> int:
        return self.links[peer.pci] or min(self.links[_NVSWITCH], peer.links[_NVSWITCH])

    def pci_path_to(self, peer: "_Node") -> Path:
        """One element stands for a whole switch. Host bridges have none, so that PHB cannot be told from NODE."""
        if self.above[0] is not peer.above[0]:
            return "SYS"
        if len(self.above) == 1 or self.above[1:2] != peer.above[1:2]:
            return "NODE"
        return "PIX" if self.above == peer.above else "PXB"


class _Document(HTMLParser):
    """As lenient as NCCL's own parser. It knows no DTD, and so expands no entity that a document defines."""

    def __init__(self, line: Line) -> None:
        super().__init__()
        self.line = line
        self.is_whole = False
        self._open: list[_Node] = []
        self._devices: list[_Node] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        if tag == "cpu":
            self._open = [_Node(self.line, attributes, ())]
        elif tag == "pci" and 0 < len(self._open) < _DEEPEST_TREE:
            if len(self._devices) == _MOST_DEVICES:
                raise InputError(f"the topology has more than {_MOST_DEVICES:,} devices")
            self._open.append(_Node(self.line, attributes, tuple(self._open)))
            self._devices.append(self._open[-1])
        elif self._open:
            _describe(self._open[-1], tag, attributes)

    def handle_endtag(self, tag: str) -> None:
        if tag in ("cpu", "pci"):
            del self._open[-1:]
        self.is_whole |= tag == "system"

    def facts(self) -> Iterator[GpuTopology]:
        # The dump of an NVLink domain holds several hosts, and names none.
        hosts = [node.above[0].attributes.get("host_hash") for node in self._devices]
        devices = [node for node, host in zip(self._devices, hosts, strict=True) if host == hosts[0] and node.pci]
        gpus = [node for node in devices if node.probed or node.is_of_class(_GPU_CLASSES)]
        # The nearest NIC may be in the part that was cut off.
        nics = [node for node in devices if self.is_whole and (node.nets or node.is_of_class(_NIC_CLASSES))]
        gpus, nics = gpus[:_MOST_GPUS], nics[: 4 * _MOST_GPUS]
        for gpu in gpus:
            peers = [peer for peer in gpus if peer is not gpu and peer.probed and gpu.probed]
            cpu = gpu.above[0].attributes
            yield GpuTopology(
                at=gpu.line.place(gpu.attributes["busid"]),
                origin=node_of(gpu.line),
                gpu=gpu.gpu,
                numa_node=_number(cpu.get("numaid", "")),
                cpus=cpus_in_mask(cpu.get("affinity", "")),
                gpus=tuple((peer.gpu, "NV" if gpu.nvlinks_to(peer) else gpu.pci_path_to(peer)) for peer in peers),
                nics=tuple((name, gpu.pci_path_to(nic)) for nic in nics for name in nic.nets or [str(nic.pci)]),
                nvlinks=max(map(gpu.nvlinks_to, peers), default=0) or None,
            )


def _describe(node: _Node, tag: str, attributes: dict[str, str]) -> None:
    if tag == "gpu":
        node.probed, node.index = True, _number(attributes.get("dev", ""))
    elif tag in ("nvlink", "xgmi"):
        to_switch = attributes.get("tclass") == _NVSWITCH_CLASS
        target = _NVSWITCH if to_switch else pci_address(attributes.get("target", ""))
        node.links[target] += _number(attributes.get("count", "")) or 0
    elif tag == "net":
        # Merged ports are named `mlx5_0+mlx5_1`.
        names = attributes.get("name", "").split("+")
        node.nets = list(dict.fromkeys(filter(None, (*node.nets, *names))))[:_MOST_NETS]


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch("[0-9]{1,4}", text) else None


class NcclTopology(Reader):
    format = "nccl-topology"
    triggers = ("<system version=", "<graphs version=")

    def __init__(self) -> None:
        self._document: _Document | None = None
        self._idle_lines = 0

    def read(self, line: Line) -> Iterator[GpuTopology]:
        self.recognised |= "<graphs version=" in line.body  # NCCL's choice of channels, which holds no paths
        start = line.body.find("<system version=")
        if start >= 0:
            yield from self.finish()
            self._document = _Document(line)
        if self._document:
            self._document.line = line
            # The parser raises at a marked section that it does not know, and NCCL writes none.
            self._feed(self._document, line.body[max(start, 0) :].replace("<![", "<? [") + "\n")
            self._idle_lines = 0 if "<" in line.body else self._idle_lines + 1
            if self._document.is_whole or self._idle_lines > _LONGEST_GAP_LINES:
                yield from self.finish()
        self.following = self._document is not None

    def _feed(self, document: _Document, text: str) -> None:
        """The parser holds a tag or a comment that is not closed, and searches it again at each piece."""
        try:
            for start in range(0, len(text), _LONGEST_TAG):
                document.feed(text[start : start + _LONGEST_TAG])
                if len(document.rawdata) > _LONGEST_TAG:
                    raise InputError(f"a tag or a comment of the topology is not closed within {_LONGEST_TAG:,} bytes")
        except InputError:
            self._document = None
            raise

    def finish(self) -> Iterator[GpuTopology]:
        document, self._document = self._document, None
        if document:
            yield from document.facts()
