"""Reads RDMA ports from /sys, or from a copy of it in which any link or file may be missing."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path
from typing import NamedTuple

from rankscope_bundle.errors import os_reason
from rankscope_tools.errors import ToolError
from rankscope_tools.rdma.model import Port

_PCI_VENDORS = {"0x15b3": "mlx5", "0x14e4": "bnxt_re", "0x1dd8": "ionic", "0x1d0f": "efa"}
_DRIVER_PREFIXES = {"mlx4": "mlx4", "mlx5": "mlx5", "bnxt": "bnxt_re", "ionic": "ionic", "efa": "efa"}
# ../../devices/pci0000:17/0000:17:01.0/0000:18:00.0/infiniband/mlx5_0
_PCI = re.compile(r"[0-9a-f]{4,5}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
# 2.5 Gb/sec (1X SDR)
_RATE = re.compile(r"(\d{1,6}(?:\.\d+)?) Gb/sec")
# 0-55,112-167
_CPUS = re.compile(r"(\d{1,4})(?:-(\d{1,4}))?")
_ATTRIBUTE_BYTES = 4096  # one page, as the kernel allows


class _Gid(NamedTuple):
    slot: int
    address: IPv4Address | IPv6Address
    kind: str | None


def read_ports(sysfs: Path) -> list[Port]:
    try:
        folder = _class_folder(sysfs)
        devices = sorted(folder.iterdir(), key=_natural) if folder else []
    except OSError as error:
        raise ToolError(f"cannot read {error.filename or sysfs}: {os_reason(error)}") from None
    return [port for device in devices if not device.name.startswith(".") for port in _ports_of(device, sysfs)]


def attribute(file: Path, most_bytes: int = _ATTRIBUTE_BYTES) -> str | None:
    """None where it cannot be read, which is normal: an empty GID's attributes give EINVAL."""
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as opened:
                return opened.read(most_bytes).decode(errors="replace").strip("\0 \t\r\n") or None
    return None


def entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir(), key=_natural)
    except OSError:
        return []


def _class_folder(sysfs: Path) -> Path | None:
    """Copies often begin lower down, at /sys/class or /sys/class/infiniband."""
    inside = list(sysfs.iterdir())
    for folder in (sysfs / "class/infiniband", sysfs / "infiniband"):
        if os.path.lexists(folder):
            return folder
    if any(entries(entry / "ports") for entry in inside):
        return sysfs
    # Copying /sys/class/infiniband from a host that has none leaves an empty folder.
    if inside and not (sysfs / "class").is_dir():
        hint = f"; try {sysfs / 'sys'}" if (sysfs / "sys/class").is_dir() else ""
        raise ToolError(f"{sysfs} does not stand for /sys: it has no class/ or infiniband/ folder{hint}")
    return None


def _ports_of(device: Path, sysfs: Path) -> Iterator[Port]:
    function = device / "device"
    numa_node = attribute(function / "numa_node") or ""
    spans = _CPUS.findall(attribute(function / "local_cpulist") or "")
    for number in _numbers(device / "ports") or [1]:
        folder = device / "ports" / str(number)
        layer = attribute(folder / "link_layer")
        vendor = _vendor(device)
        gids = list(_gids(folder)) if layer == "Ethernet" else []
        routable = [gid for gid in gids if gid.address.version == 4 or not gid.address.is_link_local]
        usable = sorted((gid for gid in routable if gid.kind == "RoCE v2"), key=lambda gid: gid.address.is_link_local)
        ipv4, ipv6 = (next((gid for gid in usable if gid.address.version == version), None) for version in (4, 6))
        # The GID knows of a VLAN or a bond on top of the port's own interface.
        named = (attribute(folder / f"gid_attrs/ndevs/{gid.slot}") for gid in filter(None, [ipv4, ipv6, *gids]))
        rate = _RATE.match(attribute(folder / "rate") or "")
        yield Port(
            name=_name(device),
            port=number,
            pci=_pci(function) or _pci(device),
            netdev=next(filter(None, named), None) or _netdev(function, number, sysfs),
            numa_node=int(numa_node) if numa_node.isdecimal() else None,
            vendor=vendor,
            model=attribute(device / "hca_type") or attribute(function / "device"),
            firmware=attribute(device / "fw_ver"),
            link_layer=layer,
            state=(attribute(folder / "state") or "").rpartition(":")[2].strip().upper() or None,  # 4: ACTIVE
            rate_gbits_s=(float(rate[1]) or None) if rate else None,
            gid_index=ipv4.slot if ipv4 else None,
            address=IPv4Address(ipv4.address) if ipv4 else None,
            ipv6_gid_index=ipv6.slot if ipv6 else None,
            ipv6_address=IPv6Address(ipv6.address) if ipv6 else None,
            gids_known=bool(gids) and all(gid.kind for gid in routable),
            is_virtual=os.path.lexists(function / "physfn"),
            parent_pci=_pci(function / "physfn"),
            near_cpus=frozenset(cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1)),
        )


def _gids(port: Path) -> Iterator[_Gid]:
    for slot in _numbers(port / "gids"):
        with suppress(ValueError):
            gid = IPv6Address(attribute(port / f"gids/{slot}") or "")
            if int(gid) not in (0, 0xFE80 << 112):  # the two ways to write an empty entry
                yield _Gid(slot, gid.ipv4_mapped or gid, attribute(port / f"gid_attrs/types/{slot}"))


def _vendor(device: Path) -> str | None:
    """The name comes last, since udev gives names such as rocep68s0."""
    function = device / "device"
    driver = _uevent(function, "DRIVER") or _target(function / "driver").rpartition("/")[2]
    by_driver, by_name = (
        next((vendor for prefix, vendor in _DRIVER_PREFIXES.items() if text.startswith(prefix)), None)
        for text in (driver, device.name)
    )
    by_pci = _PCI_VENDORS.get((attribute(function / "vendor") or "").lower())
    if (by_pci, by_name) == ("mlx5", "mlx4"):  # one PCI vendor, two drivers
        by_pci = "mlx4"
    return by_driver or by_pci or by_name or driver or None


def _netdev(function: Path, number: int, sysfs: Path) -> str | None:
    """Of a port's interfaces the shortest name is its own; others are partitions (ib0.8001) or representors."""
    own = [net for net in entries(function / "net") if attribute(net / "dev_port") in (None, str(number - 1))]
    if not own:
        return None
    net = min(own, key=lambda net: len(net.name))
    master = _target(net / "master") or _target(sysfs / "class/net" / net.name / "master")
    return master.rpartition("/")[2] or _name(net)


def _pci(link: Path) -> str | None:
    found = _PCI.findall(_uevent(link, "PCI_SLOT_NAME") or _target(link))
    return str(found[-1]) if found else None


def _target(link: Path) -> str:
    """Where a link points, even if it dangles, or was copied as a file that holds the path."""
    try:
        return os.fsencode(link.readlink()).decode(errors="replace")
    except OSError:
        return attribute(link) or ""


def _uevent(folder: Path, key: str) -> str | None:
    lines = (attribute(folder / "uevent") or "").splitlines()
    return next((line.partition("=")[2] for line in lines if line.startswith(f"{key}=")), None)


def _name(path: Path) -> str:
    return os.fsencode(path.name).decode(errors="replace")


def _numbers(folder: Path) -> list[int]:
    return [int(entry.name) for entry in entries(folder) if entry.name.isdecimal()]


def _natural(path: Path) -> str:
    """mlx5_2 before mlx5_10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(8), path.name)
