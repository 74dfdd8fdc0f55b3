"""What is gathered, and what `diagnose` makes of it."""

import gzip
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rankscope
from tests.servers import eventually
from tests.tools.collect.bundles import Bundle, is_running, until

STAGED = "out.tgz.parts-*/maple"
XID = "NVRM: Xid (PCI:0000:3b:00): 79, pid=4411, GPU has fallen off the bus."
OOM = "Out of memory: Killed process 4411 (python3) total-vm:91234567kB, anon-rss:81234567kB"
CUDA_ERROR = "echo 'RuntimeError: CUDA error: unspecified launch failure' >&2; exit 1"
FIRST_READING = until(f"grep -q /nvidia_smi_log {STAGED}/nvidia-smi-query.txt")


def log(message, when="now"):
    return f"echo \"$(date -d '{when}' +%FT%T,%6N%:z) {message}\" >> kernel.log"


def log_now(node, *messages):
    subprocess.run(["sh", "-c", "; ".join(log(its, "-20 seconds") for its in messages)], cwd=node.folder, check=True)


@pytest.mark.parametrize("is_busy", [pytest.param(False, marks=pytest.mark.drill), True])
def test_a_healthy_command_on_a_host_with_a_past_raises_no_alarm(node, is_busy):
    node.install_gpus()
    log_now(node, XID, OOM)
    if is_busy:
        (node.folder / "busy").touch()
    rows = "; ".join(until(f"[ $(cat {STAGED}/nvidia-smi{name} | wc -l) -ge 5 ]") for name in (".csv", "-dmon.txt"))
    bundle = node.collect("--interval", "1", "--", "sh", "-c", rows)
    report = bundle.report()
    assert report.verdict.cause == "healthy"
    assert [finding.summary for finding in report.findings if finding.severity != "info"] == []
    assert report.metrics.gpu_utilisation == (pytest.approx(0.98) if is_busy else None)
    unread = {its.file for its in report.inputs if its.state != "read" and "nvidia" in its.file}
    assert unread == {"maple/nvidia-smi-pmon.txt"}
    assert bundle.states("nvidia-smi -q") == ["ran", "ran"]


def test_a_tools_complaint_counts_only_for_a_command_that_failed(node):
    node.install("nvidia-smi", "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18")
    bundle = node.collect("--", "true")
    assert bundle.report().verdict.cause == "healthy"
    failed = next(item for item in bundle.manifest()["items"] if item["name"] == "nvidia-smi -L")
    assert (failed["state"], "version mismatch" in failed["reason"]) == ("failed", True)
    assert node.collect("--", "false", code=1).report().verdict.cause == "version_mismatch"


@pytest.mark.parametrize(
    "complaint",
    [
        "Failed to initialize NVML: Driver/library version mismatch",
        pytest.param(
            "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.", marks=pytest.mark.drill
        ),
        pytest.param("No devices were found", marks=pytest.mark.drill),
    ],
)
def test_a_tools_complaint_does_not_outrank_the_commands_own_error(node, complaint):
    node.install("nvidia-smi", f'echo "{complaint}"; exit 9')
    assert "KeyError" in node.collect("--", sys.executable, "-c", "{}['label']", code=1).report().verdict.summary


def test_faults_from_just_before_the_command_are_not_blamed(node):
    node.install_gpus()
    log_now(node, XID, OOM)
    report = node.collect("--", "sh", "-c", f"{FIRST_READING}; {CUDA_ERROR}", code=1).report()
    assert report.verdict.cause not in ("gpu_lost", "host_oom", "gpu_memory_error")
    assert {"gpu_lost", "gpu_memory_error"} <= {its.cause for its in report.findings if its.severity == "info"}


def test_a_fault_during_the_command_is_blamed(node):
    node.install_gpus()
    verdict = node.collect("--", "sh", "-c", f"{log(XID)}; {CUDA_ERROR}", code=1).report().verdict
    assert (verdict.cause, verdict.culprits[0].host, verdict.culprits[0].gpu) == ("gpu_lost", "maple", 1)


def test_a_counter_that_rose_is_blamed(node):
    node.install_gpus()
    script = f"{FIRST_READING}; echo 3 > new; mv new ecc; {CUDA_ERROR}"
    verdict = node.collect("--", "sh", "-c", script, code=1).report().verdict
    assert (verdict.cause, verdict.culprits[0].host, verdict.culprits[0].gpu) == ("gpu_memory_error", "maple", 1)


