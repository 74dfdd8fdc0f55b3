"""A DCGM exporter with no GPU behind it, whose faults can be switched on and off."""

import random
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Self

from rankscope_simulator.cluster import Node
from rankscope_simulator.hardware import GPUS
from rankscope_simulator.writers import machine
from rankscope_simulator.writers.dcgm import gpu_labels
from rankscope_simulator.writers.evidence import BANNER

FAULTS = ("hot", "slowdown", "xid79", "xid48", "xid13", "ecc", "remap_failure", "gone")
_MODEL = GPUS["H100"]
_COUNTERS = ("_TOTAL", "_COUNTER", "_ROWS", "_CONSUMPTION")
_POWER_CAP, _HW_SLOWDOWN, _SW_THERMAL, _POWER_BRAKE = 0x4, 0x8, 0x20, 0x80


@dataclass
class _State:
    fault: str | None = None
    last_xid: int = 0
    double_bit_errors: int = 0


class SimulatedGpus:
    """The GPUs of one busy node, as an exporter would report them."""

    def __init__(self, node: str, gpus: int = 8, *, simulated: bool = True) -> None:
        described = Node(node, _MODEL, gpus, 2048, "ok")
        self._labels = [
            f'{gpu_labels(described, gpu)},DCGM_FI_DRIVER_VERSION="{machine.DRIVER}"' for gpu in range(gpus)
        ]
        self._states = [_State() for _ in range(gpus)]
        self._simulated, self._random, self._began = simulated, random.Random(node), time.monotonic()

    def set(self, gpu: int, fault: str | None) -> None:
        """None heals the GPU, as a reset would. Its Xid gauge stays, as the real exporter's does."""
        if fault is not None and fault not in FAULTS:
            raise ValueError(f"no such fault: {fault}; choose from {', '.join(FAULTS)}")
        if not 0 <= gpu < len(self._states):
            raise ValueError(f"no such GPU: {gpu}; the node has {len(self._states)}")
        before = self._states[gpu]
        xid = int(fault[3:]) if fault and fault.startswith("xid") else before.last_xid
        self._states[gpu] = _State(fault, xid, before.double_bit_errors + (fault == "ecc") if fault else 0)

    def scrape(self) -> bytes:
        return "".join(f"{line}\n" for line in self._lines()).encode()

    def _lines(self) -> Iterator[str]:
        if self._simulated:
            yield f"# {BANNER}"
        gpus = zip(self._labels, self._states, strict=True)
        readings = [(labels, self._readings(state)) for labels, state in gpus if state.fault != "gone"]
        for name in readings[0][1] if readings else ():
            yield f"# HELP DCGM_FI_{name} {name.partition('_')[2].replace('_', ' ').capitalize()}."
            yield f"# TYPE DCGM_FI_{name} {'counter' if name.endswith(_COUNTERS) else 'gauge'}"
            for labels, values in readings:
                code = f',err_code="{values[name]}"' if name == "DEV_XID_ERRORS" else ""
                value = f"{values[name]:.6f}" if isinstance(values[name], float) else values[name]
                yield f"DCGM_FI_{name}{{{labels}{code}}} {value}"

    def _readings(self, state: _State) -> dict[str, int | float]:
        """The exporter's default fields, and the last three, which an operator has to switch on."""
        noise, fault = self._random.gauss, state.fault or ""
        clock_share = {"hot": 0.55, "slowdown": 0.25}.get(fault, 1)
        reasons = {"hot": _SW_THERMAL, "slowdown": _HW_SLOWDOWN | _POWER_BRAKE}.get(fault, _POWER_CAP)
        temperature_c = round(noise(93 if fault == "hot" else 64, 0.7))
        return {
            "DEV_SM_CLOCK": round(_MODEL.clock_mhz * clock_share / 15) * 15,
            "DEV_MEM_CLOCK": 2619,
            "DEV_MEMORY_TEMP": temperature_c + 4,
            "DEV_GPU_TEMP": temperature_c,
            "DEV_POWER_USAGE": _MODEL.power_w * (0.2 + 0.7 * clock_share) * noise(1, 0.02),
            "DEV_TOTAL_ENERGY_CONSUMPTION": round((time.monotonic() - self._began) * 900 * _MODEL.power_w),
            "DEV_PCIE_REPLAY_COUNTER": 0,
            "DEV_GPU_UTIL": min(100, round(noise(98, 1))),
            "DEV_MEM_COPY_UTIL": round(noise(40, 2)),
            "DEV_ENC_UTIL": 0,
            "DEV_DEC_UTIL": 0,
            "DEV_XID_ERRORS": state.last_xid,
            "DEV_FB_FREE": 12_040,
            "DEV_FB_USED": 69_040,
            "DEV_FB_RESERVED": 479,
            "DEV_NVLINK_BANDWIDTH_TOTAL": 0,
            "DEV_VGPU_LICENSE_STATUS": 0,
            "DEV_UNCORRECTABLE_REMAPPED_ROWS": 0,
            "DEV_CORRECTABLE_REMAPPED_ROWS": 0,
            "DEV_ROW_REMAP_FAILURE": int(fault == "remap_failure"),
            "PROF_GR_ENGINE_ACTIVE": noise(0.95, 0.005),
            "PROF_PIPE_TENSOR_ACTIVE": noise(0.5, 0.01),
            "PROF_DRAM_ACTIVE": noise(0.35, 0.01),
            "PROF_PCIE_TX_BYTES": round(noise(9e8, 1e7)),
            "PROF_PCIE_RX_BYTES": round(noise(9e8, 1e7)),
            "DEV_CLOCKS_EVENT_REASONS": reasons,
            "DEV_ECC_DBE_VOL_TOTAL": state.double_bit_errors,
            "DEV_ROW_REMAP_PENDING": 0,
        }


class SimulatedExporter(SimulatedGpus):
    """Serves `url` inside a `with` block. `simulated=False` leaves out the label, for tests that need a stand-in."""

    def __init__(
        self, node: str, gpus: int = 8, host: str = "127.0.0.1", port: int = 0, *, simulated: bool = True
    ) -> None:
        super().__init__(node, gpus, simulated=simulated)
        self.scraped_at: deque[float] = deque(maxlen=1000)  # by `time.time()`
        self.scrapes = 0
        self._server = _Server((host, port), self)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._server.server_address[1]}/metrics"

    def scrape(self) -> bytes:
        body = super().scrape()
        self.scraped_at.append(time.time())
        self.scrapes += 1
        return body

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    def __init__(self, address: tuple[str, int], gpus: SimulatedGpus) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.gpus = gpus
        super().__init__(address, _Handler)

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's would ask DNS for the host's name


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        with suppress(ConnectionError):
            if self.path.partition("?")[0] != "/metrics":
                self.send_error(404)
                return
            body = self.server.gpus.scrape()
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass
