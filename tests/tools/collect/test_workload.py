"""The command runs as it would have without `collect`."""

import json
import os
import random
import resource
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from rankscope_tools.collect.processes import family
from rankscope_tools.collect.workload import Workload
from tests.servers import PATIENCE_S, eventually
from tests.tools.collect.bundles import COLLECT, Bundle, is_running, until

# Prints each signal as the kernel delivers it, and ends on SIGUSR2.
COUNTER = """
import os, signal, sys
if sys.argv[1:]: os.setpgid(0, 0)
wanted = {signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGUSR2:
    print(number.name, flush=True)
"""
IMPATIENT = """
import runpy
from rankscope_tools.collect.host import Host
Host.grace_s = 0
runpy.run_module("rankscope", run_name="__main__")
"""


def test_streams_stdin_and_exit_code_pass_through(node):
    done = node.run(
        "--", "sh", "-c", "cat; printf '50%%\\r99%% \\377\\n' >&2; exit 7", input=b"from stdin\n", text=False
    )
    bundle = Bundle(node.out)
    assert (done.returncode, done.stdout) == (7, b"from stdin\n")
    assert done.stderr == b"50%\r99% \xff\nrankscope: wrote " + bytes(node.out) + b"\n"
    assert bundle.text("job/stdout.log") == "from stdin\n"
    assert bundle.manifest()["command"]["exit_code"] == 7
    assert not list(node.folder.glob("*.parts-*"))


def test_binary_output_passes_through_and_costs_no_line_of_the_log(node):
    junk = random.Random(1).randbytes(200_000)
    error = b"\ntorch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.\n"
    assert node.run("--", "sh", "-c", "cat; exit 1", input=junk + error, text=False).stdout == junk + error
    assert Bundle(node.out).report().verdict.cause == "gpu_out_of_memory"


def test_closed_streams_send_the_output_to_no_file_of_ours(node):
    done = node.run("--", "sh", "-c", "echo once; exit 3", preexec_fn=lambda: os.closerange(0, 3))
    assert done.returncode == 3
    assert Bundle(node.out).text("job/stdout.log") == "once\n"


def test_a_script_with_no_interpreter_is_told_so(node):
    (script := node.folder / "train.sh").write_text("echo step\n")
    script.chmod(0o755)
    workload = Workload([str(script)], {})
    assert (workload.code, "#!/bin/sh" in workload.problem) == (126, True)


def test_death_by_signal_passes_through(node):
    verdict = node.collect("--", "sh", "-c", "kill -KILL $$", code=-9).report().verdict
    assert (verdict.cause, verdict.culprits[0].host) == ("worker_failure", "maple")


def test_a_missing_command_leaves_a_bundle(node):
    verdict = node.collect("--", "no-such-trainer", code=127).report().verdict
    assert verdict.cause == "not_started"
    assert "no-such-trainer: command not found" in verdict.summary


def test_only_the_recorders_unset_variables_are_added(node):
    node.variables = {name: value for name, value in node.variables.items() if not name.startswith(("LC_", "LANG"))}
    node.variables |= {"TORCH_NCCL_TRACE_BUFFER_SIZE": "0", "TORCH_NCCL_DUMP_ON_TIMEOUT": "0"}
    seen = dict(entry.split("=", 1) for entry in node.run("--", "env", "-0").stdout.split("\0")[:-1])
    changed = {name for name, _ in seen.items() ^ node.variables.items() if not name.startswith("COVERAGE")}
    assert changed == {"TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE"}


def test_a_terminal_stays_one_and_descriptors_stay_open(node):
    (reading, terminal), (heard, extra) = os.openpty(), os.pipe()
    script = f"import os; os.write({extra}, b'%d %d' % (os.isatty(1), os.isatty(2)))"
    node.run("--", sys.executable, "-c", script, capture_output=False, stdout=terminal, stderr=-1, pass_fds=[extra])
    os.close(extra)
    assert os.read(heard, 9) == b"1 0"
    for descriptor in (reading, terminal, heard):
        os.close(descriptor)


