"""Drains nodes through scontrol. To enforce, it must run as root, as SlurmUser or as a Slurm administrator."""

import asyncio
import logging
import re
import shutil
from collections.abc import AsyncGenerator
from datetime import UTC, datetime

from rankscope_catalog.names import is_host_name
from rankscope_cluster import programs
from rankscope_cluster.errors import ClusterUnusable
from rankscope_guardian.fleet import Changes, Machine, Notice, Order, Refused, SchedulerUnavailable

# Not "rankscope:", which the playbook gives a person to paste.
REASON_PREFIX = "rankscope-guardian"
OPT_OUT_FEATURE = "rankscope-ignore"

_LIMIT_S = 30
_LONGEST_REASON = 300
_NO_NODE = "rankscope-checks-its-rights"
# Reason=rankscope-guardian 0c6f1d52-52b7-5c0e-8f0e-7d1c7b3f9a11: GPU 3 is at 92 C. [root@1798514088]
_MARK = re.compile(rf"{REASON_PREFIX} ([0-9a-f-]{{36}}):")
# slurm_load_node error: Unable to contact slurm controller (connect failure)
_OUTAGE = re.compile(r"Unable to contact|timed out|Zero Bytes|standby mode|Connection re|Communication", re.IGNORECASE)

logger = logging.getLogger(__name__)


class SlurmAdapter:
    def __init__(self, poll_s: float) -> None:
        if not shutil.which("scontrol"):
            raise ClusterUnusable("--guard slurm needs scontrol on PATH: run the guardian on a Slurm login node")
        self._poll_s = poll_s

    async def close(self) -> None:
        """There is no connection."""

    async def check_rights(self, enforce: bool) -> None:
        try:
            await _scontrol("--all", "show", "nodes")
            if enforce:  # slurmctld checks the user before the name, so this tells the rights and changes nothing
                await _scontrol("update", f"NodeName={_NO_NODE}", "State=UNDRAIN", harmless="Invalid node name")
        except Refused as error:
            needs = ". To drain nodes it must be root, SlurmUser or an administrator" * ("Invalid user" in str(error))
            raise ClusterUnusable(f"the guardian cannot use Slurm: {error}{needs}") from error

    async def follow(self) -> AsyncGenerator[tuple[Changes, bool]]:
        trouble = None
        while True:
            try:
                listed, trouble = machines_in(await _scontrol("--all", "show", "nodes")), None
            except (SchedulerUnavailable, Refused) as error:
                if trouble != str(error):
                    logger.warning("guardian: %s; will keep trying", trouble := str(error))
            else:
                yield listed, True
            await asyncio.sleep(self._poll_s)

    async def read(self, name: str) -> Machine | None:
        shown = await _scontrol("--all", "show", "node", _one_node(name), harmless=f"Node {name} not found")
        return machines_in(shown).get(name)

    async def carry_out(self, order: Order, machine: Machine) -> None:
        node = f"NodeName={_one_node(machine.name)}"
        if order.action == "cordon":
            reason = f"{REASON_PREFIX} {order.hold_id}: {order.summary}"[:_LONGEST_REASON].replace('"', "'")
            await _scontrol("update", node, "State=DRAIN", f"Reason={reason}")
        elif order.action == "uncordon":  # RESUME would also bring back a node that has just gone down
            await _scontrol("update", node, "State=UNDRAIN")
        else:  # the mark is in the reason, and a drained node must have one
            await _scontrol("update", node, "State=DRAIN", "Reason=Opted out while rankscope held it")

    async def announce(self, notice: Notice) -> None:
        """Slurm has no place for it beside the node's reason."""


def _one_node(name: str) -> str:
    if not is_host_name(name):
        raise Refused("scontrol could take this name for several nodes, or for an option")
    return name


async def _scontrol(*arguments: str, harmless: str | None = None) -> str:
    # Seconds since 1970, which need no zone.
    done = await asyncio.to_thread(programs.run, ["scontrol", *arguments], _LIMIT_S, {"SLURM_TIME_FORMAT": "%s"})
    if done.state == "ran":
        return done.stdout
    if harmless and harmless in done.stdout + done.stderr:
        return ""
    if done.state == "timed_out":
        raise SchedulerUnavailable(f"scontrol gave no answer in {_LIMIT_S} s")
    said = (done.stderr.strip() or done.stdout.strip() or done.state).splitlines()[-1][:300]
    raise (SchedulerUnavailable if _OUTAGE.search(said) else Refused)(f"scontrol: {said.removeprefix('scontrol: ')}")


def machines_in(shown: str) -> dict[str, Machine]:
    """From `scontrol show nodes`. With `--oneliner` a reason or a comment could pass for other fields."""
    records = re.split(r"\n\n(?=NodeName=)", shown)
    machines = (_machine(record) for record in records if _field(record, "NodeName") and _field(record, "State"))
    return {machine.name: machine for machine in machines}


def _machine(record: str) -> Machine:
    states = set(re.findall(r"[A-Z_]+", _field(record, "State")))  # IDLE+DRAIN, or in older versions DOWN*+DRAIN
    reason, booted = _field(record, "Reason", r".*"), _field(record, "BootTime")
    is_down = "DOWN" in states
    mark = _MARK.match(reason) if "DRAIN" in states else None
    return Machine(
        name=_field(record, "NodeName"),
        # A node that stopped answering comes back by itself, which is no person's word on it.
        cordoned=bool(states & {"DRAIN", "FAIL"}) or (is_down and not reason.startswith("Not responding")),
        mark=mark[1] if mark else None,
        down=is_down,
        opted_out=OPT_OUT_FEATURE in _field(record, "AvailableFeatures").split(","),
        has_gpus=any(gres.split(":")[0] == "gpu" for gres in _field(record, "Gres").split(",")),
        booted_at=datetime.fromtimestamp(int(booted), UTC) if booted.isdigit() else None,
    )


def _field(record: str, name: str, value: str = r"\S*") -> str:
    """Each of those that are read here opens a line."""
    found = re.search(rf"^ *{name}=({value})", record, re.MULTILINE)
    return found[1] if found else ""
