"""What `srun --cpu-bind=verbose` and NCCL_DEBUG=INFO print as a job starts."""

from collections.abc import Iterator

from rankscope_simulator.allocation import Host
from rankscope_simulator.cluster import Link
from rankscope_simulator.model.job import Job
from rankscope_simulator.writers import machine
from rankscope_simulator.writers.machine import Nic
from rankscope_simulator.writers.sampling import watched_hosts

NCCL_VERSION = "2.26.2"
_RING_LINE = 127  # characters


def cpu_bindings(job: Job) -> Iterator[str]:
    """A job that will fail runs under torchrun, one task a node. Any other has one task a GPU."""
    for number, host in enumerate(job.hosts):
        if job.failure:
            tasks = [(number, machine.launcher_pid(host), range(machine.cpu_count(host.node)))]
        else:
            tasks = [
                (rank, machine.pid(host, gpu), machine.bound_cpus(job, host.node, gpu))
                for gpu, rank in enumerate(host.ranks)
            ]
        for local, (task, pid, cpus) in enumerate(tasks):
            mask = (1 << cpus.stop) - (1 << cpus.start)
            yield f"cpu-bind=MASK - {host.name}, task {task:2} {local:2} [{pid}]: mask {mask:#x} set"


def nccl_start(job: Job) -> Iterator[str]:
    """Every rank says who it is. Those of the watched hosts also list their settings, NICs and connections."""
    communicator = job.random("communicator").getrandbits(64)
    watched = {host.name for host in watched_hosts(job.hosts)}
    for number, host in enumerate(job.hosts):
        for gpu, rank in enumerate(host.ranks):
            pid = machine.pid(host, gpu)
            comm = f"comm {0x55D0_0000_0000 + pid * 0x1A40:#x} rank {rank}"
            messages = [
                f"ncclCommInitRankConfig {comm} nranks {job.gpus} cudaDev {gpu} nvmlDev {gpu} "
                f"busId {machine.pci_bus(gpu):x}000 commId {communicator:#x} - Init COMPLETE"
            ]
            if host.name in watched:
                layout = f"nRanks {job.gpus} nNodes {len(job.hosts)} localRanks {len(host.ranks)} localRank {gpu}"
                listed = _listed_nics(job, host, gpu)
                messages[:0] = [*_set_up(job, host, listed), f"{comm} {layout} MNNVL 0"]
                messages += [_ring_order(job)] if rank == 0 and job.gpus > 1 else []
                messages += _connections(job, number, gpu, listed)
            yield from (f"{host.name}:{pid}:{pid + 212} [{gpu}] NCCL INFO {message}" for message in messages)


def _ring_order(job: Job) -> str:
    """The first rank prints the first ring, as far as NCCL's buffer holds it."""
    width, channels = len(str(job.gpus - 1)), len(job.hosts[0].ranks)
    order = "".join(f" {rank:{width}}" for rank in range(min(job.gpus, _RING_LINE)))
    return f"Channel 00/{channels:02} :{order if len(order) <= _RING_LINE else order[: _RING_LINE - 3] + '...'}"


def _listed_nics(job: Job, host: Host, gpu: int) -> list[Nic]:
    every = machine.nics(job, host.node)
    if job.knobs.placement == "far":
        every = [nic for nic in every if nic == machine.nic_of(job, host, nic.link, gpu)]
    return every


def _set_up(job: Job, host: Host, listed: list[Nic]) -> Iterator[str]:
    bootstrap = f"eno1:{machine.address(host)}<0>"
    yield "NCCL_SOCKET_IFNAME set by environment to eno1,eth"
    yield f"Bootstrap: Using {bootstrap}"
    yield "cudaDriverVersion 12080"
    yield f"NCCL version {NCCL_VERSION}+cuda12.8"
    if rdma := [nic for nic in listed if nic.is_rdma]:
        if job.knobs.placement == "far":
            yield f"NCCL_IB_HCA set to ={','.join(nic.name for nic in rdma)}"
            yield "NCCL_NET_GDR_LEVEL set by environment to SYS"
        layers = {"infiniband": "IB", "roce": "RoCE"}
        ports = " ".join(f"[{index}]{nic.name}:1/{layers[nic.link.transport]}" for index, nic in enumerate(rdma))
        yield f"NET/IB : Using {ports} [RO]; OOB {bootstrap}"
    else:
        yield "NET/IB : No device found."
    yield f"Using network {'IB' if rdma else 'Socket'}"
    if _is_staged(job):
        yield "NCCL_P2P_LEVEL set by environment to LOC"
    if job.knobs.nccl_algo != "auto":
        yield f"NCCL_ALGO set by environment to {job.knobs.nccl_algo.title()}"


def _is_staged(job: Job) -> bool:
    """Whether GPUs reach each other through the host's memory."""
    return job.knobs.placement == "far" and len(job.hosts) == 1


def _connections(job: Job, number: int, gpu: int, listed: list[Nic]) -> Iterator[str]:
    """One channel for each rank of a host: the ring that enters and leaves the host by that rank's NIC."""
    host = job.hosts[number]
    me = f"{host.ranks[gpu]}[{gpu}]"

    def peer(other: Host, index: int) -> str:
        index %= len(other.ranks)
        return f"{other.ranks[index]}[{index}]"

    def via(link: Link) -> str:
        nic = machine.nic_of(job, host, link, gpu)
        index = [other for other in listed if other.is_rdma == nic.is_rdma].index(nic)
        return f"via NET/IB/{index}/GDRDMA" if nic.is_rdma else f"via NET/Socket/{index}"

    if _is_staged(job) and len(host.ranks) > 1:
        yield f"Channel 00 : {me} -> {peer(host, gpu + 1)} via SHM/direct/direct"
    elif len(host.ranks) > 1:
        yield f"Channel 00/0 : {me} -> {peer(host, gpu + 1)} via P2P/CUMEM"
    if ring := job.fabric.ring:
        before, after = job.hosts[number - 1], job.hosts[(number + 1) % len(job.hosts)]
        yield f"Channel {gpu:02}/0 : {peer(before, gpu)} -> {me} [receive] {via(ring[number - 1][-1].link)}"
        yield f"Channel {gpu:02}/0 : {me} -> {peer(after, gpu)} [send] {via(ring[number][0].link)}"
