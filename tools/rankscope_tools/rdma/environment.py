"""`rdma env`: a host's RDMA ports, and how a job should be set up to use them."""

from pathlib import Path

from rankscope_tools.rdma.cautions import cautions
from rankscope_tools.rdma.containers import docker_line, find_libraries, gpu_options_note
from rankscope_tools.rdma.fabric import choose_fabric
from rankscope_tools.rdma.host import find_bootstrap, find_gpus
from rankscope_tools.rdma.model import Environment
from rankscope_tools.rdma.sysfs import attribute, entries, read_ports
from rankscope_tools.rdma.variables import recommend_variables


def describe_environment(sysfs: Path) -> Environment:
    fabric = choose_fabric(read_ports(sysfs))
    if not fabric.ports:
        return Environment(devices=[], env={}, docker="", warnings=[_why_no_devices(sysfs)], notes=[])
    bootstrap, gpus = find_bootstrap(sysfs), find_gpus(sysfs)
    warnings = cautions(fabric, bootstrap.interface)
    if not fabric.chosen:
        return Environment(devices=fabric.ports, env={}, docker="", warnings=warnings, notes=[])

    variables = recommend_variables(fabric, bootstrap, gpus)
    libraries = find_libraries(fabric.chosen[0].vendor, sysfs)
    no_interface = (
        f"NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME are not set: {bootstrap.why_none}. "
        "Set them to the interface by which the nodes reach each other."
    )
    notes = [None if bootstrap.interface else no_interface, None if gpus else gpu_options_note(), libraries.note]
    return Environment(
        devices=fabric.ports,
        env=variables,
        docker=docker_line(variables, libraries, gpus),
        warnings=[*warnings, *filter(None, [libraries.warning])],
        notes=list(filter(None, notes)),
    )


def _why_no_devices(sysfs: Path) -> str:
    if not entries(sysfs):
        return f"{sysfs} is empty. If the host has RDMA devices, this is not a copy of its /sys."
    functions = entries(sysfs / "bus/pci/devices")
    if any((attribute(function / "class") or "").startswith(("0x0207", "0x0c06")) for function in functions):
        return "An InfiniBand adapter is on the PCI bus, but gives no RDMA device: its driver (mlx5_ib) is not loaded."
    return f"{sysfs} lists no RDMA device. Between nodes, NCCL will use TCP sockets."