@pytest.mark.parametrize("leaves_group", [False, True])
def test_each_signal_arrives_once_however_it_is_sent(node, leaves_group):
    command = [sys.executable, "-c", COUNTER, *["apart"] * leaves_group]
    # A shell that runs the tests in the background has them ignore SIGINT.
    with node.running("--", *command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as collect:
        eventually(lambda: "ready" in node.seen())
        os.kill(collect.pid, signal.SIGUSR1)
        eventually(lambda: "SIGUSR1" in node.seen())
        os.killpg(collect.pid, signal.SIGINT)  # as a terminal does
        eventually(lambda: "SIGINT" in node.seen())
        for pid in reversed(family(collect.pid)):  # as Slurm does; collect last, however slowly this runs
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        eventually(lambda: "SIGTERM" in node.seen())
        os.kill(collect.pid, signal.SIGUSR2)  # passed on after any second copy of the others
        assert collect.wait(PATIENCE_S) == 0
    assert node.seen().split() == ["ready", "SIGUSR1", "SIGINT", "SIGTERM"]


def test_a_bundle_is_written_while_the_command_ignores_sigterm(node):
    script = f"trap '' TERM; echo ready; {until('[ -e go ]')}; echo saved"
    with node.running("--", "sh", "-c", script, program=(sys.executable, "-c", IMPATIENT, "collect")) as collect:
        eventually(lambda: node.staged("job/stdout.log"))
        collect.terminate()
        eventually(node.out.exists)
        early = Bundle(node.out)
        assert (early.text("job/stdout.log"), early.manifest()["complete"]) == ("ready\n", False)
        (node.folder / "go").touch()
        assert collect.wait(PATIENCE_S) == 0
    assert Bundle(node.out).text("job/stdout.log") == "ready\nsaved\n"
    assert "told to stop" in Bundle(node.out).report().verdict.summary  # and so not healthy, for all its exit code


def test_sigkill_ends_the_samplers_and_not_the_command(node):
    node.install("vmstat", "trap '' HUP TERM PIPE; echo $$ > sampler; exec sleep 600")
    with node.running("--", "sh", "-c", f"{until('[ -s sampler ]')}; echo ready; {until('[ -e go ]')}; echo on") as it:
        eventually(lambda: "ready" in node.seen() and node.staged("manifest.json"))
        it.kill()
        sampler = int((node.folder / "sampler").read_text())
        eventually(lambda: not is_running(sampler))
        (node.folder / "go").touch()
        eventually(lambda: "on" in node.seen())
    assert "started" in json.loads(node.staged("manifest.json"))["command"]
    (left,) = node.folder.glob("out.tgz.parts-*")
    assert f"has left {left.name}, with its secrets not masked" in node.run().stderr.replace(f"{node.folder}/", "")
    assert list(node.folder.glob("out.tgz.parts-*")) == [left]


def test_a_closed_pipe_does_not_reach_the_command(node):
    reading, writing = os.pipe()
    os.close(reading)
    done = node.run("--", "seq", "200000", capture_output=False, stdout=writing, stderr=writing)
    os.close(writing)
    assert done.returncode == 0
    assert Bundle(node.out).text("job/stdout.log").endswith("\n200000\n")


def test_a_disk_that_takes_no_more_costs_only_the_bundle(node):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))

    node.variables = {name: value for name, value in node.variables.items() if not name.startswith("COVERAGE")}
    node.variables["PYTHONDONTWRITEBYTECODE"] = "1"
    done = node.run("--", "sh", "-c", "seq 200000; exit 5", preexec_fn=limit)
    assert (done.returncode, done.stdout.count("\n")) == (5, 200000)
    (staging,) = node.folder.glob("out.tgz.parts-*")
    assert f"the evidence is in {staging}" in done.stderr
    assert staging.stat().st_mode & 0o777 == 0o700


def test_a_daemon_that_holds_the_output_neither_hangs_us_nor_dies(node):
    assert node.run("--", "sh", "-c", f"({until('[ -e go ]')}; echo late; touch lived) &").returncode == 0
    (node.folder / "go").touch()
    eventually((node.folder / "lived").exists)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "absent/a.tgz"], "--out absent/a.tgz: "),
        (["--out", "bin"], "it is a folder"),
        (["--out", "a.tgz", "--interval", "nan"], "above 0"),
        (["--out", "a.tgz", "--iperf3=--server"], "HOST:PORT"),
        (["--out", "a.tgz", "--all-nodes"], "inside a Slurm job"),
    ],
)
def test_bad_options_are_refused_before_the_command_starts(node, arguments, message):
    command = [*COLLECT, *arguments, "--", "touch", "ran"]
    done = subprocess.run(command, cwd=node.folder, env=node.variables, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert message in done.stderr
    assert not (node.folder / "ran").exists()