@pytest.mark.parametrize(("after", "cause"), [(9000, "healthy"), (19000, "link_failure")])
def test_a_ports_errors_count_only_by_their_rise(node, after, cause):
    if not (device := min(Path("/sys/class/net").glob("*/device"), default=None)):
        pytest.skip("needs a physical network interface")
    node.install("rdma", f"echo 'link mlx5_0/1 state ACTIVE physical_state LINK_UP netdev {device.parent.name}'")
    (node.folder / "errors").write_text("9000")
    listing = 'echo "NIC statistics:"; echo "     rx_crc_errors_phy: $(cat errors)"'
    node.install("ethtool", f'[ "$*" = "-S {device.parent.name}" ] || exit 1; {listing}')
    script = f"{until(f'grep -q 9000 {STAGED}/ethtool-counters.txt')}; echo {after} > errors"
    script += "; echo 'maple:41:41 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/RoCE [RO]; OOB eth0:10.0.0.1<0>'"
    assert node.collect("--", "sh", "-c", script).report().verdict.cause == cause


def test_a_stuck_program_holds_up_neither_the_command_nor_a_cancelled_bundle(node):
    node.install("nvidia-smi", "echo $$ >> stuck; trap '' TERM; exec sleep 600")
    with node.running("--", "sh", "-c", "echo ready; exec sleep 600") as collect:
        eventually(lambda: "ready" in node.seen())
        collect.terminate()
        assert collect.wait() == -15
    assert Bundle(node.out).states("nvidia-smi -q") == ["timed_out"]
    eventually(lambda: not any(map(is_running, (node.folder / "stuck").read_text().split())))


def test_with_no_command_it_gathers_once_and_claims_no_job(node):
    node.install_gpus()
    bundle = node.collect()
    assert (bundle.states("nvidia-smi -q"), bundle.states("vmstat")) == (["ran"], [])
    assert (bundle.report().verdict.cause, bundle.report().job.hosts) == ("inconclusive", [])
    bundle = node.collect("--duration", "0.1")
    assert (bundle.states("nvidia-smi -q"), bundle.states("nvidia-smi csv")) == (["ran", "ran"], ["ran"])


def test_no_secret_is_stored_and_the_manifest_stays_json(node):
    node.variables |= {"MY_CREDENTIAL": "plum-1", "NCCL_DEBUG": "INFO", "NCCL_AUTH_TOKEN": "Plum2Plum2Plum2"}
    node.variables["HF_TOKEN"] = "plum-5-plum"
    words = '{"password": "plum-3-plum"}', "--api-key", "Plum4Plum4Plum4Plum4", "--db-password", "it's a plum, 6"
    bundle = node.collect("--", "sh", "-c", 'printf "%s\\n" "$HF_TOKEN" "$@"', "sh", *words)
    assert [name for name, content in bundle.files.items() if b"plum" in content.lower()] == []
    assert bundle.manifest()["variables"]["NCCL_DEBUG"] == "INFO"


def test_the_jobs_own_files_are_added_and_old_dumps_are_not(node):
    node.variables["TORCH_NCCL_DEBUG_INFO_TEMP_FILE"] = "dumps/rank_"
    script = "mkdir dumps logs; echo 0 > dumps/rank_0; touch -d yesterday dumps/rank_1; echo step > logs/train.log"
    script += "; mkdir logs/a.tgz.parts-k2x9a_0q; touch logs/a.tgz.parts-k2x9a_0q/b logs/b.tgz"
    script += "; touch -d yesterday logs/earlier.log named.log"
    done = node.run("--add", "logs", "--add", "absent.log", "--add", "named.log", "--", "sh", "-c", script)
    others = {name for name in Bundle(node.out).files if not name.startswith("maple/")}
    assert others == {"added/logs/train.log", "added/named.log", "flight-recorder/rank_0"}
    assert "left out: absent.log: " in done.stderr
    assert "left out: logs: 1 file from before the command" in done.stderr


