"""Faults of a GPU and its NVLinks."""

from collections.abc import Iterator
from dataclasses import replace

from rankscope_diagnose.model.job import Job, Timing
from rankscope_diagnose.rule import Suspect, rule
from rankscope_diagnose.sources import nvlinks
from rankscope_diagnose.sources.gpu_states import Gravity, State, above_zero, faults, gpu_states
from rankscope_diagnose.sources.job_output import job_errors
from rankscope_diagnose.sources.kubernetes import cluster_reports, with_sign
from rankscope_diagnose.sources.node_logs import events, node_faults, xids
from rankscope_diagnose.sources.telemetry import rises
from rankscope_schemas.causes import Cause
from rankscope_schemas.facts.node import Gauge, GpuProblem
from rankscope_schemas.facts.signs import Sign
from rankscope_schemas.report import Confidence

_MANY_LINK_ERRORS = 1000  # healthy links retry a few packets; a bad one counts thousands in minutes


@rule(Cause.GPU_LOST)
def gpu_stopped_answering(job: Job) -> Iterator[Suspect]:
    """The driver lost contact with a GPU: Xid 79, 119 or 120, an amdgpu reset, or "GPU is lost" from NVML.

    Afterwards nvidia-smi shows `ERR!` or finds no handle for it, and lspci shows `rev ff`.

    Its rank cannot finish a collective, so every other rank times out later.

    Not this when the report is older than the job's last step, or comes from a host that the job did not use.
    Nor when only the fan reads `ERR!`, or only DCGM's last Xid says so and no two dated scrapes show it come: that
    gauge outlasts the recovery.
    """
    reports = xids(job, Cause.GPU_LOST) + events(job, Sign.GPU_GONE)
    yield from node_faults(job, reports, "{gpu} stopped answering{when}{xid}")
    # amdgpu answers any fatal error with a reset, so a line that names the failed part says more.
    resets = node_faults(job, events(job, Sign.GPU_RESET), "{gpu} hung or had a fatal error{when}")
    yield from (replace(suspect, vague=True) for suspect in resets)
    yield from job_errors(job, Sign.GPU_GONE, "{who} lost a GPU: {message}", certain=True)
    yield from cluster_reports(job, with_sign(job, Sign.GPU_GONE), "Kubernetes reports a lost GPU{where}: {message}")
    yield from gpu_states(job, Cause.GPU_LOST, faults(job, GpuProblem.LOST, Gravity.FATAL), "{gpu} no longer answers")


@rule(Cause.GPU_MEMORY_ERROR)
def gpu_memory_failed(job: Job) -> Iterator[Suspect]:
    """A GPU's memory gave an error that ECC could not correct: Xid 48, 64, 94, 95 or 140, or CUDA's own report.

    Without those, it takes a failed row remap, a failed `dcgmi diag`, or a count of uncorrectable errors that rose or
    stands on the very GPU whose rank failed.

    Not this when a row was only marked for remapping (Xid 63), the errors were corrected, or the count is old.
    """
    reports = xids(job, Cause.GPU_MEMORY_ERROR) + events(job, Sign.GPU_MEMORY_ERROR)
    yield from node_faults(job, reports, "{gpu} had an uncorrectable memory error{when}{xid}")
    yield from job_errors(job, Sign.GPU_MEMORY_ERROR, "{who} hit an uncorrectable GPU memory error")

    counted = {state.gpu: state for state in above_zero(job, Gauge.ECC_UNCORRECTABLE_VOLATILE, Gravity.HISTORY)}
    for gauge in (Gauge.ECC_UNCORRECTABLE_LIFETIME, Gauge.ECC_UNCORRECTABLE_VOLATILE):
        for gpu, rise in rises(job, gauge).items():
            # An uncorrectable error ends the process that it hits, so one that came as the job stopped is fatal.
            at_the_end = job.timing(rise.sample) is Timing.DURING and gpu.host
            counted[gpu] = State(gpu, rise.sample, Gravity.FATAL if at_the_end else Gravity.BROKEN)
    for states, claim in (
        (list(counted.values()), "{gpu} counts uncorrectable memory errors"),
        (above_zero(job, Gauge.ROW_REMAP_FAILED, Gravity.BROKEN), "{gpu} could not remap a bad row of memory"),
        (faults(job, GpuProblem.MEMORY, Gravity.BROKEN), "DCGM's diagnostic finds bad memory in {gpu}"),
    ):
        yield from gpu_states(job, Cause.GPU_MEMORY_ERROR, states, claim)


@rule(Cause.NVLINK_ERROR)
def gpu_link_failed(job: Job) -> Iterator[Suspect]:
    """An NVLink, NVSwitch or xGMI link failed: Xid 74, a fatal Xid 144-150 or SXid, or CUDA's own report.

    Its peers report the fault too, so the GPU to blame is the one whose links are down or whose Xid differs. Without a
    report, it takes links that are inactive while the peers' are up, errors that pile up, or a failed `dcgmi diag`.

    Not this when the report says `Nonfatal`, or a GPU fell off the bus first and took its links with it. Nor when
    every link of a PCIe card is down: it has no bridge.
    """
    reports = xids(job, Cause.NVLINK_ERROR) + events(job, Sign.NVLINK_ERROR)
    yield from node_faults(job, reports, "a link between GPUs failed{where}{when}{xid}", origin=nvlinks.origin)
    # Every GPU that reads over the broken link reports it, so the rank that does is not surely the one to blame.
    yield from job_errors(job, Sign.NVLINK_ERROR, "{who} hit an NVLink error: {message}", confidence=Confidence.MEDIUM)

    down = [*nvlinks.links_down(job), *faults(job, GpuProblem.NVLINK, Gravity.BROKEN)]
    yield from gpu_states(job, Cause.NVLINK_ERROR, down, "NVLinks of {gpu} are down or failing")
    noisy = [
        State(gpu, rise.sample, Gravity.BROKEN)
        for gpu, rise in rises(job, Gauge.NVLINK_ERRORS).items()
        if rise.by >= _MANY_LINK_ERRORS
    ]
    yield from gpu_states(job, Cause.NVLINK_ERROR, noisy, "NVLink errors pile up on {gpu}")
