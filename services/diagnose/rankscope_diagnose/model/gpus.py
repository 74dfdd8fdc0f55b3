"""Joins the names of a GPU: its index, its PCI address and its UUID."""

from collections import defaultdict
from itertools import islice

from rankscope_diagnose.model.facts import Facts
from rankscope_diagnose.model.hosts import Hosts
from rankscope_schemas.facts.job import Member
from rankscope_schemas.facts.node import GpuId, GpuProcess, GpuSeen

# More GPUs than this are of many hosts that nothing names. To join each with all would take quadratic time.
_MOST_OF_A_HOST = 256


class Gpus:
    def __init__(self, facts: Facts, hosts: Hosts) -> None:
        self._known: dict[str | None, dict[GpuId, None]] = defaultdict(dict)  # sets that keep their order
        self._completed: dict[tuple[str | None, GpuId], GpuId] = {}
        self._pods: dict[tuple[str | None, int | None], str] = {}
        self._models: dict[str | None, dict[GpuId, str]] = defaultdict(dict)
        self._held: dict[tuple[str | None, int], set[GpuId]] = defaultdict(set)
        # The host's own tools come first: NCCL in a container counts only the GPUs that it was given.
        for seen in facts.of(GpuSeen):
            host = hosts.stated(seen)
            self._known[host][seen.gpu] = None
            if seen.model:
                self._models[host][seen.gpu] = seen.model
            if seen.origin.pod:
                self._pods[host, seen.gpu.index] = seen.origin.pod
        # A process joins several communicators on one GPU.
        joined = {(m.origin.host or hosts.stated(m), m.gpu, m.pci): m for m in facts.of(Member) if m.gpu is not None}
        for (_, index, pci), member in joined.items():
            if pci:
                self._known[hosts.stated(member)][GpuId(index, pci)] = None
        for process in facts.of(GpuProcess):
            host = hosts.stated(process)
            self._held[host, process.pid].add(self.complete(host, process.gpu))

    def complete(self, host: str | None, gpu: GpuId) -> GpuId:
        """`gpu` with the names that other lines of its host give it.

        Its own index is the last resort: the driver's number in an Xid line need not be nvidia-smi's.
        """
        key = host, gpu
        return self._completed.get(key) or self._completed.setdefault(key, self._join(host, gpu))

    def _join(self, host: str | None, gpu: GpuId) -> GpuId:
        own_index = gpu.index
        gpu = GpuId(None, gpu.pci, gpu.uuid) if gpu.pci or gpu.uuid else gpu
        for _ in range(2):  # a PCI address can lead to a UUID, and that to an index
            for other in islice(self._known.get(host, ()), _MOST_OF_A_HOST):
                if _same(gpu, other):
                    index = other.index if gpu.index is None else gpu.index
                    gpu = GpuId(index, gpu.pci or other.pci, gpu.uuid or other.uuid)
                    if index is not None and gpu.pci and gpu.uuid:
                        return gpu
        return gpu if gpu.index is not None else GpuId(own_index, gpu.pci, gpu.uuid)

    def held_by(self, host: str | None, pid: int | None) -> GpuId | None:
        """The GPU under which nvidia-smi lists a process, if that is only one."""
        gpus = self._held.get((host, pid or -1), set())
        return next(iter(gpus)) if len(gpus) == 1 else None

    def model(self, host: str | None, gpu: GpuId) -> str:
        return next((model for other, model in self._models[host].items() if _same(gpu, other)), "")

    def is_gpu(self, host: str | None, pci: str | None) -> bool:
        return bool(pci) and any(gpu.pci == pci for gpu in self._known.get(host, ()))

    def pod(self, host: str | None, index: int | None) -> str | None:
        return self._pods.get((host, index))


def _same(one: GpuId, other: GpuId) -> bool:
    if one.uuid and other.uuid:
        return one.uuid == other.uuid
    if one.pci and other.pci:
        return one.pci == other.pci
    return one.index is not None and one.index == other.index
