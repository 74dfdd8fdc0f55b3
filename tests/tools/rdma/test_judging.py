import shutil
import subprocess
from pathlib import Path

import pytest

from rankscope_cluster.programs import Outcome
from rankscope_tools.errors import ToolError
from rankscope_tools.rdma import perftest
from rankscope_tools.rdma.ends import End, pair_ports
from rankscope_tools.rdma.judging import judge
from rankscope_tools.rdma.model import Port
from rankscope_tools.rdma.roles import Role, find_role


def table(unit, average):
    return (
        f" #bytes     #iterations    BW peak[{unit}/sec]    BW average[{unit}/sec]   MsgRate[Mpps]\n"
        f" 1048576    70000            0.00               {average:.2f}\t\t   0.023000\n"
    )


@pytest.mark.parametrize(
    ("unit", "average", "status", "gbits_s"),
    [
        ("Gb", 161, "ok", 161),
        ("Gb", 159, "slow", 159),
        ("MiB", 19500, "ok", 163.58),
        ("MB", 19500, "ok", 163.58),  # read as 10^6 bytes it would be 156, and slow
    ],
)
def test_units(unit, average, status, gbits_s):
    judgement = judge(Outcome("ran", 0, table(unit, average)), "", 200)
    assert (judgement.status, judgement.gbits_s) == (status, gbits_s)


@pytest.mark.parametrize(
    ("client", "rate", "status"),
    [
        (Outcome("ran", 0, table("Gb", 195), " Failed status 10: wr_id 0 syndrom 0x88"), 200, "failed"),
        (Outcome("failed", -11, table("Gb", 195)), 200, "failed"),
        (Outcome("failed", 1, "", "Failed to modify QP 301 to RTR"), 200, "failed"),
        (Outcome("failed", 1, "", " Port number 1 state is Down\n Couldn't get context for the device"), 200, "failed"),
        (Outcome("failed", 1, "", "IB device mlx5_0 not found"), 200, "error"),
        (Outcome("ran", 0, "something else"), 200, "error"),
        (Outcome("ran", 0, table("Gb", 195)), None, "error"),
    ],
)
def test_no_fault_and_no_gap_passes_for_good(client, rate, status):
    assert judge(client, "", rate).status == status


TORCHRUN = {"RANK": "1", "WORLD_SIZE": "2", "MASTER_ADDR": "head"}
SLURM = {
    "SLURM_PROCID": "0",
    "SLURM_NODEID": "0",
    "SLURM_STEP_NODELIST": "gpu[07-08]",
    "SLURM_JOB_NODELIST": "gpu[01-08]",
}


@pytest.mark.parametrize(
    ("variables", "role"),
    [
        (SLURM, Role("server", "gpu07")),
        (SLURM | {"SLURM_PROCID": "8", "SLURM_NODEID": "1"}, Role("client", "gpu07")),
        (SLURM | {"SLURM_PROCID": "1", "SLURM_LOCALID": "1"}, Role("idle", "gpu07")),
        (SLURM | TORCHRUN, Role("client", "head")),
        (TORCHRUN | {"RANK": "8", "WORLD_SIZE": "16", "LOCAL_WORLD_SIZE": "8"}, Role("client", "head")),
    ],
)
def test_roles(variables, role):
    assert find_role(variables) == role


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({}, "neither started it"),
        (SLURM | {"SLURM_STEP_NODELIST": "gpu[1-3]"}, "started on 3"),
        (TORCHRUN | {"LOCAL_WORLD_SIZE": "2"}, "started on 1"),
        (TORCHRUN | {"RANK": "one"}, "RANK is not a number"),
        (TORCHRUN | {"MASTER_ADDR": ""}, "--server"),
    ],
)
def test_no_role(variables, words):
    with pytest.raises(ToolError, match=words):
        find_role(variables)


def end(*names, down=(), by_request=False):
    ports = [Port(name=name, state="DOWN" if name in down else "ACTIVE") for name in (*names, *down)]
    return End(host="node", ports=ports, wanted=[f"{name}:1" for name in names], by_request=by_request)


def test_ports_meet_by_name_and_else_in_order():
    assert pair_ports(end("a", "b"), end("b")) == [("a:1", "a:1"), ("b:1", "b:1")]
    assert pair_ports(end("a", "b"), end("b", by_request=True)) == [("b:1", "b:1")]
    assert pair_ports(end("a"), end("x")) == [("a:1", "x:1")]
    assert ("a:1", "a:1") in pair_ports(end("a"), end("front", down=["a"]))
    with pytest.raises(ToolError, match="--device"):
        pair_ports(end("a", "b"), end("x"))


@pytest.mark.skipif(
    not shutil.which("ib_write_bw") or Path("/dev/infiniband").exists(), reason="needs perftest, and no RDMA"
)
def test_the_real_program_accepts_the_flags():
    """It looks for the device only after it has accepted every flag."""
    settings = perftest.Settings(18515, 5, ipv6_gid=True, ipv6_address=perftest.connects_over_ipv6())
    command = [*perftest.arguments(Port(name="absent", ipv6_gid_index=3), settings), "127.0.0.1"]
    accepted, refused = (subprocess.run(command + more, capture_output=True, text=True) for more in ([], ["--unknown"]))
    assert "Unable to find the Infiniband" in accepted.stderr
    assert "Unable to find the Infiniband" not in refused.stderr
    assert judge(Outcome("failed", 1, accepted.stdout, accepted.stderr), "", 400).status == "error"
