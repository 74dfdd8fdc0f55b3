"""Facts from the output of a job, its launcher and its scheduler."""

from typing import Literal

from rankscope_schemas.facts.base import Fact
from rankscope_schemas.facts.network import LinkLayer
from rankscope_schemas.facts.record import record
from rankscope_schemas.facts.signs import Sign


@record(kw_only=True)
class Error(Fact):
    """A message of trouble. It is `raised` as an exception, or printed; a `notice` is printed as a mere warning."""

    kind: Literal["error"] = "error"
    sign: Sign
    message: str = ""
    raised: bool = False
    uncaught: bool = False  # its traceback starts at the program's entry point, so nothing caught it
    notice: bool = False
    group_rank: int | None = None  # within some process group
    errno: int | None = None
    frame: str | None = None
    peer: str | None = None
    nic: str | None = None
    device: int | None = None  # as the process counts, after CUDA_VISIBLE_DEVICES


@record(kw_only=True)
class Process(Fact):
    """A line that ties together the names in `origin`."""

    kind: Literal["process"] = "process"
    pci: str | None = None
    address: str | None = None  # one of its host's


@record(kw_only=True)
class Member(Fact):
    """A process joined an NCCL communicator. `rank` counts within that communicator."""

    kind: Literal["member"] = "member"
    rank: int
    size: int
    communicator: str | None = None
    device: int | None = None
    gpu: int | None = None  # as nvidia-smi counts
    pci: str | None = None


@record(kw_only=True)
class Ring(Fact):
    """The order of a communicator's first ring, in its own ranks. NCCL prints only the start of a long one."""

    kind: Literal["ring"] = "ring"
    ranks: tuple[int, ...]


@record(kw_only=True)
class Transport(Fact):
    """NCCL chose a network, or (`in_use`) connected two ranks over it."""

    kind: Literal["transport"] = "transport"
    network: str
    in_use: bool = False
    gpudirect: bool | None = None
    nics: tuple[str, ...] = ()
    link_layers: tuple[LinkLayer, ...] = ()  # each that some of `nics` have
    gid: str | None = None  # that of a RoCE connection, in IPv6's short form


@record(kw_only=True)
class CollectiveTimeout(Fact):
    """A rank gave up on a collective. `group_rank` counts within the group, which this line does not name."""

    kind: Literal["collective_timeout"] = "collective_timeout"
    group_rank: int | None = None
    sequence: int | None = None
    operation: str | None = None
    elements: int | None = None
    waited_s: float | None = None


@record(kw_only=True)
class GroupProgress(Fact):
    """How far a rank got in a process group. `told` marks a rank that only heard of another's timeout."""

    kind: Literal["group_progress"] = "group_progress"
    group: str | None = None
    is_world: bool = False
    group_rank: int | None = None
    enqueued: int
    completed: int
    told: bool = False


@record(kw_only=True)
class MissingRanks(Fact):
    """A library names the ranks that the others wait for."""

    kind: Literal["missing_ranks"] = "missing_ranks"
    ranks: tuple[int, ...]


@record(kw_only=True)
class Exit(Fact):
    """A launcher saw the process in `origin` end. A negative `code` is a signal; `stopped`: the launcher sent it."""

    kind: Literal["exit"] = "exit"
    launcher: Literal["torchrun", "deepspeed", "mpirun", "srun", "shell", "other"]
    code: int | None
    stopped: bool = False


@record(kw_only=True)
class Steps(Fact):
    """An unbroken series of step lines, from `at` to `last`. `step_times_s` is an even sample of a long series."""

    kind: Literal["steps"] = "steps"
    first_step: int | None = None
    last_step: int | None = None
    total_steps: int | None = None
    # Where the last step, and the one before it, were first printed. Other ranks and progress bars repeat them.
    latest_line: int | None = None
    previous_line: int | None = None
    serving: bool = False  # an inference server, whose last report shows it answering or idle
    step_times_s: tuple[float, ...] = ()
    # Even samples too. A rate is the whole job's, unless its name says that it is one GPU's.
    tokens_per_s: tuple[float, ...] = ()
    tokens_per_gpu_s: tuple[float, ...] = ()
    samples_per_s: tuple[float, ...] = ()
    timed_steps: tuple[int, ...] = ()  # the step of each of `step_times_s`, where the lines give it
    slowest: tuple[tuple[int, float], ...] = ()  # steps with their times, where the sample does not hold every one


@record(kw_only=True)
class Timer(Fact):
    """What a framework's own timer says of one phase: the seconds in each step, or that each checkpoint took.

    It is one rank's where `origin.rank` is set. Of a range over ranks, `times_s` has the slowest's and `fastest_s` the
    other end. Both are even samples.
    """

    kind: Literal["timer"] = "timer"
    phase: Literal["compute", "collective", "loader", "checkpoint"]
    name: str
    times_s: tuple[float, ...]
    fastest_s: tuple[float, ...] = ()


@record(kw_only=True)
class Laggards(Fact):
    """A framework's own straggler detector names ranks, or nodes by their number in the job."""

    kind: Literal["laggards"] = "laggards"
    ranks: tuple[int, ...] = ()
    nodes: tuple[int, ...] = ()
    hosts: tuple[str, ...] = ()  # those of `ranks`, where it gives them


@record(kw_only=True)
class Milestone(Fact):
    kind: Literal["milestone"] = "milestone"
    what: Literal["launched", "restarted", "checkpoint", "finished", "exited"]
    detail: str | None = None


@record(kw_only=True)
class Setting(Fact):
    """A version, an environment variable, or a property of the job such as `world_size` or `slurm_job_id`."""

    kind: Literal["setting"] = "setting"
    group: Literal["version", "variable", "job"]
    name: str
    value: str
