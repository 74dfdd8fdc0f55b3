"""NCCL and RCCL debug output, and the header of nccl-tests: who runs where, and over which network."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import ClassVar

from rankscope_ingest.line import Line
from rankscope_ingest.pci import nccl_bus_id, pci_address
from rankscope_ingest.readers.patterns import PatternReader, number, on
from rankscope_ingest.readers.ports.values import gid_address, link_layer
from rankscope_schemas.facts.base import Origin
from rankscope_schemas.facts.job import Member, Process, Ring, Setting, Transport
from rankscope_schemas.facts.network import LinkLayer

_JOINS = r"- Init (?:START|COMPLETE)"
_NIC = re.compile(r"\[\d+\] ?([a-z][\w.-]*):")
_LINK_LAYER = re.compile(r":\d+/(IB|RoCE)\b")
_GID = r" GID \d+ \(([0-9A-F]{1,16})/([0-9A-F]{1,16})\)"
_ADDRESS = re.compile(r":(\d+\.\d+\.\d+\.\d+)<0>")


def _host_of(line: Line) -> Origin:
    """For what is the same on every process of a host, so that it folds into one fact."""
    return _host(line.origin.host, line.origin.label, line.origin.pod)


@lru_cache(maxsize=256)
def _host(host: str | None, label: str | None, pod: str | None) -> Origin:
    return Origin(host=host, label=label, pod=pod)


@lru_cache(maxsize=256)
def _devices(listed: str) -> tuple[tuple[str, ...], tuple[LinkLayer, ...]]:
    layers = {layer for name in _LINK_LAYER.findall(listed) if (layer := link_layer(name))}
    return tuple(_NIC.findall(listed)), tuple(sorted(layers))


def _gid_in_use(line: Line, halves: re.Match[str]) -> Iterator[Transport]:
    """NCCL prints each half of a GID as a little-endian number."""
    gid = gid_address(b"".join(int(half, 16).to_bytes(8, "little") for half in halves.groups()))
    yield Transport(at=line.place(halves[0]), origin=_host_of(line), network="IB", gid=gid)


class NcclReader(PatternReader):
    format = "nccl"
    printed_twice: ClassVar = {_JOINS: b"- Init "}

    # gpu4:71:93 [3] NCCL INFO ncclCommInitRankConfig comm 0x55d0 rank 11 nranks 16 cudaDev 3 nvmlDev 3 busId 61000 commId 0x6c1f - Init START
    @on(
        _JOINS,
        r"rank (\d{1,7}) nranks (\d{1,7}) cudaDev (\d{1,4})(?: nvmlDev (\d+))?(?: busId ([0-9a-f]+))?(?: commId (0x[0-9a-f]+))?",
    )
    def member(self, line: Line, found: re.Match[str]) -> Iterator[Member]:
        rank, size, device, gpu, bus, communicator = found.groups()
        yield Member(
            at=line.place(found[0]),
            origin=line.origin,
            rank=int(rank),
            size=int(size),
            communicator=communicator,
            device=int(device),
            gpu=number(gpu),
            pci=bus and nccl_bus_id(bus),
        )

    # #  Rank  3 Group  0 Pid 2228 on     gpu4 device  3 [0000:4e:00] NVIDIA H100 80GB HBM3
    @on(
        r"Rank +\d+ (?:Group +\d+ )?Pid ", r"Rank +(\d+) (?:Group +\d+ )?Pid +(\d+) on +(\S+) device +\d+ \[([\w:.]+)\]"
    )
    def test_process(self, line: Line, found: re.Match[str]) -> Iterator[Process]:
        # Rank 0 prints this for all, so the line's own prefixes do not apply. `[0x4e]` lacks the PCI domain.
        origin = replace(line.origin, rank=int(found[1]), pid=int(found[2]), host=found[3], task=None, label=None)
        yield Process(at=line.place(), origin=origin, pci=pci_address(found[4]))

    # gpu4:71:93 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/RoCE [RO]; OOB eth0:10.0.0.4<0>
    @on(r"NET/(?:IB|Socket) : Using", r"NET/(IB|Socket) : Using ([^;]*)")
    def devices(self, line: Line, found: re.Match[str]) -> Iterator[Transport | Process]:
        at, origin, (nics, layers) = line.place(), _host_of(line), _devices(found[2])
        # A short list may be this rank's own.
        whose = line.origin if found[1] == "IB" and len(nics) <= 2 else origin
        yield Transport(at=at, origin=whose, network=found[1], nics=nics, link_layers=layers)
        for address in _ADDRESS.findall(line.body):
            yield Process(at=at, origin=origin, address=address)

    # gpu4:71:93 [0] NCCL INFO NET/IB: Dev 0 Port 1 qpn 266 mtu 3 GID 0 (80FE/40510FEFFA1420E)
    @on(r" GID \d+ \(80FE/", _GID, sampled=True)
    def link_local_gid(self, line: Line, found: re.Match[str]) -> Iterator[Transport]:
        return _gid_in_use(line, found)

    # gpu4:71:93 [0] NCCL INFO NET/IB: Dev 0 Port 1 qpn 266 mtu 3 GID 3 (0/400020AFFFF0000)
    @on(r" GID \d+ \(0/", _GID, sampled=True)
    def ipv4_gid(self, line: Line, found: re.Match[str]) -> Iterator[Transport]:
        return _gid_in_use(line, found)

    # ... ibv_modify_qp failed with 110 Connection timed out, on dev mlx5_0:1, curr state INIT, next state RTR, local GID index 0, local GID fe80::1, remote GID fe80::2
    @on(r", local GID index ", r"local GID ([0-9a-f:.]{2,45}),")
    def gid_refused(self, line: Line, found: re.Match[str]) -> Iterator[Transport]:
        yield Transport(at=line.place(found[0]), origin=_host_of(line), network="IB", gid=gid_address(found[1]))

    # gpu4:71:93 [0] NCCL INFO Using network Socket
    @on(r"NCCL INFO Using network Socket")
    def sockets_chosen(self, line: Line, found: re.Match[str]) -> Iterator[Transport]:
        yield Transport(at=line.place(), origin=line.origin, network="Socket")

    # gpu4:71:93 [0] NCCL INFO Channel 00/0 : 7[7] -> 8[0] [receive] via NET/Socket/0
    @on(r"via NET/Socket/", sampled=True)
    def sockets_used(self, line: Line, found: re.Match[str]) -> Iterator[Transport]:
        yield Transport(at=line.place(found[0]), origin=line.origin, network="Socket", in_use=True)

    # gpu4:71:93 [0] NCCL INFO Channel 00/0 : 7[7] -> 8[0] [receive] via NET/AWS Libfabric/0/GDRDMA
    @on(r"/GDRDMA", r"via NET/([\w ]+)/\d+(?:\(\d+\))?/GDRDMA", sampled=True)
    def gpudirect_used(self, line: Line, found: re.Match[str]) -> Iterator[Transport]:
        yield Transport(at=line.place(found[0]), origin=line.origin, network=found[1], in_use=True, gpudirect=True)

    # gpu4:71:93 [0] NCCL INFO Channel 00/0 : 7[7] -> 8[0] [send] via NET/IB/0
    @on(
        r"via NET/[A-RT-Z][\w ]*/\d+(?:\(\d+\))?(?:/Shared)?(?:$|\\n| comm)",
        r"via NET/([\w ]+)/\d+(?:\(\d+\))?(?:/Shared)?(?:$| comm)",
        sampled=True,
    )
    def host_memory_used(self, line: Line, found: re.Match[str]) -> Iterator[Transport]:
        yield Transport(at=line.place(found[0]), origin=line.origin, network=found[1], in_use=True, gpudirect=False)

    # gpu4:71:93 [0] NCCL INFO Channel 00/08 :    0   7   6   5   4   3   2   1   8  15  14  13  12  11  10   9
    @on(r"INFO Channel 00/\d\d+ : +0+ +\d", r"Channel 00/\d+ :((?: +\d{1,7}(?![\w.\[])){2,64})")
    def ring(self, line: Line, found: re.Match[str]) -> Iterator[Ring]:
        yield Ring(at=line.place(found[0]), origin=line.origin, ranks=tuple(map(int, found[1].split())))

    # gpu4:71:93 [0] NCCL INFO comm 0x55d0 rank 0 nRanks 16 nNodes 2 localRanks 8 localRank 0 MNNVL 0
    @on(r" nNodes (?:[2-9]|1\d)", r"nRanks \d+ nNodes (\d+)", sampled=True)
    def node_count(self, line: Line, found: re.Match[str]) -> Iterator[Setting]:
        yield Setting(at=line.place(), group="job", name="nodes", value=found[1])

    # NCCL version 2.27.7+cuda12.8      RCCL version : 2.22.3-HEAD:7d8d67c
    @on(r"[NR]CCL version[ :]+\d", r"([NR]CCL) version[ :]+(\d+\.\d+\.\d+)(?:\+(cuda|hip)(\d+\.\d+))?", sampled=True)
    def version(self, line: Line, found: re.Match[str]) -> Iterator[Setting]:
        yield Setting(at=line.place(), group="version", name=found[1].lower(), value=found[2])
        if found[3]:
            yield Setting(at=line.place(), group="version", name=found[3], value=found[4])

    # gpu4:71:93 [0] NCCL INFO NCCL_IB_DISABLE set by environment to 1.
    # gpu4:71:93 [0] NCCL INFO NCCL_IB_HCA set to mlx5_0,mlx5_1
    @on(r" set by environment to |INFO NCCL_\w+ set to ", r"([NR]CCL_\w+) set (?:by environment )?to (\S*[^\s.])")
    def variable(self, line: Line, found: re.Match[str]) -> Iterator[Setting]:
        yield Setting(at=line.place(), group="variable", name=found[1], value=found[2][:200])

    @on(r" NCCL (?:INFO|WARN) ", sampled=True)
    def any_line(self, line: Line, found: re.Match[str]) -> Iterator[Process]:
        if line.origin.host:
            yield Process(at=line.place(), origin=line.origin)
