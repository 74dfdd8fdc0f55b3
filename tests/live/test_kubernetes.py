"""`serve --kubernetes` with the shipped rights, on a real API server. Pods' logs come from a stand-in."""

import json
import secrets
import threading
import zipfile
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests import lines, webhook
from tests.kubelet import Kubelet
from tests.live.kubernetes_jobs import (
    BAD_MEMORY,
    OUT_OF_MEMORY,
    SECRET,
    Namespace,
    ago,
    blame,
    diagnosed,
    ended,
    install_crd,
    log_of,
    run_id,
    status,
    template,
)
from tests.server.calls import Api
from tests.servers import Rankscope, eventually
from tests.shipped_rbac import shipped_kubeconfig
from tests.viewing import assert_every_quote_opens

pytest_plugins = ["tests.kubernetes"]

TOKEN = "hf_" + "a1B2" * 8


@pytest.fixture(scope="module")
def live(cluster, tmp_path_factory):
    """Each run takes a second or two, so all the jobs fail at once, here."""
    folder, space = tmp_path_factory.mktemp("live"), Namespace(cluster)
    with ExitStack() as stack:
        kubelet = stack.enter_context(Kubelet(cluster))
        nodes = [kubelet.add_node(f"gpu-{secrets.token_hex(3)}-{number}") for number in range(5)]
        for kind in ("JobSet", "PyTorchJob"):
            install_crd(cluster, kind)
        live = SimpleNamespace(cluster=cluster, space=space, kubelet=kubelet, nodes=nodes, folder=folder, stack=stack)
        live.jobs = {"old": space.failed_job("old", kubelet, nodes[0], ago_s=7200)}
        live.jobs["meanwhile"] = space.failed_job("meanwhile", kubelet, nodes[0], ago_s=600)
        live.impostor, operator = space.exporter(stack, nodes[1]), Namespace(cluster)
        exporter, live.breaking = operator.exporter(stack, nodes[1]), operator.exporter(stack, nodes[4])
        live.running = (job := space.job("mute")), space.pod(job, "mute-jjjjj", nodes[4], status("Running"))
        live.hook = stack.enter_context(webhook.Webhook((500, {}, "")))
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("KUBECONFIG", str(shipped_kubeconfig(cluster, "rankscope-collector")))
            options = ("--kubernetes", "--namespace", space.name, "--interval", 1, "--data", folder / "data")
            options += ("--exporter-namespace", operator.name, "--notify", live.hook.url)
            live.server = stack.enter_context(Rankscope(folder, *options))
        live.api = stack.enter_context(Api(live.server.ready().url))
        live.server.wait_for(lambda: min(exporter.scrapes, live.breaking.scrapes) > 1)
        diagnosed(live.api, live.jobs["meanwhile"])  # so every watch is under way
        stages = (_no_failures, _stalled, _indexed, _cleaned_up, _jobset, _pytorch, _lost_node, _long, _unowned, _bare)
        for stage in (*stages, _misnamed, _gpu_fell_off):
            live.jobs[stage.__name__[1:]] = stage(live, space, nodes, kubelet.logs)
        yield live


def _no_failures(live, space, nodes, logs):
    space.add("PyTorchJob", "odd", {"pytorchReplicaSpecs": {"containers": ["not", "objects"]}})
    return [
        space.end(space.job("cpu", {"cpu": "1", "nvidia.com/gpu": "0"})),
        space.end(space.job("well"), "SuccessCriteriaMet", "Complete", reason="Done", completionTime=ago(0)),
        space.end(space.job("paused", suspend=True), "Suspended", reason="JobSuspended"),
        Namespace(live.cluster).failed_job("elsewhere", live.kubelet, nodes[0]),
    ]


def _stalled(live, space, nodes, logs):
    job, live.stall = space.job("huge"), threading.Event()
    live.stack.callback(live.stall.set)
    for index in range(40):  # enough to stall it for most of a minute
        logs[f"huge-{index}-x7k2p"] = live.stall
        space.pod(job, f"huge-{index}-x7k2p", nodes[0], status("Failed", ended(1)), index)
    return space.end(job)


