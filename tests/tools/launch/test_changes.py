"""What a setting does to a command, and how a command is spread."""

import os
import shlex
from pathlib import Path

import pytest

from rankscope_tools.errors import ToolError
from rankscope_tools.launch.changes import changed, repeated
from rankscope_tools.launch.commands import spread
from rankscope_tools.launch.record import Job, Record, read_record, write_record
from rankscope_tools.launch.variables import job_variables
from tests.tools.launch.launches import here, refusal


def job(command, **fields):
    return Job(command=shlex.split(command), directory="/", **{"on": "slurm"} | fields)


@pytest.mark.parametrize(
    ("command", "setting", "expected"),
    [
        ("t --batch-size 8 --batch-size-eval 8", "batch_size=4", "t --batch-size 4 --batch-size-eval 8"),
        ("t --batch_size=8", "batch-size=4", "t --batch_size=4"),
        ("t batch_size=8 +model.precision=", "model.precision=bf16", "t batch_size=8 +model.precision=bf16"),
        ("t --seed -1", "seed='a b'", "t --seed 'a b'"),
        ("env NCCL_ALGO=Ring t", "NCCL_ALGO=Tree", "env NCCL_ALGO=Tree t"),
        ("torchrun --nnodes 1 t", "nodes=4", "torchrun --nnodes 4 t"),
        ("torchrun t", "placement=near", "torchrun --numa-binding=node t"),
        ("all_reduce_perf -e 1G", "gpus_per_node=8", "all_reduce_perf -e 1G -g 8"),
        ("all_reduce_perf -n 5", "procs_per_node=8", "mpirun -n 8 all_reduce_perf -n 5"),
        ("mpirun --oversubscribe ./t -n 5", "procs_per_node=8", "mpirun -n 8 --oversubscribe ./t -n 5"),
        ("mpirun -np 4 ./t", "gpus_per_node=8", "mpirun -np 4 ./t"),
    ],
)
def test_a_setting_changes_the_command(command, setting, expected):
    key, _, value = shlex.split(setting)[0].partition("=")
    assert shlex.join(spread(changed(job(command), {key: value})).words) == expected


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("--set batch=4 -- t --batch-size 8 lr=1", "the command's batch_size, lr; launch's own nodes"),
        ("--set fast=1 -- t --fast --lr 1", "no such option with a value"),
        ("--set nodes=many -- t", "nodes: Input should be a valid integer"),
        ("--set placement=near -- t", "set its own binding option"),
        ("--on slurm --set 'exclude=a b' -- t", "is not a host's name"),
        ("--nodes 2 -- t", "need --on slurm"),
        ("--on slurm --nodes 2 -- torchrun --standalone t", "2 separate jobs"),
        ("--on slurm --nodes 2 -- torchrun --nnodes=3 t", "nnodes=3"),
        ("--procs-per-node 2 -- mpirun -n 3 ./t", "starts 3 processes"),
        ("--on slurm --out 100% -- t", "choose another --out"),
        ("--on kubernetes -- t", "needs --image"),
        ("--on kubernetes --image i --nodes 2 -- all_reduce_perf", "MPI across pods"),
    ],
)
def test_what_cannot_work_or_would_do_nothing_is_refused(arguments, reason):
    assert reason in refusal("--dry-run", *shlex.split(arguments))


def test_the_user_s_own_settings_stand(monkeypatch):
    assert job_variables(job("t"))["NCCL_DEBUG"] == "INFO"
    Path("nccl.conf").write_text("NCCL_DEBUG=WARN\n")
    monkeypatch.setenv("NCCL_CONF_FILE", "nccl.conf")
    monkeypatch.setenv("TORCH_NCCL_TRACE_BUFFER_SIZE", "9")
    variables = job_variables(job("t", variables={"TORCH_NCCL_DUMP_ON_TIMEOUT": "0"}))
    assert variables["TORCH_NCCL_DUMP_ON_TIMEOUT"] == "0"
    assert not variables.keys() & {"NCCL_DEBUG", "TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE"}


def test_a_secret_in_the_command_is_not_recorded_and_must_be_given_again():
    write_record(Record(job=job("t --api-key 'hunter2 x9' --password=hunter2 --max-tokens 5 --eos-token x")), Path())
    recorded = read_record(Path()).job
    assert " ".join(recorded.command) == "t --api-key <masked> --password=<masked> --max-tokens 5 --eos-token x"
    with pytest.raises(ToolError, match="--set password=VALUE"):
        repeated(recorded, {}, {"api_key": "a"})
    assert repeated(recorded, {}, {"api_key": "a", "password": "b"})[0].command[2:4] == ["a", "--password=b"]


def test_another_user_s_command_is_shown_but_not_run(monkeypatch):
    Path("theirs").mkdir()
    write_record(Record(job=job("touch made", on="local")), Path("theirs"))
    monkeypatch.setattr(os, "geteuid", lambda uid=os.geteuid(): uid + 1)  # noqa: B008 - before it is replaced
    assert "another user's run" in refusal("--from=theirs")
    assert "-- touch made" in here("launch", "--from=theirs", "--dry-run").stdout
