"""Made-up diagnoses, and what must hold for every playbook."""

import re
import shlex
import subprocess
from functools import cache

import typer.main

from rankscope.cli import app
from rankscope_schemas.report import Assessment, Culprit, Evidence, Finding, Health, JobSummary, Metrics, Verdict

WHOLE = Culprit(rank=6, host="gpu5", gpu=2, nic="mlx5_1", pod="train-1", pci="0000:4c:00")
HOSTS = [f"gpu{number}" for number in range(1, 7)]
# ssh gpu5 'rankscope rdma env'; rankscope inspect . | head
_OURS = re.compile(r"""\brankscope ((?:"\$\(.*?\)"|"[^"]*"|[^;&|')\n])*)""")


def diagnosis(cause, *culprits, confidence="high", xid=None, file="train.log", inputs=(), **job):
    found = {"cause": cause, "confidence": confidence, "summary": "", "culprits": culprits}
    return Assessment(
        verdict=Verdict(**found, evidence=[Evidence(file=file, line=50, text="x")]),
        findings=[Finding(**found, rule="rule", severity="critical", role="cause", xid=xid)],
        inputs=inputs,
        metrics=Metrics(),
        health=Health(score=0),
        job=JobSummary(**{"hosts": HOSTS} | job),
    )


def check_filled(assessment, steps):
    assert [step.priority for step in steps] == list(range(1, len(steps) + 1)) != [], assessment.verdict
    for step in steps:
        texts = [value for value in dict(step).values() if isinstance(value, str)]
        assert all(texts), step
        assert not re.search(r"\{\{\w+\}\}|<[A-Za-z_]+>", " ".join(texts)), step
        assert step.disruptive == step.guardrail.startswith("Disruptive"), step
        assert not (step.disruptive and (assessment.verdict.confidence == "low" or assessment.job.simulated)), step
        if assessment.job.scheduler == "kubernetes":
            assert not re.search(r"\b(ssh|sudo|scontrol)\b", step.command), step
        if assessment.job.gpu_vendor == "amd" and assessment.verdict.cause != "fabric_manager_error":
            assert not re.search("nvidia-|dcgmi", step.command) or "amd-smi" in step.command, step
        if assessment.job.simulated:
            assert step.command.startswith("rankscope "), step


def check_commands(commands):
    commands = set(commands)
    subprocess.run(["bash", "-n"], input="\n".join(commands), text=True, check=True)
    for line in {line for command in commands for line in _OURS.findall(command)}:
        parse(shlex.split(line))


def parse(words):
    """Raises what the command line would, and runs nothing."""
    command = _command_line()
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    command.make_context("rankscope", words)


@cache
def _command_line():
    return typer.main.get_command(app)
