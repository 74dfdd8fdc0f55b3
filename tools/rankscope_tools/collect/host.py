"""Gathers the evidence of this host, around the command if there is one."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from rankscope_tools.collect import benchmarks, files
from rankscope_tools.collect.keeper import Keeper
from rankscope_tools.collect.manifest import Manifest, host_name, stamp
from rankscope_tools.collect.nsys import Nsys, traced_pid
from rankscope_tools.collect.output import Output
from rankscope_tools.collect.readings import Readings
from rankscope_tools.collect.request import Request
from rankscope_tools.collect.samplers import Samplers
from rankscope_tools.collect.signals import Signals
from rankscope_tools.collect.stacks import Stacks
from rankscope_tools.collect.table import TABLE, Item, When
from rankscope_tools.collect.workload import Workload, users_variables
from rankscope_tools.privacy.credentials import command_line

_HEAD_START_S = 1  # for the first reading of the counters
# Slurm kills 30 s after its SIGTERM, and the archive has yet to be written.
_GRACE_S, _HURRY_S = 6, 4
_READINGS_S = 45  # beyond any item's own limit, which a file system that hangs can defeat
_ON_REQUEST_S = 600
_SIGNAL_LAG_S = 1  # a scheduler signals a job's processes one by one, and the command may come before us
_LAUNCHERS = ("srun", "mpirun", "mpiexec", "horovodrun", "deepspeed", "pdsh", "ray", "mlx.launch")


class Host:
    """What goes wrong in gathering is noted in the manifest, and never raised."""

    grace_s = _GRACE_S

    def __init__(self, request: Request, staging: Path) -> None:
        self._request, self._staging = request, staging
        self._job = staging / host_name() / "job"
        self._dumps = self._job / "flight-recorder"
        self._dumps.mkdir(parents=True, exist_ok=True)
        self._manifest = manifest = Manifest(self._job.parent)
        self._outputs = [Output(1, "stdout"), Output(2, "stderr")] if request.command else []
        self._keeper = keeper = Keeper([output.source for output in self._outputs])
        self.signals = Signals(keeper)
        self._readings = Readings(manifest, keeper)
        self._samplers = Samplers(manifest, keeper, request.interval_s)
        self._stacks = Stacks(manifest, keeper, self._job / "stacks")
        self._workload: Workload | None = None
        self._savers: list[threading.Thread] = []
        self._watchers: list[threading.Thread] = []

    def start(self) -> Workload | None:
        """None without a command, or if we were told to stop first."""
        request, manifest, launcher = self._request, self._manifest, []
        nsys, began_s = Nsys(manifest, self._keeper), time.monotonic()
        with manifest.attempt("inventory"):
            self._readings.take(_items(When.ONCE, When.TWICE, When.LOG), "before")
            launcher = nsys.launcher(request.command) if request.nsys_s else []
            self._wait(lambda: not self._readings.unfinished(), began_s + _HEAD_START_S - time.monotonic())
        if request.command and not self.signals.stop:
            self._readings.mark_start()
            self._workload = self._launch(launcher)
            with manifest.attempt("command"):
                self._watch(self._workload, nsys if launcher else None)
        with manifest.attempt("samplers"):
            if request.command or request.duration_s:
                self._samplers.start(_items(When.SAMPLED))
            if request.duration_s:
                manifest.in_background("samplers", partial(self._stop_sampling_after, request.duration_s))
            manifest.in_background("manifest", manifest.save)
        return self._workload

    def gather(self) -> None:
        """The state of the host now: at the end, or earlier if the command outlasts a request to stop."""
        request, workload = self._request, self._workload
        with self._manifest.attempt("command"):
            self._note_end()
        with self._manifest.attempt("last readings"):
            if not request.command:
                self._wait(lambda: bool(self.signals.stop), request.duration_s or 0)
            threads = [self._manifest.in_background("manifest", self._manifest.save)]
            if is_over := not workload or workload.ended.is_set():
                self._samplers.stop()
                for output in self._outputs:
                    output.close()
                threads += self._samplers.threads
            if workload or request.duration_s:
                self._readings.take(_items(When.TWICE, When.LOG), "after")
            if workload:
                threads.append(self._manifest.in_background("flight recorder", partial(self._fetch_dumps, workload)))
            self._wait(lambda: not self._readings.unfinished() and _are_done(threads), _READINGS_S)
            if is_over:
                self._wait(lambda: _are_done(self._savers), _HURRY_S)
                self._finish()
            for item in self._readings.unfinished():
                self._manifest.note(item.name, "timed_out", "it had not ended when the bundle was due")
        self._manifest.save(is_final=not workload or workload.ended.is_set())

    def close(self) -> None:
        """A slow reader of our output still gets all of it."""
        self._wait(lambda: _are_done(output.carrier for output in self._outputs), float("inf"))
        self.signals.close()
        self._keeper.close()

    def _launch(self, launcher: list[str]) -> Workload:
        variables, inlets = users_variables(), [output.inlet for output in self._outputs]
        variables |= files.recorder_variables(variables, self._dumps)
        workload = Workload([*launcher, *self._request.command], variables, inlets, apart=bool(launcher))
        self.signals.deliver = (
            (lambda number, _: os.kill(traced_pid(workload.pid), number)) if launcher else workload.signal
        )
        for inlet in inlets:
            os.close(inlet)
        return workload

    def _watch(self, workload: Workload, nsys: Nsys | None) -> None:
        request, manifest = self._request, self._manifest
        self._savers = [output.save_in(self._job, manifest) for output in self._outputs]
        manifest.note_command(
            line=command_line(request.command),
            spans_hosts=_spans_hosts(request.command),
            started=stamp(workload.started_s),
            not_started=workload.problem,
        )
        if nsys and request.nsys_s:
            trace = partial(nsys.trace, workload, request.nsys_delay_s, request.nsys_s)
            self._watchers.append(manifest.in_background("nsys", trace))
        if silence_s := request.stacks_after_s:
            watch = partial(self._stacks.watch, workload.pid, silence_s, self._last_heard_s, workload.ended)
            self._watchers.append(manifest.in_background("py-spy", watch))

    def _last_heard_s(self) -> float:
        return max(output.last_heard_s for output in self._outputs)

    def _stop_sampling_after(self, seconds: float) -> None:
        time.sleep(seconds)
        self._samplers.stop()

    def _note_end(self) -> None:
        if not (workload := self._workload):
            return
        if workload.ended.is_set() and workload.code in (-signal.SIGTERM, 128 + signal.SIGTERM):
            self._wait(lambda: bool(self.signals.stop), _SIGNAL_LAG_S)
        stop = self.signals.stop
        if stop and (not workload.ended.is_set() or stop.time_s < workload.ended_s + _SIGNAL_LAG_S):
            self._manifest.note_command(interrupted_by=stop.number.name, interrupted=stamp(stop.time_s))
        if workload.ended.is_set():
            how = {"signal": -workload.code} if workload.code < 0 else {"exit_code": workload.code}
            self._manifest.note_command(ended=stamp(workload.ended_s), **how)

    def _fetch_dumps(self, workload: Workload) -> None:
        if files.fetch_dumps(os.environ, workload.started_s, self._dumps, self._staging):
            self._manifest.note("flight recorder", "ran")
        else:
            self._manifest.note("flight recorder", "missing", "the command wrote no dump")

    def _finish(self) -> None:
        self._wait(lambda: _are_done(self._watchers), _ON_REQUEST_S)
        if self._workload and self._workload.code == 0 and not self.signals.stop:
            self._stacks.discard()
        for item, values in benchmarks.wanted(self._request, self._manifest):
            if self.signals.stop:
                self._manifest.note(item.name, "timed_out", "there was no time for it")
            else:
                self._readings.take([item], "after", values)
                self._wait(lambda: item not in self._readings.unfinished(), _ON_REQUEST_S)  # noqa: B023 - used at once
        with suppress(OSError):
            self._dumps.rmdir()

    def _wait(self, is_done: Callable[[], bool], most_s: float) -> None:
        """A request to stop leaves all waits together only a few seconds."""
        began_s = time.monotonic()
        while not is_done() and time.monotonic() - began_s < most_s:
            if (stop := self.signals.stop) and time.time() > self._hurried_until_s(stop.time_s):
                return
            time.sleep(0.02 if time.monotonic() - began_s < _READINGS_S / 10 else 0.25)

    def _hurried_until_s(self, asked_s: float) -> float:
        if (workload := self._workload) and not workload.ended.is_set():
            return asked_s + _GRACE_S + _HURRY_S
        return max(asked_s, workload.ended_s if workload else 0) + _HURRY_S


def _items(*whens: When) -> list[Item]:
    return [item for item in TABLE if item.when in whens]


def _are_done(threads: Iterable[threading.Thread]) -> bool:
    return not any(thread.is_alive() for thread in threads)


def _spans_hosts(command: tuple[str, ...]) -> bool:
    """Whether its output may be other hosts' too: it is a launcher, or the script of a batch job on several nodes."""
    is_in_step = os.environ.get("SLURM_STEP_NUM_NODES") is not None
    return Path(command[0]).name in _LAUNCHERS or (not is_in_step and os.environ.get("SLURM_JOB_NUM_NODES", "1") != "1")