def test_an_empty_journal_does_not_pass_for_the_kernels_log(node):
    node.install("dmesg", "echo 'dmesg: read kernel buffer failed: Operation not permitted' >&2; exit 1")
    node.install("journalctl", "echo '-- No entries --'")
    assert node.collect().states("kernel log") == ["failed"] * 3


def test_submit_gives_the_archive_the_same_verdict(node, server_url):
    verdict = node.collect("--", "sh", "-c", "ulimit -c 0; kill -SEGV $$", code=-11).report().verdict
    submit = [sys.executable, "-m", "rankscope", "submit", node.out, "--url", server_url, "--wait", "--format", "json"]
    run = json.loads(subprocess.run(submit, capture_output=True, check=False).stdout)
    assert (run["verdict"]["summary"], verdict.culprits[0].host) == (verdict.summary, "maple")


def test_benchmarks_run_only_on_request(node):
    node.install_gpus()
    for name in ("all_reduce_perf", "iperf3"):
        node.install(name, 'echo "$@"')
    assert not {"maple/nccl-tests.txt", "maple/iperf3.txt"} & node.collect().files.keys()
    bundle = node.collect("--nccl-tests", "--iperf3", "127.0.0.1:5202")
    assert bundle.text("nccl-tests.txt").endswith("-g 2\n")
    assert bundle.text("iperf3.txt").startswith("--client 127.0.0.1 --port 5202")


@pytest.mark.parametrize("code", [0, 1])
def test_stacks_are_taken_of_a_silent_rank_and_kept_if_it_fails(node, code):
    node.install("py-spy", 'echo "Process $4: python train.py"')
    wait = f"import glob, os, time\nwhile not glob.glob('{STAGED}/job/stacks/rank*'): time.sleep(0.05)"
    rank = f"{wait}\nprint(os.getpid()); exit({code})"
    command = ["env", "RANK=5", "LOCAL_RANK=1", sys.executable, "-c", rank]
    bundle = node.collect("--stacks-after", "0.5", "--", *command, code=code)
    stack = bundle.files.get("maple/job/stacks/rank5.txt", b"").decode()
    assert stack == (f"Process {bundle.text('job/stdout.log').strip()}: python train.py\n" if code else "")


def test_the_command_runs_though_nsys_is_broken(node):
    node.install("nsys", "echo 'cannot find libstdc++' >&2; exit 1")
    assert node.collect("--nsys", "1", "--", "sh", "-c", "exit 4", code=4).states("nsys") == ["failed"]


@pytest.mark.skipif(not shutil.which("nsys"), reason="needs Nsight Systems, though no GPU")
def test_the_command_outlives_a_real_nsys_trace(node):
    script = f"trap 'exit 4' USR1; {until(f'[ -e {STAGED}/nsys-stats.txt ]')}; echo on; {until('false')}"
    with node.running("--nsys", "1", "--nsys-delay", "1", "--", "sh", "-c", script) as collect:
        eventually(lambda: "on\n" in node.seen())
        collect.send_signal(10)
        assert collect.wait() == 4
    assert [name for name in Bundle(node.out).files if "nsys" in name] == ["maple/nsys-stats.txt"]


def write_host(folder, host, *, hostname=None, output="", kernel=None, **command):
    (folder / host / "job").mkdir(parents=True)
    times = {"started": "2026-03-28T16:00:00.000+01:00", "ended": "2026-03-28T16:05:00.000+01:00"}
    manifest = {"rankscope_collect": 1, "host": host, "hostname": hostname or host}
    manifest |= {"booted": "2026-01-02T09:00:00.000+01:00", "command": times | command}
    manifest |= {"variables": {"SLURM_STEP_NUM_NODES": "2"}}
    (folder / host / "manifest.json").write_text(json.dumps(manifest, indent=2))
    (folder / host / "job" / "stderr.log").write_text(output)
    for name, time in (kernel or {}).items():
        (folder / host / name).write_text(f"2026-03-28T{time},000000+01:00 {XID}\n")


