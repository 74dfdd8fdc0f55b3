"""What is kept of a pod: where it ran and how it ended. Its variables, arguments and annotations are never kept."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from signal import SIGKILL

from rankscope_ingest.live.kubernetes.objects import (
    Object,
    asks_for_gpus,
    claims_gpus,
    condition_of,
    gpu_limits,
    identity,
    labels_of,
    only,
    owner_of,
    seconds_of,
    with_masked_message,
)

_OWNERS = ("Job", "PyTorchJob")
_JOBSET_LABEL = "jobset.sigs.k8s.io/jobset-name"
_INDEX_ANNOTATION = "batch.kubernetes.io/job-completion-index"
_TELLING_CONDITIONS = (("DisruptionTarget", "True"), ("PodScheduled", "False"))
_LISTS = ("initContainerStatuses", "containerStatuses")


@dataclass(frozen=True, slots=True)
class ContainerRun:
    """One start of a container, which has one log. `previous` says how to ask for it now."""

    container: str
    number: int
    previous: bool
    running: bool
    failed_at_s: float | None


@dataclass(slots=True)
class SeenPod:
    metadata: Object
    owner: Object
    index: str | None  # in an Indexed Job
    node: str | None
    gpus: dict[str, dict[str, str]]  # the limits of each container
    has_claim: bool
    status: Object
    deletion_asked_at_s: float | None
    status_before_deletion: Object | None = None
    gone_at_s: float | None = None

    @property
    def uid(self) -> str:
        return str(self.metadata["uid"])

    @property
    def name(self) -> str:
        return str(self.metadata["name"])

    @property
    def created_at_s(self) -> float:
        return seconds_of(self.metadata.get("creationTimestamp")) or 0

    @property
    def is_running(self) -> bool:
        return self.status.get("phase") == "Running" and self.gone_at_s is None

    @property
    def is_disrupted(self) -> bool:
        """Evicted, preempted, refused, or on a node that was lost."""
        return bool(self.status.get("reason") or condition_of(self.status, "DisruptionTarget"))

    @property
    def ended_at_s(self) -> float | None:
        """When it was over for its controller, which then may have made another."""
        times = [self.deletion_asked_at_s, self.gone_at_s]
        if self.status.get("phase") in ("Failed", "Succeeded"):
            finishes = (seconds_of(end.get("finishedAt")) for end in self._ends("state"))
            times.append(max(filter(None, finishes), default=None) or self._disrupted_at_s())
        return min(filter(None, times), default=None)

    @property
    def failed_by_itself(self) -> bool:
        """And not because it was told to stop."""
        asked_s = self.deletion_asked_at_s
        failures = (seconds_of(end.get("finishedAt")) or 0 for end in self._ends("state", "lastState") if _is_bad(end))
        return self.is_disrupted or any(asked_s is None or at_s <= asked_s for at_s in failures)

    @property
    def was_killed(self) -> bool:
        return any(end.get("exitCode") == 128 + SIGKILL for end in self._ends("state", "lastState"))

    def runs(self) -> list[ContainerRun]:
        """Those whose logs tell of the job: not of an init container that succeeded, nor of a sidecar that is well."""
        if not any(self.status.get(key) for key in _LISTS):
            has_run = self.node and self.status.get("phase") != "Pending"
            return [ContainerRun(name, 0, False, self.is_running, None) for name in self._workers() if has_run]
        workers = self._workers()
        runs = (run for key in _LISTS for container in self.status.get(key, ()) for run in _runs(container))
        return [run for run in runs if run.container in workers or run.failed_at_s]

    def without_restarts_before(self, time_s: float) -> "SeenPod":
        def is_old(container: Object) -> bool:
            end = container.get("lastState", {}).get("terminated", {})
            return (
                "waiting" not in container.get("state", {}) and (seconds_of(end.get("finishedAt")) or time_s) < time_s
            )

        lists = {
            key: [only(its, "name", "restartCount", "state") if is_old(its) else its for its in self.status[key]]
            for key in _LISTS
            if key in self.status
        }
        return replace(self, status=self.status | lists)

    def as_object(self) -> Object:
        containers = [{"name": name, "resources": {"limits": limits}} for name, limits in self.gpus.items()]
        # Containers without limits would say that a pod with a claim has no GPU.
        spec = {"nodeName": self.node, "containers": None if self.has_claim else containers}
        metadata = self.metadata | {"ownerReferences": [self.owner]}
        return {"kind": "Pod", "metadata": metadata, "spec": only(spec, *spec), "status": self.status}

    def _workers(self) -> list[str]:
        return [name for name, limits in self.gpus.items() if limits] or list(self.gpus)

    def _ends(self, *states: str) -> Iterator[Object]:
        containers = (container for key in _LISTS for container in self.status.get(key, ()))
        return filter(None, (its.get(state, {}).get("terminated") for its in containers for state in states))

    def _disrupted_at_s(self) -> float | None:
        return seconds_of((condition_of(self.status, "DisruptionTarget") or {}).get("lastTransitionTime"))


def is_of_gpu_job(pod: Object) -> bool:
    """A master or a coordinator may ask for no GPU itself."""
    if not (owner := _owner(pod)):
        return False
    return owner["kind"] == "PyTorchJob" or _JOBSET_LABEL in labels_of(pod) or asks_for_gpus(pod["spec"])


def seen_pod(pod: Object) -> SeenPod:
    metadata, spec = pod["metadata"], pod["spec"]
    deadline_s = seconds_of(metadata.get("deletionTimestamp"))
    return SeenPod(
        metadata=identity(pod),
        owner=only(_owner(pod) or {}, "kind", "name", "uid"),
        index=metadata.get("annotations", {}).get(_INDEX_ANNOTATION),
        node=spec.get("nodeName"),
        gpus={container["name"]: gpu_limits(container) for container in spec["containers"]},
        has_claim=claims_gpus(spec),
        status=_status(pod.get("status", {})),
        deletion_asked_at_s=deadline_s and deadline_s - metadata.get("deletionGracePeriodSeconds", 0),
    )


def _owner(pod: Object) -> Object | None:
    """One that nothing owns goes by a Job's labels. Where those give no uid, `NAMESPACE/NAME` stands for it."""
    if pod["metadata"].get("ownerReferences"):
        return owner_of(pod, *_OWNERS)
    labels = {key.removeprefix("batch.kubernetes.io/"): value for key, value in labels_of(pod).items()}
    if not (name := labels.get("job-name")):
        return None
    return {
        "kind": "Job",
        "name": name,
        "uid": labels.get("controller-uid") or f"{pod['metadata']['namespace']}/{name}",
    }


