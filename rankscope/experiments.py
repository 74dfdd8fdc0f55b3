"""Joins `launch` to the simulator, the diagnosis and a server. No command ever comes from a server."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from rankscope.offline import report_on
from rankscope_bundle.sources import find_sources
from rankscope_report.comparison import compare
from rankscope_schemas.report import Report
from rankscope_schemas.simulation import Simulation
from rankscope_tools.collect.archive import say
from rankscope_tools.errors import ToolError
from rankscope_tools.launch import running
from rankscope_tools.launch.record import Link, Record, masked_settings, read_record, write_record
from rankscope_tools.launch.result import Result, Run
from rankscope_tools.launch.success import judge

if TYPE_CHECKING:
    from rankscope.client.api import Api

RUNS = Path("rankscope-runs")
_SERVER_ID = re.compile("[0-9a-f]{16}")


@dataclass(frozen=True)
class Earlier:
    """Without a folder, it is a simulation on a server."""

    name: str
    record: Record
    folder: Path | None

    def link(self, settings: Mapping[str, str]) -> Link:
        folder, record = str(self.folder.resolve()) if self.folder else None, self.record
        return Link(id=record.id, folder=folder, server_run=record.server_run, set=masked_settings(dict(settings)))

    def report(self, api: "Api | None") -> Report:
        if self.folder:
            return report_on([self.folder])
        assert api
        return api.report(self.name)


def is_server_id(given: str) -> bool:
    """A path that exists wins."""
    return bool(_SERVER_ID.fullmatch(given)) and not os.path.lexists(given)


def find_earlier(given: str, api: "Api | None") -> Earlier:
    if not (api and is_server_id(given)):
        return Earlier(given, read_record(Path(given)), Path(given))
    if simulation := api.simulation_of(given):
        workload = api.finished_run(given)["workload"]
        return Earlier(given, Record(simulation=simulation, server_run=given, workload=workload), None)
    for folder in sorted(RUNS.glob("*")):
        with suppress(ToolError):
            if (record := read_record(folder)).server_run == given:
                return Earlier(given, record, folder)
    raise ToolError(
        f"run {given} is no simulation of the server's, and {RUNS}/ has no record of it. "
        "A command is never taken from a server: give --from the run's folder"
    )


def folder_for(run_id: str, out: Path | None, earlier: Earlier | None) -> Path:
    """Never inside the earlier run's, whose diagnosis would then read both."""
    folder = out or RUNS / f"{datetime.now():%Y%m%d-%H%M%S}-{run_id}"
    if not (earlier and earlier.folder and folder.resolve().is_relative_to(old := earlier.folder.resolve())):
        return folder
    if out:
        raise ToolError(f"--out {out} lies in the earlier run's folder, and the two runs' evidence would mix")
    return old.parent / folder.name


def turned(simulation: Simulation, settings: Mapping[str, str]) -> Simulation:
    from rankscope_simulator.errors import ImpossibleRequest
    from rankscope_simulator.simulate import check

    request = simulation.model_copy(update={"set": {**simulation.set, **settings}})
    try:
        check(request)
    except ImpossibleRequest as error:
        raise ToolError(str(error)) from error
    return request


def carry_out(record: Record, folder: Path, earlier: Earlier | None, api: "Api | None") -> Result:
    """With a server, that diagnoses the run."""
    before = earlier.report(api) if earlier else None
    with running.new_folder(folder):
        if record.simulation:
            from rankscope_simulator.simulate import write_evidence

            write_evidence(record.simulation, folder)
            write_record(record, folder)
        else:
            try:
                record = running.run(record, folder.absolute())
            finally:
                if any(folder.iterdir()):
                    say(f"the run's folder is {folder}")
        if api:
            run_id = _submit(record, folder, api)
            write_record(record := record.model_copy(update={"server_run": run_id}), folder)
            say(f"submitted as run {run_id}")
    report = api.report(run_id) if api else report_on([folder])
    run = Run(folder=str(folder), **{key: getattr(record, key) for key in Run.model_fields if key != "folder"})
    if not (earlier and before and record.repeats):
        return Result(**dict(report), run=run)
    comparison = compare(earlier.name, before, str(folder), report)
    ended_well = bool(record.simulation) or record.ending == "succeeded"
    success = judge(before, report, comparison, record.repeats.set, ended_well)
    return Result(**dict(report), run=run, comparison=comparison, success=success)


def _submit(record: Record, folder: Path, api: "Api") -> str:
    from rankscope.client.uploads import file_parts

    labels = {"launch_id": record.id}
    if link := record.repeats:
        labels["repeats"] = link.server_run or link.id or Path(link.folder or "").name
        labels |= {f"set.{key}": value for key, value in link.set.items()}
    described = {"name": folder.resolve().name, "workload": record.workload or ""}
    if record.simulation:
        accepted = api.simulate(record.simulation, described | {"workload": record.workload, "labels": labels})
    else:
        accepted = api.submit(file_parts(find_sources([folder]), say), described | {"labels": json.dumps(labels)})
    return str(accepted["id"])