def _indexed(live, space, nodes, logs):
    job = space.job("llama", labels={"team": "speech", "app.kubernetes.io/name": "pretrain"})
    logs["llama-0-aaaaa"] = log_of("llama-0", "0-3", f"+ export HF_TOKEN={TOKEN}", *lines.lost_peer("0-3"))
    logs["llama-1-bbbbb"] = log_of("llama-1", "4-7", *lines.raises("6", BAD_MEMORY))
    space.pod(job, "llama-1-bbbbb", nodes[1], status("Failed", ended(1)), 1)
    space.pod(job, "llama-0-aaaaa", nodes[0], status("Failed", ended(1)), 0)
    return space.end(job)


def _cleaned_up(live, space, nodes, logs):
    """restartPolicy OnFailure and a TTL of 0: the pod and the Job are gone before the run is made."""
    job = space.job("loop", {"nvidia.com/mig-1g.10gb": "1"})
    logs["loop-ccccc previous"] = log_of("loop-ccccc", "0-3", *lines.raises("1", OUT_OF_MEMORY))
    logs["loop-ccccc"] = log_of("loop-ccccc", "0-3")
    pod = space.pod(job, "loop-ccccc", nodes[2], status("Running", None, ended(1, 10), 1), restart="OnFailure")
    space.delete(pod, grace_s=30)
    eventually(lambda: {"loop-ccccc", "loop-ccccc previous"} <= set(live.kubelet.served))
    space.delete(pod)
    space.delete(space.end(job))
    return job


def _jobset(live, space, nodes, logs):
    replicated = {"name": "w", "template": {"spec": {"template": template({"amd.com/gpu": "4"})}}}
    jobset = space.add("JobSet", "set", {"replicatedJobs": [replicated]})
    labels = {"jobset.sigs.k8s.io/jobset-name": "set"}
    setup, live.child = space.job("set-data-0", {}, jobset), space.job("set-w-0", owner=jobset)
    logs["set-data-0-0-fffff"] = "downloaded\n"
    space.pod(
        setup, "set-data-0-0-fffff", nodes[0], status("Succeeded", ended(0, 60, "Completed")), 0, {}, labels=labels
    )
    space.event(setup, "Completed", "Job completed", kind="Normal")
    logs["set-w-0-0-ddddd"] = log_of("set-w-0-0", "0-3", *lines.lost_peer("0-3"))
    logs["set-w-0-1-eeeee"] = log_of("set-w-0-1", "4-7")
    space.pod(live.child, "set-w-0-0-ddddd", nodes[0], status("Failed", ended(1)), 0, labels=labels)
    space.pod(live.child, "set-w-0-1-eeeee", nodes[2], status("Failed", ended(137, 2, "OOMKilled")), 1, labels=labels)
    space.end(live.child)
    return space.end(jobset, reason="FailedJobs")


def _pytorch(live, space, nodes, logs):
    job = space.add("PyTorchJob", "bert", {"pytorchReplicaSpecs": {"Worker": {"template": template()}}})
    logs["bert-worker-0"] = log_of("bert-worker-0", "4-7", *lines.raises("5", "KeyError: 'labels'"))
    space.pod(job, "bert-master-0", nodes[0], status("Failed", ended(1)))  # its node has no log of it
    space.pod(job, "bert-worker-0", nodes[2], status("Failed", ended(1, 1)))
    return space.end(job, reason="PyTorchJobFailed")


def _lost_node(live, space, nodes, logs):
    """Its pod never ends, so the Job never gets beyond FailureTarget."""
    job = space.job("stuck")
    space.pod(job, "stuck-ggggg", nodes[3], status("Running"))
    space.event(live.cluster.node(nodes[3]), "NodeNotReady", f"Node {nodes[3]} status is now: NodeNotReady")
    # A neighbour's, on the node that most of the other jobs use.
    space.event(live.cluster.node(nodes[0]), "SystemOOM", "System OOM encountered, victim process: other, pid: 7")
    return space.end(job, "FailureTarget", ago_s=20)


