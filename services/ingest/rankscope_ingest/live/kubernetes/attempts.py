"""Picks the pods of a job's last attempt.

A pod and its replacement have the same ranks, and often the same host name, on different nodes. With both in the
evidence, a rank's error could be laid at the wrong node's door.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace
from heapq import heappop, heappush
from math import inf

from rankscope_ingest.live.kubernetes.pods import SeenPod

# The others notice a pod's death within PyTorch's NCCL timeout, of ten minutes. If they go on for longer, they got over it.
_STILL_DYING_S = 15 * 60
_CLOCK_SLACK_S = 2  # times are in whole seconds, and an operator deletes the pods before it writes the condition


def last_attempt(pods: Iterable[SeenPod], failed_at_s: float) -> tuple[list[SeenPod], list[SeenPod]]:
    """One pod for each place in the job, the first to fail first; and the pods that were passed over."""
    got_over_s = failed_at_s - _STILL_DYING_S
    places = _places([_before_cleanup(pod, failed_at_s).without_restarts_before(got_over_s) for pod in pods])
    began_s = min((place[-1].created_at_s for place in places if place[-1].failed_by_itself), default=-inf)
    chosen = [_telling(place, began_s, failed_at_s) for place in places]
    others = [pod for place, one in zip(places, chosen, strict=True) for pod in place if pod is not one]
    return sorted(chosen, key=lambda pod: (not pod.failed_by_itself, pod.ended_at_s or inf, pod.name)), others


def _before_cleanup(pod: SeenPod, failed_at_s: float) -> SeenPod:
    """The controller kills the pods that are left, and their exit code 137 would make suspects of them."""
    is_cleared_away = pod.deletion_asked_at_s and pod.deletion_asked_at_s >= failed_at_s - _CLOCK_SLACK_S
    if not is_cleared_away or not pod.status_before_deletion or pod.is_disrupted:
        return pod
    ends = [run.failed_at_s for run in pod.runs() if run.failed_at_s and not run.previous]
    died_first = ends and min(ends) <= (pod.deletion_asked_at_s or 0)
    return pod if died_first else replace(pod, status=pod.status_before_deletion)


def _places(pods: list[SeenPod]) -> list[list[SeenPod]]:
    """Each place's pods, oldest first."""
    named: dict[Hashable, list[SeenPod]] = defaultdict(list)
    unnamed: dict[str, list[tuple[float, int, list[SeenPod]]]] = defaultdict(list)  # heaps, by when a place fell vacant
    for number, pod in enumerate(sorted(pods, key=lambda pod: (pod.created_at_s, pod.ended_at_s or inf))):
        if pod.owner["kind"] == "PyTorchJob":
            named[pod.name].append(pod)
        elif pod.index is not None:
            named[pod.owner["name"], pod.index].append(pod)
        else:
            heap = unnamed[pod.owner["name"]]
            place = heappop(heap)[2] if heap and heap[0][0] < pod.created_at_s else []
            place.append(pod)
            heappush(heap, (pod.ended_at_s or inf, number, place))
    return [*named.values(), *(place for heap in unnamed.values() for *_, place in heap)]


def _telling(place: list[SeenPod], began_s: float, failed_at_s: float) -> SeenPod:
    """The last, unless it only just took the place of one whose death the rest of the job then died of."""
    last = place[-1]
    if len(place) == 1 or last.failed_by_itself or failed_at_s - last.created_at_s > _STILL_DYING_S:
        return last
    before = place[-2]
    return before if before.failed_by_itself and (before.ended_at_s or inf) >= began_s else last
