"""The metrics that some rule judges, taken from the readers' own tables, by how they must be sampled."""

from rankscope_ingest.readers.dcgm_exporter import METRICS
from rankscope_ingest.readers.ports import exporter_series as node
from rankscope_schemas.facts.load import Load
from rankscope_schemas.facts.node import Gauge


def _of_gpus(*gauges: Gauge) -> list[str]:
    return [name for name, (_, gauge, _) in METRICS.items() if gauge in gauges]


UTILISATION = _of_gpus(Gauge.UTILISATION_PERCENT)
# It matters when these changed, and they seldom do.
GPU_FAULTS = _of_gpus(Gauge.ECC_UNCORRECTABLE_VOLATILE, Gauge.ROW_REMAP_FAILED)
# Only their rise over the job matters.
_GPU_COUNTERS = _of_gpus(Gauge.PCIE_REPLAYS, Gauge.NVLINK_ERRORS)
_UNJUDGED = (Load.NUMA_LOCAL_PAGES, Load.NUMA_REMOTE_PAGES, Load.SENT_PACKETS)
COUNTERS = [
    *_GPU_COUNTERS,
    *(name for name, load in node.LOADS.items() if load not in _UNJUDGED),
    "node_ethtool_.*(pause|pfc_|xoff|allowance|bytes_phy|octets_.*_ok|bytes_nic).*",
]
# Judged by their means and extremes.
LEVELS = [name for name in METRICS if name not in (*GPU_FAULTS, *_GPU_COUNTERS)]