def _status(status: Object) -> Object:
    kept = with_masked_message(only(status, "phase", "reason", "message"))
    conditions = [its for its in status.get("conditions", ()) if (its["type"], its["status"]) in _TELLING_CONDITIONS]
    lists = {key: list(map(_container, status.get(key, ()))) for key in _LISTS}
    lists["conditions"] = list(map(with_masked_message, conditions))
    return kept | {key: items for key, items in lists.items() if items}


def _container(status: Object) -> Object:
    states = {
        key: {name: with_masked_message(_state(state)) for name, state in status[key].items()}
        for key in ("state", "lastState")
        if status.get(key)
    }
    return only(status, "name", "restartCount") | states


def _state(state: Object) -> Object:
    return only(state, "exitCode", "signal", "reason", "message", "startedAt", "finishedAt")


def _is_bad(end: Object) -> bool:
    return bool(end.get("exitCode") or end.get("reason") == "OOMKilled")


def _runs(container: Object) -> Iterator[ContainerRun]:
    """The count goes up when the container starts again: while it waits for that, its last state is its latest run."""
    name, number, state = container["name"], container.get("restartCount", 0), container.get("state", {})
    has_started = "running" in state or "terminated" in state
    if last := container.get("lastState", {}).get("terminated"):
        yield ContainerRun(name, number - has_started, True, False, _failed_at_s(last))
    if has_started:
        yield ContainerRun(name, number, False, "running" in state, _failed_at_s(state.get("terminated", {})))


def _failed_at_s(end: Object) -> float | None:
    return seconds_of(end.get("finishedAt")) if _is_bad(end) else None
