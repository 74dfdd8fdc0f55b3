"""Saves a pod's logs while they can still be had: a controller may delete the pod before it says that the job failed."""

import asyncio
import time
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakValueDictionary

from lightkube import AsyncClient

from rankscope_ingest.live.kubernetes.logs import NoLog, read_log
from rankscope_ingest.live.kubernetes.memory import KEPT_S, Memory
from rankscope_ingest.live.kubernetes.pods import ContainerRun, SeenPod

_SAVED_BYTES_EACH = 1 << 20
_MOST_SAVED_BYTES = 64 << 20  # compressed
_MOST_WAITING_EACH_JOB, _MOST_WAITING = 512, 8192
_READS_EACH_JOB, _READS = 8, 64  # lightkube has 100 connections, and each watch takes one
_NEWS_S = 300  # an older failure is one that a list brought up

_Key = tuple[str, str, int]  # the pod's uid, the container, and the number of its run


@dataclass(frozen=True, slots=True)
class _Saved:
    job_uid: str
    at_s: float
    compressed: bytes


class LogKeeper:
    """One job has only a few reads under way and, once room is short, only its share of the room."""

    def __init__(self, client: AsyncClient, memory: Memory, tasks: asyncio.TaskGroup) -> None:
        self._client, self._memory, self._tasks = client, memory, tasks
        self._saved: dict[_Key, _Saved] = {}
        self._saved_bytes: Counter[str] = Counter()
        self._saving: dict[_Key, asyncio.Task[None]] = {}
        self._waiting: Counter[str] = Counter()
        self._reads = asyncio.Semaphore(_READS)
        self._reads_by_job: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def notice(self, job_uid: str, pod: SeenPod, before: SeenPod | None) -> None:
        """Starts to save what this change of the pod puts at risk."""
        for run in _at_risk(pod) - (_at_risk(before) if before else set()):
            if self._waiting[job_uid] < _MOST_WAITING_EACH_JOB and len(self._saving) < _MOST_WAITING:
                self._waiting[job_uid] += 1
                key = _key(pod, run)
                self._saving[key] = self._tasks.create_task(self._save(job_uid, pod, run, self._saving.get(key)))

    async def log(self, job_uid: str, pod: SeenPod, run: ContainerRun, most_bytes: int) -> bytes:
        """As it is now, or else as it was saved. Compressed with zlib. Raises NoLog."""
        try:
            return await self._read(job_uid, pod, run, most_bytes)
        except NoLog as error:
            why = str(error)
        if saving := self._saving.get(_key(pod, run)):
            await asyncio.wait([saving])
        if saved := self.saved(pod, run):
            return saved
        raise NoLog(why)

    def saved(self, pod: SeenPod, run: ContainerRun) -> bytes | None:
        saved = self._saved.get(_key(pod, run))
        return saved.compressed if saved else None

    def sweep(self, now_s: float) -> None:
        for key in [key for key, saved in self._saved.items() if now_s - saved.at_s > KEPT_S]:
            self._drop(key)

    async def _read(self, job_uid: str, pod: SeenPod, run: ContainerRun, most_bytes: int) -> bytes:
        its_reads = self._reads_by_job.setdefault(job_uid, asyncio.Semaphore(_READS_EACH_JOB))
        async with its_reads, self._reads:
            if self._memory.pods.get(pod.uid, pod).gone_at_s:  # and its name may be another's by now
                raise NoLog("the pod was deleted before its log could be read")
            return await asyncio.to_thread(zlib.compress, await read_log(self._client, pod, run, most_bytes), 1)

    async def _save(self, job_uid: str, pod: SeenPod, run: ContainerRun, earlier: asyncio.Task[None] | None) -> None:
        key = _key(pod, run)
        try:
            if earlier:
                await asyncio.wait([earlier])  # or its shorter log could replace this one
            with suppress(NoLog):  # it is asked for again if the job fails, and missed then
                self._keep(key, _Saved(job_uid, time.time(), await self._read(job_uid, pod, run, _SAVED_BYTES_EACH)))
        finally:
            self._waiting -= Counter([job_uid])
            if self._saving.get(key) is asyncio.current_task():
                del self._saving[key]

    def _keep(self, key: _Key, saved: _Saved) -> None:
        pod_uid, container, number = key
        for stale in (key, (pod_uid, container, number - 2)):
            self._drop(stale)
        self._saved[key] = saved
        self._saved_bytes[saved.job_uid] += len(saved.compressed)
        while self._saved_bytes.total() > _MOST_SAVED_BYTES:
            # The latest of the job that has the most: the first pods to fail tell more than those that followed.
            [(largest, _)] = self._saved_bytes.most_common(1)
            self._drop(next(key for key, its in reversed(self._saved.items()) if its.job_uid == largest))

    def _drop(self, key: _Key) -> None:
        if saved := self._saved.pop(key, None):
            self._saved_bytes -= Counter({saved.job_uid: len(saved.compressed)})


def _key(pod: SeenPod, run: ContainerRun) -> _Key:
    return pod.uid, run.container, run.number


def _at_risk(pod: SeenPod) -> set[ContainerRun]:
    if pod.gone_at_s:
        return set()
    is_going = bool(pod.deletion_asked_at_s or pod.is_disrupted)
    recent_s = time.time() - _NEWS_S
    return {run for run in pod.runs() if (run.running and is_going) or (run.failed_at_s or 0) > recent_s}
