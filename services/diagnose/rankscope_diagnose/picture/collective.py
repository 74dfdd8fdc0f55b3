"""One timed collective of the whole job, and the ring that NCCL built for it."""

from statistics import median

from rankscope_diagnose.model.job import Job
from rankscope_diagnose.model.speed.layout import layout_of
from rankscope_diagnose.model.speed.runs import profiles
from rankscope_diagnose.model.speed.traffic import same_calls
from rankscope_diagnose.picture.links import networks_in_use
from rankscope_schemas.facts.job import Member, Ring
from rankscope_schemas.facts.speed import Benchmark, Operation
from rankscope_schemas.picture.topology import Collective, RingSeat
from rankscope_schemas.report import Assessment

_ON_A_RING: tuple[Operation, ...] = ("all_reduce", "all_gather", "reduce_scatter")
_MOST_SEATS, _SEATS_OF_A_PART = 32, 17
_SHORTEST_CUT = 12  # NCCL cuts the line at 20 ranks or, in later versions, at 127 characters


def collective(job: Job, assessment: Assessment) -> Collective | None:
    """A subgroup's lines count ranks within it, and do not say which group that is."""
    if not (found := _traced(job) or _benchmarked(job)) or found.is_tree:
        return found
    if found.operation == "all_reduce" and (forced := job.setting("NCCL_ALGO")) and forced.value.lower() == "tree":
        return found.model_copy(update={"is_tree": True})
    logged = _ring_order(job, found.ranks)
    order = logged or ((0, 1) if found.ranks == 2 else ())
    following = (*order[1:], order[0] if len(order) == found.ranks else None) if order else ()
    culprits, networks = {culprit.rank for culprit in assessment.verdict.culprits}, networks_in_use(job)
    seats = found.ranks if len(order) == found.ranks <= _MOST_SEATS else _SEATS_OF_A_PART
    peer_link = "xGMI" if assessment.job.gpu_vendor == "amd" else "NVLink"
    ring = [
        RingSeat(
            rank=rank,
            host=job.roster.culprit(rank).host,
            onward=None if after is None else _link_between(job, rank, after, networks, peer_link),
            is_culprit=rank in culprits,
        )
        for rank, after in list(zip(order, following, strict=True))[:seats]
    ]
    return found.model_copy(update={"ring": ring, "order_is_logged": bool(logged)})


def _traced(job: Job) -> Collective | None:
    """The most costly, by the rank that waits least. One that ran on a ring comes before any that ran on a tree."""
    own = [min(members, key=lambda calls: median(calls.times_s)) for members in same_calls(job)]
    world = job.roster.world_size or max((calls.ranks or 0 for calls in own), default=0)
    fit = (calls for calls in own if calls.operation in _ON_A_RING and calls.size_bytes and calls.ranks == world > 1)
    if not (calls := max(fit, key=lambda calls: (not calls.on_tree, calls.total_s), default=None)):
        return None
    if any(trace.at.file == calls.at.file and not trace.on_gpu for trace in profiles(job)):
        return None  # gloo's, which has rings of its own
    return Collective(
        operation=calls.operation,
        ranks=world,
        size_bytes=calls.size_bytes or 0,
        seconds=median(calls.times_s),
        calls=calls.count,
        is_tree=calls.on_tree,
        ring=[],
    )


def _benchmarked(job: Job) -> Collective | None:
    """The largest size of the latest test."""
    for test in reversed(job.of(Benchmark)):
        ranks = len(test.seats)
        if test.operation in _ON_A_RING and ranks > 1 and job.roster.world_size in (None, ranks):
            for row in reversed(test.rows):
                if row.size_bytes and row.seconds:
                    return Collective(
                        operation=test.operation, ranks=ranks, size_bytes=row.size_bytes, seconds=row.seconds, ring=[]
                    )
    return None


def _ring_order(job: Job, size: int) -> tuple[int, ...]:
    """A shorter line is the start of this ring only if its process joined no other group that it could be of."""
    rings = [ring for ring in job.of(Ring) if max(ring.ranks) < size and len(set(ring.ranks)) == len(ring.ranks)]
    if whole := [ring for ring in rings if len(ring.ranks) == size]:
        return whole[0].ranks
    for ring in sorted(rings, key=lambda ring: job.roster.rank_of(ring) != 0)[:1]:
        process = ring.origin.host, ring.origin.pid
        sizes = {one.size for one in job.of(Member) if (one.origin.host, one.origin.pid) == process and not one.rank}
        if len(ring.ranks) >= _SHORTEST_CUT and {one for one in sizes if one >= len(ring.ranks)} == {size}:
            return ring.ranks
    return ()


def _link_between(job: Job, rank: int, after: int, networks: list[str], peer_link: str) -> str | None:
    sender, receiver = job.roster.culprit(rank), job.roster.culprit(after)
    if not sender.host or not receiver.host:
        return None
    if sender.host != receiver.host:
        return networks[0] if len(networks) == 1 else "between nodes"
    # With peer-to-peer restricted, NCCL may leave a link that is there unused.
    if not any(map(job.setting, ("NCCL_P2P_DISABLE", "NCCL_P2P_LEVEL"))) and (layout := layout_of(job, sender)):
        for gpu, path in layout.gpus:
            if gpu.pci == receiver.pci if gpu.pci else gpu.index is not None and gpu.index == receiver.gpu:
                return peer_link if path == "NV" else "PCIe"
    return "within the node"
