"""Ranks what slows a job: a reason outranks the slowness that it causes, and of the rest the most costly wins."""

from collections.abc import Sequence
from dataclasses import replace

from rankscope_diagnose.rule import Charge, Weight
from rankscope_schemas.causes import Cause
from rankscope_schemas.report import Confidence

_SLOW_COLLECTIVES = (Cause.NETWORK_SATURATION, Cause.COLLECTIVE_INEFFICIENCY)
_SLOW_LINKS = (Cause.PCIE_DEGRADED, Cause.P2P_BLOCKED, Cause.NVLINK_ERROR, Cause.LINK_FAILURE, Cause.RDMA_NOT_USED)
_SLOW_RANKS = (Cause.GPU_THROTTLED, Cause.STRAGGLER, Cause.DATALOADER_BOTTLENECK, Cause.STORAGE_IO)
_MAY_HAVE_A_REASON = (*_SLOW_COLLECTIVES, Cause.STRAGGLER, Cause.RDMA_NOT_USED, Cause.TOPOLOGY_MISMATCH)
_UNMEASURED_SHARE = 0.15  # a fault of unknown cost goes before a mild slowdown, and after one that dominates the step
_SURE_FIRST = list(Confidence)


def explains(reason: Charge, effect: Charge) -> bool:
    why, what, is_vague = reason.rule.cause, effect.rule.cause, effect.suspect.vague
    if why is what or any(c.suspect.dismissed or c.suspect.weight is not Weight.SLOWDOWN for c in (reason, effect)):
        return False
    if what in _SLOW_COLLECTIVES:
        # Where not every rank was measured, time in a collective may be the wait for a slow one.
        return why in (*_SLOW_LINKS, Cause.TOPOLOGY_MISMATCH) or (is_vague and why in _SLOW_RANKS)
    if what is Cause.STRAGGLER:
        # A link can make a rank late, but cannot make it compute for longer.
        can = why in (*_SLOW_RANKS, Cause.PCIE_DEGRADED) or (
            is_vague and why in (*_SLOW_LINKS, Cause.TOPOLOGY_MISMATCH)
        )
        return can and _same_place(reason, effect, vaguely=is_vague)
    if what is Cause.RDMA_NOT_USED:
        return why is Cause.TOPOLOGY_MISMATCH and is_vague  # NCCL gives up GPUDirect for a NIC that is far away
    return what is Cause.TOPOLOGY_MISMATCH and why in (Cause.LINK_FAILURE, Cause.PCIE_DEGRADED)


def with_costs(charges: Sequence[Charge]) -> list[Charge]:
    """A reason that has no measure of its own costs what it explains."""
    measured = [charge for charge in charges if charge.suspect.step_share and charge.rule.cause in _MAY_HAVE_A_REASON]

    def costed(charge: Charge) -> Charge:
        shares = [effect.suspect.step_share or 0 for effect in measured if explains(charge, effect)]
        if charge.suspect.step_share is not None or not any(shares):
            return charge
        return Charge(charge.rule, replace(charge.suspect, step_share=max(shares)))

    return [costed(charge) for charge in charges]


def worst(slowdowns: Sequence[Charge]) -> Charge:
    # A garbled table can give thousands of suspects, so not every pair is tried.
    roots = [
        one
        for one in slowdowns
        if one.rule.cause not in _MAY_HAVE_A_REASON or not any(explains(other, one) for other in slowdowns)
    ]

    def importance(charge: Charge) -> tuple[bool, float, int, bool, int]:
        suspect = charge.suspect
        share = _UNMEASURED_SHARE if suspect.step_share is None else suspect.step_share
        is_doubtful = suspect.confidence is Confidence.LOW
        return is_doubtful, -share, _SURE_FIRST.index(suspect.confidence), suspect.vague, -len(suspect.culprits)

    return min(roots or slowdowns, key=importance)


def _same_place(reason: Charge, effect: Charge, *, vaguely: bool) -> bool:
    """Whether some culprit of the one may be the other's. What the whole job has singles out no rank."""
    if not effect.suspect.culprits:
        return True
    for one in reason.suspect.culprits:
        for other in effect.suspect.culprits:
            pairs = ((one.rank, other.rank), (one.host, other.host), (one.gpu, other.gpu))
            if all(mine is None or theirs is None or mine == theirs for mine, theirs in pairs):
                return True
    return vaguely and not reason.suspect.culprits and reason.rule.cause in _SLOW_RANKS
