"""Runs a job as a Kubernetes Job, and gathers its pods, their logs and the events."""

import base64
import json
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

from lightkube import ApiError, Client
from lightkube.resources.batch_v1 import Job as BatchJob
from lightkube.resources.core_v1 import Event, Pod, Service
from lightkube.types import CascadeType

from rankscope_cluster.kubeconfig import kube_config
from rankscope_tools.collect.archive import say
from rankscope_tools.errors import ToolError
from rankscope_tools.launch.manifests import DUMP_MARK, LABEL, Manifest, as_yaml, job_name, manifests
from rankscope_tools.launch.record import Job
from rankscope_tools.launch.scheduler import ARCHIVE, Status
from rankscope_tools.privacy.packing import pack

_HOPELESS = ("InvalidImageName", "ErrImageNeverPull", "ImagePullBackOff", "CreateContainerConfigError")
_AFTER_A_FAILURE_S = 60  # for the other pods to say what they saw
# 2026-03-28T16:19:30.120000000Z rankscope-dump 3 H4sIAAAAAAAAA+3BMQEAAADCoPVPbQ0PoAAAAAAAAAAA
_DUMP_LINE = re.compile(rf"(?:\S+ )?{DUMP_MARK} (?P<rank>\d{{1,7}}) (?P<part>[A-Za-z0-9+/=]+)\s*")


class Kubernetes:
    keeps_time = False
    _client: Any

    def __init__(self, job: Job, run_id: str, folder: Path) -> None:
        self._job, self._folder, self._name, self._labels = job, folder, job_name(run_id), {LABEL: run_id}
        self._manifests = manifests(job, run_id)
        self._failed_at_s: float | None = None
        self._created: list[Any] = []

    def describe(self) -> str:
        return as_yaml(self._manifests)

    def start(self) -> str:
        job, *services = self._manifests
        with _explained("use Kubernetes"):
            self._client = Client(kube_config(), namespace=self._job.namespace, field_manager="rankscope-launch")
        try:
            with _explained("create the Job"):
                created = self._create(BatchJob, job)
            owner = {"apiVersion": "batch/v1", "kind": "Job", "name": self._name, "uid": created.metadata.uid}
            for service in services:
                with _explained("create the Service"):
                    owned = service | {"metadata": service["metadata"] | {"ownerReferences": [owner]}}
                    self._create(Service, owned)
            self.look()  # a right that is lacking shows now, and not after the job
        except ToolError:
            self._delete()
            raise
        return self._name

    def look(self) -> Status:
        with _explained("list the Job and its pods"):
            jobs, pods = self._listed(BatchJob), self._listed(Pod)
        conditions = [its for job in jobs for its in job.get("status", {}).get("conditions", ())]
        ends = {condition["type"] for condition in conditions if condition["status"] == "True"}
        phases = [pod["status"].get("phase") for pod in pods]
        if "Complete" in ends or phases.count("Succeeded") >= self._job.nodes:
            return Status("succeeded")
        if "Failed" in phases or any(job.get("status", {}).get("failed") for job in jobs):  # or it was deleted
            self._failed_at_s = self._failed_at_s or time.monotonic()
            is_over = "Running" not in phases or time.monotonic() > self._failed_at_s + _AFTER_A_FAILURE_S
            return Status("failed" if is_over else "running")
        if not jobs or "Failed" in ends:
            return Status("failed")
        for pod in pods:
            if pod["status"].get("phase") == "Pending":
                reason, message = _why_pending(pod)
                detail = f"pod {pod['metadata']['name']}: {reason} {message}".strip()
                return Status("not_started" if reason in _HOPELESS else "waiting", detail)
        if len(pods) < self._job.nodes:
            return Status("waiting", f"the Job has {len(pods)} of its {self._job.nodes} pods")
        return Status("running")

    def finish(self) -> None:
        """If the evidence cannot be saved, the Job is still ended."""
        try:
            with tempfile.TemporaryDirectory(prefix="rankscope-") as staging:
                self._gather(Path(staging))
                for problem in pack(Path(staging), self._folder / ARCHIVE):
                    say(f"left out: {problem}")
        finally:
            self._delete()

    def _gather(self, staging: Path) -> None:
        with _or_left_out("list the Job"):
            _save(self._listed(BatchJob), staging / "job.json")
        pods = []
        with _or_left_out("list the pods"):
            _save(pods := self._listed(Pod), staging / "pods.json")
        with _or_left_out("list the events"):
            events: list[Manifest] = [_typed(Event, event) for event in self._client.list(Event)]
            ours = [its for its in events if its["involvedObject"].get("name", "").startswith(self._name)]
            if ours:
                _save(ours, staging / "events.json")
        for name in (pod["metadata"]["name"] for pod in pods if pod["status"].get("phase") != "Pending"):
            with _or_left_out(f"read the log of {name}"):
                _save_log(self._client.log(name, container="job", timestamps=True), staging / name)

    def _listed(self, resource: Any) -> list[Manifest]:
        return [_typed(resource, found) for found in self._client.list(resource, labels=dict(self._labels))]

    def _create(self, resource: Any, manifest: Manifest) -> Any:
        created = self._client.create(resource.from_dict(manifest))
        self._created.append(resource)
        return created

    def _delete(self) -> None:
        for resource in self._created:
            with _explained(f"delete the {resource.__name__} {self._name}, so remove it by hand"):
                try:
                    self._client.delete(resource, self._name, cascade=CascadeType.BACKGROUND)
                except ApiError as error:
                    if error.status.code != HTTPStatus.NOT_FOUND:
                        raise
        self._client.close()


