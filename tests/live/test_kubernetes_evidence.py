"""What the collector keeps and picks, without a server."""

import asyncio
import random
import time
import zlib

import pytest

from rankscope_ingest.live.kubernetes import evidence, jobs, keeper, memory, pods
from rankscope_ingest.live.kubernetes.attempts import last_attempt
from rankscope_ingest.live.kubernetes.exporters import exporter_in, urls_by_node
from rankscope_ingest.live.kubernetes.logs import NoLog, _joined
from rankscope_ingest.live.kubernetes.memory import Memory
from rankscope_ingest.live.kubernetes.view import View
from tests.live.kubernetes_jobs import ago, ended, status, template


def pod_object(name, state, age_s=3000, index=None, owner=("Job", "train"), node="gpu1", **metadata):
    metadata |= {"name": name, "namespace": "ml", "uid": f"{name}/{age_s}", "creationTimestamp": ago(age_s)}
    metadata["ownerReferences"] = [{"kind": owner[0], "name": owner[1], "uid": owner[1]}]
    if index is not None:
        metadata["annotations"] = {"batch.kubernetes.io/job-completion-index": str(index)}
    return {"metadata": metadata, "spec": template()["spec"] | {"nodeName": node}, "status": state}


def pod(*arguments, **options):
    return pods.seen_pod(pod_object(*arguments, **options))


def failed(ago_s, code=1):
    return status("Failed", ended(code, ago_s))


def job_object(spec=None, conditions=(), **metadata):
    metadata = {"name": "train", "namespace": "ml", "uid": "train"} | metadata
    return {"metadata": metadata, "spec": {"template": spec or template()}, "status": {"conditions": list(conditions)}}


def event(number, about, ago_s=0, kind="Pod", reason="Failed"):
    involved = {"kind": kind, "name": about, "uid": about}
    return {"metadata": {"uid": str(number)}, "involvedObject": involved, "reason": reason, "lastTimestamp": ago(ago_s)}


RUNNING = status("Running")
# Each pod's name, how many seconds ago it failed and was made, and its index.
ATTEMPTS = {
    "a retry that failed too": ([("a", 2000, 3000), ("b", 5, 1900)], ["b"]),
    "pods side by side, the first to fail first": ([("a", 5), ("b", 50)], ["b", "a"]),
    "a death that the other died of": (
        [("0", 5, 3000, 0), ("1-old", 600, 3000, 1), ("1-new", None, 590, 1)],
        ["1-old", "0"],
    ),
    "a death that the job got over": (
        [("0", 5, 3000, 0), ("1-old", 2000, 3000, 1), ("1-new", None, 1990, 1)],
        ["0", "1-new"],
    ),
    "all began again, and another failed": (
        [
            ("0-old", 300, 3000, 0),
            ("1-old", 310, 3000, 1),
            ("0-new", 5, 200, 0),
            ("1-new", None, 200, 1),
        ],
        ["0-new", "1-new"],
    ),
}


@pytest.mark.parametrize(("seen", "expected"), ATTEMPTS.values(), ids=ATTEMPTS)
def test_each_place_in_the_job_gives_one_pod(seen, expected):
    made = [pod(name, failed(end_s) if end_s else RUNNING, *rest) for name, end_s, *rest in seen]
    chosen, others = last_attempt(made, time.time())
    assert [one.name for one in chosen] == expected
    assert len(others) == len(seen) - len(expected)


def test_a_pytorchjobs_pod_that_was_made_again_is_on_its_new_node():
    owner = ("PyTorchJob", "bert")
    both = [
        pod("w-0", failed(500), 900, owner=owner, node="gpu1"),
        pod("w-0", failed(5), 400, owner=owner, node="gpu2"),
    ]
    assert [one.node for one in last_attempt(both, time.time())[0]] == ["gpu2"]


@pytest.mark.parametrize(("ended_ago_s", "phase"), [(10, "Running"), (45, "Failed")])
def test_a_kill_by_the_cleanup_is_no_failure_but_a_death_before_it_is(ended_ago_s, phase):
    seen, deletion = Memory(), {"deletionTimestamp": ago(10), "deletionGracePeriodSeconds": 30}
    seen.note_pod(first := pod("a", RUNNING))
    for state in (RUNNING, failed(ended_ago_s, 137)):
        later = pod("a", state, **deletion)
        later.metadata = first.metadata
        seen.note_pod(later)
    [chosen], _ = last_attempt(seen.pods.values(), time.time() - 40)
    assert chosen.status["phase"] == phase


@pytest.mark.parametrize(("code", "is_kept"), [(137, True), (1, False)])
def test_a_nodes_oom_kill_is_evidence_only_where_a_pod_was_killed(code, is_kept):
    seen = Memory()
    seen.note_pod(pod("a", failed(5, code)))
    seen.note_event(event(1, "gpu1", 10, "Node", "SystemOOM"))
    seen.note_event(event(2, "gpu1", 4000, "Node", "Rebooted"))  # before the pod
    found = evidence.recall(seen, jobs.seen_job("Job", job_object()), time.time()).events
    assert [one["reason"] for one in found] == ["SystemOOM"] * is_kept


@pytest.mark.parametrize(("ago_s", "logs"), [(60, 2), (2000, 1)])
def test_a_restart_that_the_job_got_over_is_left_out(ago_s, logs):
    [chosen], _ = last_attempt([pod("a", status("Running", None, ended(1, ago_s), restarts=1))], time.time())
    assert (len(chosen.runs()), chosen.failed_by_itself) == (logs, logs == 2)


