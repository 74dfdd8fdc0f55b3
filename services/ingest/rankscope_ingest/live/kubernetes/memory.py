"""The GPU jobs, their pods and their events as last seen. Controllers delete the evidence, so it is kept for a while."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from rankscope_ingest.live.kubernetes.jobs import SeenJob
from rankscope_ingest.live.kubernetes.objects import JOB_KINDS, Object, identity, only, seconds_of, with_masked_message
from rankscope_ingest.live.kubernetes.pods import SeenPod

KEPT_S = 3600  # as long as the API server keeps an event
_MOST_GONE = 10_000  # pods, and jobs
_MOST_EVENTS, _MOST_EVENTS_EACH = 50_000, 20
_STRANGER_S = 300  # an event can come before its pod does, as the watches are separate
_ROUTINE = frozenset({"Pulling", "Pulled", "Created", "SuccessfulCreate", "SuccessfulDelete", "AddedInterface"})
_EVENT_KEYS = ("type", "reason", "message", "count", "source", "reportingComponent", "reportingInstance", "series")


@dataclass(frozen=True, slots=True)
class _SeenEvent:
    at_s: float
    event: Object


class Memory:
    """Holds no more of the live objects than the cluster has, and a bounded number of the others."""

    def __init__(self) -> None:
        self.jobs: dict[str, SeenJob] = {}
        self.pods: dict[str, SeenPod] = {}
        self._pods_by_owner: dict[str, set[str]] = defaultdict(set)
        self._events: dict[str, dict[str, _SeenEvent]] = {}  # by what they are about, the least recent first
        self._event_count = 0

    def note_job(self, job: SeenJob) -> None:
        self.jobs[job.uid] = job

    def note_pod(self, pod: SeenPod) -> None:
        if pod.deletion_asked_at_s and (before := self.pods.get(pod.uid)):
            pod.status_before_deletion = before.status_before_deletion if before.deletion_asked_at_s else before.status
            pod.deletion_asked_at_s = before.deletion_asked_at_s or pod.deletion_asked_at_s
        self.pods[pod.uid] = pod
        self._pods_by_owner[pod.owner["uid"]].add(pod.uid)

    def note_listed(self, kind: str, present: Collection[str], now_s: float) -> None:
        jobs = (job for job in self.jobs.values() if job.kind == kind)
        known: Iterable[SeenJob | SeenPod] = self.pods.values() if kind == "Pod" else jobs
        for seen in known:
            if seen.uid not in present:
                seen.gone_at_s = seen.gone_at_s or now_s

    def may_matter(self, event: Object, now_s: float) -> bool:
        kind = event["involvedObject"].get("kind")
        if event.get("reason") in _ROUTINE or kind not in ("Node", "Pod", *JOB_KINDS):
            return False
        return self._is_wanted(_subject(event), _last_seen_s(event), now_s)

    def note_event(self, event: Object) -> None:
        kept = only(event, *_EVENT_KEYS, "lastTimestamp", "eventTime")
        kept["involvedObject"] = only(event["involvedObject"], "kind", "name", "namespace")
        kept = {"kind": "Event", "metadata": identity(event)} | with_masked_message(kept)
        subject = _subject(event)
        its = self._events[subject] = self._events.pop(subject, {})
        self._event_count -= len(its)
        its[kept["metadata"]["uid"]] = _SeenEvent(_last_seen_s(event), kept)
        if len(its) > _MOST_EVENTS_EACH:
            del its[min(its, key=lambda uid: its[uid].at_s)]
        self._event_count += len(its)
        while self._event_count > _MOST_EVENTS:
            self._forget_events(next(iter(self._events)))

    def top_owner(self, pod: SeenPod) -> str:
        job = self.jobs.get(pod.owner["uid"])
        return str((job and job.jobset_uid) or pod.owner["uid"])

    def children_of(self, job: SeenJob) -> list[SeenJob]:
        return [child for child in self.jobs.values() if child.jobset_uid == job.uid] if job.kind == "JobSet" else []

    def pods_of(self, job: SeenJob) -> list[SeenPod]:
        owned = (pod for owner in (job, *self.children_of(job)) for pod in self._pods_under(owner.uid))
        created_s = seconds_of(job.metadata.get("creationTimestamp")) or 0
        named = self._pods_under(job.name) if job.kind == "Job" else []
        return [*owned, *(pod for pod in named if pod.created_at_s >= created_s)]  # a name is used again

    def events_about(self, uids: Iterable[str]) -> Iterator[Object]:
        return (seen.event for uid in uids for seen in self._events.get(uid, {}).values())

    def events_on(self, nodes: Iterable[str], start_s: float, end_s: float) -> Iterator[Object]:
        its = (seen for node in nodes for seen in self._events.get(f"Node/{node}", {}).values())
        return (seen.event for seen in its if start_s <= seen.at_s <= end_s)

    def sweep(self, now_s: float) -> None:
        for uid in _expired(self.jobs.values(), now_s):
            del self.jobs[uid]
        for uid in _expired(self.pods.values(), now_s):
            owner = self.pods.pop(uid).owner["uid"]
            self._pods_by_owner[owner].discard(uid)
            if not self._pods_by_owner[owner]:
                del self._pods_by_owner[owner]
        for subject, its in list(self._events.items()):
            if not self._is_wanted(subject, max(seen.at_s for seen in its.values()), now_s):
                self._forget_events(subject)

    def _pods_under(self, owner_uid: str) -> list[SeenPod]:
        return [self.pods[uid] for uid in sorted(self._pods_by_owner.get(owner_uid, ()))]

    def _is_wanted(self, subject: str, at_s: float, now_s: float) -> bool:
        if subject.startswith("Node/"):
            return now_s - at_s < 2 * KEPT_S
        return subject in self.pods or subject in self.jobs or now_s - at_s < _STRANGER_S

    def _forget_events(self, subject: str) -> None:
        self._event_count -= len(self._events.pop(subject))


def _expired(seen: Iterable[SeenJob | SeenPod], now_s: float) -> list[str]:
    gone = sorted(((one.gone_at_s, one.uid) for one in seen if one.gone_at_s), reverse=True)
    return [uid for number, (at_s, uid) in enumerate(gone) if number >= _MOST_GONE or now_s - at_s > KEPT_S]


def _subject(event: Object) -> str:
    """A name is used again by the next job, and a uid is not. But the kubelet gives a node's name as its uid."""
    about = event["involvedObject"]
    return f"Node/{about.get('name')}" if about.get("kind") == "Node" else str(about.get("uid"))


def _last_seen_s(event: Object) -> float:
    times = ((event.get("series") or {}).get("lastObservedTime"), event.get("lastTimestamp"), event.get("eventTime"))
    return seconds_of(next(filter(None, times), event["metadata"].get("creationTimestamp"))) or 0
