"""One launch: start the job, wait for it, and leave its evidence and record in a folder."""

import os
import shlex
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rankscope_bundle.errors import os_reason
from rankscope_bundle.secrets import mask
from rankscope_tools.collect.archive import say
from rankscope_tools.errors import ToolError
from rankscope_tools.launch.added import gather_added
from rankscope_tools.launch.local import Local
from rankscope_tools.launch.record import FILE_NAME, Ending, Job, Record, masked_words, write_record
from rankscope_tools.launch.scheduler import Scheduler, Status
from rankscope_tools.launch.slurm import Slurm

_GLANCE_S, _LONGEST_PAUSE_S = 0.1, 10.0  # a cluster's controller must not be asked often
_LONGEST_OUTAGE_S = 300


class Interrupted(Exception):
    def __init__(self, number: int) -> None:
        self.number = number


def scheduler_for(job: Job, run_id: str, folder: Path) -> Scheduler:
    if job.on == "kubernetes":
        from rankscope_tools.launch.kubernetes import Kubernetes

        return Kubernetes(job, run_id, folder)
    return (Slurm if job.on == "slurm" else Local)(job, run_id, folder)


def run(record: Record, folder: Path) -> Record:
    """`folder` is absolute and empty. Raises `Interrupted` once the job is gone and its evidence is kept."""
    assert record.job
    assert record.id
    job, scheduler = record.job, scheduler_for(record.job, record.id, folder)
    if job.on != "kubernetes" and not Path(job.directory).is_dir():
        raise ToolError(f"the job's working directory {job.directory} is gone")
    write_record(record, folder)
    began_ns = (folder / FILE_NAME).stat().st_mtime_ns  # by the file server's clock
    with _signals_noted() as signals:
        try:
            record = record.model_copy(update={"job_id": scheduler.start()})
        except ToolError:
            (folder / FILE_NAME).unlink()
            raise
        try:
            write_record(record, folder)
            name = f"job {record.job_id}" if record.job_id else "the job"
            say(f"started {name}, for at most {job.time_limit:,} s: {shlex.join(masked_words(job.command))}")
            ending, why = _wait(scheduler, job.time_limit, signals)
            if signals:
                say("cancelling the job")
            record = record.model_copy(update={"ending": ending, "stopped": why and mask(why)})
            write_record(record, folder)
        finally:
            scheduler.finish()
        gather_added(job, folder, began_ns)
    if signals:
        raise Interrupted(signals[0])
    return record


def _wait(scheduler: Scheduler, limit_s: int, signals: list[int]) -> tuple[Ending, str | None]:
    """The job may wait for its nodes as long as it may run."""
    status, has_started = Status("waiting"), False
    since_s = answered_s = time.monotonic()
    while not signals:
        earlier, now_s = status, time.monotonic()
        try:
            status, answered_s = scheduler.look(), now_s
        except ToolError:
            if now_s > answered_s + _LONGEST_OUTAGE_S:
                raise
        if status.state != "waiting" and status.state != "running":
            return status.state, status.detail or None
        if status.state == "running" and not has_started:
            has_started, since_s = True, now_s
        if status.state == "waiting" and status != earlier:
            say(f"waiting: {status.detail}")
        left_s = since_s + limit_s - now_s
        if left_s <= 0 and not has_started:
            return "not_started", f"it waited for {limit_s:,} s, and {status.detail or 'got no answer'}"
        if left_s <= 0 and not scheduler.keeps_time:
            return "time_limit", f"launch ended the job after {limit_s:,} s"
        pause_s = min((now_s - since_s) / 10, _LONGEST_PAUSE_S, left_s if left_s > 0 else _LONGEST_PAUSE_S)
        time.sleep(_GLANCE_S)
        while not signals and time.monotonic() < now_s + pause_s:
            time.sleep(_GLANCE_S)
    return "interrupted", None


@contextmanager
def _signals_noted() -> Iterator[list[int]]:
    """None of them may come between the start of a job and its end. One that is ignored, as under nohup, stays so."""
    noted: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
    caught = [number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN]
    before = {number: signal.signal(number, lambda number, _: noted.append(number)) for number in caught}
    try:
        yield noted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def new_folder(folder: Path) -> Iterator[None]:
    """If nothing comes to be in it, it is not left."""
    try:
        made = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise ToolError(f"{folder} is not empty: --out takes a new or empty folder, so that nothing is overwritten")
        try:
            yield
        finally:
            for path in made:
                with suppress(OSError):
                    path.rmdir()
    except OSError as error:
        raise ToolError(f"cannot write to {folder}: {os_reason(error)}") from error
