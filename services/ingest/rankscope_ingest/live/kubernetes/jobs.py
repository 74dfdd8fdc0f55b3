"""What is kept of a Job, a JobSet or a PyTorchJob, and what its run is called."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from rankscope_ingest.live.kubernetes.objects import (
    Object,
    asks_for_gpus,
    condition_of,
    identity,
    labels_of,
    owner_of,
    seconds_of,
    with_masked_message,
)

_WORKLOAD_LABEL, _APP_LABEL = "rankscope.io/workload", "app.kubernetes.io/name"
_MOST_LABELS = 20


@dataclass(slots=True)
class SeenJob:
    kind: str
    metadata: Object
    labels: dict[str, str]
    workload: str
    jobset_uid: str | None
    failure: Object | None  # the condition
    gone_at_s: float | None = None

    @property
    def uid(self) -> str:
        return str(self.metadata["uid"])

    @property
    def name(self) -> str:
        return f"{self.metadata['namespace']}/{self.metadata['name']}"[:255]

    @property
    def failed_at_s(self) -> float | None:
        return seconds_of(self.failure.get("lastTransitionTime")) if self.failure else None

    def as_object(self) -> Object:
        return {"kind": self.kind, "metadata": self.metadata, "status": {"conditions": [self.failure]}}

    def run_labels(self) -> dict[str, str]:
        facts = {"kind": self.kind, "namespace": self.metadata["namespace"], "uid": self.uid}
        if reason := (self.failure or {}).get("reason"):
            facts["reason"] = str(reason)[:255]
        return self.labels | facts


def is_of_gpu_job(job: Object) -> bool:
    """A JobSet's Job counts even if it asks for none, as that of a coordinator."""
    return bool(owner_of(job, "JobSet")) or any(map(asks_for_gpus, _pod_specs(job.get("spec"))))


def seen_job(kind: str, job: Object) -> SeenJob:
    status, jobset = job.get("status") or {}, owner_of(job, "JobSet")
    # A Job is `Failed` only once all its pods have ended, which on a dead node may be never.
    failure = condition_of(status, "FailureTarget") or condition_of(status, "Failed")
    deleted_at_s = seconds_of(job["metadata"].get("deletionTimestamp"))
    if failure and deleted_at_s and deleted_at_s < (seconds_of(failure.get("lastTransitionTime")) or 0):
        failure = None  # its pods died of its deletion
    labels = ((key, value) for key, value in labels_of(job).items() if not key.endswith(("controller-uid", "job-name")))
    return SeenJob(
        kind=kind,
        metadata=identity(job),
        labels={key[:255]: value for key, value in islice(labels, _MOST_LABELS)},
        workload=_workload(job)[:255],
        jobset_uid=jobset["uid"] if jobset else None,
        failure=failure and with_masked_message(failure),
    )


def _workload(job: Object) -> str:
    """What the next submission of the same thing will have in common with this one."""
    metadata, labels = job["metadata"], labels_of(job)
    if chosen := labels.get(_WORKLOAD_LABEL):
        return chosen
    cron_job = owner_of(job, "CronJob") or {}
    names = (labels.get(_APP_LABEL), cron_job.get("name"), metadata.get("generateName", "").rstrip("-"))
    return f"{metadata['namespace']}/{next(filter(None, names), metadata['name'])}"


def _pod_specs(part: Any) -> Iterator[Object]:
    """Each kind keeps its templates at another depth."""
    if isinstance(part, dict) and "containers" in part:
        yield part
    elif isinstance(part, dict | list):
        for inner in part.values() if isinstance(part, dict) else part:
            yield from _pod_specs(inner)