@pytest.mark.parametrize(
    ("file", "time", "is_blamed"),
    [
        ("dmesg-after.txt", "15:56:00", True),  # the kernel's clock has drifted
        ("dmesg-before.txt", "16:02:00", False),
        ("dmesg.txt", "15:59:30", False),
        ("dmesg.txt", "16:04:00", True),
    ],
)
@pytest.mark.parametrize("logged", ["", "2026-03-28 16:04:30 ", "2026-03-28 07:04:30 "])
def test_the_kernels_log_is_held_against_the_command(tmp_path, file, time, is_blamed, logged):
    output = f"{logged}RuntimeError: CUDA error: unspecified launch failure\n"
    write_host(tmp_path, "maple", output=output, kernel={file: time}, exit_code=1)
    assert (rankscope.diagnose(tmp_path).verdict.cause == "gpu_lost") == is_blamed


def test_a_job_is_healthy_only_once_every_node_has_ended_well(tmp_path):
    write_host(tmp_path, "maple", exit_code=0)
    assert rankscope.diagnose(tmp_path).verdict.cause == "inconclusive"
    write_host(tmp_path, "birch", exit_code=0)
    assert rankscope.diagnose(tmp_path).verdict.cause == "healthy"


@pytest.mark.parametrize(
    ("unread", "confidence"),
    [("system.txt", "high"), ("nvidia-smi-pmon.txt.1", "high"), ("nvidia-smi.csv", "medium"), ("job/a.txt", "medium")],
)
def test_files_that_are_for_people_cost_no_confidence(tmp_path, unread, confidence):
    for host in ("maple", "birch"):
        write_host(tmp_path, host, output="".join(f"step {step} loss 2.5\n" for step in range(9)), exit_code=0)
    (tmp_path / "maple" / unread).write_text("nothing that a reader knows\n")
    verdict = rankscope.diagnose(tmp_path).verdict
    assert (verdict.cause, verdict.confidence) == ("healthy", confidence)


def test_the_jobs_output_is_asked_for_only_while_a_nodes_is_missing(tmp_path):
    for host, is_asked in (("maple", True), ("birch", False)):
        write_host(tmp_path, host, output="step 1 loss 2.5\n", interrupted_by="SIGTERM", signal=15)
        assert ("own output" in str(rankscope.diagnose(tmp_path).health.next_actions)) == is_asked


@pytest.mark.parametrize("hostnames", [("ip-10-0-0-1", "ip-10-0-0-2"), ("box", "box"), ("maple", "localhost")])
def test_a_node_has_one_name_whatever_its_processes_call_it(tmp_path, hostnames):
    failure = f"{hostnames[1]}:4411:4411 [0] NCCL WARN Cuda failure 'out of memory'\n"
    write_host(tmp_path, "maple", hostname=hostnames[0], exit_code=1)
    write_host(tmp_path, "birch", hostname=hostnames[1], exit_code=1, output=failure)
    report = rankscope.diagnose(tmp_path)
    assert ([its.host for its in report.verdict.culprits], report.job.hosts) == (["birch"], ["birch", "maple"])


def test_a_launchers_host_is_not_blamed_for_what_other_hosts_print(tmp_path):
    output = "[rank12]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.\n"
    write_host(tmp_path, "login1", output=output, spans_hosts=True, exit_code=1)
    assert [(its.rank, its.host) for its in rankscope.diagnose(tmp_path).verdict.culprits] == [(12, None)]


def test_a_stack_gives_its_rank_a_host(tmp_path):
    frames = {"maple": "all_reduce (torch/distributed/distributed_c10d.py:2806)", "birch": "load_batch (train.py:3)"}
    for rank, (host, frame) in enumerate(frames.items()):
        write_host(tmp_path, host, interrupted_by="SIGTERM", signal=15)
        (tmp_path / host / "job" / "stacks").mkdir()
        (tmp_path / host / "job" / "stacks" / f"rank{rank}.txt").write_text(
            "Process 4411: python train.py\nPython v3.11.7 (/usr/bin/python3.11)\n\n"
            f'Thread 4411 (idle): "MainThread"\n    {frame}\n    <module> (train.py:9)\n'
        )
    assert [(its.rank, its.host) for its in rankscope.diagnose(tmp_path).verdict.culprits] == [(1, "birch")]


def test_anonymize_keeps_the_hosts_name_out_of_the_archive(node):
    node.variables["RANKSCOPE_ALIAS_KEY"] = "a key that is long enough for this test"
    assert node.run("--anonymize").returncode == 0
    content = gzip.decompress(node.out.read_bytes())
    assert b"Linux version 6.8.0" in content
    assert b"maple" not in content
