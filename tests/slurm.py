"""A real Slurm of two nodes. Its daemons listen on every address, so it lives in namespaces of its own.

with slurm_cluster() as slurm:
    job = slurm.submit("--nodes=2", script, cwd=folder)
    assert slurm.wait(job) == "COMPLETED"
"""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.servers import PATIENCE_S, Process, eventually

NODES = ("node01", "node02")
_PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "mungekey", "unshare", "nsenter", "ip")
_PATH = f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin"
# When the first process of a PID namespace ends, the kernel ends all the others.
_UNSHARE = ("unshare", "--net", "--uts", "--mount", "--pid", "--mount-proc", "--kill-child")
_UNFINISHED = ("PENDING", "CONFIGURING", "RUNNING", "COMPLETING")

# Each node has its own host name. All share loopback, and each name resolves to an address there.
_START = """
set -e
ip link set lo up
ip address add 192.0.2.1/32 dev lo # with only 127.0.0.1, Slurm's getaddrinfo fails
hostname localhost
echo "127.0.0.1 localhost" > hosts
for node; do echo "127.0.1.$((++count)) $node" >> hosts; done
mount --bind hosts /etc/hosts
mkdir state "$@"
mungekey --create --keyfile key
munged --foreground --force --key-file "$PWD/key" --socket "$PWD/munge.sock" --pid-file munge.pid --seed-file seed &
until [ -S munge.sock ]; do sleep 0.05; done
slurmctld -D &
for node; do unshare --uts sh -c 'hostname "$0"; exec slurmd -D -N "$0"' "$node" & done
touch started
wait
"""
_CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName={nodes[0]} NodeAddr=127.0.0.1 Port=17001 CPUs=4
NodeName={nodes[1]} NodeAddr=127.0.0.1 Port=17002 CPUs=4
PartitionName=main Nodes=ALL Default=YES
"""


class Slurm:
    def __init__(self, folder, unshare_pid):
        self.folder, self._pid = folder, unshare_pid

    @property
    def _entering(self):
        kinds = {"net": "net", "uts": "uts", "mount": "mnt", "pid": "pid_for_children"}
        return ["nsenter", *(f"--{kind}=/proc/{self._pid}/ns/{name}" for kind, name in kinds.items())]

    def path_with_scontrol(self, *before):
        """A PATH for a process outside the namespaces, whose `scontrol` runs inside them, behind `before`."""
        script = Path(tempfile.mkdtemp(dir=self.folder)) / "scontrol"
        command = [*self._entering, "env", f"SLURM_CONF={self.folder}/slurm.conf", *before]
        script.write_text(f'#!/bin/sh\nexec {shlex.join([*command, shutil.which("scontrol", path=_PATH)])} "$@"\n')
        script.chmod(0o755)
        return f"{script.parent}:{_PATH}"

    def run(self, *command, cwd=None, check=True, **variables):
        """Runs a command inside the cluster's namespaces, as on a login node."""
        done = subprocess.run(
            [*self._entering, "env", "-C", cwd or self.folder, *command],
            env=_environment(self.folder) | {name: str(value) for name, value in variables.items()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
            check=False,
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def submit(self, *arguments, **options):
        """The job's id."""
        return self.run("sbatch", "--parsable", *arguments, **options).stdout.strip()

    def show(self, job, field):
        return re.search(rf"\b{field}=(\S*)", self.run("scontrol", "show", "job", job).stdout)[1]

    def wait(self, job):
        """The state in which it ended, once its nodes are free."""
        return eventually(lambda: (state := self.show(job, "JobState")) not in _UNFINISHED and state, f"job {job}")

    def strays(self):
        """The command lines of the processes that are not the cluster's own."""
        rows = (row.split(None, 3) for row in self.run("ps", "-eo", "pid=,stat=,comm=,args=").stdout.splitlines())
        own = ("munged", "slurmctld", "slurmscriptd", "slurmd", "slurmstepd", "ps")
        return [args for pid, state, name, args in rows if pid != "1" and state[0] != "Z" and name not in own]


@contextmanager
def slurm_cluster(*settings):
    """`settings` are further lines of slurm.conf. Skips the test where no cluster can be had."""
    if os.geteuid() or not _succeeds(*_UNSHARE, "true"):
        pytest.skip("needs root, and the right to make namespaces")
    if missing := [name for name in _PROGRAMS if not shutil.which(name, path=_PATH)]:
        reason = f"needs {missing[0]} (Debian's packages are slurmctld, slurmd, slurm-client, munge and iproute2)"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    with tempfile.TemporaryDirectory(prefix="rankscope-slurm-") as name:
        folder = Path(name)
        (folder / "slurm.conf").write_text(_CONFIGURATION.format(folder=folder, nodes=NODES) + "\n".join(settings))
        command = [*_UNSHARE, "bash", "-c", _START, "bash", *NODES]
        daemons = Process(command, folder / "log", cwd=folder, env=_environment(folder))
        try:
            slurm = Slurm(folder, daemons.child.pid)
            daemons.wait_for((folder / "started").exists)
            idle = ("sinfo", "--noheader", "--Node", "--format=%T")
            daemons.wait_for(lambda: slurm.run(*idle, check=False).stdout.split() == ["idle"] * len(NODES))
            yield slurm
        finally:
            daemons.kill()


def _environment(folder):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("SLURM", "SBATCH"))}
    return inherited | {"PATH": _PATH, "SLURM_CONF": str(folder / "slurm.conf")}


def _succeeds(*command):
    return shutil.which(command[0]) and not subprocess.run(command, capture_output=True, check=False).returncode