def _long(live, space, nodes, logs):
    job = space.job("long")
    chatter = (f"loaded shard {number} {'.' * 100}" for number in range(40_000))
    logs["long-hhhhh"] = log_of("long-hhhhh", "0-3", *chatter, *lines.raises("3", OUT_OF_MEMORY))
    space.pod(job, "long-hhhhh", nodes[2], status("Failed", ended(1)))
    return space.end(job)


def _unowned(live, space, nodes, logs):
    job = space.job("by-hand")
    logs["by-hand-iiiii"] = log_of("by-hand-iiiii", "0-3", *lines.raises("2", OUT_OF_MEMORY))
    space.pod(None, "by-hand-iiiii", nodes[2], status("Failed", ended(1)), labels={"job-name": "by-hand"})
    return space.end(job)


def _bare(live, space, nodes, logs):
    return space.end(space.job("bare"))


def _misnamed(live, space, nodes, logs):
    job = space.job("alias")
    logs["alias-kkkkk"] = log_of(nodes[0], "0-3", *lines.raises("2", BAD_MEMORY))
    space.pod(job, "alias-kkkkk", nodes[2], status("Failed", ended(1)))
    return space.end(job)


def _gpu_fell_off(live, space, nodes, logs):
    job, pod = live.running
    live.breaking.set(2, "xid79")
    live.server.wait_for(lambda: f"node {nodes[4]} is degraded" in live.server.output)
    logs["mute-jjjjj"] = log_of("mute-jjjjj", "0-3", *lines.raises("2", "RuntimeError: CUDA error: unknown error"))
    space.set_status(pod, status("Failed", ended(1)))
    return space.end(job)


def _files(live, name):
    diagnosed(live.api, live.jobs[name])
    key = live.api.events_of(run_id(live.jobs[name]))[0]["data"]["pack"]["key"]
    [path] = (live.folder / "data").rglob(key.split("/")[1])
    with zipfile.ZipFile(path) as pack:
        return {name: pack.read(name).decode() for name in pack.namelist()}


def test_a_failed_job_becomes_a_run_that_names_the_pod_and_its_node(live):
    run = diagnosed(live.api, live.jobs["indexed"])
    assert blame(run) == ("gpu_memory_error", [("llama-1-bbbbb", live.nodes[1])])
    assert (run["name"], run["workload"]) == (f"{live.space.name}/llama", f"{live.space.name}/pretrain")
    assert run["labels"].items() >= {"team": "speech", "kind": "Job", "reason": "BackoffLimitExceeded"}.items()
    assert "missing" not in run["labels"]
    assert live.api.events_of(run["id"])[0]["data"]["source"] == "live"
    assert {one["state"] for one in run["inputs"]} == {"read"}


def test_the_run_has_the_gpu_data_of_an_exporter_from_another_namespace(live):
    inputs = diagnosed(live.api, live.jobs["indexed"])["inputs"]
    assert [one["file"].split("/")[0] for one in inputs if "dcgm-exporter" in one["formats"]] == [live.nodes[1]]


def test_an_exporter_in_a_namespace_that_is_not_trusted_is_never_asked(live):
    assert live.impostor.scrapes == 0
    assert live.server.output.count(f"exporters in the namespace {live.space.name}, and passed them over") == 1


def test_its_nodes_gpu_data_decides_a_verdict_which_is_then_posted(live):
    run = diagnosed(live.api, live.jobs["gpu_fell_off"])
    verdict = run["verdict"]
    assert (verdict["cause"], verdict["evidence"][0]["file"]) == ("gpu_lost", f"{live.nodes[4]}/dcgm.prom")
    assert [(one["host"], one["gpu"]) for one in verdict["culprits"]] == [(live.nodes[4], 2)]
    assert_every_quote_opens(live.api, run)
    post = eventually(lambda: live.hook.posts_with(run_id=run["id"]))[0]
    assert post["verdict"] == verdict and post["text"].startswith(f"Run {run['name']} ({run['id']}) failed: ")
    assert "webhook again" in live.server.output and webhook.SECRET not in live.server.output


