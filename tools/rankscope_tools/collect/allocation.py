"""Runs `collect` on every node of a Slurm job. All write into one folder, so a node that dies leaves its part."""

import os
import re
import shutil
import signal
import stat
import sys
from contextlib import suppress
from pathlib import Path

from rankscope_tools.collect.keeper import Keeper
from rankscope_tools.collect.request import Request
from rankscope_tools.collect.signals import Signals
from rankscope_tools.collect.workload import Workload, users_variables
from rankscope_tools.errors import ToolError

# srun: error: Node failure on gpu9
# slurmstepd-gpu4: error: *** JOB 812 ON gpu4 CANCELLED AT ... DUE TO TIME LIMIT ***
_SLURMS_LINE = re.compile(rb"(?m)^(?:srun: |slurmstepd[\w.-]*: |\[[\dT:.-]+\] error: ).*\n")
_MOST_LOG_BYTES = 4 << 20
_LIMIT_S = 3


def check() -> None:
    if not os.environ.get("SLURM_JOB_ID", "").isdecimal() or not shutil.which("srun"):
        raise ToolError("--all-nodes works only inside a Slurm job: use sbatch or salloc")


def spared(out: Path) -> Path:
    """Slurm requeues a job whose node died, and the new run must not overwrite the evidence of that."""
    restarts = os.environ.get("SLURM_RESTART_COUNT", "0")
    return out.with_stem(f"{out.stem}-restart{restarts}") if restarts != "0" and restarts.isdecimal() else out


class Allocation:
    grace_s = 12  # each node has by then taken its last readings

    def __init__(self, request: Request, staging: Path) -> None:
        self._request, self._staging = request, staging
        self._job_id = os.environ["SLURM_JOB_ID"]
        self._keeper = Keeper()
        self.signals = Signals(self._keeper)
        self._log_start = _log_size()

    def start(self) -> Workload:
        nodes = os.environ.get("SLURM_JOB_NUM_NODES", "1")
        srun = ["srun", f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1", "--cpu-bind=none"]
        # The nodes that are left must live to say what they saw. Their task gets all that the job has there.
        srun += ["--kill-on-bad-exit=0", "--wait=0", "--no-kill", "--whole"]
        words = [*srun, sys.executable, "-m", "rankscope", "collect", *_options(self._request, self._staging)]
        workload = Workload(words, users_variables())
        self.signals.deliver = self._signal_steps
        return workload

    def gather(self) -> None:
        with suppress(OSError):
            record = self._keeper.run(["scontrol", "show", "job", self._job_id], _LIMIT_S)
            if record.state == "ran":
                (self._staging / "scontrol.txt").write_text(record.stdout, encoding="utf-8")
        # Why the job ended stands only in its log. The command's own lines are in the nodes' folders.
        with suppress(OSError):
            if (size := _log_size()) is not None:
                with Path("/proc/self/fd/2").open("rb") as log:
                    log.seek(max(self._log_start or 0, size - _MOST_LOG_BYTES))
                    if lines := _SLURMS_LINE.findall(log.read()):
                        (self._staging / f"slurm-{self._job_id}.out").write_bytes(b"".join(lines))

    def close(self) -> None:
        self.signals.close()
        self._keeper.close()

    def _signal_steps(self, number: int, to_our_group: bool) -> None:
        """srun would answer SIGTERM with SIGKILL. Slurm refuses this for a job that it is ending, and has signalled."""
        if not to_our_group:
            self._keeper.run(["scancel", f"--signal={signal.Signals(number).name[3:]}", self._job_id], _LIMIT_S)


def _options(request: Request, staging: Path) -> list[str]:
    values = {
        "into": staging,
        "interval": request.interval_s,
        "duration": request.duration_s,
        "stacks-after": request.stacks_after_s,
        "nsys": request.nsys_s,
        "nsys-delay": request.nsys_delay_s,
        "iperf3": request.iperf3_server,
    }
    options = [f"--{name}={value}" for name, value in values.items() if value is not None]
    return [*options, *["--nccl-tests"] * request.nccl_tests, "--", *request.command]


def _log_size() -> int | None:
    """None unless stderr is a file, as in a batch job."""
    with suppress(OSError):
        if stat.S_ISREG((status := os.fstat(2)).st_mode):
            return status.st_size
    return None
