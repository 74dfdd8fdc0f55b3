"""Writes sysfs trees, laid out with links as the kernel does."""

import os
from ipaddress import IPv6Address, ip_address

PCI_VENDORS = {"mlx5": "0x15b3", "bnxt_re": "0x14e4", "ionic": "0x1dd8", "efa": "0x1d0f"}


def write(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(f"{text}\n")


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


class Tree:
    def __init__(self, root):
        self.root, self.sys, self._functions = root, root / "sys", {}
        (self.sys / "class").mkdir(parents=True)

    def function(self, vendor, kind, model="0x1021"):
        pci = f"0000:{len(list(self.sys.glob('devices/*/*'))) + 16:02x}:00.0"
        folder = self.sys / "devices/pci0000:00" / pci
        write(folder, vendor=vendor, device=model, numa_node=0, uevent=f"PCI_SLOT_NAME={pci}", **{"class": kind})
        link(self.sys / "bus/pci/devices" / pci, folder)
        return folder

    def port(self, name, *addresses, vendor="mlx5", layer=None, rate=400, state="4: ACTIVE", **more):
        """A port with addresses is RoCE. Each address takes two GIDs, v1 and v2, after the link-local pair."""
        number, layer = more.get("number", 1), layer or ("Ethernet" if addresses else "InfiniBand")
        is_new = name not in self._functions
        if is_new:
            self._functions[name] = self.function(PCI_VENDORS[vendor], "0x020000", more.get("model", "0x1021"))
        function = self._functions[name]
        device, netdev = function / "infiniband" / name, more.get("netdev", f"net{function.name[5:7]}p{number}")
        write(device, fw_ver=more.get("firmware", "28.39.1002"))
        if is_new:
            (device / "device").symlink_to(f"../../../{function.name}")
            link(self.sys / "class/infiniband" / name, device)
        if parent := more.get("parent"):
            link(function / "physfn", self._functions[parent])
        write(function / "net" / netdev, dev_port=number - 1)
        port = device / "ports" / str(number)
        write(port, state=state, link_layer=layer, rate=f"{rate} Gb/sec (4X NDR)")
        gids = [ip_address(address) for address in ("fe80::1", *addresses) for _ in range(2)]
        for index, gid in enumerate(gids):
            write(port / "gids", **{str(index): IPv6Address(f"::ffff:{gid}" if gid.version == 4 else gid).exploded})
            write(port / "gid_attrs/types", **{str(index): "RoCE v2" if index % 2 else "IB/RoCE v1"})
            write(port / "gid_attrs/ndevs", **{str(index): more.get("upper", netdev)})
        write(port / "gids", **{str(len(gids)): IPv6Address(0).exploded})
        return port

    def default_routes(self, **metrics):
        rows = [
            f"{name}\t00000000\t010200C0\t0003\t0\t0\t{metric}\t00000000\t0\t0\t0" for name, metric in metrics.items()
        ]
        heading = "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT"
        subnet = "rail0\t0000000A\t00000000\t0001\t0\t0\t0\t00FFFFFF\t0\t0\t0"
        write(self.root / "proc/net", route="\n".join([heading, subnet, *rows]))
        for name in metrics:
            write(self.sys / "class/net" / name, operstate="up")
