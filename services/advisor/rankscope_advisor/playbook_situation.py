"""What a step may know of a run: the conditions for its `when`, and the values for its `{{names}}`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from rankscope_advisor.playbook_templates import Values
from rankscope_catalog import blamed
from rankscope_catalog.names import culprit_hosts, host_names, names
from rankscope_catalog.xids import XidAction, describe_xid
from rankscope_report.words import describe_device, listing
from rankscope_schemas.report import Assessment, Confidence, Culprit, EarlierFailure

CONDITIONS = frozenset(
    {"slurm", "kubernetes", "ssh", "nvidia", "amd", "simulated", "slow", "sure", "probe", "widespread", "contained"}
    | {"sockets", "same_gpu", "same_nic"}
    | {f"xid_{action}" for action in XidAction}
)
FREE_TEXT_VALUES = frozenset({"file", "checkpoint"})
VALUES = FREE_TEXT_VALUES | {
    *("cause", "job_id", "namespace", "in_namespace", "pod", "pods", "lines", "xid", "loader_factor"),
    *("host", "other_host", "hosts", "host_list", "where", "bad_hosts", "bad_host_list", "bad_where"),
    *("repeat_host", "repeat_hosts", "repeat_host_list", "repeat_where", "earlier_runs"),
}
DEVICE_VALUES = frozenset({"rank", "gpu", "gpu_id", "pci", "nic"})

_LINES_BEFORE, _LINES_AFTER = 40, 5  # a traceback stands above the line that names its error
# 0000:4c:00, with or without its function
_PCI = re.compile(r"([0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2})(?:\.[0-7])?", re.IGNORECASE)
_PACKED = re.compile(r"\.(t?gz|bz2|xz|zst|zip|tar)(/|$)")


@dataclass(frozen=True)
class Situation:
    diagnosis: Assessment
    scheduler: str
    conditions: frozenset[str]
    values: Values

    def holds(self, condition: str) -> bool:
        name = condition.removeprefix("not ")
        return (name in self.conditions or name in self.values) == (name == condition)


def situation(diagnosis: Assessment, earlier: Sequence[EarlierFailure] = ()) -> Situation:
    job, verdict, xid = diagnosis.job, diagnosis.verdict, blamed.gravest_xid(diagnosis)
    scheduler = job.scheduler or "ssh"
    again = [device for failure in earlier for device in failure.devices]
    conditions = {
        scheduler: True,
        job.gpu_vendor or "nvidia": True,
        "simulated": job.simulated,
        "slow": job.slow,
        "sure": verdict.confidence is not Confidence.LOW,
        "probe": blamed.by_probe(diagnosis),
        "widespread": blamed.blames_most_hosts(diagnosis),
        "sockets": (job.transport or "Socket").startswith("Socket"),
        "contained": blamed.is_contained(diagnosis),
        f"xid_{describe_xid(xid or 0).action}": xid is not None,
        "same_gpu": any(device.gpu is not None or not device.nic for device in again),
        "same_nic": any(device.nic for device in again),
    }
    namespace = _first(names([job.namespace]))
    known = _names(diagnosis) | _places(diagnosis) | _repeats(earlier)
    values = {name: value for name, value in known.items() if value}
    values |= {"in_namespace": ["-n", namespace] if namespace else []}
    return Situation(diagnosis, scheduler, frozenset(name for name, holds in conditions.items() if holds), values)


def device_values(culprit: Culprit) -> dict[str, str]:
    pci = found[1] if (found := _PCI.fullmatch(culprit.pci or "")) else ""
    gpu = _first(names([culprit.gpu]))
    # Indexes shift when a GPU is lost, and addresses do not.
    gpu_id = f"{pci}.0" if pci and (gpu or not culprit.nic) else gpu
    values = {"gpu": gpu, "pci": pci, "gpu_id": gpu_id, "nic": _first(names([culprit.nic])).partition(":")[0]}
    values["rank"] = _first(names([culprit.rank]))
    return {name: value for name, value in values.items() if value}


def _names(diagnosis: Assessment) -> dict[str, str | list[str]]:
    job, culprits = diagnosis.job, diagnosis.verdict.culprits
    hosts, bad, pods = culprit_hosts(diagnosis), blamed.bad_hosts(diagnosis), names(c.pod for c in culprits)
    ends = names([*hosts, *host_names(diagnosis, job.hosts)])
    peers = [host for host in ends[1:] if host not in bad] or ends[1:]
    anywhere = listing(ends) if ends else "the job's hosts"
    step_s, wait_s = diagnosis.metrics.step_time_s or 0, diagnosis.metrics.data_loader_s or 0
    return {
        "cause": diagnosis.verdict.cause.value,
        "job_id": _first(names([job.job_id])),
        "namespace": _first(names([job.namespace])),
        "pod": _first(pods),
        "pods": pods,
        "xid": _first(names([blamed.gravest_xid(diagnosis)])),
        "host": _first(ends),
        "other_host": _first(peers),
        "hosts": hosts,
        "host_list": ",".join(hosts),
        "where": listing(hosts) if hosts else f"the node of {listing(pods)}" if pods else anywhere,
        "bad_hosts": bad,
        "bad_host_list": ",".join(bad),
        "bad_where": listing(bad) if bad else "",
        # A starved step lasts as long as a batch takes to load, and must come down to the rest of the step.
        "loader_factor": str(ceil(step_s / (step_s - wait_s))) if 0 < wait_s < step_s else "2 or more",
    }


def _repeats(earlier: Sequence[EarlierFailure]) -> dict[str, str | list[str]]:
    hosts, places = names(failure.host for failure in earlier), []
    for host in hosts:
        devices = (device for failure in earlier if failure.host == host for device in failure.devices)
        parts = listing(list(dict.fromkeys(map(describe_device, devices))))
        places.append(f"{parts} on {host}" if parts else host)
    runs = list(dict.fromkeys(f"{failure.run_id} ({failure.at:%Y-%m-%d})" for failure in earlier))
    return {
        "repeat_host": _first(hosts),
        "repeat_hosts": hosts,
        "repeat_host_list": ",".join(hosts),
        "repeat_where": listing(places),
        "earlier_runs": runs and f"run{'s' * (len(runs) > 1)} {listing(runs)}",
    }


def _places(diagnosis: Assessment) -> dict[str, str]:
    places = {"checkpoint": _path(diagnosis.job.last_checkpoint or "")}
    for quoted in diagnosis.verdict.evidence:
        if quoted.line and _path(quoted.file) and not _PACKED.search(quoted.file):
            lines = f"{max(quoted.line - _LINES_BEFORE, 1)},{quoted.line + _LINES_AFTER}"
            return places | {"file": _path(quoted.file), "lines": lines}
    return places


def _path(text: str) -> str:
    """With a folder in front, so that it cannot pass for an option."""
    if not text.isprintable() or text in ("", "-"):
        return ""
    return text if text.startswith(("/", "./")) else f"./{text}"


def _first(found: list[str]) -> str:
    return found[0] if found else ""
