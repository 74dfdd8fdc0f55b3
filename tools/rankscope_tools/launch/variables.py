"""The variables that a job gets: the user's own, and logging, the flight recorder and torchrun's sizes beneath them."""

import os
import re
from contextlib import suppress
from pathlib import Path

from rankscope_tools.collect.files import recorder_variables
from rankscope_tools.launch.record import Job

# NCCL_ALGO      TORCH_FR_BUFFER_SIZE
_OF_COLLECTIVES = re.compile(r"(?:NCCL|RCCL|TORCH_NCCL|TORCH_FR)_[A-Z0-9_]+")
# NCCL_DEBUG=WARN
_SETS_DEBUG = re.compile(rb"(?m)^NCCL_DEBUG=")


def exported_settings() -> dict[str, str]:
    """They are part of the experiment, so they are recorded, and reach a pod too."""
    return {name: os.environ[name] for name in sorted(filter(_OF_COLLECTIVES.fullmatch, os.environ))}


def job_variables(job: Job, dumps: Path | None = None) -> dict[str, str]:
    """Without `dumps`, `collect` names their place. torchrun reads PET_* for any option that its command lacks."""
    own = users_own(job)
    wanted = recorder_variables(own, dumps or Path())
    wanted = {name: value for name, value in wanted.items() if dumps or not name.endswith("_FILE")}
    if job.on == "kubernetes" or not _configures_debug():
        wanted["NCCL_DEBUG"] = "INFO"
    wanted["PYTHONUNBUFFERED"] = "1"  # or a rank that is killed takes its last lines with it
    sizes = {"PET_NNODES": str(job.nodes)} if job.nodes > 1 else {}
    if procs := job.procs_per_node or job.gpus_per_node:
        sizes["PET_NPROC_PER_NODE"] = str(procs)
    return {name: value for name, value in wanted.items() if name not in own} | sizes | job.variables


def rendezvous(job: Job, host: str, port: str) -> dict[str, str]:
    """The endpoint serves a command that chooses --rdzv-backend=c10d, and would outrank its own --master-addr."""
    wanted = {"PET_MASTER_ADDR": host, "PET_MASTER_PORT": port}
    if any("c10d" in word for word in job.command):
        wanted["PET_RDZV_ENDPOINT"] = f"{host}:{port}"
    # For a script that passes these to torchrun itself.
    wanted |= {"MASTER_ADDR": host, "MASTER_PORT": port}
    own = users_own(job)
    return {name: value for name, value in wanted.items() if name not in own} if job.nodes > 1 else {}


def users_own(job: Job) -> dict[str, str]:
    return job.variables if job.on == "kubernetes" else {**os.environ, **job.variables}


def _configures_debug() -> bool:
    """A variable would outrank NCCL's own files."""
    for path in (os.environ.get("NCCL_CONF_FILE", "~/.nccl.conf"), "/etc/nccl.conf"):
        with suppress(OSError, RuntimeError):
            if _SETS_DEBUG.search(Path(path).expanduser().read_bytes()):
                return True
    return False
