"""Names come from logs. One that is no name of its kind is treated as unknown, and reaches no command."""

import re
from collections.abc import Iterable

from rankscope_schemas.report import Assessment, Culprit

# gpu-07.cluster.local, mlx5_0:1, 4411_3. No leading dash, which is an option, nor Slurm's commas and brackets.
_NAME = re.compile(r"\w[\w.:+-]{0,252}", re.ASCII)
# To scontrol, NodeName=ALL is the whole cluster. Loopback is whichever machine the command is pasted on.
# Twelve hex digits are a container's name for itself.
_NO_HOST = re.compile(r"all|localhost(\..*)?|127\.[\d.]+|0\.0\.0\.0|[0-9a-f]{12}", re.IGNORECASE)
IP_ADDRESS = re.compile(r"[\d.]+|.*:.*")


def names(candidates: Iterable[object]) -> list[str]:
    texts = (str(candidate) for candidate in candidates if candidate is not None)
    return list(dict.fromkeys(text for text in texts if _NAME.fullmatch(text)))


def is_host_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and not _NO_HOST.fullmatch(name)


def host_names(diagnosis: Assessment, hosts: Iterable[str | None]) -> list[str]:
    """As the scheduler knows them: Slurm's are short, and no scheduler's is an address."""
    found = [host for host in names(hosts) if is_host_name(host)]
    if diagnosis.job.scheduler:
        found = [host for host in found if not IP_ADDRESS.fullmatch(host)]
    if diagnosis.job.scheduler == "slurm":
        found = names(host.split(".")[0] for host in found)
    return [host for host in found if not _NO_HOST.fullmatch(host)]


def machine_of(diagnosis: Assessment, culprit: Culprit) -> str | None:
    """Outside its pod's status, a process's "host" is only the pod's name."""
    return next(iter(host_names(diagnosis, [culprit.host])), None) if culprit.host != culprit.pod else None


def culprit_hosts(diagnosis: Assessment) -> list[str]:
    return names(machine_of(diagnosis, culprit) for culprit in diagnosis.verdict.culprits)
