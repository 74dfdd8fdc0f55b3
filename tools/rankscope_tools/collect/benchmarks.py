"""The table's items that run on request, each with the values for its command."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from rankscope_tools.collect.manifest import Manifest
from rankscope_tools.collect.request import Request
from rankscope_tools.collect.table import TABLE, Item
from rankscope_tools.errors import ToolError

# gpu07      10.0.0.7:5202      [fd00::7]:5202
_SERVER = re.compile(r"(?:(?P<name>\w[\w.-]*)|\[(?P<address>[\w:.%]+)\])(?::(?P<port>\d{1,5}))?")
_ITEMS = {item.name: item for item in TABLE}


def wanted(request: Request, manifest: Manifest) -> Iterator[tuple[Item, dict[str, str]]]:
    if request.nccl_tests:
        yield _ITEMS["nccl-tests"], {"gpus": str(_gpus(manifest))}
    # An iperf3 server takes one client at a time.
    if request.iperf3_server and os.environ.get("SLURM_NODEID", "0") == "0":
        yield _ITEMS["iperf3"], iperf3_values(request.iperf3_server)


def iperf3_values(server: str) -> dict[str, str]:
    if not (found := _SERVER.fullmatch(server)):
        raise ToolError(f"--iperf3 takes HOST or HOST:PORT, and not {server!r}")
    return {"server": found["name"] or found["address"], "port": found["port"] or "5201"}


def _gpus(manifest: Manifest) -> int:
    for name in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"):
        if visible := os.environ.get(name):
            return len(visible.split(","))
    for name in ("nvidia-smi -L", "amd-smi static"):
        with suppress(OSError):
            # GPU 2: NVIDIA H100 80GB HBM3 (UUID: ...      GPU: 2
            if found := re.findall(r"(?m)^GPU:? \d", (manifest.folder / _ITEMS[name].file).read_text()):
                return len(found)
    return 1