def _typed(resource: Any, found: Any) -> Manifest:
    """The items of a list come without their kind."""
    return {"apiVersion": "batch/v1" if resource is BatchJob else "v1", "kind": resource.__name__, **found.to_dict()}


def _why_pending(pod: Manifest) -> tuple[str, str]:
    states = [its.get("state", {}).get("waiting") for its in pod["status"].get("containerStatuses", ())]
    unmet = [its for its in pod["status"].get("conditions", ()) if its["status"] == "False"]
    first: Manifest = next(filter(None, [*states, *unmet]), {})
    return first.get("reason", "Pending"), first.get("message", "")


def _save(items: list[Manifest], path: Path) -> None:
    """Without the command and the variables, which may hold secrets or read like an error. The record has them."""
    for item in items:
        item["metadata"].pop("managedFields", None)
        spec = item.get("spec", {})
        for container in spec.get("template", {}).get("spec", spec).get("containers", ()):
            for key in ("command", "args", "env"):
                container.pop(key, None)
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=2, default=str) + "\n")


def _save_log(lines: Iterator[str], folder: Path) -> None:
    folder.mkdir()
    dumps: dict[str, list[str]] = defaultdict(list)
    with (folder / "job.log").open("w", encoding="utf-8", errors="replace") as log:
        for line in lines:
            if found := _DUMP_LINE.fullmatch(line):
                dumps[found["rank"]].append(found["part"])
            else:
                log.write(line)
    for rank, parts in dumps.items():
        with suppress(ValueError):  # the log was cut inside it
            (folder / f"trace_rank_{rank}.gz").write_bytes(base64.b64decode("".join(parts)))


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        raise ToolError(f"cannot {action}: Kubernetes answered {error.status.code}: {error.status.message}") from error
    except Exception as error:  # lightkube passes on whatever YAML, TLS, HTTP and a credential plugin raise
        raise ToolError(f"cannot {action}: {type(error).__name__}: {str(error).partition(chr(10))[0]:.200}") from error


@contextmanager
def _or_left_out(action: str) -> Iterator[None]:
    try:
        with _explained(action):
            yield
    except ToolError as error:
        say(str(error))
