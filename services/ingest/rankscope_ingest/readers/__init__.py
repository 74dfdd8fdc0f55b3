"""One module for each format. A new reader is added to this list."""

from rankscope_ingest.reader import Reader, WholeFileReader
from rankscope_ingest.readers import benchmarks, layout, load, pace, profiles
from rankscope_ingest.readers.accounting.sacct import Sacct
from rankscope_ingest.readers.accounting.scontrol import Scontrol
from rankscope_ingest.readers.accounting.slurmctld import Slurmctld
from rankscope_ingest.readers.accounting.squeue import Squeue
from rankscope_ingest.readers.dcgm_exporter import DcgmExporter
from rankscope_ingest.readers.errors import ErrorReader
from rankscope_ingest.readers.fabric_manager import FabricManager
from rankscope_ingest.readers.gpu_tools.amd import AmdSmi, RocmSmi
from rankscope_ingest.readers.gpu_tools.amd_exporter import AmdExporter
from rankscope_ingest.readers.gpu_tools.dcgmi_diag import DcgmiDiagJson, DcgmiDiagTable
from rankscope_ingest.readers.gpu_tools.lspci import Lspci
from rankscope_ingest.readers.gpu_tools.monitors import AmdSmiMonitor, DcgmiDmon, NvidiaSmiDmon
from rankscope_ingest.readers.gpu_tools.smi_csv import NvidiaSmiCsv
from rankscope_ingest.readers.gpu_tools.smi_list import NvidiaSmiList
from rankscope_ingest.readers.gpu_tools.smi_query import NvidiaSmiQuery, NvidiaSmiXml
from rankscope_ingest.readers.gpu_tools.smi_table import NvidiaSmiTable
from rankscope_ingest.readers.hangs.flight_recorder import FlightRecorder
from rankscope_ingest.readers.hangs.ras import RasJson, RasText
from rankscope_ingest.readers.hangs.stacks import Faulthandler, PySpy, PySpyJson
from rankscope_ingest.readers.horovod import HorovodReader
from rankscope_ingest.readers.ipmi import IpmiSel
from rankscope_ingest.readers.kernel.reader import KernelLog
from rankscope_ingest.readers.kubernetes.from_describe import KubernetesDescribe
from rankscope_ingest.readers.kubernetes.from_json import KubernetesJson
from rankscope_ingest.readers.kubernetes.from_tables import KubernetesTables
from rankscope_ingest.readers.kubernetes.from_yaml import KubernetesYaml
from rankscope_ingest.readers.launchers import LauncherReader
from rankscope_ingest.readers.milestones import MilestoneReader
from rankscope_ingest.readers.nccl import NcclReader
from rankscope_ingest.readers.ports.blocks import EthtoolStatistics, PortBlocks
from rankscope_ingest.readers.ports.listings import PortListings
from rankscope_ingest.readers.ports.node_exporter import NodeExporter
from rankscope_ingest.readers.ports.sysfs import SysfsListing, SysfsTree
from rankscope_ingest.readers.probe import ProbeJson
from rankscope_ingest.readers.simulated import SimulatorMark
from rankscope_ingest.readers.slurm import SlurmReader
from rankscope_ingest.readers.steps import StepReader
from rankscope_ingest.readers.torchrun import TorchrunReader
from rankscope_ingest.readers.uptime import Uptime
from rankscope_ingest.readers.watchdog import WatchdogReader

_GROUPS = (benchmarks, layout, load, pace, profiles)
READERS: tuple[type[Reader], ...] = (
    ErrorReader,
    HorovodReader,
    LauncherReader,
    MilestoneReader,
    NcclReader,
    SimulatorMark,
    SlurmReader,
    StepReader,
    TorchrunReader,
    WatchdogReader,
    RasText,
    RasJson,
    PySpy,
    Faulthandler,
    KernelLog,
    IpmiSel,
    DcgmExporter,
    AmdExporter,
    AmdSmi,
    AmdSmiMonitor,
    DcgmiDiagJson,
    DcgmiDiagTable,
    DcgmiDmon,
    FabricManager,
    Lspci,
    NvidiaSmiCsv,
    NvidiaSmiDmon,
    NvidiaSmiList,
    NvidiaSmiQuery,
    NvidiaSmiTable,
    NvidiaSmiXml,
    RocmSmi,
    Uptime,
    PortBlocks,
    PortListings,
    EthtoolStatistics,
    SysfsListing,
    NodeExporter,
    ProbeJson,
    Sacct,
    Scontrol,
    Slurmctld,
    Squeue,
    KubernetesJson,
    KubernetesYaml,
    KubernetesTables,
    KubernetesDescribe,
    *(reader for group in _GROUPS for reader in group.READERS),
)
WHOLE_FILE_READERS: tuple[WholeFileReader, ...] = (
    SysfsTree(),
    FlightRecorder(),
    PySpyJson(),
    *(reader for group in _GROUPS for reader in group.WHOLE_FILE_READERS),
)
