"""Runs `rankscope collect` as a user does, on a host whose programs are stand-ins, and opens what it leaves."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from contextlib import contextmanager, suppress
from pathlib import Path

import rankscope
from tests.servers import PATIENCE_S

COLLECT = (sys.executable, "-m", "rankscope", "collect")


class Bundle:
    def __init__(self, path):
        self.path = path
        with tarfile.open(path) as archive:
            self.files = {member.name: archive.extractfile(member).read() for member in archive}

    def text(self, name, host="maple"):
        return self.files[f"{host}/{name}"].decode()

    def manifest(self, host="maple"):
        return json.loads(self.text("manifest.json", host))

    def states(self, name):
        return [item["state"] for item in self.manifest()["items"] if item["name"] == name]

    def report(self):
        return rankscope.diagnose(self.path)


class Node:
    """Its name has no digit, so only the manifest can say that its folder is a host's."""

    def __init__(self, folder):
        self.folder, self.out = folder, folder / "out.tgz"
        (folder / "bin").mkdir()
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("SLURM", "TORCH"))}
        self.variables = inherited | {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}", "SLURMD_NODENAME": "maple"}
        (folder / "kernel.log").write_text("2025-01-07T08:00:00,000000+00:00 Linux version 6.8.0-51-generic\n")
        self.install("dmesg", f"cat {folder}/kernel.log")
        for name in ("nvidia-smi", "amd-smi", "dcgmi", "ibstat", "ibv_devinfo", "lspci", "ethtool", "rdma"):
            self.install(name, "exit 1")  # this machine's own hardware must not decide a test

    def install(self, name, script):
        (self.folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / "bin" / name).chmod(0o755)

    def install_gpus(self):
        script = shutil.copy(Path(__file__).with_name("fake_nvidia_smi.py"), self.folder)
        self.install("nvidia-smi", f'exec {sys.executable} -IS {script} "$@"')

    def run(self, *arguments, **options):
        command = [*COLLECT, "--out", self.out, *arguments]
        options = {"capture_output": True, "text": True, "input": "", "timeout": PATIENCE_S} | options
        return subprocess.run(command, cwd=self.folder, env=self.variables, check=False, **options)

    def collect(self, *arguments, code=0):
        done = self.run(*arguments)
        assert done.returncode == code, done.stderr
        return Bundle(self.out)

    @contextmanager
    def running(self, *arguments, program=COLLECT, **options):
        """Its stdout goes to the file `seen`."""
        with (self.folder / "seen").open("wb") as seen:
            options = {"stdin": subprocess.DEVNULL, "stdout": seen, "start_new_session": True} | options
            command = [*program, "--out", self.out, *arguments]
            with subprocess.Popen(command, cwd=self.folder, env=self.variables, **options) as process:
                try:
                    yield process
                finally:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, 9)

    def seen(self):
        return (self.folder / "seen").read_text()

    def staged(self, name):
        return next((file.read_text() for file in self.folder.glob(f"out.tgz.parts-*/maple/{name}")), "")


def until(condition):
    """A line of shell that waits."""
    return f"until {condition}; do sleep 0.05; done 2>/dev/null"


def is_running(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False
