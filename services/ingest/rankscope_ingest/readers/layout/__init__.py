"""How near GPUs, NICs, CPUs and hosts are to each other."""

from rankscope_ingest.reader import Reader, WholeFileReader
from rankscope_ingest.readers.layout.bindings import CpuBindings
from rankscope_ingest.readers.layout.collect_manifest import CollectManifest
from rankscope_ingest.readers.layout.launch_record import LaunchRecord
from rankscope_ingest.readers.layout.mlx_hostfile import MlxHostfile
from rankscope_ingest.readers.layout.nccl_xml import NcclTopology
from rankscope_ingest.readers.layout.smi_topo import NvidiaSmiTopo

READERS: tuple[type[Reader], ...] = (CpuBindings, NcclTopology, NvidiaSmiTopo)
WHOLE_FILE_READERS: tuple[WholeFileReader, ...] = (CollectManifest(), LaunchRecord(), MlxHostfile())
