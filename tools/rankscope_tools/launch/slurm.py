"""Runs a job as a Slurm batch job, under `rankscope collect`."""

import os
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from rankscope_cluster import programs
from rankscope_tools.errors import ToolError
from rankscope_tools.launch.commands import spread
from rankscope_tools.launch.record import Job
from rankscope_tools.launch.scheduler import ARCHIVE, Status, collect_words, exports
from rankscope_tools.launch.variables import job_variables, rendezvous

_ANSWER_S = 60
_ENDING_S = 180  # Slurm's KillWait and UnkillableStepTimeout are 30 and 60 s by default
_WAITING = ("PENDING", "CONFIGURING")
_RUNNING = ("RUNNING", "COMPLETING", "SUSPENDED", "STOPPED", "SIGNALING", "STAGE_OUT", "RESIZING")
# Reasons for which a job waits until someone changes it or the cluster (squeue's manual).
_HOPELESS = (
    *("PartitionNodeLimit", "PartitionTimeLimit", "PartitionConfig", "BadConstraints"),
    *("InvalidAccount", "InvalidQOS", "launch failed requeued held"),
)
_WITH_NODE_RANK = ["sh", "-c", 'export PET_NODE_RANK="$SLURM_NODEID"; exec "$@"', "sh"]


class Slurm:
    keeps_time = True

    def __init__(self, job: Job, run_id: str, folder: Path) -> None:
        if {"%", "\\"} & set(str(folder)):
            raise ToolError(f"Slurm gives % and \\ a meaning in the path of a log: choose another --out than {folder}")
        self._job, self._id, self._folder, self._spread = job, run_id, folder, spread(job)
        self._job_id, self._shown_bytes, self._has_run = "", 0, False

    def describe(self) -> str:
        job, (words, on_each_node, procs) = self._job, self._spread
        options = [f"job-name=rankscope-{self._id}", f"nodes={job.nodes}"]
        options += ["ntasks-per-node=1", f"cpus-per-task={procs}"] if on_each_node else [f"ntasks-per-node={procs}"]
        if job.gpus_per_node:  # with Slurm's default of a CPU a task, the loaders would starve
            options += [f"gpus-per-node={job.gpus_per_node}", "exclusive"]
        if job.exclude:
            options.append(f"exclude={','.join(job.exclude)}")
        options += [f"time={-(-job.time_limit // 60)}", "no-requeue"]
        lines = ["#!/bin/sh", *(f"#SBATCH --{option}" for option in options), "set -e"]
        lines += [f"cd {shlex.quote(job.directory)}", *exports(job_variables(job))]
        lines.append(f"mkdir -p {shlex.quote(str(self._folder))}")
        if job.nodes > 1:
            lines.append('first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)')
            lines.append("port=$((20000 + SLURM_JOB_ID % 10000))")  # jobs may share a node
            lines += (f'export {name}="{value}"' for name, value in rendezvous(job, "$first_node", "$port").items())
        if on_each_node and job.nodes > 1:
            # Behind the shell that gives the node's rank, a missing program would look like a worker that died.
            alone = shlex.join([*collect_words(self._folder), words[0]])
            lines.append(f"command -v {shlex.quote(words[0])} >/dev/null || exec {alone}")
        if on_each_node:
            words = [*collect_words(self._folder, "--all-nodes"), *(_WITH_NODE_RANK if job.nodes > 1 else ()), *words]
        else:
            words = [*collect_words(self._folder), *words]
        return "\n".join([*lines, f"exec {shlex.join(words)}", ""])

    def start(self) -> str:
        if not shutil.which("sbatch"):
            raise ToolError("sbatch: command not found. Run this on a login node of the cluster")
        # Not through `programs`, whose locale the job would inherit. Ctrl-C must not cost us the job's id.
        done = subprocess.run(
            ["sbatch", "--parsable", f"--output={self._folder}/slurm-%j.out"],
            input=os.fsencode(self.describe()),
            capture_output=True,
            start_new_session=True,
            check=False,
        )
        # A site's plug-in may print first. The id is followed by the cluster's name, if there are several.
        self._job_id = "".join(os.fsdecode(done.stdout).split()[-1:]).partition(";")[0]
        if done.returncode or not self._job_id.isdecimal():
            reason = os.fsdecode(done.stderr or done.stdout).replace("sbatch: error: ", "").strip()
            raise ToolError(f"Slurm refused the job: {'; '.join(reason.splitlines())}")
        return self._job_id

    def look(self) -> Status:
        state, reason = self._state()
        self._show_output()
        if state in _WAITING:
            hopeless = reason in _HOPELESS or "PerJob" in reason
            detail = "it is in Slurm's queue" if reason == "None" else f"Slurm holds it for the reason {reason}"
            return Status("not_started" if hopeless else "waiting", detail)
        if state in _RUNNING:
            self._has_run = True
            return Status("running")
        if state != "COMPLETED" and not self._has(self._log.name):
            hint = "" if state == "CANCELLED" else ": can its nodes write to the run's folder?"
            return Status("not_started", f"it ended as {state} and wrote no log{hint}")
        return Status("succeeded" if state == "COMPLETED" else "time_limit" if state == "TIMEOUT" else "failed")

    def finish(self) -> None:
        deadline_s, state = time.monotonic() + _ENDING_S, None
        with suppress(ToolError):
            state = self._state()[0]
        if state is None or state in (*_WAITING, *_RUNNING):
            if (cancelled := programs.run(["scancel", self._job_id], _ANSWER_S)).state != "ran":
                raise ToolError(f"job {self._job_id} may still run, as scancel failed: {cancelled.stderr.strip()}")
            while self._state()[0] in (*_WAITING, *_RUNNING) and time.monotonic() < deadline_s:
                time.sleep(0.5)
        self._show_output()
        if self._has(ARCHIVE):
            self._log.unlink(missing_ok=True)  # the archive has its lines, by host and with secrets masked
        elif self._has_run and (shown := programs.run(["scontrol", "show", "job", self._job_id], _ANSWER_S)).stdout:
            (self._folder / "scontrol.txt").write_text(shown.stdout, encoding="utf-8")

    @property
    def _log(self) -> Path:
        return self._folder / f"slurm-{self._job_id}.out"

    def _has(self, name: str) -> bool:
        """By a listing, since NFS remembers for a while that a name was not there."""
        return any(file.name == name for file in self._folder.iterdir())

    def _state(self) -> tuple[str, str]:
        words = ["squeue", "--noheader", "--states=all", f"--jobs={self._job_id}", "--format=%T %r"]
        asked = programs.run(words, _ANSWER_S)
        if asked.state != "ran" and "Invalid job id" not in asked.stderr:
            raise ToolError(f"squeue does not answer: {asked.stderr.strip() or asked.state}")
        state, _, reason = asked.stdout.strip().partition(" ")
        return state or "UNKNOWN", reason

    def _show_output(self) -> None:
        with suppress(OSError), self._log.open("rb") as log:
            log.seek(self._shown_bytes)
            shutil.copyfileobj(log, sys.stderr.buffer)
            sys.stderr.flush()
            self._shown_bytes = log.tell()
