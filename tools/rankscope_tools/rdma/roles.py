"""Which end of a pair this process is, from the variables of torchrun or Slurm."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from rankscope_bundle.hostlists import expand_hosts
from rankscope_tools.errors import ToolError


@dataclass(frozen=True)
class Role:
    end: Literal["server", "client", "idle"]
    server: str


def find_role(variables: Mapping[str, str], server: str | None = None) -> Role:
    """The first task of each node takes part. torchrun comes first, since it is often started by srun."""

    def number(*names: str, default: int | None = None) -> int:
        name = next((name for name in names if variables.get(name)), None)
        if name is None and default is not None:
            return default
        if name is None or not variables[name].isdecimal():
            raise ToolError(f"{name} is not a number" if name else f"{names[0]} is not set")
        return int(variables[name])

    if variables.get("RANK") and variables.get("WORLD_SIZE"):
        per_node = number("LOCAL_WORLD_SIZE", default=1) or 1
        node = number("GROUP_RANK", default=number("RANK") // per_node)
        nodes = number("GROUP_WORLD_SIZE", default=number("WORLD_SIZE") // per_node)
        task, first = number("LOCAL_RANK", default=0), variables.get("MASTER_ADDR")
    elif variables.get("SLURM_PROCID"):
        hosts = expand_hosts(variables.get("SLURM_STEP_NODELIST") or variables.get("SLURM_JOB_NODELIST", ""))
        node, nodes = number("SLURM_NODEID", "SLURM_PROCID"), number("SLURM_STEP_NUM_NODES", default=len(hosts))
        task, first = number("SLURM_LOCALID", default=0), next(iter(hosts), None)
    else:
        raise ToolError("pair takes its role from srun or torchrun, and neither started it; use server and client")
    if nodes != 2 or node > 1:
        raise ToolError(f"pair needs exactly 2 nodes, and was started on {nodes}")
    if not (server := server or first):
        raise ToolError("the launcher does not name the first node; give --server")
    return Role("idle" if task else "client" if node else "server", server)
