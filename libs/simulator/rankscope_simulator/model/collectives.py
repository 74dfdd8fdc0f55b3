"""The alpha-beta cost of ring and tree collectives: a latency for each hop, and bytes over the slowest link."""

import math
from dataclasses import dataclass
from typing import Literal

from rankscope_simulator.hardware import PEER_PAYLOAD_SHARE, Gpu
from rankscope_simulator.knobs import Knobs
from rankscope_simulator.model.fabric import Channel

Algorithm = Literal["ring", "tree"]
Collective = Literal["all_reduce", "all_gather", "reduce_scatter", "broadcast", "scatter"]

# These three are fitted to nccl-tests on H100s and A100s; docs/reference/simulator.md gives the error.
_LAUNCH_S = 20e-6
_SIMPLE_LATENCY_FACTOR = 5  # NCCL's Simple protocol has the full bandwidth, and fences at every hop
_LL_BANDWIDTH_SHARE = 0.25  # its low-latency protocol sends a flag beside the data
# These two are assumed.
_TREE_BANDWIDTH_SHARE = 0.85  # a tree's inner nodes serve three peers
_CROSS_SOCKET_BYTES_S = 9e9  # all of a host's device traffic, through the link between its CPUs


@dataclass(frozen=True, slots=True)
class Network:
    """What one communicator runs over: `inside` joins the GPUs of a host, and `between` joins hosts."""

    ranks: int
    nodes: int
    inside: Channel | None
    between: Channel | None


def peer_channel(gpu: Gpu) -> Channel:
    return Channel(gpu.peer_latency_us / 1e6, gpu.peer_gbytes_s * 1e9 * PEER_PAYLOAD_SHARE)


def placed(channel: Channel, knobs: Knobs) -> Channel:
    if knobs.placement == "near":
        return channel
    return Channel(2 * channel.latency_s, min(channel.bytes_s, _CROSS_SOCKET_BYTES_S))


def loaded(channel: Channel, knobs: Knobs) -> Channel:
    """Other traffic takes its share of the bandwidth, and a packet queues behind it as in an M/M/1 queue."""
    free = 1 - knobs.background_load
    return Channel(channel.latency_s / free, channel.bytes_s * free)


def collective_s(network: Network, collective: Collective, size_bytes: float, algorithm: Algorithm = "ring") -> float:
    """`size_bytes` is the whole buffer, as nccl-tests counts."""
    ranks, nodes = network.ranks, network.nodes
    if ranks == 1:
        return 0
    passes = 2 if collective == "all_reduce" else 1
    if algorithm == "tree":
        # A chain within each host, and a binary tree over the hosts.
        hops_inside, hops_between = math.ceil(ranks / nodes) - 1, math.ceil(math.log2(nodes))
        sent_bytes = size_bytes / _TREE_BANDWIDTH_SHARE
    else:
        hops_inside, hops_between = ranks - nodes, nodes - 1
        sent_bytes = size_bytes if collective == "broadcast" else size_bytes * (ranks - 1) / ranks
    legs = [(hops, leg) for hops, leg in ((hops_inside, network.inside), (hops_between, network.between)) if leg]
    alpha_s = passes * sum(hops * leg.latency_s for hops, leg in legs)
    beta_s = passes * sent_bytes / min(leg.bytes_s for _, leg in legs)
    return _LAUNCH_S + min(alpha_s + beta_s / _LL_BANDWIDTH_SHARE, alpha_s * _SIMPLE_LATENCY_FACTOR + beta_s)


def choose_algorithm(network: Network, collective: Collective, size_bytes: float, knobs: Knobs) -> Algorithm:
    """Left to itself, NCCL takes the one that its own such model finds faster."""
    if knobs.nccl_algo != "auto":
        return knobs.nccl_algo
    algorithms: tuple[Algorithm, ...] = ("ring", "tree")
    return min(algorithms, key=lambda algorithm: collective_s(network, collective, size_bytes, algorithm))
