"""The variables that point each library at the chosen ports. Each library has its own syntax."""

from rankscope_tools.rdma.fabric import Fabric
from rankscope_tools.rdma.host import Bootstrap, Gpus


def recommend_variables(fabric: Fabric, bootstrap: Bootstrap, gpus: Gpus | None) -> dict[str, str]:
    """RCCL reads NCCL's. Where the GPUs are unknown both SHMEMs are served, as each ignores the other's."""
    variables = (_efa() if fabric.chosen[0].vendor == "efa" else _verbs(fabric)) | _sockets(bootstrap)
    unwanted = {"nvidia": ("ROCSHMEM_",), "amd": ("NVSHMEM_",), None: ()}[gpus]
    return {name: value for name, value in sorted(variables.items()) if not name.startswith(unwanted)}


def _verbs(fabric: Fabric) -> dict[str, str]:
    ports = ",".join(port.label for port in fabric.chosen)
    variables = {
        "NCCL_IB_HCA": f"={ports}",  # without the =, mlx5_1 would match mlx5_10 too
        "UCX_NET_DEVICES": ports,
        # Some versions heed it only with NVSHMEM_ENABLE_NIC_PE_MAPPING, which gives up choosing the nearest NIC.
        "NVSHMEM_HCA_LIST": ports,
        "ROCSHMEM_HCA_LIST": ",".join(dict.fromkeys(port.name for port in fabric.chosen)),
    }
    if fabric.gid_index is not None:
        names = ("NCCL_IB_GID_INDEX", "UCX_IB_GID_INDEX", "NVSHMEM_IB_GID_INDEX")
        variables |= dict.fromkeys(names, str(fabric.gid_index))
    if fabric.ipv6:
        variables |= dict.fromkeys(("NCCL_IB_ADDR_FAMILY", "NVSHMEM_IB_ADDR_FAMILY"), "AF_INET6")
    return variables


def _efa() -> dict[str, str]:
    """EFA is reached through libfabric, so NCCL_IB_HCA does not apply. aws-ofi-nccl 1.7 and later needs no more."""
    return {"FI_PROVIDER": "efa", "NVSHMEM_REMOTE_TRANSPORT": "libfabric", "NVSHMEM_LIBFABRIC_PROVIDER": "efa"}


def _sockets(bootstrap: Bootstrap) -> dict[str, str]:
    if not (name := bootstrap.interface):
        return {}
    variables = {
        "NCCL_SOCKET_IFNAME": f"={name}",
        "GLOO_SOCKET_IFNAME": name,
        "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME": f"={name}",
        "ROCSHMEM_BOOTSTRAP_SOCKET_IFNAME": name,
    }
    if bootstrap.ipv6:
        variables |= dict.fromkeys(("NCCL_SOCKET_FAMILY", "NVSHMEM_BOOTSTRAP_UID_SOCK_FAMILY"), "AF_INET6")
    return variables
