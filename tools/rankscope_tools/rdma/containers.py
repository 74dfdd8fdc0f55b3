"""The `docker run` line: the devices, limits and vendor libraries that RDMA needs inside a container."""

import platform
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rankscope_tools.rdma.host import Gpus, is_live, root_of

# The host's network holds the GIDs' addresses; RDMA pins memory; NCCL needs more than Docker's 64 MB of /dev/shm.
_ALWAYS = "--network host --ipc host --ulimit memlock=-1:-1 --cap-add IPC_LOCK --device /dev/infiniband"
_GPU_OPTIONS = {"nvidia": "--gpus all", "amd": "--device /dev/kfd --device /dev/dri --group-add video"}
# These providers accept only their own kernel driver's ABI, so the image's copy seldom works. mlx5's does.
_HOST_PROVIDERS = ("bnxt_re", "ionic")


@dataclass(frozen=True)
class Libraries:
    mounts: dict[str, str] = field(default_factory=dict)
    """The host's path for each path in the image."""
    warning: str | None = None
    note: str | None = None


def find_libraries(vendor: str | None, sysfs: Path) -> Libraries:
    if vendor == "efa":
        return Libraries(note="EFA needs libfabric and aws-ofi-nccl inside the image; without them NCCL uses TCP.")
    if vendor not in _HOST_PROVIDERS:
        return Libraries()
    system = f"/usr/lib/{platform.machine() if is_live(sysfs) else 'x86_64'}-linux-gnu"
    driver_file = f"/etc/libibverbs.d/{vendor}.driver"
    # Broadcom's installer writes to /usr/local, and its library is then the one that matches the driver.
    folders = ["/usr/local/lib", f"/usr/local{system.removeprefix('/usr')}", system, "/usr/lib64"]

    def on_host(*patterns: str) -> str | None:
        root = root_of(sysfs)
        found = (path for pattern in patterns for path in sorted(root.glob(pattern.lstrip("/"))) if path.exists())
        return next((f"/{path.relative_to(root)}" for path in found), None)

    places = [f"{folder}{below}/lib{vendor}-rdmav*.so" for folder in folders for below in ("", "/libibverbs")]
    note = "The mounts suit a Debian or Ubuntu image."
    if provider := on_host(*places):
        shared = on_host(*(f"{folder}/libionic.so.1" for folder in folders))
        driver = on_host(driver_file, f"/usr/local{driver_file}")
    elif is_live(sysfs):
        return Libraries(warning=f"lib{vendor}-rdmav*.so is not on this host, so the docker line cannot mount it.")
    else:
        provider = f"{'/usr/local/lib' if vendor == 'bnxt_re' else f'{system}/libibverbs'}/lib{vendor}-rdmav34.so"
        shared, driver = f"{system}/libionic.so.1", driver_file
        note += " Their sources are the vendor's usual paths, and were not seen on the host."
    mounts = {
        f"{system}/libibverbs/{Path(provider).name}": provider,
        f"{system}/libionic.so.1": shared if vendor == "ionic" else None,
        driver_file: driver,
    }
    return Libraries({target: source for target, source in mounts.items() if source}, note=note)


def docker_line(variables: Mapping[str, str], libraries: Libraries, gpus: Gpus | None) -> str:
    words = ["docker", "run", "--rm", "-it", *_ALWAYS.split(), *(_GPU_OPTIONS[gpus].split() if gpus else ())]
    for target, source in libraries.mounts.items():
        # Not -v, which makes a folder, owned by root, in place of a source that is missing.
        words += ["--mount", f"type=bind,source={source},target={target},readonly"]
    for name, value in variables.items():
        words += ["-e", f"{name}={value}"]
    return f'{shlex.join(words)} "$IMAGE"'


def gpu_options_note() -> str:
    options = f"{_GPU_OPTIONS['nvidia']} for NVIDIA, or {_GPU_OPTIONS['amd']} for AMD"
    return f"sysfs does not show whose GPUs the host has. Add to the docker line {options}."
