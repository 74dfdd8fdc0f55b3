"""`manifest.json`: the host, the command, and what came of each thing to gather."""

import json
import os
import pwd
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from rankscope_bundle.errors import os_reason
from rankscope_bundle.secrets import mask

FORMAT_VERSION = 1

# An allow-list, since any other variable may hold a secret in a form that no mask knows.
_STORED = re.compile(
    r"(?:NCCL|RCCL|TORCH_NCCL|TORCH_FR|TORCH_DISTRIBUTED|GLOO|UCX|FI|NVSHMEM|ROCSHMEM|CUDA|CUDNN|HIP|HSA|ROCR|OMP)_\w+"
    r"|PYTORCH_\w*ALLOC_CONF|NVIDIA_VISIBLE_DEVICES|MASTER_(?:ADDR|PORT)|(?:LOCAL_|NODE_)?(?:RANK|WORLD_SIZE)"
    r"|SLURM_(?:JOB|ARRAY|STEP|GPUS|CPUS|MEM|NTASKS|TASKS|CPU_BIND)(?:_\w+)?|SLURMD_NODENAME"
    r"|SLURM_(?:CLUSTER_NAME|NNODES|NODEID|NODELIST|PROCID|LOCALID|RESTART_COUNT)|LD_LIBRARY_PATH|LD_PRELOAD|TZ"
)
_LONGEST_REASON = 300


def host_name() -> str:
    """Also the name of its folder."""
    name = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
    return re.sub(r"[^\w.-]", "_", name).strip(".") or "localhost"


def stamp(seconds: float | None = None) -> str:
    """In the host's own zone, which is that of its logs."""
    return datetime.fromtimestamp(seconds or time.time()).astimezone().isoformat(timespec="milliseconds")


class Manifest:
    """Any thread may add to it. It is saved as it grows, so that a host that dies leaves one too."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._saving = threading.Lock()
        self._command: dict[str, object] = {}
        self._items: list[dict[str, object]] = []
        self._began = stamp()
        self._booted = stamp(time.time() - time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)))

    def note_command(self, **details: object) -> None:
        self._command |= _masked(details)

    def note(self, name: str, state: str, reason: str | None = None, **details: object) -> None:
        reason = reason and mask(" ".join(reason.split()))[:_LONGEST_REASON]
        self._items.append(_masked({"name": name, "state": state, "reason": reason, **details}))

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """Whatever goes wrong inside is noted, and goes no further."""
        try:
            yield
        except Exception as error:
            self.note(name, "failed", os_reason(error) if isinstance(error, OSError) else repr(error))

    def in_background(self, name: str, work: Callable[[], object]) -> threading.Thread:
        """Nothing waits for it at exit: it may be stuck in a driver or a file system."""
        thread = threading.Thread(target=self.attempt(name)(work), daemon=True)
        thread.start()
        return thread

    def save(self, *, is_final: bool = False) -> None:
        with self._saving, self.attempt("manifest"):
            content = {
                "rankscope_collect": FORMAT_VERSION,
                "host": self.folder.name,
                "hostname": socket.gethostname(),
                "user": _user(),
                "booted": self._booted,
                "began": self._began,
                "saved": stamp(),
                "complete": is_final,
                "command": dict(self._command) or None,
                "variables": _masked(
                    {name: os.environ[name] for name in sorted(filter(_STORED.fullmatch, os.environ))}
                ),
                "items": sorted(self._items[:], key=lambda item: str(item["name"])),
            }
            draft = self.folder / "manifest.part"
            try:
                draft.write_text(json.dumps(content, indent=2) + "\n")
                draft.replace(self.folder / "manifest.json")
            finally:
                draft.unlink(missing_ok=True)


def _masked(details: dict[str, object]) -> dict[str, object]:
    """Here, since the escapes of JSON can hide a secret from the mask that the archive gets."""
    return {name: mask(its) if isinstance(its, str) else its for name, its in details.items() if its is not None}


def _user() -> str:
    with suppress(KeyError):  # a container's user may have no entry
        return pwd.getpwuid(os.getuid()).pw_name
    return os.environ.get("USER") or str(os.getuid())