def test_a_container_that_waits_to_restart_has_one_log():
    waiting = status("Running", {"waiting": {"reason": "CrashLoopBackOff"}}, ended(1), restarts=2)
    restarted = status("Running", None, ended(1), restarts=3)
    assert [(run.number, run.previous) for run in pod("a", waiting).runs()] == [(2, True)]
    assert [(run.number, run.previous) for run in pod("a", restarted).runs()] == [(2, True), (3, False)]


@pytest.mark.parametrize(("claim", "expected"), [("single-gpu", True), ("mig-1g", True), ("migration-nic", False)])
def test_a_claim_is_for_a_gpu_if_its_name_says_so(claim, expected):
    spec = template({})
    spec["spec"]["resourceClaims"] = [{"name": "device", "resourceClaimTemplateName": claim}]
    assert jobs.is_of_gpu_job(job_object(spec)) is expected


def test_a_job_that_fails_of_its_own_deletion_has_not_failed():
    failure = [{"type": "Failed", "status": "True", "lastTransitionTime": ago(20)}]
    assert not jobs.seen_job("Job", job_object(None, failure, deletionTimestamp=ago(30))).failure
    assert jobs.seen_job("Job", job_object(None, failure, deletionTimestamp=ago(10))).failure


@pytest.mark.parametrize(
    ("metadata", "workload"),
    [
        ({}, "ml/train"),
        ({"generateName": "sweep-"}, "ml/sweep"),
        ({"ownerReferences": [{"kind": "CronJob", "name": "nightly"}], "generateName": "x-"}, "ml/nightly"),
        ({"labels": {"rankscope.io/workload": "llama", "app.kubernetes.io/name": "x"}}, "llama"),
    ],
)
def test_workload(metadata, workload):
    assert jobs.seen_job("Job", job_object(**metadata)).workload == workload


def test_memory_is_bounded_and_forgets(monkeypatch):
    monkeypatch.setattr(memory, "_MOST_GONE", 10)
    monkeypatch.setattr(memory, "_MOST_EVENTS", 100)
    seen, now_s = Memory(), time.time()
    for number in range(50):
        seen.note_pod(one := pod(str(number), RUNNING))
        for repeat in range(30):
            seen.note_event(event(f"{number}/{repeat}", one.uid))
    uids = list(seen.pods)
    assert len(list(seen.events_about(uids))) == 100
    seen.note_listed("Pod", uids[-1:], now_s)
    seen.sweep(now_s)
    assert len(seen.pods) == 11
    seen.sweep(now_s + memory.KEPT_S + 1)
    assert list(seen.pods) == uids[-1:]
    assert len(list(seen.events_about(uids))) == 20
    assert not seen.may_matter(event(1, "a stranger", ago_s=1000), now_s)


def test_a_huge_jobs_saved_logs_push_out_its_own_and_no_others(monkeypatch):
    async def read_log(client, pod, run, most_bytes):
        return random.Random(pod.name).randbytes(1000)

    async def save_all():
        async with asyncio.TaskGroup() as tasks:
            logs = keeper.LogKeeper(None, Memory(), tasks)
            for job, one in (("small", small), *(("huge", one) for one in huge)):
                logs.notice(job, one, None)
        for one in (small, *huge):
            one.gone_at_s = time.time()
        assert zlib.decompress(await logs.log("small", small, *small.runs(), 1)) == random.Random("s").randbytes(1000)
        assert sum(bool(logs.saved(one, *one.runs())) for one in huge) == 8
        logs.sweep(time.time() + memory.KEPT_S + 1)
        with pytest.raises(NoLog, match="was deleted"):
            await logs.log("small", small, *small.runs(), 1)

    monkeypatch.setattr(keeper, "read_log", read_log)
    monkeypatch.setattr(keeper, "_MOST_SAVED_BYTES", 10_000)
    small, huge = pod("s", failed(1)), [pod(str(number), failed(1)) for number in range(40)]
    asyncio.run(save_all())


def test_a_start_and_an_end_that_overlap_are_joined_without_a_gap():
    assert _joined(b"1 a\n2 b\n3 c\n", b"2 b\n3 c\n4 d\n") == b"1 a\n2 b\n3 c\n4 d\n"
    assert b"left out" in _joined(b"1 a\n", b"3 c\n4 d\n")


def test_an_orphan_is_followed_to_its_end_and_then_forgotten():
    view, found = View(None, None, None), pod_object("left", status("Succeeded", ended(0)))
    view._note_pod(found, False)
    del found["metadata"]["ownerReferences"]
    assert view._is_ours(pods.is_of_gpu_job, found) and not pods.is_of_gpu_job(found)
    view._note_pod(found, True)
    view.memory.sweep(time.time() + 2 * memory.KEPT_S)
    assert not view.memory.pods


def exporter(node, address, ports=(), owner="DaemonSet", age_s=100, phase="Running"):
    found = pod_object("exporter", {"phase": phase, "podIP": address}, age_s, owner=(owner, "dcgm"), node=node)
    found["spec"]["containers"][0]["ports"] = [{"name": name, "containerPort": port} for name, port in ports]
    return exporter_in(found)


def test_each_node_gets_one_exporters_url():
    found = [
        exporter("six", "::1"),
        exporter("named", "127.0.0.2", [("health", 8080), ("metrics", 9401)]),
        exporter("two", "127.0.0.3", owner="ReplicaSet", age_s=500),
        exporter("two", "127.0.0.4"),
        exporter("two", "127.0.0.5", age_s=5),
        exporter("starting", None, phase="Pending"),
        exporter("evicted", "127.0.0.6", phase="Failed"),
    ]
    assert urls_by_node(filter(None, found), ()) == {
        "six": "http://[::1]:9400/metrics",
        "named": "http://127.0.0.2:9401/metrics",
        "two": "http://127.0.0.4:9400/metrics",
    }