def test_a_pod_that_nothing_owns_goes_by_its_label(live):
    assert blame(diagnosed(live.api, live.jobs["unowned"])) == ("gpu_out_of_memory", [("by-hand-iiiii", live.nodes[2])])


def test_a_log_that_names_another_node_than_its_pods_is_not_enough_to_hold_one(live):
    verdict = diagnosed(live.api, live.jobs["misnamed"])["verdict"]
    assert (verdict["cause"], verdict["confidence"]) == ("gpu_memory_error", "medium")
    assert f"its pod ran on {live.nodes[2]}" in verdict["summary"]
    assert diagnosed(live.api, live.jobs["indexed"])["verdict"]["confidence"] == "high"


def test_a_job_with_no_pod_says_so(live):
    run = diagnosed(live.api, live.jobs["bare"])
    assert (blame(run), run["labels"]["missing"]) == (("worker_failure", []), "pods: none was seen")


def test_no_secret_is_stored(live):
    stored = json.dumps(_files(live, "indexed"))
    assert "HF_TOKEN=<masked>" in stored
    assert SECRET not in stored and TOKEN not in stored


def test_logs_outlive_a_deleted_pod_and_job(live):
    run = diagnosed(live.api, live.jobs["cleaned_up"])
    assert blame(run) == ("gpu_out_of_memory", [("loop-ccccc", live.nodes[2])])
    assert run["verdict"]["evidence"][0]["file"] == "loop-ccccc/logs/train.log.1"


def test_a_jobset(live):
    assert blame(diagnosed(live.api, live.jobs["jobset"])) == (
        "host_out_of_memory",
        [("set-w-0-1-eeeee", live.nodes[2])],
    )


def test_a_pytorchjob_with_a_log_that_cannot_be_had(live):
    run = diagnosed(live.api, live.jobs["pytorch"])
    assert blame(run) == ("application_error", [("bert-worker-0", live.nodes[2])])
    assert run["labels"]["missing"] == "bert-master-0/logs/train.log: its node no longer has it"


def test_the_events_of_its_own_nodes_are_evidence(live):
    assert blame(diagnosed(live.api, live.jobs["lost_node"])) == ("worker_failure", [(None, live.nodes[3])])
    assert "SystemOOM" not in _files(live, "lost_node")["events.json"]


def test_a_long_log_keeps_its_start_and_its_end(live):
    log = _files(live, "long")["long-hhhhh/logs/train.log"].splitlines()
    assert "rank 0 nranks 8" in log[0] and log[-1].endswith(OUT_OF_MEMORY)
    assert sum(map(len, log)) < 4 << 20 < len(live.kubelet.logs["long-hhhhh"])
    assert [line for line in log if not line.startswith("20")] == ["[rankscope left out the middle of this log]"]


def test_only_recent_failures_of_gpu_jobs_make_runs_and_a_stalled_one_holds_up_no_other(live):
    failed = {name: job for name, job in live.jobs.items() if name not in ("old", "no_failures")}
    for name in failed.keys() - {"stalled"}:
        diagnosed(live.api, failed[name])
    live.stall.set()
    assert diagnosed(live.api, failed["stalled"])["labels"]["missing"].endswith("and 35 more")
    assert sorted(live.api.listed()) == sorted(map(run_id, failed.values()))
    assert live.api.listed()[0] == run_id(failed["stalled"])
    assert "PyTorchJob" in next(line for line in live.server.output.splitlines() if "/odd is passed over" in line)
    assert "lacks the right" not in live.server.output and "Traceback" not in live.server.output
