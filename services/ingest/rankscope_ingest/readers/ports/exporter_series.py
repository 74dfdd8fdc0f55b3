"""What the series of Prometheus's node_exporter measure, and of which host and device."""

import re
from functools import lru_cache
from typing import NamedTuple

from rankscope_ingest.readers import prometheus
from rankscope_ingest.readers.load.devices import is_virtual
from rankscope_ingest.readers.ports import traffic
from rankscope_ingest.series import Measure
from rankscope_schemas.facts.load import Load
from rankscope_schemas.facts.network import Counted

CPU_SECONDS = "node_cpu_seconds_total"
TIME = "node_time_seconds"
UNAME = "node_uname_info"
PORT_STATE = "node_infiniband_state_id"
CARRIER = "node_network_carrier"
PORT_COUNTERS: dict[str, Counted] = {
    "node_infiniband_symbol_error_total": "symbol_errors",
    "node_infiniband_link_downed_total": "link_downs",
    "node_network_carrier_down_changes_total": "link_downs",
}
OF_PORTS = (*PORT_COUNTERS, PORT_STATE, CARRIER, "node_infiniband_rate_bytes_per_second", "node_network_speed_bytes")
LOADS = {
    "node_disk_io_time_seconds_total": Load.DISK_BUSY_S,
    "node_infiniband_port_data_transmitted_bytes_total": Load.SENT_BYTES,
    "node_infiniband_port_data_received_bytes_total": Load.RECEIVED_BYTES,
    "node_infiniband_port_packets_transmitted_total": Load.SENT_PACKETS,
    "node_infiniband_port_transmit_wait_total": Load.TRANSMIT_WAITS,
    "node_infiniband_implied_nak_seq_errors_total": Load.RETRANSMITS,
    "node_infiniband_local_ack_timeout_errors_total": Load.RETRANSMITS,
    "node_infiniband_packet_sequence_errors_total": Load.RETRANSMITS,
    "node_infiniband_roce_adp_retransmits_total": Load.RETRANSMITS,
    "node_infiniband_np_cnp_packets_sent_total": Load.CONGESTION_NOTICES,
    "node_infiniband_np_ecn_marked_roce_packets_received_total": Load.CONGESTION_NOTICES,
    "node_infiniband_rp_cnp_packets_handled_total": Load.CONGESTION_NOTICES,
    "node_memory_numa_local_node_total": Load.NUMA_LOCAL_PAGES,
    "node_memory_numa_other_node_total": Load.NUMA_REMOTE_PAGES,
    "node_netstat_Tcp_RetransSegs": Load.RETRANSMITS,
    "node_netstat_Tcp_OutSegs": Load.SENT_PACKETS,
    "node_network_transmit_bytes_total": Load.SENT_BYTES,
    "node_network_receive_bytes_total": Load.RECEIVED_BYTES,
    "node_network_transmit_packets_total": Load.SENT_PACKETS,
}
NAMES = (CPU_SECONDS, TIME, UNAME, *OF_PORTS, *LOADS)
_HOST_LABELS = ("node", "kubernetes_node", "hostname")
# In a container without the host's UTS namespace, the exporter reports the container's or its pod's name.
_NO_HOST = re.compile(r"[0-9a-f]{12}$|localhost|.*exporter")


def _drivers_name(name: str) -> str:
    """The ethtool collector spells out `rx` and `tx`, and makes `_` of a dot."""
    name = name.removeprefix("node_ethtool_").removesuffix("_total").replace("_nic", ".nic")
    return name.replace("received", "rx").replace("transmitted", "tx")


class Series(NamedTuple):
    name: str
    address: str | None
    device: str = ""  # of CPU seconds, the mode; of `UNAME`, the host
    number: int = 1  # of the port or the CPU
    measure: Measure | None = None


@lru_cache(maxsize=2**14)
def series(name: str, label_text: str) -> Series | None:
    """None for one that is not read."""
    labels = prometheus.labels(label_text)
    device, number = labels.get("device", ""), labels.get("port", "1")
    if name == CPU_SECONDS:
        device, number = labels.get("mode", ""), labels.get("cpu", "0")
    elif name == UNAME:
        device = "" if _NO_HOST.match(labels.get("nodename", "")) else labels.get("nodename", "")
    elif name.startswith("node_memory_numa"):
        # Prometheus renames the NUMA node's label where the target has a `node` of its own.
        device = labels.get("exported_node") or labels.pop("node", "")
    elif name.startswith("node_netstat"):
        device = "tcp"
    elif is_virtual(device):
        return None
    load = traffic.ETHTOOL.get(_drivers_name(name)) if name.startswith("node_ethtool_") else LOADS.get(name)
    if not (load or name in NAMES) or not (device or name == TIME) or not re.fullmatch(r"[0-9]{1,4}", number):
        return None
    address = next((labels[key] for key in _HOST_LABELS if key in labels), labels.get("instance", "").rsplit(":", 1)[0])
    measure = Measure(load, name, traffic.port_name(device, int(number))) if load else None
    return Series(name, None if address in ("", "localhost", "127.0.0.1") else address, device, int(number), measure)
