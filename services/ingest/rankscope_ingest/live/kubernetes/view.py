"""Keeps the memory up to date from the watches, and tells of each job that fails."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import aclosing
from functools import partial
from typing import Any

from lightkube import AsyncClient

from rankscope_cluster.watching import Changed, Listed, Lost, watch
from rankscope_ingest.live.kubernetes import jobs, pods
from rankscope_ingest.live.kubernetes.jobs import SeenJob
from rankscope_ingest.live.kubernetes.keeper import LogKeeper
from rankscope_ingest.live.kubernetes.memory import Memory
from rankscope_ingest.live.kubernetes.objects import EVENTS, JOB_KINDS, PODS, Object, seconds_of, uid_of

OnFailure = Callable[[SeenJob, float], None]  # the job, and when it failed

_SWEEP_S = 30
_NODE_EVENT = "Node event"

logger = logging.getLogger(__name__)


class View:
    def __init__(self, client: AsyncClient, namespace: str | None, tasks: asyncio.TaskGroup) -> None:
        self._client, self._namespace, self._tasks = client, namespace, tasks
        self.memory = Memory()
        self.keeper = LogKeeper(client, self.memory, tasks)
        self._stale = dict.fromkeys(("Pod", "Event", _NODE_EVENT, *JOB_KINDS), "not listed yet")
        self._heard_of = {kind: asyncio.Event() for kind in self._stale}

    def stale_for(self, job: SeenJob) -> dict[str, str]:
        """The kinds of its evidence that are not up to date, each with the reason."""
        kinds = ("Pod", "Event", _NODE_EVENT, *(["Job"] if job.kind == "JobSet" else []))
        return {f"{kind}s".lower(): self._stale[kind] for kind in kinds if kind in self._stale}

    async def follow(self, on_failure: OnFailure) -> None:
        """Never ends."""
        self._start("Pod", PODS, partial(self._is_ours, pods.is_of_gpu_job), self._note_pod, self._namespace)
        for kind, resource in JOB_KINDS.items():
            keep = partial(self._is_ours, jobs.is_of_gpu_job)
            self._start(kind, resource, keep, partial(self._note_job, kind, on_failure), self._namespace)
        for kind in ("Pod", "Job"):
            await self._heard_of[kind].wait()  # they decide which of the listed events are kept
        # A node's events are in the namespace `default`.
        self._start(_NODE_EVENT, EVENTS, self._may_matter, self._note_event, None, {"involvedObject.kind": "Node"})
        self._start("Event", EVENTS, self._may_matter, self._note_event, self._namespace)
        while True:
            await asyncio.sleep(_SWEEP_S)
            self.memory.sweep(time.time())
            self.keeper.sweep(time.time())

    def _start(
        self,
        kind: str,
        resource: type[Any],
        keep: Callable[[Object], bool],
        note: Callable[[Object, bool], None],
        namespace: str | None,
        fields: dict[str, str] | None = None,
    ) -> None:
        async def follow() -> None:
            items = watch(self._client, resource, namespace=namespace, fields=fields, keep=partial(_guarded, keep))
            async with aclosing(items):
                async for item in items:
                    self._take(kind, item, note)

        self._tasks.create_task(follow())

    def _take(self, kind: str, item: Listed[Any] | Changed[Any] | Lost, note: Callable[[Object, bool], None]) -> None:
        match item:
            case Listed(objects):
                self.memory.note_listed(kind, set(map(uid_of, objects)), time.time())
                for found in objects:
                    _guarded(note, found, False)
                self._stale.pop(kind, None)
            case Changed(found, deleted):
                _guarded(note, found, deleted)
            case Lost(why):
                self._stale[kind] = why
        self._heard_of[kind].set()

    def _is_ours(self, is_of_gpu_job: Callable[[Object], bool], found: Object) -> bool:
        """An object outlives its owner as an orphan, and would be remembered for ever if its own end went unseen."""
        return uid_of(found) in self.memory.pods or uid_of(found) in self.memory.jobs or is_of_gpu_job(found)

    def _note_pod(self, found: Object, deleted: bool) -> None:
        pod = pods.seen_pod(found)
        pod.gone_at_s = time.time() if deleted else None
        if before := self.memory.pods.get(pod.uid):
            pod.owner = before.owner
        self.memory.note_pod(pod)
        self.keeper.notice(self.memory.top_owner(pod), pod, before)

    def _note_job(self, kind: str, on_failure: OnFailure, found: Object, deleted: bool) -> None:
        job = jobs.seen_job(kind, found)
        job.gone_at_s = time.time() if deleted else None
        before = self.memory.jobs.get(job.uid)
        self.memory.note_job(job)
        if job.failure and not job.jobset_uid and not (before and before.failure):
            undated_s = time.time() if before else seconds_of(job.metadata.get("creationTimestamp")) or 0
            on_failure(job, min(job.failed_at_s or undated_s, time.time()))

    def _may_matter(self, event: Object) -> bool:
        return self.memory.may_matter(event, time.time())

    def _note_event(self, event: Object, _expired: bool) -> None:
        self.memory.note_event(event)


def _guarded(handle: Callable[..., Any], found: Object, *more: Any) -> Any:
    """A custom resource can have any shape, and one odd object must not end the watch of all the others."""
    try:
        return handle(found, *more)
    except (AttributeError, KeyError, TypeError) as error:
        name = f"{found['metadata'].get('namespace')}/{found['metadata'].get('name')}"
        logger.warning("%s %s is passed over, as its shape is odd: %r", type(found).__name__, name, error)
        return None
